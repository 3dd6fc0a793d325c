//! `spoolway status`, and the admin port.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::Value;

use crate::status;
use spoolway::harness::{Running, Site, free_port, http_get, metric, records, spoolway, wait_for};

#[test]
fn it_shows_rate_lag_fill_and_the_last_object() {
    let mut site = Site::new();
    let port = site.with_admin();
    let _agent = site.daemon();
    site.drop_file("a.log", records(0..1234));
    wait_for("the first object", || {
        let sink = &status(port)["sinks"][0];
        sink["events"] == 1000 && sink["lag_events"] == 234 && sink["events_per_second"] != 0.0
    });

    let text = site.run(&["status"]).exits(0).says(": healthy").says(" of 10.0 GiB (0%)");
    text.says("234 events, the oldest for").says(&site.object_names()[0]);
    let printed: Value = serde_json::from_str(&site.run(&["status", "--json"]).stdout).unwrap();
    let served = status(port);
    for field in ["/pid", "/sources/0/events", "/sinks/0/recent_objects", "/sinks/0/channel"] {
        assert!(printed.pointer(field).is_some(), "{field}");
        assert_eq!(printed.pointer(field), served.pointer(field));
    }
    assert!(printed["channels"][0]["bytes"].as_u64() > Some(0));
}

#[test]
fn a_failing_store_is_named_and_its_secret_is_not() {
    let mut site = Site::new();
    let port = site.with_admin();
    site.url = "s3://bucket/prefix".into();
    site.sink += &format!(
        "\nstore = {{ endpoint = 'http://127.0.0.1:{}', allow_http = true, access_key_id = 'id', \
         secret_access_key = '${{env:KEY}}' }}",
        free_port()
    );
    let agent = Running::spawn(site.command(&["run"]).env("KEY", "hunter2"));
    site.drop_file("a.log", records(0..1000));
    wait_for("the failure", || metric(port, "spoolway_failing{sink=") == Some(1));

    // Without KEY in its environment.
    let text = site.run(&["status"]).exits(1).says("sink lake: failing: cannot publish to s3://");
    let mut shown =
        ["/status", "/history", "/metrics", "/healthz"].map(|path| http_get(port, path).1).concat();
    shown += &(text.stdout + &agent.log());
    assert!(!shown.contains("hunter2"), "{shown}");
}

/// A tailed file, a group whose first member is dead, and two small channels whose sinks are dead.
/// One is optional, so it drops events until the other stops the source.
pub fn troubled() -> (Site, u16, Running) {
    let mut site = Site::new();
    let port = site.with_admin();
    let lake = |name: &str, channel: &str, url: &str| {
        format!(
            "[sinks.{name}]\ntype = 'object_store'\nchannel = '{channel}'\nurl = '{url}'\n\
             roll.count = 500\n"
        )
    };
    site.parts = Some(format!(
        "[sources.app]\ntype = 'taildir'\npaths = 'spool/*'\nchannels = ['main', 'held', 'extra']\n\
         optional_channels = 'extra'\n[channels.main]\n[channels.held]\ncapacity = '1MiB'\n\
         [channels.extra]\ncapacity = '256KiB'\n[sink_groups.pair]\nsinks = ['peer', 'lake']\n\
         [sinks.peer]\ntype = 'avro'\nchannel = 'main'\naddress = {}\n{}{}{}",
        free_port(),
        lake("lake", "main", "out"),
        lake("hung", "held", "agent.toml/a"),
        lake("spare", "extra", "agent.toml/b"),
    ));
    site.drop_file("app.log", records(0..30_000));
    let agent = site.daemon();
    wait_for("a wait and a member in use", || {
        let status = status(port);
        let sinks = status["sinks"].as_array().unwrap();
        status["sources"][0]["waits_for"][0] == "held"
            && status["sources"][0]["unread_bytes"] != 0
            && sinks.iter().any(|sink| sink["members"][1]["state"] == "in_use")
    });
    (site, port, agent)
}

