//! `spoolway init`, followed by a run of the config that it prints.

use std::fs;
use std::path::Path;

use regex::Regex;

use spoolway::harness::{Running, Site, files_under, spoolway};

/// Returns the `day=` folders below `lake` that hold Parquet files.
fn days_in(lake: &Path) -> Vec<String> {
    let mut files = files_under(lake);
    files.retain(|path| path.extension().is_some_and(|extension| extension == "parquet"));
    let folders = files.iter().map(|path| path.parent().unwrap().strip_prefix(lake).unwrap());
    folders.map(|folder| folder.display().to_string()).collect()
}

#[test]
fn the_commands_of_the_readme_ship_its_sample() {
    let site = Site::new();
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    std::os::unix::fs::symlink(docs, site.root().join("docs")).unwrap();
    let commands = Regex::new(r"cargo run -- (init .*) > agent.toml\ncargo run -- (.*)").unwrap();
    let commands = commands.captures(include_str!("../../README.md")).unwrap();
    let run = |arguments: &str| {
        Running::spawn(spoolway().args(arguments.split(' ')).current_dir(site.root())).finish()
    };
    let printed = run(&commands[1]).exits(0).says("0 of 8 sample events would be rejected");
    fs::write(&site.config, printed.stdout).unwrap();
    run(&commands[2]).exits(0).says("published 8 events");
    assert_eq!(days_in(&site.root().join("lake")), ["day=2024-03-05", "day=2024-03-06"]);
    run(&commands[2]).exits(0).says("read 0 events");
}

#[test]
fn names_stay_text_and_a_folder_is_shipped_unchanged_without_its_own_output() {
    let site = Site::new();
    let folder = site.root().join("a \"b\" [c]* ${env:D} \\ 'e' #f");
    fs::create_dir(&folder).unwrap();
    let log = "\"${env:X} \"\"time\"\"\n[sinks.x]\",{a}\n2024-03-05 00:30:00,1\n";
    fs::write(folder.join("{x,y}\n.csv"), log).unwrap();
    let run = |arguments: &[&str]| {
        let mut command = spoolway();
        Running::spawn(command.args(arguments).current_dir(&folder).env("TZ", "Asia/Tokyo"))
            .finish()
    };
    let printed = run(&["init", "."]).exits(0).says("this machine's, Asia/Tokyo");
    fs::write(&site.config, printed.stdout).unwrap();
    let once = ["run", "--once", "--config", site.config.to_str().unwrap()];
    run(&once).exits(0).says("published 1 event");
    run(&once).exits(0).says("read 0 events");
    assert_eq!(days_in(&folder.join("lake")), ["day=2024-03-05"]);
    assert_eq!(fs::read_to_string(folder.join("{x,y}\n.csv")).unwrap(), log);
}

#[test]
fn a_named_encoding_decodes_the_header_row_and_the_values() {
    let site = Site::new();
    let sample = site.root().join("sales.csv");
    fs::write(&sample, b"Datum;Gr\xf6\xdfe;Name\r\n05.03.2024;1,5;M\xfcller\r\n").unwrap();
    let mut init = spoolway();
    init.args(["init", "--encoding", "latin1"]).arg(&sample).current_dir(site.root());
    fs::write(&site.config, Running::spawn(&mut init).finish().exits(0).stdout).unwrap();
    let mut trial = spoolway();
    trial.args(["try", "--config"]).arg(&site.config).arg(&sample);
    Running::spawn(&mut trial).finish().exits(0).says("Größe=1.5").says(r#"Name="Müller""#);
}

#[test]
fn gaps_in_numbers_compact_times_and_blank_lines_give_the_rows_of_a_clean_log() {
    let prices = ["1.5", "2", "n/a", "3", "4", "#DIV/0!", "5", "6"];
    let sales = prices.map(|price| format!("20240305,203615,{price}\n")).concat();
    for (log, expected) in [
        (
            format!("Date,Time,Price\n{sales}"),
            &["Price=1.5,", "Price=null,", r#"event_time="2024-03-05T20:36:15Z""#][..],
        ),
        ("\n2024-03-05 10:00:00 INFO up\n\n \n".to_owned(), &[r#"message="up","#][..]),
    ] {
        let site = Site::new();
        let sample = site.root().join("sample.log");
        fs::write(&sample, log).unwrap();
        let mut init = spoolway();
        init.arg("init").arg(&sample).current_dir(site.root()).env("TZ", "UTC");
        fs::write(&site.config, Running::spawn(&mut init).finish().exits(0).stdout).unwrap();
        let mut trial = spoolway();
        trial.args(["try", "--fail-on-rejected", "--config"]).arg(&site.config).arg(&sample);
        let printed = Running::spawn(&mut trial).finish().exits(0).stdout;
        assert!(expected.iter().all(|value| printed.contains(value)), "{printed}");
    }
}
