//! Sink groups.

use std::fs;

use crate::http::PacedServer;
use crate::{SPOOL, lake, sorted_lines, text_under};
use spoolway::harness::{
    PACED_REPEATS_MAX, Site, audit, audit_at_least_once, kill_at_random, kill_paced_sink, records,
    wait_for,
};

/// The spool folder, one channel, these sinks, and a group `pair` with these keys.
pub fn grouped(sinks: &str, group: &str) -> Site {
    let mut site = Site::new();
    site.parts = Some(format!(
        "{SPOOL}channels = 'main'\n[channels.main]\ncapacity = '1MiB'\n{sinks}\n\
         [sink_groups.pair]\n{group}\n"
    ));
    site
}

fn two_lakes(group: &str) -> Site {
    grouped(&(lake("a", "main") + &lake("b", "main")), &format!("sinks = ['a', 'b']\n{group}"))
}

fn shares(site: &Site) -> [String; 2] {
    ["a", "b"].map(|name| text_under(site.out.join(name)))
}

#[test]
#[ignore = "moves many megabytes, which is slow"]
fn balanced_lakes_share_the_events_and_repeat_none() {
    for policy in ["round_robin", "random"] {
        let site = two_lakes(&format!("policy = '{policy}'\nbuffer = '256KiB'"));
        let sent = String::from_utf8(site.drop_file("a.log", records(0..60_000))).unwrap();
        site.once().says("sink pair: published 60000 events");
        let shares = shares(&site);
        assert!(shares.iter().all(|share| !share.is_empty()));
        assert!(sorted_lines(&shares.concat()) == sorted_lines(&sent));
    }
}

#[test]
fn a_failing_lake_is_passed_over_and_catches_up_later() {
    let site = two_lakes("max_backoff = 0");
    fs::write(site.out.join("a"), "in the way").unwrap();
    let mut agent = site.daemon();
    let mut sent = site.drop_file("1.log", records(0..500));
    agent.wait_for_log("sink a: ");
    let while_failing = site.drop_file("2.log", records(500..1500));
    wait_for("the standby", || text_under(site.out.join("b")).as_bytes().ends_with(&while_failing));
    agent.wait_for_log("sink pair: passing over member a");

    fs::remove_file(site.out.join("a")).unwrap();
    agent.wait_for_log("works again");
    let afterwards = site.drop_file("3.log", records(1500..2000));
    wait_for("the first member", || shares(&site)[0].as_bytes().ends_with(&afterwards));
    agent.terminate().exits(0);
    sent.extend([while_failing, afterwards].concat());
    assert!(sorted_lines(&shares(&site).concat()) == sorted_lines(str::from_utf8(&sent).unwrap()));
}

#[test]
#[ignore = "kills the agent many times, which is slow"]
fn kills_lose_and_repeat_nothing_in_lakes() {
    let mut site = two_lakes("policy = 'round_robin'\nbuffer = '512KiB'");
    let sent = kill_at_random(&mut site, |_| {});
    audit(&sent, &site.published());
}

/// The group has one position and one request under way, so its bound is that of a single sink.
#[test]
fn a_kill_repeats_only_what_came_after_the_last_save() {
    let [a, b] = [PacedServer::start(), PacedServer::start()];
    let sinks = format!(
        "[sinks.a]\nchannel = 'main'\n{}\n[sinks.b]\nchannel = 'main'\n{}",
        a.sink_keys, b.sink_keys
    );
    let mut site = grouped(&sinks, "sinks = ['a', 'b']\npolicy = 'round_robin'");
    // Segments so large that all lines stay on disk, where a group that started over would find them.
    site.parts = site.parts.take().map(|parts| parts.replace("'1MiB'", "'64MiB'"));
    let sent = kill_paced_sink(&mut site, || {});
    let shares = [a.bodies(), b.bodies()];
    assert!(shares.iter().all(|share| !share.is_empty()));
    audit_at_least_once(&sent, &shares.concat(), PACED_REPEATS_MAX);
}

#[test]
fn events_in_a_buffer_are_not_orphaned_with_their_member() {
    let mut site = two_lakes("");
    site.drop_file("a.log", "held\n");
    let agent = site.daemon();
    let holds = || site.run(&["channel", "dump", "a.buffer"]).stdout.contains("held");
    wait_for("the event to reach the buffer", holds);
    agent.kill();
    let both = site.parts.clone();
    site.parts = grouped(&lake("b", "main"), "sinks = 'b'").parts;
    site.run(&["run", "--once"]).exits(2).says("undelivered events in channel `a.buffer`");
    site.parts = both;
    site.once();
    assert!(shares(&site)[0].starts_with("held\n"));
}

#[test]
fn mistakes_are_named() {
    let sinks = format!("{}{}[channels.other]\n", lake("a", "main"), lake("far", "other"));
    for (group, message) in [
        ("sinks = ['a', 'farr']", "did you mean `far`?"),
        ("sinks = ['a', 'far']", "sink `far` reads another channel"),
        ("sinks = ['a', 'a']", "sink `a` is in a group already"),
        ("sinks = []", "a group needs a sink"),
        ("sinks = 'a'\nbuffer = 100", "`buffer` counts bytes"),
        ("sinks = 'a'\nrenamed_from = 'far'", "the name `far` is still in use"),
        ("sinks = 'a'\n[sink_groups.far]\nsinks = 'far'", "a sink has the name `far` too"),
    ] {
        grouped(&sinks, group).run(&["check"]).exits(2).says(message);
    }
}
