//! Exactly once between agents: alone, over tiers, and in groups.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::process::Signal;
use serde_json::Value;

use crate::avro::{collector, forwarder};
use crate::groups::grouped;
use crate::support::{
    Running, Site, Tally, audit, crash_rounds, files_under, free_port, metric, records, wait_for,
};

const IN_DOUBT: &str = "spoolway_sink_in_doubt_events";

pub fn status(site: &Site) -> Value {
    serde_json::from_str(&site.run(&["status", "--json"]).stdout).unwrap()
}

/// An agent that takes from `port` and sends to `next`, with these keys at both ends.
pub fn middle(port: u16, next: u16, keys: &str) -> Site {
    let mut site = Site::new();
    site.parts = Some(format!(
        "[sources.peers]\ntype = 'avro'\nlisten = {port}\nchannels = 'main'\n{keys}\n\
         [channels.main]\n[sinks.next]\ntype = 'avro'\nchannel = 'main'\naddress = {next}\n{keys}"
    ));
    site
}

/// An edge whose group has the members `first` and `second`.
fn edge_of(ports: [u16; 2], first: &str, group: &str) -> Site {
    let [a, b] = [("first", ports[0]), ("second", ports[1])].map(|(name, port)| {
        format!("[sinks.{name}]\ntype = 'avro'\nchannel = 'main'\naddress = {port}\n")
    });
    grouped(&format!("{a}{first}\n{b}"), &format!("sinks = ['first', 'second']\n{group}"))
}

/// Kills the edge again and again, and meanwhile the others at random. Gives what was sent.
fn kill_everyone(edge: &mut Site, others: &[&Site]) -> Vec<u8> {
    let is_done = AtomicBool::new(false);
    let commands = others.iter().map(|site| site.command(&["run"]));
    let mut commands: Vec<Command> = commands.collect();
    let (sent, agents) = std::thread::scope(|scope| {
        let killer = scope.spawn(|| {
            let start = |command: &mut Command| {
                let mut agent = Running::spawn(command);
                agent.wait_for_log("is running");
                agent
            };
            let mut agents: Vec<_> = commands.iter_mut().map(start).collect();
            let mut rng = fastrand::Rng::with_seed(1);
            for _ in 0..24 {
                std::thread::sleep(std::time::Duration::from_millis(rng.u64(20..300)));
                if is_done.load(Relaxed) {
                    break;
                }
                let index = rng.usize(..agents.len());
                agents.remove(index).kill();
                agents.insert(index, start(&mut commands[index]));
            }
            agents
        });
        let sent = crash_rounds(edge, 12, 6000, |_, _| {});
        is_done.store(true, Relaxed);
        (sent, killer.join().unwrap())
    });
    agents.into_iter().for_each(|agent| _ = agent.terminate().exits(0));
    sent
}

#[test]
fn kills_over_three_tiers_lose_and_repeat_nothing() {
    let ([first, second], keys) = ([free_port(), free_port()], "compression = 'deflate'");
    let (mut near, between) = (forwarder(first, keys), middle(first, second, keys));
    let mut far = collector(second, keys);
    let both =
        far.parts.take().unwrap().replace("channels = 'main'", "channels = ['main', 'twin']");
    far.parts = Some(both + "[channels.twin]\n" + &crate::lake("_twin", "twin"));
    let sent = kill_everyone(&mut near, &[&between, &far]);
    audit(&sent, &far.published());
    audit(&sent, &[crate::text_under(far.out.join("_twin")).into()]);
}

