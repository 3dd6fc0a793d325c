//! SIGHUP and `spoolway reload`.

mod in_place;

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use rustix::process::Signal;

use crate::status;
use spoolway::harness::{
    BY_COUNT, Running, Site, audit, files_under, free_port, http_get, metric, records, wait_for,
};

const PUBLISHED: &str = "spoolway_sink_events_total";

fn wait_for_published(port: u16, events: u64) {
    wait_for("the events to be published", || metric(port, PUBLISHED) == Some(events));
}

#[test]
#[ignore = "reloads the agent many times, which is slow"]
fn reloads_under_load_lose_and_repeat_nothing() {
    let mut site = Site::new();
    let port = site.with_admin();
    site.channel = "capacity = '2MiB'".into();
    let agent = site.daemon();
    let rounds = 20;
    let mut sent = Vec::new();
    for round in 0..rounds {
        sent.extend(
            site.drop_file(format!("{round}.log"), records(round * 9000..(round + 1) * 9000)),
        );
        site.sink = format!("path = 'round-{round}'\nroll = {{ count = {} }}", 500 + round * 37);
        site.write_config();
        agent.signal(Signal::HUP);
        wait_for("the reload", || metric(port, "spoolway_reloads_total") == Some(round + 1));
    }
    site.sink = "path = 'last'\nroll = { interval = '10ms' }".into();
    site.run(&["reload"]).exits(0);
    wait_for_published(port, rounds * 9000);
    agent.terminate().exits(0);
    audit(&sent, &site.published());
    assert!(fs::read_dir(&site.out).unwrap().count() > 2, "the new paths were not used");
}

#[test]
fn a_watched_file_reloads_when_it_changes() {
    let mut site = Site::new();
    let watched = site.root().join("folder-name");
    let arguments = ["run", "--watch", watched.to_str().unwrap()];
    site.run(&arguments).exits(1).says("folder-name\", which --watch names");

    fs::write(&watched, "old").unwrap();
    site.sink = "path = '${file:folder-name}/%[localhost]'\nroll = { count = 1 }".into();
    let mut agent = Running::spawn(site.command(&arguments).env("SPOOLWAY_HOST_NAME", "node-7"));
    agent.wait_for_log("is running");
    fs::write(&watched, "new").unwrap();
    agent.wait_for_log("reloaded");
    site.drop_file("a.log", "1\n");
    wait_for("the line", || site.text() == "1\n");
    assert!(site.object_names()[0].starts_with("new/node-7/"), "{:?}", site.object_names());
}

#[test]
fn a_reload_mends_a_store_that_is_down_behind_a_full_channel() {
    let mut site = Site::new();
    let port = site.with_admin();
    fs::write(site.root().join("a-file"), "").unwrap();
    (site.url, site.channel) = ("a-file/out".into(), "capacity = '256KiB'".into());
    let agent = site.daemon();
    let sent = site.drop_file("a.log", records(0..20_000));
    wait_for("the store to fail", || http_get(port, "/healthz").0 == 503);
    site.run(&["reload"]).exits(0);

    site.url = "out".into();
    site.run(&["reload"]).exits(0);
    wait_for("the file to be retired", || site.spool_names() == ["a.log.COMPLETED"]);
    assert!(metric(port, "spoolway_sink_errors_total") > Some(0), "the counter was lost");
    agent.terminate().exits(0);
    audit(&sent, &site.published());
}

#[test]
fn a_reload_gets_past_a_store_that_never_answers() {
    let mut site = Site::new();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    site.url = "s3://bucket".into();
    site.sink += &format!(
        "\nstore = {{ endpoint = 'http://{}', allow_http = true }}",
        silent.local_addr().unwrap()
    );
    let port = site.with_admin();
    let agent = site.daemon();
    let sent = site.drop_file("a.log", records(0..1000));
    let _request = silent.accept().unwrap();

    (site.url, site.sink) = ("out".into(), BY_COUNT.into());
    site.run(&["reload"]).exits(0);
    wait_for_published(port, 1000);
    agent.terminate().exits(0);
    audit(&sent, &site.published());
}

#[test]
fn a_bad_config_is_reported_and_the_old_one_keeps_running() {
    let mut site = Site::new();
    let port = site.with_admin();
    let mut agent = site.daemon();
    site.source = "recursve = true # hunter2".into();
    site.run(&["reload"]).exits(2).says("did you mean `recursive`");
    agent.wait_for_log("the old config keeps running");
    let shown = status(port)["reloads"]["last_error"].to_string();
    assert!(shown.contains("recursve") && !shown.contains("hunter2"), "{shown}");
    assert_eq!(metric(port, "spoolway_reload_refused"), Some(1));

    site.source.clear();
    site.write_config();
    let moved = fs::read_to_string(&site.config).unwrap().replace("'data'", "'elsewhere'");
    fs::write(&site.config, moved).unwrap();
    agent.signal(Signal::HUP);
    agent.wait_for_log("takes a restart");

    site.drop_file("a.log", records(0..1000));
    wait_for_published(port, 1000);
    site.run(&["reload"]).exits(0);
    assert_eq!(metric(port, "spoolway_reload_refused"), Some(0));
}

