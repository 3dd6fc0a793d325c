//! What the status says about rejected events, from their rejection until their replay.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use serde_json::Value;

use crate::status;
use spoolway::harness::{Site, files_under, free_port, http_get, metric, wait_for};

/// The sink rolls no object while a test runs.
const RARELY: &str = "roll.interval = '1h'";
const NEEDS_JSON: &str = "interceptors = [{ type = 'json' }]";

fn unreplayed(port: u16) -> Value {
    status(port)["sinks"][0]["unreplayed"].take()
}

/// Returns the name of each file that has unreplayed events, with their number.
fn by_file(port: u16) -> Vec<String> {
    let unreplayed = unreplayed(port);
    let describe = |origin: &Value| {
        let name = origin["file"].as_str().unwrap().rsplit('/').next().unwrap();
        format!("{name}: {}", origin["events"])
    };
    unreplayed["origins"].as_array().unwrap().iter().map(describe).collect()
}

/// Returns a site that rejects five lines of two files, and its admin port.
pub fn with_five_rejected() -> (Site, u16) {
    let mut site = Site::new();
    let port = site.with_admin();
    site.source = NEEDS_JSON.into();
    site.sink = RARELY.into();
    site.drop_file("two  spaces.log", "{}\nkeep a\nb\nc\n");
    site.drop_file(OsStr::from_bytes(b"\xb2\xe2.log"), "d\ne\n");
    (site, port)
}

#[test]
fn they_show_at_once_and_after_restarts_until_they_are_replayed() {
    let (mut site, port) = with_five_rejected();
    let both = ["two  spaces.log: 3", "\\xB2\\xE2.log: 2"];
    let agent = site.daemon();
    wait_for("both files", || by_file(port) == both);
    assert!(site.rejected().is_empty());
    site.run(&["status"])
        .exits(0)
        .says(": NEEDS ATTENTION: 5 rejected events\n")
        .says(&format!("5 rejected events, kept in {}/_rejected", site.out.display()))
        .says("two  spaces.log, such as line 2: ")
        .says(&format!("spoolway replay --config {} --sink lake\n", site.config.display()));
    site.run(&["replay", "--sink", "lake", "--dry-run"]).says("5 events not stored yet");

    agent.kill();
    let agent = site.daemon();
    wait_for("the events to be read again", || by_file(port) == both);
    agent.terminate().exits(0);
    let agent = site.daemon();
    assert_eq!(by_file(port), both);
    assert_eq!(unreplayed(port)["unstored_events"], 0);
    assert_eq!(metric(port, "spoolway_sink_unreplayed_events"), Some(5));

    site.source =
        "interceptors = [{ type = 'regex_filter', regex = '^keep' }, { type = 'json' }]".to_owned();
    site.run(&["reload"]).exits(0);
    site.run(&["replay", "--sink", "lake"]).exits(0).says("1 event still rejected");
    agent.kill();
    let _agent = site.daemon();
    assert_eq!(by_file(port), ["two  spaces.log: 1"]);

    // The sink has not stored this event when the replay begins.
    site.drop_file("late.log", "keep b\n");
    wait_for("the further event", || unreplayed(port)["events"] == 2);
    site.source.clear();
    site.run(&["reload"]).exits(0);
    site.run(&["replay", "--sink", "lake"]).exits(0).says("replayed 2 events");
    site.run(&["status"]).says(": healthy\n");
}

#[test]
fn a_replay_of_one_reason_leaves_the_others_and_removed_objects_are_forgotten() {
    let mut site = Site::new();
    let port = site.with_admin();
    site.source = "interceptors = [{ type = 'json', required = ['id'] }]".into();
    site.sink = "roll.count = 1".into();
    site.drop_file("a.log", "x\n");
    site.drop_file("b.log", "{}\n{}\n");
    let _agent = site.daemon();
    wait_for("three stored events", || status(port)["sinks"][0]["events"] == 3);
    site.source.clear();
    site.run(&["reload"]).exits(0);
    site.run(&["replay", "--sink", "lake", "--reason", "missing_field"]).says("replayed 2 events");
    assert_eq!(by_file(port), ["a.log: 1"]);
    fs::remove_dir_all(site.out.join("_rejected")).unwrap();
    site.run(&["replay", "--sink", "lake"]).exits(0);
    assert_eq!(status(port)["attention"], "");
}

#[test]
fn a_streaming_sink_remembers_them_too_and_counts_files_beyond_the_limit_together() {
    let mut site = Site::new();
    let port = site.with_admin();
    site.parts = Some(format!(
        "[sources.s]\ntype = 'spooldir'\ndir = 'spool'\nchannels = 'c'\n{NEEDS_JSON}\n\
         [channels.c]\n[sinks.out]\ntype = 'null'\nchannel = 'c'"
    ));
    for number in 0..110 {
        site.drop_file(format!("{number}.log"), "x\n");
    }
    site.once();
    let _agent = site.daemon();
    let files = by_file(port);
    assert_eq!((files.len(), files[0].as_str()), (101, ": 10"));
    site.run(&["status"])
        .says(&format!("110 rejected events, kept in {}/rejected/out", site.data.display()))
        .says("10 as not_json from other files of ")
        .says("93 more");
}

#[test]
fn what_a_record_hides_is_neither_shown_nor_saved() {
    let mut site = Site::new();
    let port = site.with_admin();
    site.source = "interceptors = [{ type = 'event_time', field = 'at' }, \
                   { type = 'redact', kinds = ['email'] }]"
        .into();
    site.sink = RARELY.into();
    site.drop_file("a.log", "{\"at\": \"ann@example.com\"}\n");
    let agent = site.daemon();
    wait_for("the event", || unreplayed(port)["events"] == 1);
    let mut shown = http_get(port, "/status").1;
    agent.terminate().exits(0);
    let files = files_under(&site.data);
    let saved = files.iter().find(|path| path.ends_with("unreplayed.json")).unwrap();
    shown += &fs::read_to_string(saved).unwrap();
    assert!(shown.contains("a.log") && !shown.contains("ann@"), "{shown}");
}

#[test]
fn a_collector_names_the_edges_host_and_asks_for_its_config() {
    let mut collector = Site::new();
    let mut edge = Site::new();
    let avro = free_port();
    collector.sink = RARELY.into();
    let port = collector.with_admin();
    collector.set_source(&format!("type = 'avro'\nlisten = {avro}"));
    edge.parts = Some(format!(
        "[sources.s]\ntype = 'spooldir'\ndir = 'spool'\nchannels = 'c'\n{NEEDS_JSON}\n\
         [channels.c]\n[sinks.up]\ntype = 'avro'\nchannel = 'c'\naddress = {avro}"
    ));
    edge.drop_file("a.log", "x\n");
    let _collector = collector.daemon();
    let sender = edge.daemon();
    wait_for("the event", || unreplayed(port)["events"] == 1);
    sender.kill();
    wait_for("the sender to be missed", || {
        status(port)["sources"][0]["senders"][0]["silent"] == true
    });
    let origin =
        format!("{}:{}/a.log", status(port)["host"].as_str().unwrap(), edge.spool.display());
    collector
        .run(&["status"])
        .says("NEEDS ATTENTION: 1 silent sender, 1 rejected event\n")
        .says("NOT CONNECTED, lag unknown")
        .says(&format!("1 as not_json from {origin}, such as line 1"))
        .says(&format!("ago: {origin}, line 1"))
        .says("--sink lake --edge-config EDGE.toml");
}