#[test]
fn kills_of_a_group_and_its_collectors_lose_and_repeat_nothing() {
    for policy in ["failover", "round_robin"] {
        let ports = [free_port(), free_port()];
        let [a, b] = ports.map(|port| collector(port, ""));
        let mut near = edge_of(ports, "", &format!("policy = '{policy}'\nmax_backoff = '1s'"));
        let sent = kill_everyone(&mut near, &[&a, &b]);
        audit(&sent, &[a.published(), b.published()].concat());
    }
}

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
        let ports = [free_port(), free_port()];
        let far = ports.map(|port| collector(port, ""));
        let mut near = edge_of(ports, "timeout = '3s'", &format!("max_backoff = '1s'\n{group}"));
        near.top += "\nshutdown_timeout = '1s'";
        let (admin, collectors) = (near.with_admin(), far.each_ref().map(Site::daemon));
        let (sender, mut sent) = (near.daemon(), near.drop_file("1.log", records(0..10)));
        wait_for("the first member", || !far[0].text().is_empty());
        collectors[0].signal(Signal::STOP);
        // Five times the channel's capacity.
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
fn after_the_timeout_events_in_doubt_go_to_another_member_and_are_counted() {
    let mut hung = Hung::new("in_doubt_timeout = '1s'");
    hung.sender.wait_for_log("may arrive twice, as member first has not answered");
    assert!(metric(hung.admin, "spoolway_sink_possible_repeats_total").unwrap() > 0);
    let published = || [hung.far[0].published(), hung.far[1].published()].concat();
    wait_for("all lines", || published().concat().len() >= hung.sent.len());
    audit(&hung.sent, &published());
}

#[test]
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
fn a_full_collector_leaves_nothing_in_doubt() {
    let ports = [free_port(), free_port()];
    let [mut full, other] = ports.map(|port| collector(port, ""));
    full.parts = full.parts.map(|parts| parts.replace("%{file}", "day") + "capacity = '256KiB'");
    std::fs::write(full.out.join("day"), "in the way").unwrap();
    let (near, agents) =
        (edge_of(ports, "", "in_doubt_timeout = 0"), [full.daemon(), other.daemon()]);
    let sent = near.drop_file("a.log", records(0..20_000));
    near.once().says("passing over member first").says("its channel is full");
    std::fs::remove_file(full.out.join("day")).unwrap();
    agents.into_iter().for_each(|agent| _ = agent.terminate().exits(0));
    audit(&sent, &[full.published(), other.published()].concat());
}

pub fn copy_data(from: &Site, to: &Site) {
    let mut copy = Command::new("cp");
    assert!(
        copy.arg("-a").arg(from.data.join("channels")).arg(&to.data).status().unwrap().success()
    );
}

#[test]
fn a_copied_data_folder_is_refused_until_it_has_a_new_id() {
    let port = free_port();
    let (original, copy, far) = (forwarder(port, ""), forwarder(port, ""), collector(port, ""));
    let (agent, mut sent) = (far.daemon(), original.drop_file("a.log", records(0..100)));
    original.once();
    copy_data(&original, &copy);
    let running = original.daemon();
    sent.extend(original.drop_file("b.log", records(100..300)));
    wait_for("the original's lines", || far.published().concat().len() == sent.len());

    sent.extend(copy.drop_file("b.log", records(300..900)));
    let mut refused = copy.daemon();
    refused.wait_for_log("is connected with the same ids");
    refused.kill();
    running.terminate().exits(0);
    copy.daemon().wait_for_log("this data folder is a copy");

    copy.run(&["channel", "settle", "main", "--sink", "next", "--new-id"]).exits(0);
    copy.once();
    sent.extend(original.drop_file("c.log", records(900..1000)));
    original.once();
    agent.terminate().exits(0);
    audit(&sent, &far.published());
}