#[test]
fn it_shows_waits_losses_and_the_members_of_a_group() {
    let (site, _, _agent) = troubled();
    site.run(&["status"])
        .says("unread in 1 followed file")
        .says("source app: waits: channel held is full")
        .says("channel extra: dropped: ")
        .says("sink pair: member peer: FAILING: ")
        .says("sink pair: member lake: in use");
}

#[test]
fn the_admin_port_takes_only_reads() {
    let mut site = Site::new();
    let port = site.with_admin();
    let _agent = site.daemon();
    for path in ["/", "/status", "/history", "/metrics", "/healthz"] {
        assert_eq!(http_get(port, path).0, 200);
        let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        let mut reply = String::new();
        stream.write_all(format!("POST {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
        stream.read_to_string(&mut reply).unwrap();
        assert!(reply.starts_with("HTTP/1.0 405"), "{reply}");
    }
}

#[test]
fn it_finds_an_agent_by_a_long_data_dir_which_is_private() {
    let site = Site::new();
    let data = site.root().join("long".repeat(50));
    fs::write(&site.config, format!("data_dir = {data:?}\n{}", site.default_parts())).unwrap();
    let ask = || Running::spawn(spoolway().args(["status", "--data-dir"]).arg(&data)).finish();
    ask().exits(1).says("no agent is running");
    let mut agent = Running::spawn(spoolway().args(["run", "--config"]).arg(&site.config));
    agent.wait_for_log("is running");
    ask().exits(0).says("sink lake");
    for name in ["channels", "control.sock"] {
        assert_eq!(fs::metadata(data.join(name)).unwrap().permissions().mode() & 0o077, 0);
    }
    agent.kill();
    ask().exits(1).says("no agent is running");
}

#[test]
fn a_watch_follows_the_agent_and_ends_with_its_reader() {
    let site = Site::new();
    let _agent = site.daemon();
    let mut command = site.command(&["status", "--watch", "--json"]);
    let mut watch = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let mut next_count = || {
        let status: Value = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
        status["sources"][0]["events"].as_u64().unwrap()
    };
    assert_eq!(next_count(), 0);
    site.drop_file("a.log", records(0..7));
    wait_for("the new count", || next_count() == 7);
    drop(lines);
    assert!(watch.wait().unwrap().success());
}

#[test]
fn cpu_time_has_fractions_of_a_second() {
    let mut site = Site::new();
    let port = site.with_admin();
    let _agent = site.daemon();
    wait_for("a fraction", || {
        let metrics = http_get(port, "/metrics").1;
        metrics
            .lines()
            .any(|line| line.starts_with("process_cpu_seconds_total") && line.contains('.'))
    });
}

#[test]
fn a_failed_file_needs_attention_until_it_is_removed() {
    let mut site = Site::new();
    let port = site.with_admin();
    site.source = "max_line = 8".into();
    site.drop_file("cut.gz", b"\x1f\x8b\x08\0\0\0\0\0\0\x03\x4b");
    site.drop_file("long.log", "short\nmuch too long\n");
    let _agent = site.daemon();
    wait_for("both files to fail", || status(port)["attention"] == "2 failed files");
    for name in site.spool_names() {
        fs::remove_file(site.spool.join(name)).unwrap();
    }
    site.drop_file("good.log", "short\n");
    wait_for("nothing to need attention", || status(port)["attention"] == "");
    assert!(!site.run(&["status"]).says(": healthy").stdout.contains("failed file"));
}

#[test]
fn a_sink_between_two_rolls_has_a_rate() {
    let mut site = Site::new();
    let port = site.with_admin();
    site.drop_file("a.log", records(0..500));
    let _agent = site.daemon();
    wait_for("a rate", || status(port)["sinks"][0]["intake_per_second"].as_f64() > Some(0.0));
    assert_eq!(status(port)["sinks"][0]["events"], 0);
}
