//! Two agents over Avro RPC.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use rustix::process::Signal;

use crate::groups::grouped;
use crate::hop::status;
use crate::plain_peer::Relay;
use crate::{sorted_lines, spool_to};
use spoolway::harness::{
    PACED_KILLS, PACED_REPEATS_MAX, PACED_REQUEST_LINES, PACED_REQUEST_TIME, Site,
    audit_at_least_once, bodies_under, free_port, http_get, kill_paced_sink, metric, records,
    relay, wait_for,
};

/// Makes a site with an avro source that has these keys, whose events go to a folder named by their
/// `file` header.
pub fn collector(port: u16, source: &str) -> Site {
    let mut site = Site::new();
    site.parts = Some(format!(
        "[sources.peers]\ntype = 'avro'\nlisten = {port}\nchannels = 'main'\n{source}\n\
         [sinks.lake]\ntype = 'object_store'\nchannel = 'main'\nurl = 'out'\npath = '%{{file}}'\n\
         roll = {{ interval = '100ms' }}\n[channels.main]\n"
    ));
    site
}

pub fn forwarder(port: u16, sink: &str) -> Site {
    let mut site = spool_to(&format!("type = 'avro'\naddress = {port}\n{sink}"));
    *site.parts.as_mut().unwrap() += "basename_header = 'file'\n";
    site
}

#[test]
fn bodies_and_headers_arrive_in_order_plain_and_deflated() {
    for keys in ["", "compression = 'deflate'"] {
        let port = free_port();
        let near = forwarder(port, keys);
        let far = collector(port, keys);
        let agent = far.daemon();
        near.run(&["check", "--connect"]).exits(0).says("sink next: connected");
        let large = near.drop_file("a.log", records(0..40_000));
        let odd = near.drop_file("b.log", b"\n\xff\x00\n");
        near.once().says("published 40002 events");
        // What was acknowledged is synced, so the collector needs no clean stop.
        agent.kill();
        far.once();
        assert!(far.published().concat() == [large, odd].concat());
        assert!(far.object_names().last().unwrap().starts_with("b.log/"));
    }
}

#[test]
fn a_sink_outlasts_its_peer_and_reports_the_wait() {
    let port = free_port();
    let mut near = forwarder(port, "");
    let far = collector(port, "");
    let admin = near.with_admin();
    near.run(&["check", "--connect"]).exits(1).says("cannot connect to 127.0.0.1");
    let mut sent = near.drop_file("a.log", records(0..100));
    let sender = near.daemon();
    wait_for("the lag", || metric(admin, "spoolway_sink_lag_events") == Some(100));
    wait_for("ill health", || http_get(admin, "/healthz").0 == 503);

    for round in 1..3 {
        let receiver = far.daemon();
        sent.extend(near.drop_file("a.log", records(round * 100..round * 100 + 100)));
        wait_for("delivery", || {
            metric(admin, "spoolway_sink_events_total") == Some(round * 100 + 100)
        });
        receiver.terminate().exits(0);
    }
    assert_eq!(http_get(admin, "/healthz").0, 200);
    sender.terminate().exits(0);
    assert!(far.published().concat() == sent);
}

#[test]
fn a_sink_follows_its_peer_from_plain_avro_to_the_hop_and_back() {
    let port = free_port();
    let next = free_port();
    let near = forwarder(port, "");
    let far = collector(next, "");
    let relay = Relay::start(port, next);
    let _agents = [far.daemon(), near.daemon()];
    let mut sent = Vec::new();
    for (round, hides_hop) in [(0, true), (1, false), (2, true)] {
        relay.restart(hides_hop);
        sent.extend(
            near.drop_file(format!("{round}.log"), records(round * 100..round * 100 + 100)),
        );
        wait_for("delivery", || status(&near)["sinks"][0]["events"] == round * 100 + 100);
        let over_the_hop = status(&far)["sources"][0]["senders"][0]["events"].as_u64();
        assert_eq!(over_the_hop, (round > 0).then_some(100));
    }
    wait_for("the objects", || far.published().concat() == sent);
}

#[test]
fn over_plain_avro_kills_repeat_only_what_was_not_saved_or_answered() {
    let port = free_port();
    let plain_port = free_port();
    Relay::start(plain_port, port).restart(true);
    let (slow_port, _) = relay(plain_port, PACED_REQUEST_TIME);
    let mut near = forwarder(slow_port, &format!("batch_size = {PACED_REQUEST_LINES}"));
    let far = collector(port, "");
    let mut receiver = Some(far.daemon());
    let sent = kill_paced_sink(&mut near, || {
        receiver.take().unwrap().kill();
        receiver = Some(far.daemon());
    });
    receiver.unwrap().terminate().exits(0);
    // A kill of the receiver can take the answer to the one request under way.
    let unanswered = PACED_KILLS * PACED_REQUEST_LINES;
    audit_at_least_once(&sent, &far.published(), PACED_REPEATS_MAX + unanswered);
}

