//! Collectors that lose their data folder, or are replaced.

use std::fs;

use crate::avro::{collector, forwarder};
use crate::hop::{copy_data, edge_of, middle, status};
use spoolway::harness::{Site, Tally, audit, files_under, free_port, metric, records, wait_for};

const UNPUBLISHED: &str = "spoolway_sink_unpublished_events";
const REPEATS: &str = "spoolway_sink_possible_repeats_total";

/// Makes a collector that publishes only when it stops.
fn slow_collector(port: u16) -> Site {
    let mut site = collector(port, "");
    site.parts = site.parts.map(|parts| parts.replace("'100ms'", "'1h'"));
    site
}

fn wipe(site: &Site) {
    fs::remove_dir_all(site.data.join("channels")).unwrap();
}

fn wait_until_acknowledged(admin: u16, events: u64) {
    wait_for("the acknowledgements", || metric(admin, UNPUBLISHED) == Some(events));
}

#[test]
fn a_wiped_collector_gets_its_acknowledged_lines_again_from_a_restarted_edge() {
    let port = free_port();
    let near = forwarder(port, "");
    let far = slow_collector(port);
    let first = far.daemon();
    let sent = near.drop_file("a.log", records(0..20_000));
    near.once().says("published 20000 events");
    first.kill();
    wipe(&far);
    assert_eq!(far.text(), "");

    let second = far.daemon();
    near.once().says("has lost its data folder").says("20000 events that it had not reported");
    second.terminate().exits(0);
    audit(&sent, &far.published());
}

#[test]
fn a_restored_collector_gets_only_what_its_copy_lacks() {
    let port = free_port();
    let near = forwarder(port, "");
    let far = slow_collector(port);
    let restored = slow_collector(port);
    let agent = far.daemon();
    let mut sent = near.drop_file("a.log", records(0..100));
    near.once();
    copy_data(&far, &restored);
    sent.extend(near.drop_file("b.log", records(100..300)));
    near.once();
    agent.kill();

    let agent = restored.daemon();
    near.once().says("was restored from a copy; 200 events");
    agent.terminate().exits(0).says("up to 100 events that waited in it may be published twice");
    audit(&sent, &restored.published());
}

#[test]
fn a_collector_that_stops_cleanly_is_replaced_without_repeats() {
    let port = free_port();
    let mut near = forwarder(port, "");
    let admin = near.with_admin();
    let far = slow_collector(port);
    let first = far.daemon();
    let sender = near.daemon();
    let mut sent = near.drop_file("a.log", records(0..100));
    wait_until_acknowledged(admin, 100);
    first.terminate().exits(0);
    wipe(&far);

    let second = far.daemon();
    sent.extend(near.drop_file("b.log", records(100..150)));
    wait_until_acknowledged(admin, 50);
    assert_eq!(metric(admin, REPEATS), Some(0));
    sender.terminate().exits(0);
    second.terminate().exits(0);
    audit(&sent, &far.published());
}

#[test]
fn two_tiers_may_be_wiped_together() {
    let [first, second] = [free_port(), free_port()];
    let near = forwarder(first, "");
    let between = middle(first, second, "");
    let far = slow_collector(second);
    let agents = [far.daemon(), between.daemon()];
    let sent = near.drop_file("a.log", records(0..1000));
    near.once();
    wait_for("the second hop", || status(&between)["sinks"][0]["events"] == 1000);
    // This run hears how far the middle tier has published, after that tier has passed all on.
    near.once();
    agents.into_iter().for_each(|agent| _ = agent.kill());
    [&between, &far].into_iter().for_each(wipe);

    let [last, relay] = [far.daemon(), between.daemon()];
    near.once();
    relay.terminate().exits(0);
    last.terminate().exits(0);
    audit(&sent, &far.published());
}

#[test]
fn removing_a_dead_member_sends_its_unpublished_lines_to_another() {
    let ports = [free_port(), free_port()];
    let [dead, other] = ports.map(slow_collector);
    let mut near = edge_of(ports, "", "");
    let admin = near.with_admin();
    let [first, second] = [dead.daemon(), other.daemon()];
    let sender = near.daemon();
    let sent = near.drop_file("a.log", records(0..100));
    wait_until_acknowledged(admin, 100);
    first.kill();
    wait_for("the notice", || {
        status(&near).to_string().contains("member first has not reported 100 acknowledged events")
    });
    sender.terminate().exits(0);

    let renamed = |parts: String| parts.replace("first", "third");
    near.parts = near.parts.map(renamed);
    near.once().says("member first failed and has not returned; 100 events");
    second.terminate().exits(0);
    audit(&sent, &other.published());
}

#[test]
fn a_small_channel_never_waits_for_publishing_and_counts_what_it_could_not_keep() {
    let port = free_port();
    let mut near = forwarder(port, "");
    let small = "[channels.main]\ncapacity = '256KiB'";
    near.parts = near.parts.map(|parts| parts.replace("[channels.main]", small));
    let admin = near.with_admin();
    let far = slow_collector(port);
    let first = far.daemon();
    let mut sender = near.daemon();
    let sent = near.drop_file("a.log", records(0..20_000));
    wait_until_acknowledged(admin, 20_000);
    let files = files_under(&near.data.join("channels"));
    let segments = files.iter().filter(|path| path.extension().is_some_and(|end| end == "wal2"));
    let bytes: u64 = segments.map(|path| path.metadata().unwrap().len()).sum();
    assert!(bytes <= 256 << 10, "the channel holds {bytes} bytes");
    first.kill();
    wipe(&far);

    let second = far.daemon();
    sender.wait_for_log("are lost, because the channel had no room");
    let counted = metric(admin, "spoolway_sink_lost_events_total").unwrap();
    sender.terminate().exits(0);
    second.terminate().exits(0);
    let tally = Tally::of(&sent, &far.published());
    assert!((1..20_000).contains(&counted), "{counted} are counted");
    assert_eq!((tally.lost, tally.repeated, tally.torn), (counted, 0, 0));
}

#[test]
fn once_fails_and_sums_up_what_a_collector_has_lost() {
    let port = free_port();
    let mut near = forwarder(port, "");
    let small = "[channels.main]\ncapacity = '256KiB'";
    near.parts = near.parts.map(|parts| parts.replace("[channels.main]", small));
    let far = slow_collector(port);
    let first = far.daemon();
    let sent = near.drop_file("a.log", records(0..5000));
    near.once();
    first.kill();
    wipe(&far);

    let second = far.daemon();
    let end = near.run(&["run", "--once"]).exits(1);
    second.terminate().exits(0);
    let lost = Tally::of(&sent, &far.published()).lost;
    end.says(&format!("sink next: a collector lost up to {lost} events"));
}
