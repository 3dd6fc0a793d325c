//! Replicating and multiplexing.

use std::collections::HashSet;

use crate::{SPOOL, lake, text_under};
use spoolway::harness::{Site, audit, bodies_under, crash_rounds, metric, records, wait_for};

/// The spool folder with these keys, and for each channel a lake of its name.
fn routed(source: &str, channels: &[&str]) -> Site {
    let mut site = Site::new();
    let lakes = channels.iter().map(|name| format!("[channels.{name}]\n{}", lake(name, name)));
    let lakes: String = lakes.collect();
    site.parts = Some(format!("{lakes}{SPOOL}channels = {channels:?}\n{source}\n"));
    site
}

fn limit(site: &mut Site, channel: &str, capacity: &str) {
    let table = format!("[channels.{channel}]\n");
    let parts = site.parts.as_mut().unwrap();
    *parts = parts.replace(&table, &format!("{table}capacity = '{capacity}'\n"));
}

fn delivered(site: &Site, lake: &str) -> String {
    text_under(site.out.join(lake).join("day"))
}

const BY_FILE: &str = "basename_header = 'file'\n[sources.records.selector]\nheader = 'file'\n\
                       mapping = { 'a.log' = 'a', 'both.log' = ['a', 'b'], 'noise.log' = [] }";

#[test]
fn an_unmapped_event_is_kept_as_rejected_in_the_first_channel() {
    let site = routed(BY_FILE, &["b", "a"]);
    for name in ["a", "both", "noise", "stray"] {
        site.drop_file(format!("{name}.log"), format!("{name}\n"));
    }
    site.once().says("sink b: rejected 1 event as unmapped");
    assert_eq!(delivered(&site, "a"), "a\nboth\n");
    assert_eq!(delivered(&site, "b"), "both\n");
    assert_eq!(bodies_under(site.out.join("b/_rejected")), "stray\n");
}

#[test]
fn the_default_takes_the_rest_and_an_empty_route_is_counted() {
    let mut site = routed(&format!("{BY_FILE}\ndefault = 'b'"), &["a", "b"]);
    let port = site.with_admin();
    site.drop_file("noise.log", "1\n2\n3\n");
    site.drop_file("stray.log", "stray\n");
    let agent = site.daemon();
    wait_for("both files", || metric(port, "spoolway_source_events_total") == Some(4));
    assert_eq!(metric(port, "spoolway_source_filtered_total"), Some(3));
    agent.terminate().exits(0);
    assert_eq!((&*delivered(&site, "a"), &*delivered(&site, "b")), ("", "stray\n"));
}

#[test]
fn a_full_optional_channel_holds_nothing_up_and_counts_what_it_misses() {
    let mut site = routed("optional_channels = 'spare'", &["main", "spare"]);
    limit(&mut site, "spare", "256KiB");
    let port = site.with_admin();
    std::fs::write(site.out.join("spare"), "in the way").unwrap();
    let sent = site.drop_file("a.log", records(0..20_000));
    let mut agent = site.daemon();
    wait_for("the required channel", || delivered(&site, "main").len() == sent.len());
    agent.wait_for_log("channel spare: is optional and full");
    let dropped = metric(port, "spoolway_channel_dropped_total").unwrap();
    std::fs::remove_file(site.out.join("spare")).unwrap();
    agent.terminate().exits(0);
    assert!(dropped > 10_000);
    assert_eq!(delivered(&site, "spare").lines().count() as u64 + dropped, 20_000);
}

#[test]
#[ignore = "kills the agent many times, which is slow"]
fn kills_lose_nothing_required_and_repeat_nothing() {
    let mut site = routed("optional_channels = ['roomy', 'tight']", &["main", "roomy", "tight"]);
    limit(&mut site, "main", "1MiB");
    limit(&mut site, "tight", "128KiB");
    let sent = String::from_utf8(crash_rounds(&mut site, 20, 4000, |_, _| {})).unwrap();
    for lake in ["main", "roomy"] {
        audit(sent.as_bytes(), &[delivered(&site, lake).into()]);
    }
    let mut unseen = sent.lines().collect::<HashSet<_>>();
    let tight = delivered(&site, "tight");
    assert!(!tight.is_empty() && tight.lines().all(|line| unseen.remove(line)));
}

#[test]
#[ignore = "kills the agent many times, which is slow"]
fn kills_leave_each_multiplexed_line_in_its_channels_once() {
    let source = "interceptors = [{ type = 'regex_extractor', regex = ',(?<language>..)$' }]\n\
                  optional_channels = 'spare'\n\
                  [sources.records.selector]\nheader = 'language'\n\
                  mapping = { zh = 'a', en = ['a', 'b'], ja = ['b', 'spare'] }";
    let mut site = routed(source, &["a", "b", "spare"]);
    limit(&mut site, "a", "256KiB");
    limit(&mut site, "b", "1MiB");
    let sent = String::from_utf8(crash_rounds(&mut site, 25, 3000, |_, _| {})).unwrap();
    for (folder, endings) in [
        ("a/day", &[",zh\n", ",en\n"][..]),
        ("b/day", &[",en\n", ",ja\n"]),
        ("spare/day", &[",ja\n"]),
        ("a/_rejected", &[",ko\n"]),
    ] {
        let lines = sent.split_inclusive('\n');
        let share: String =
            lines.filter(|line| endings.iter().any(|end| line.ends_with(end))).collect();
        let read = if folder.ends_with("_rejected") { bodies_under } else { text_under };
        audit(share.as_bytes(), &[read(site.out.join(folder)).into()]);
    }
}

#[test]
fn mistakes_are_named() {
    for (source, message) in [
        ("optional_channels = 'c'", "`c` is not in this source's `channels`"),
        ("optional_channels = ['a', 'b']", "at least one channel that is not optional"),
        ("selector = { header = 'h', mapping = { x = 'c' } }", "`c` is not in this source's"),
        ("selector = { header = 'h', defualt = 'a' }", "did you mean `default`?"),
    ] {
        routed(source, &["a", "b"]).run(&["check"]).exits(2).says(message);
    }
    let lopsided = routed("selector = { header = 'h', default = 'a' }", &["a", "b"]);
    lopsided.run(&["check"]).exits(0).says("the selector sends nothing to `b`");
}