#[test]
fn rejected_events_and_the_first_arrival_time_reach_the_lake() {
    let [first, second] = [free_port(), free_port()];
    let (mut near, between, mut far) =
        (forwarder(first, ""), middle(first, second, ""), collector(second, ""));
    *near.parts.as_mut().unwrap() += "interceptors = [{ type = 'json' }]\n";
    far.parts = far.parts.map(|it| it.replace("'%{file}'", "'%t'\nrejected_format = 'json'"));
    near.drop_file("a.log", "{\"good\": 1}\nbad\n");
    let now_ms = || std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    let (before_ms, mut sender) = (now_ms(), near.daemon());
    wait_for("the file to be read", || near.spool_names() == ["a.log.COMPLETED"]);
    let (while_at_the_edge, agents) = (before_ms..=now_ms(), [between.daemon(), far.daemon()]);
    wait_for("the rejected event", || {
        sender.is_running() && !far.rejected().is_empty() && !far.text().is_empty()
    });

    let folder: u64 = far.object_names()[0].split('/').next().unwrap().parse().unwrap();
    let record: Value = serde_json::from_slice(&far.rejected()).unwrap();
    assert!(while_at_the_edge.contains(&folder) && record["arrival_ms"] == folder, "{record}");
    assert_eq!((&record["body"], &record["stage"]), (&"bad".into(), &"interceptor".into()));
    let origin = &record["origin"];
    assert_eq!((&origin["source"], &origin["line"]), (&"records".into(), &2.into()), "{record}");
    assert!(!near.data.join("rejected").exists() && !between.data.join("rejected").exists());
    far.run(&["replay", "--sink", "lake"]).says("another agent rejected them");
    drop(agents);
}

/// A connection on which the hop has begun, with this sender id.
pub fn hop_client(port: u16, id: u8) -> TcpStream {
    let mut client = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let hello = [
        &[0xff; 10][..],
        b"\x01\x38\x81\xa5Hello\x86\xaachannel_id\0\xa9sender_id",
        &[id],
        b"\xa6member\xa0\xa3run\0\xa4host\xa0\xa4sink\xa0",
    ];
    // First an Avro handshake whose every field is empty.
    client.write_all(&[frame(&[0; 36]), frame(&hello.concat())].concat()).unwrap();
    client
}

fn frame(payload: &[u8]) -> Vec<u8> {
    [b"\0\0\0\x01\0\0\0\x01", &(payload.len() as u32).to_be_bytes()[..], payload].concat()
}

#[test]
fn a_peer_that_breaks_the_hop_loses_only_its_connection() {
    let port = free_port();
    let (near, far) = (forwarder(port, ""), collector(port, ""));
    let agent = far.daemon();
    let half_a_line = b"\x09\x81\xa6Events\x80\x30\x85\xa5place\x05\xa4mark\x07\
        \xaaarrival_ms\x01\xa6layout\xa5Lines\xa6common\xc4\x00\x02hi";
    for (bytes, words) in [
        (frame(b"garbage"), "not a request of the hop"),
        (frame(half_a_line), "a piece is malformed"),
        (b"\0\0\0\x01\0\0\0\x01\x7f\0\0\0".to_vec(), "over the limit of 16.0 MiB"),
    ] {
        let (mut client, mut reply) = (hop_client(port, 1), Vec::new());
        client.write_all(&bytes).unwrap();
        client.read_to_end(&mut reply).unwrap();
        let reply = String::from_utf8_lossy(&reply);
        assert!(reply.contains("Welcome") && reply.contains(words), "{reply}");
    }
    near.drop_file("a.log", "fine\n");
    near.once();
    agent.terminate().exits(0);
    assert_eq!(far.text(), "fine\n");
}

#[test]
fn many_half_sent_requests_stay_within_max_memory() {
    let port = free_port();
    let (near, far) =
        (forwarder(port, ""), collector(port, "max_request = '4MiB'\nmax_memory = '8MiB'"));
    let agent = far.daemon();
    let (idle, request) = (agent.heap_bytes(), frame(&vec![1; 4 << 20]));
    let most = std::thread::scope(|scope| {
        let clients: Vec<_> = (0..40)
            .map(|id| {
                let unfinished = &request[..request.len() - 1];
                scope.spawn(move || {
                    let mut client = hop_client(port, id);
                    let _ = client.write_all(unfinished);
                    client
                })
            })
            .collect();
        let mut most = 0;
        wait_for("every client to be read or refused", || {
            most = agent.heap_bytes().max(most);
            clients.iter().all(|client| client.is_finished())
        });
        most
    });
    assert!(most - idle < 32 << 20, "160 MiB of requests took {} MiB", (most - idle) >> 20);
    near.drop_file("a.log", "fine\n");
    near.once();
}
