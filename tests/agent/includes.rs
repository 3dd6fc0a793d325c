//! A config in several files, and values that are read from files.

use std::fs;

use spoolway::harness::Site;

const SOURCE: &str = "[sources.records]\ntype = 'spooldir'\ndir = 'spool'\nchannels = 'records'\n";
const SINK: &str = "[sinks.lake]\ntype = 'object_store'\nchannel = 'records'\nurl = 'out'\n";

/// Makes a site whose main file has only a channel, and includes the source and the sink.
fn split_site() -> Site {
    let mut site = Site::new();
    site.top = "include = 'conf.d/*.toml'".into();
    site.parts = Some("[channels.records]".into());
    write(&site, "conf.d/1-source.toml", SOURCE);
    write(&site, "conf.d/2-sink.toml", SINK);
    site
}

fn write(site: &Site, name: &str, content: impl AsRef<[u8]>) {
    let path = site.root().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

#[test]
fn included_files_make_one_config() {
    let mut site = split_site();
    site.top = "include = ['*.toml', 'conf.d/*.toml', '*/2-sink.toml', 'absent/*.toml']".into();
    write(&site, "conf.d/1-source.toml", format!("\u{feff}{}", SOURCE.replace('\n', "\r\n")));
    write(&site, "conf.d/2-sink.toml", format!("{SINK}path = '${{file:folder}}'"));
    write(&site, "conf.d/empty.toml", "");
    write(&site, "conf.d/.#2-sink.toml", "an editor's lock");
    write(&site, "conf.d/2-sink.toml.dpkg-old", SINK);
    write(&site, "folder", "\u{feff}${env:UNSET}\r\n");
    site.drop_file("a.log", "1\n");
    site.once();
    assert_eq!(site.text(), "1\n");
    assert!(site.object_names()[0].starts_with("${env:UNSET}/"), "{:?}", site.object_names());
}

#[test]
fn a_mistake_is_shown_in_its_own_file_and_line() {
    let site = split_site();
    for (last_line, cause) in [
        ("pth = 'a'", "did you mean `path`"),
        ("path = a", "string"),
        ("roll = { count = -1 }", "`count`"),
        ("path = '${env:UNSET}'", "UNSET is not set"),
        ("path = '${file:absent}'", "absent\": No such file"),
        ("path = '${file:/dev/zero}'", "over 1 MiB"),
        ("[sources.records]", "`sources.records` is also in"),
        ("[channels.records]", "agent.toml\"; keep it in one file only"),
        ("[channels.unread]", "no sink reads"),
        ("[sinks.other", "]"),
    ] {
        write(&site, "conf.d/2-sink.toml", format!("# é\n{SINK}{last_line}"));
        site.run(&["check"]).exits(2).says("2-sink.toml:6:").says(last_line).says(cause);
    }
    write(&site, "conf.d/2-sink.toml", format!("{SINK}path = '%{{unset}}'"));
    site.run(&["check"]).exits(0).says("warning").says("2-sink.toml:5:");
    for (line, cause) in [("include = 'a'", "only the main file"), ("data_dir = 'a'", "also in")] {
        write(&site, "conf.d/3.toml", line);
        site.run(&["check"]).exits(2).says("3.toml:1:").says(cause);
    }
}

#[test]
fn a_bad_include_is_refused_on_its_line() {
    let mut site = split_site();
    for (pattern, cause) in [
        ("absent.toml", "No such file"),
        ("conf.d", "is a folder"),
        ("conf.d/**/*.toml", "a `*` for each level"),
        ("conf.d/[.toml", "unclosed"),
        ("https://127.0.0.1/a.toml", "not a URL"),
    ] {
        site.top = format!("include = '{pattern}'");
        site.run(&["check"]).exits(2).says("agent.toml:2:").says(cause);
    }
    site.top = "includes = 'a'".into();
    site.run(&["check"]).exits(2).says("did you mean `include`");
}

#[test]
fn no_message_shows_what_a_file_holds_or_a_token_of_a_list() {
    let site = split_site();
    write(&site, "secret", "Hush \"hush\"\n");
    for keys in [
        "round = '${file:secret}'",
        "format = 'x${file:secret}'",
        "roll = { count = '${file:secret}' }",
        "time_zone = '${file:secret}'",
        "[sinks.b]\nchannel = '${file:secret}'",
        "[sources.b]\ntype = 'http'\nchannels = 'records'\nlisten = 0\ntoken = ['hush', '', 'hush']",
        "[sources.b]\ntype = 'http'\nchannels = 'records'\nlisten = 0\ntoken = [\n'hush', 40404]",
        "[sources.b]\ntoken = [\n'hush', # see [1]\n'hush' 'hush']",
    ] {
        write(&site, "conf.d/2-sink.toml", format!("{SINK}{keys}"));
        let last_line = format!("2-sink.toml:{}:", 4 + keys.lines().count());
        let run = site.run(&["check"]).exits(2).says(&last_line);
        let shown = run.stderr.to_lowercase();
        assert!(!shown.contains("hush") && !shown.contains("40404"), "{shown}");
    }
}

#[test]
fn a_reload_finds_new_files_and_commands_find_an_included_data_folder() {
    let site = split_site();
    let agent = site.daemon();
    write(&site, "conf.d/3.toml", SINK.replace("lake", "copy").replace("'out'", "'copy'"));
    site.run(&["reload"]).exits(0);

    write(&site, "conf.d/top.toml", "data_dir = 'data'");
    fs::write(&site.config, "include = 'conf.d/*.toml'\n[channels.records]").unwrap();
    let mut status = spoolway::harness::spoolway();
    status.args(["status", "--config"]).arg(&site.config);
    spoolway::harness::Running::spawn(&mut status).finish().says("copy");
    agent.terminate().exits(0);
}