#[test]
fn the_admin_port_moves_only_to_a_free_address() {
    let mut site = Site::new();
    let first = site.with_admin();
    let _agent = site.daemon();
    let second = free_port();
    let occupant = TcpListener::bind(("127.0.0.1", second)).unwrap();
    site.top = format!("admin.listen = '127.0.0.1:{second}'");
    site.run(&["reload"]).exits(1).says("cannot listen");
    site.drop_file("a.log", records(0..1000));
    wait_for_published(first, 1000);

    drop(occupant);
    site.run(&["reload"]).exits(0);
    assert_eq!(metric(second, PUBLISHED), Some(1000));
    assert_eq!(http_get(first, "/healthz").0, 0);
}

#[test]
fn a_config_that_would_orphan_events_leaves_the_state_as_it_was() {
    let mut site = Site::new();
    let port = site.with_admin();
    site.top += "\nshutdown_timeout = '100ms'";
    let obstacle = site.root().join("store");
    fs::write(&obstacle, "").unwrap();
    site.url = "store/out".into();
    let agent = site.daemon();
    let sent = site.drop_file("a.log", records(0..2000));
    wait_for("the backlog", || metric(port, "spoolway_sink_lag_events") == Some(2000));

    // The channel's rename is in order, and the sink's is not.
    let parts =
        site.default_parts().replace("'records'", "'new'").replace("sinks.lake", "sinks.sea");
    site.parts =
        Some(parts.replace("[channels.records]", "[channels.new]\nrenamed_from = 'records'"));
    site.run(&["reload"]).exits(2).says("would orphan");

    fs::remove_file(&obstacle).unwrap();
    wait_for_published(port, 2000);
    agent.terminate().exits(0);
    audit(
        &sent,
        &files_under(&obstacle).iter().map(|path| fs::read(path).unwrap()).collect::<Vec<_>>(),
    );
}

#[test]
fn a_sink_that_is_removed_first_publishes_what_it_has_open() {
    let mut site = Site::new();
    let port = site.with_admin();
    let agent = site.daemon();
    let mut sent = site.drop_file("a.log", records(0..10));
    wait_for("the open object", || metric(port, "spoolway_sink_lag_events") == Some(10));
    site.parts = Some(site.default_parts().replace("sinks.lake", "sinks.sea"));
    site.run(&["reload"]).exits(0);
    assert_eq!(site.published(), [sent.clone()]);

    sent.extend(site.drop_file("b.log", records(10..1010)));
    wait_for_published(port, 1000);
    agent.terminate().exits(0);
    audit(&sent, &site.published());
}

#[test]
fn a_config_that_cannot_start_leaves_no_state_behind() {
    let mut site = Site::new();
    let port = site.with_admin();
    let agent = site.daemon();
    let mut sent = site.drop_file("a.log", records(0..10));
    wait_for("the open object", || metric(port, "spoolway_sink_lag_events") == Some(10));

    // Had the new sink been given its place, the old config would orphan that sink's ten events.
    let occupant = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = occupant.local_addr().unwrap();
    let more = format!(
        "[sinks.new]\ntype = 'null'\nchannel = 'records'\n\
         [sources.net]\ntype = 'netcat'\nchannels = 'records'\nlisten = '{address}'"
    );
    site.parts = Some(site.default_parts() + &more);
    site.run(&["reload"]).exits(1).says(&address.to_string());

    sent.extend(site.drop_file("b.log", records(10..1000)));
    wait_for_published(port, 1000);
    agent.terminate().exits(0);
    audit(&sent, &site.published());
}

#[test]
fn a_streaming_sink_and_a_listener_last_through_reloads() {
    let mut site = Site::new();
    let port = site.with_admin();
    let input = free_port();
    site.parts = Some(format!(
        "[sources.net]\ntype = 'netcat'\nchannels = 'c'\nlisten = '127.0.0.1:{input}'\n[channels.c]\n\
         [sinks.out]\ntype = 'null'\nchannel = 'c'"
    ));
    let _agent = site.daemon();
    let mut clients = Vec::new();
    for round in 1..=3 {
        let mut client = TcpStream::connect(("127.0.0.1", input)).unwrap();
        client.write_all(b"line\n").unwrap();
        client.read_exact(&mut [0; 3]).unwrap();
        // Still connected during the reload.
        clients.push(client);
        site.run(&["reload"]).exits(0);
        wait_for_published(port, round);
    }
}