#[test]
fn an_event_too_large_for_the_peer_is_kept_and_the_rest_flow() {
    let port = free_port();
    let near = forwarder(port, "");
    let far = collector(port, "max_request = '4KiB'");
    let agent = far.daemon();
    let before = records(0..100);
    let large = "x".repeat(5000) + "\n";
    let after = records(100..200);
    near.drop_file("a.log", [&before, large.as_bytes(), &after].concat());
    near.once().says("rejected 1 event as too_large");
    agent.terminate().exits(0);
    assert!(far.published().concat() == [before, after].concat());
    assert_eq!(bodies_under(near.data.join("rejected/next")), large);
}

#[test]
#[ignore = "moves many megabytes, which is slow"]
fn a_full_channel_holds_the_sender_back_and_repeats_nothing() {
    let port = free_port();
    let near = forwarder(port, "batch_size = 200");
    let mut far = collector(port, "");
    *far.parts.as_mut().unwrap() += "capacity = '256KiB'";
    std::fs::write(far.out.join("a.log"), "in the way").unwrap();
    let agent = far.daemon();
    let sent = near.drop_file("a.log", records(0..5000));
    let mut sender = near.start(&["run", "--once"]);
    sender.wait_for_log("its channel is full");
    std::fs::remove_file(far.out.join("a.log")).unwrap();
    sender.finish().exits(0);
    agent.terminate().exits(0);
    assert!(sorted_lines(&far.text()) == sorted_lines(str::from_utf8(&sent).unwrap()));
}

#[test]
fn a_bad_client_is_dropped_and_the_others_go_on() {
    let port = free_port();
    let near = forwarder(port, "");
    let far = collector(port, "");
    let mut agent = far.daemon();
    let mut stalled = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stalled.write_all(b"\0\0\0\x01\0\0\0\x01\0\x10\0\0half").unwrap();
    let reply_to = |bytes: &[u8]| {
        let mut client = TcpStream::connect(("127.0.0.1", port)).unwrap();
        let mut reply = vec![];
        client.write_all(bytes).unwrap();
        let _ = client.read_to_end(&mut reply);
        String::from_utf8_lossy(&reply).into_owned()
    };
    assert_eq!(reply_to(b"GET / HTTP/1.1\r\n\r\n"), "");
    let too_large = [&b"\0\0\0\x01\0\0\0\x01\x01\x40\0\0"[..], &vec![0; 20 << 20]].concat();
    assert!(reply_to(&too_large).ends_with("a frame is over the limit of 16.0 MiB"));
    assert!(reply_to(b"\0\0\0\x01\0\0\0\x01\0\0\0\x03abc").contains("not a call of Flume's"));
    agent.wait_for_log("not an Avro frame");
    let deflating = forwarder(port, "compression = 'deflate'");
    deflating.run(&["check", "--connect"]).exits(1).says("agree on compression");
    near.drop_file("a.log", "fine\n");
    near.once();
    agent.terminate().exits(0);
    assert_eq!(far.text(), "fine\n");
}

#[test]
fn failover_leaves_a_silent_peer_and_returns_when_it_answers() {
    let ports = [free_port(), free_port()];
    let [first, second] = ports.map(|port| collector(port, ""));
    let member = |name: &str, port: u16| {
        format!("[sinks.{name}]\ntype = 'avro'\nchannel = 'main'\naddress = {port}\n")
    };
    let sinks = member("first", ports[0]) + "timeout = '2s'\n" + &member("second", ports[1]);
    let near = grouped(&sinks, "sinks = ['first', 'second']\nmax_backoff = 0");
    let silent = TcpListener::bind(("127.0.0.1", ports[0])).unwrap();
    let _standby = second.daemon();
    let mut sender = near.daemon();
    near.drop_file("1.log", "while it is silent\n");
    wait_for("the standby", || second.text().contains("while it is silent"));
    sender.wait_for_log("passing over member first");

    drop(silent);
    let _primary = first.daemon();
    let mut files = 2..;
    wait_for("the first member", || {
        near.drop_file(format!("{}.log", files.next().unwrap()), "later\n");
        first.text().contains("later")
    });
    sender.wait_for_log("member first works again");
}

#[test]
fn a_reload_does_not_wait_for_a_peer_that_is_down() {
    let port = free_port();
    let mut near = forwarder(free_port(), "");
    let far = collector(port, "");
    near.drop_file("a.log", "waiting\n");
    let _receiver = far.daemon();
    let mut sender = near.daemon();
    sender.wait_for_log("cannot connect");
    near.parts = forwarder(port, "").parts;
    near.write_config();
    sender.signal(Signal::HUP);
    wait_for("delivery to the new address", || far.text() == "waiting\n");
}

#[test]
fn a_reconnect_interval_opens_new_connections_and_repeats_nothing() {
    let port = free_port();
    let (relay_port, connections) = relay(port, Duration::ZERO);
    let near = forwarder(relay_port, "reconnect_interval = '1ms'");
    let far = collector(port, "");
    let _receiver = far.daemon();
    let _sender = near.daemon();
    for (name, so_far) in [("1", "1\n"), ("2", "1\n2\n"), ("3", "1\n2\n3\n")] {
        near.drop_file(name, format!("{name}\n"));
        wait_for("the line", || far.text() == so_far);
    }
    assert!(connections.try_iter().count() >= 3);
}
