//! Journal files from systemd's own writer, checked against its own reader.

use std::fs;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::{change, log_path, objects_of, recipe, unpacked};
use spoolway::harness::{Running, Site, dies_with_this_thread, wait_for};

/// An entry in the export format. The clock jumps to and fro.
fn entry(number: u64, fields: &[(&str, &[u8])]) -> Vec<u8> {
    let micros = 1_709_632_800_000_000 + number - 60_000_000 * (number / 100 % 2);
    let mut text = format!(
        "__REALTIME_TIMESTAMP={micros}\n__MONOTONIC_TIMESTAMP={}\n_BOOT_ID={}\n_HOSTNAME=web-1\nN={number}\nEMPTY=\n",
        number + 1,
        "ab".repeat(16)
    )
    .into_bytes();
    for (name, value) in fields {
        text.extend(
            [name.as_bytes(), b"\n", &(value.len() as u64).to_le_bytes(), value, b"\n"].concat(),
        );
    }
    text.push(b'\n');
    text
}

fn numbered(numbers: Range<u64>) -> Vec<u8> {
    numbers.flat_map(|number| entry(number, &[])).collect()
}

/// Appends what it is sent to `file`.
fn writer(file: &Path, is_compact: bool) -> Child {
    let mut command = Command::new(unpacked("lib/systemd/systemd-journal-remote"));
    command
        .env("SYSTEMD_JOURNAL_COMPACT", is_compact.to_string())
        .env("SYSTEMD_LOG_LEVEL", "warning");
    command.args(["--split-mode=none", "--output"]).arg(file).arg("-").stdin(Stdio::piped());
    dies_with_this_thread(&mut command).spawn().unwrap()
}

fn append(file: &Path, is_compact: bool, entries: &[u8]) {
    let mut writer = writer(file, is_compact);
    writer.stdin.take().unwrap().write_all(entries).unwrap();
    assert!(writer.wait().unwrap().success());
}

fn site() -> (Site, PathBuf) {
    let site = recipe("The journal");
    let file = log_path(&site, "journal/machine/system.journal");
    (site, file)
}

pub fn published_numbers(site: &Site) -> Vec<u64> {
    let number = |entry: &Value| entry["N"].as_str().unwrap().parse().unwrap();
    let mut numbers: Vec<_> = objects_of(&site.text()).iter().map(number).collect();
    numbers.sort_unstable();
    numbers
}

#[test]
#[ignore = "needs systemd-journal-remote"]
fn entries_are_what_journalctl_shows() {
    for is_compact in [true, false] {
        let (site, file) = site();
        let long = "é \"long\"\n".repeat(2000);
        let entries = [
            entry(
                0,
                &[
                    ("PRIORITY", b"3"),
                    ("MESSAGE", long.as_bytes()),
                    ("_SYSTEMD_UNIT", b"a.service"),
                ],
            ),
            entry(1, &[("MESSAGE", b"\xff\x00"), ("TAG", b"a"), ("TAG", b"b=c")]),
            entry(2, &[("PRIORITY", b"6"), ("MESSAGE", b"dropped")]),
        ];
        append(&file, is_compact, &entries.concat());
        site.run(&["run", "--once", "--fail-on-rejected"]).exits(0);
        assert!(site.object_names()[0].starts_with("host=web-1/day=2024-03-05/"));

        let mut journalctl = Command::new("journalctl");
        journalctl.args(["--all", "--output=json", "--file"]).arg(&file);
        let shown = Running::spawn(&mut journalctl).finish().exits(0).stdout;
        let mut expected = objects_of(&shown);
        for entry in &mut expected {
            let is_kept = |name: &String| !name.starts_with("__") || name == "__REALTIME_TIMESTAMP";
            entry.as_object_mut().unwrap().retain(|name, _| is_kept(name));
        }
        assert_eq!(objects_of(&site.text()), expected[..2]);

        let sample = site.root().join("sample.json");
        fs::write(&sample, shown).unwrap();
        let tried = Running::spawn(site.command(&["try", "--json"]).arg(sample)).finish().exits(0);
        let reports = objects_of(&tried.stdout);
        let bodies: Vec<_> = reports[..2].iter().map(|it| it["body"].as_str().unwrap()).collect();
        assert_eq!(bodies, site.text().lines().collect::<Vec<_>>());
        assert_eq!(
            [&reports[0]["headers"]["unit"], &reports[2]["outcome"]],
            ["a.service", "filtered"]
        );
    }
}

