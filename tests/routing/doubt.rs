//! Events that were on their way to a collector when it failed.

use rustix::process::Signal;

use crate::avro::{collector, forwarder};
use crate::hop::{edge_of, status};
use crate::plain_peer::Relay;
use spoolway::harness::{
    Running, Site, Tally, audit, files_under, free_port, metric, records, wait_for,
};

const IN_DOUBT: &str = "spoolway_sink_in_doubt_events";

/// The first of two collectors hangs while events are on their way to it.
struct Hung {
    near: Site,
    admin: u16,
    far: [Site; 2],
    collectors: [Running; 2],
    sender: Running,
    sent: Vec<u8>,
}

impl Hung {
    fn new(group: &str) -> Self {
        Self::with_second_behind(|port| port, group)
    }

    fn with_second_behind(way_to: fn(u16) -> u16, group: &str) -> Self {
        let ports = [free_port(), free_port()];
        let far = ports.map(|port| collector(port, ""));
        let ports = [ports[0], way_to(ports[1])];
        let mut near = edge_of(ports, "timeout = '3s'", &format!("max_backoff = '1s'\n{group}"));
        near.top += "\nshutdown_timeout = '1s'";
        let admin = near.with_admin();
        let collectors = far.each_ref().map(Site::daemon);
        let sender = near.daemon();
        let mut sent = near.drop_file("1.log", records(0..10));
        wait_for("the first member", || !far[0].text().is_empty());
        collectors[0].signal(Signal::STOP);
        // These lines are five times the channel's capacity.
        sent.extend(near.drop_file("2.log", records(10..50_000)));
        wait_for("the last line", || far[1].text().contains("0000049999,"));
        Self { near, admin, far, collectors, sender, sent }
    }

    fn in_doubt(&self) -> u64 {
        let events = metric(self.admin, IN_DOUBT).unwrap();
        assert!((1..10_000).contains(&events), "{events} events are in doubt");
        events
    }
}

#[test]
fn a_hung_collector_delays_only_what_was_on_its_way_there() {
    let hung = Hung::new("");
    let words = format!("{} events may have reached member first", hung.in_doubt());
    let Hung { near, far, collectors, sender, sent, .. } = hung;
    near.run(&["status"]).exits(0).says(&words);
    sender.kill();
    collectors[0].signal(Signal::CONT);
    near.once();
    collectors.into_iter().for_each(|agent| _ = agent.terminate().exits(0));
    audit(&sent, &[far[0].published(), far[1].published()].concat());
    let files = files_under(&near.data);
    assert!(!files.iter().any(|path| path.to_string_lossy().contains("doubt-")), "{files:?}");
}

#[test]
#[ignore = "moves many megabytes, which is slow"]
fn after_the_timeout_events_in_doubt_go_to_another_member_and_are_counted() {
    let as_plain_avro = |port| {
        let front = free_port();
        Relay::start(front, port);
        front
    };
    for way_to in [|port| port, as_plain_avro] {
        let mut hung = Hung::with_second_behind(way_to, "in_doubt_timeout = '1s'");
        hung.sender.wait_for_log("may arrive twice, as member first has not answered");
        assert!(metric(hung.admin, "spoolway_sink_possible_repeats_total").unwrap() > 0);
        let published = || [hung.far[0].published(), hung.far[1].published()].concat();
        wait_for("all lines", || published().concat().len() >= hung.sent.len());
        audit(&hung.sent, &published());
    }
}

#[test]
#[ignore = "moves many megabytes, which is slow"]
fn an_operator_settles_events_in_doubt_either_way() {
    for (decision, words) in
        [("--resend", "will be sent again"), ("--published", "count as delivered")]
    {
        let hung = Hung::new("in_doubt_timeout = 0");
        let in_doubt = hung.in_doubt();
        let Hung { near, far, collectors: [first, second], sender, sent, .. } = hung;
        first.kill();
        sender.terminate().says(&format!("{in_doubt} events are left"));
        near.run(&["channel", "list"]).says(&format!("member first: {in_doubt} events"));
        let settled = near.run(&["channel", "settle", "main", "--sink", "pair", decision]);
        settled.exits(0).says(&format!("{in_doubt} events in doubt {words}"));
        near.once();
        second.terminate().exits(0);
        let tally = Tally::of(&sent, &[far[0].published(), far[1].published()].concat());
        let lost = if decision == "--resend" { 0 } else { in_doubt };
        assert_eq!((tally.lost, tally.repeated, tally.torn), (lost, 0, 0));
    }
}

#[test]
fn settling_after_a_kill_says_that_more_may_be_in_doubt() {
    let port = free_port();
    let near = forwarder(port, "");
    let far = collector(port, "");
    let _collector = far.daemon();
    let sender = near.daemon();
    near.drop_file("1.log", "line\n");
    wait_for("the line", || !far.text().is_empty());
    sender.kill();
    let settle = || near.run(&["channel", "settle", "main", "--sink", "next", "--resend"]).exits(0);
    settle().says("did not stop cleanly");
    near.once();
    assert_eq!(settle().stdout, "sink next has no events on record as in doubt\n");
}

#[test]
#[ignore = "moves many megabytes, which is slow"]
fn a_full_collector_leaves_nothing_in_doubt() {
    let ports = [free_port(), free_port()];
    let [mut full, other] = ports.map(|port| collector(port, ""));
    full.parts = full.parts.map(|parts| parts.replace("%{file}", "day") + "capacity = '256KiB'");
    std::fs::write(full.out.join("day"), "in the way").unwrap();
    let near = edge_of(ports, "", "in_doubt_timeout = 0");
    let agents = [full.daemon(), other.daemon()];
    let sent = near.drop_file("a.log", records(0..20_000));
    near.once().says("passing over member first").says("its channel is full");
    std::fs::remove_file(full.out.join("day")).unwrap();
    agents.into_iter().for_each(|agent| _ = agent.terminate().exits(0));
    audit(&sent, &[full.published(), other.published()].concat());
}

#[test]
fn a_sink_that_becomes_an_object_store_publishes_what_was_not_acknowledged() {
    let port = free_port();
    let mut near = forwarder(port, "timeout = '3s'");
    let far = collector(port, "");
    let hung = far.daemon();
    let mut sender = near.daemon();
    near.drop_file("1.log", "acknowledged\n");
    wait_for("the acknowledgement", || status(&near)["sinks"][0]["events"] == 1);
    hung.signal(Signal::STOP);
    let sent = near.drop_file("2.log", records(0..100));
    sender.wait_for_log("no answer within");
    sender.kill();
    near.parts = crate::spool_to("type = 'object_store'\nurl = 'out'").parts;
    near.once();
    audit(&sent, &near.published());
}