#[test]
#[ignore = "needs systemd-journal-remote"]
fn each_entry_arrives_once_through_kills_rotation_and_a_jumping_clock() {
    let (mut site, file) = site();
    change(&mut site, "path =", "roll = { count = 100 }\npath =");
    for round in 0..6 {
        let agent = site.daemon();
        let mut writer = writer(&file, true);
        let mut pipe = writer.stdin.take().unwrap();
        pipe.write_all(&numbered(round * 3000..round * 3000 + 1500)).unwrap();
        wait_for("entries of a file that is open", || site.objects().len() as u64 > round * 30);
        pipe.write_all(&numbered(round * 3000 + 1500..(round + 1) * 3000)).unwrap();
        agent.kill();
        drop(pipe);
        assert!(writer.wait().unwrap().success());
        if round % 2 == 1 {
            fs::rename(&file, file.with_file_name(format!("system@{round}.journal~"))).unwrap();
        }
    }
    site.once();
    site.once();
    assert_eq!(published_numbers(&site), (0..18_000).collect::<Vec<_>>());
}

#[test]
#[ignore = "needs systemd-journal-remote"]
fn start_at_the_end_skips_only_what_is_there_at_first() {
    let (mut site, file) = site();
    change(&mut site, "dirs =", "start = 'end'\ndirs =");
    append(&file, true, &numbered(0..3));
    site.once();
    append(&file, true, &numbered(3..5));
    append(&file.with_file_name("user-1000.journal"), true, &numbered(5..6));
    site.once();
    assert_eq!(published_numbers(&site), [3, 4, 5]);
}

#[test]
#[ignore = "needs systemd-journal-remote"]
fn long_and_damaged_entries_are_kept_aside_and_the_rest_flows() {
    let (mut site, file) = site();
    change(&mut site, "dirs =", "max_line = 1000\ndirs =");
    let odd = [entry(1, &[("DUMP", &[b'x'; 5000])]), entry(2, &[("MARK", b"here")])];
    append(&file, true, &[numbered(0..1), odd.concat(), numbered(3..4)].concat());
    let field = memchr::memmem::find(&fs::read(&file).unwrap(), b"MARK=here").unwrap() as u64;
    fs::File::options()
        .write(true)
        .open(&file)
        .unwrap()
        .write_all_at(&[0; 16], field - 72)
        .unwrap();
    site.once().says("line_too_long").says("bad_journal_entry");
    assert_eq!(published_numbers(&site), [0, 3]);
    let kept = String::from_utf8(site.rejected_bodies()).unwrap();
    assert!(kept.contains(r#""N":"1""#) && kept.contains(r#""N":"2""#), "{kept}");
}

#[test]
#[ignore = "needs systemd-journal-remote"]
fn a_file_that_is_removed_behind_a_full_channel_is_reported() {
    let (mut site, file) = site();
    change(&mut site, "[channels.main]", "[channels.main]\ncapacity = '1MiB'");
    change(&mut site, r#""out""#, "'agent.toml/dead'");
    append(&file, true, &numbered(0..20_000));
    let mut agent = site.daemon();
    agent.wait_for_log("cannot publish");
    agent.kill();
    fs::remove_file(&file).unwrap();
    change(&mut site, "'agent.toml/dead'", "'out'");
    let log = site.run(&["run", "--once"]).exits(1).stderr;
    let lost = 20_000 - published_numbers(&site).len();
    assert!(
        log.contains(&format!("system.journal\" is gone, with {lost} unread entries")),
        "{log}"
    );
}

#[test]
#[ignore = "needs systemd-journal-remote"]
fn an_unreadable_file_keeps_no_other_from_starting_at_the_end() {
    let (mut site, file) = site();
    change(&mut site, "dirs =", "start = 'end'\ndirs =");
    let other = file.with_file_name("user-1000.journal");
    append(&file, true, &numbered(0..3));
    append(&other, true, &numbered(3..5));
    let sign = |signature: &[u8]| {
        fs::File::options().write(true).open(&other).unwrap().write_all_at(signature, 0).unwrap()
    };
    sign(b"no");
    site.run(&["run", "--once"]).exits(1).says("user-1000.journal");
    append(&file, true, &numbered(5..7));
    site.run(&["run", "--once"]).exits(1);
    assert_eq!(published_numbers(&site), [5, 6]);

    sign(b"LP");
    let later = String::from_utf8(numbered(7..8)).unwrap().replace("=1709", "=4709");
    append(&other, true, later.as_bytes());
    site.once();
    assert_eq!(published_numbers(&site), [5, 6, 7]);
}

#[test]
fn a_folder_without_a_journal_or_with_another_file_fails_the_run() {
    let (site, file) = site();
    site.run(&["run", "--once"]).exits(1).says("no journal file is in");
    fs::write(file, "text\n".repeat(100)).unwrap();
    site.run(&["run", "--once"]).exits(1).says("it is no journal file");
}
