//! Exactly once between agents: alone, over tiers, and in groups.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::Value;

use crate::avro::{collector, forwarder};
use crate::groups::grouped;
use spoolway::harness::{Running, Site, audit, crash_rounds, free_port, records, wait_for};

pub fn status(site: &Site) -> Value {
    serde_json::from_str(&site.run(&["status", "--json"]).stdout).unwrap()
}

/// Makes an agent that takes from `port` and sends to `next`, with these keys at both ends.
pub fn middle(port: u16, next: u16, keys: &str) -> Site {
    let mut site = Site::new();
    site.parts = Some(format!(
        "[sources.peers]\ntype = 'avro'\nlisten = {port}\nchannels = 'main'\n{keys}\n\
         [channels.main]\n[sinks.next]\ntype = 'avro'\nchannel = 'main'\naddress = {next}\n{keys}"
    ));
    site
}

/// Makes an edge whose group has the members `first` and `second`.
pub fn edge_of(ports: [u16; 2], first: &str, group: &str) -> Site {
    let [a, b] = [("first", ports[0]), ("second", ports[1])].map(|(name, port)| {
        format!("[sinks.{name}]\ntype = 'avro'\nchannel = 'main'\naddress = {port}\n")
    });
    grouped(&format!("{a}{first}\n{b}"), &format!("sinks = ['first', 'second']\n{group}"))
}

/// Kills the edge again and again, and meanwhile the other agents at random. Returns what was sent.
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
#[ignore = "kills the agent many times, which is slow"]
fn kills_over_three_tiers_lose_and_repeat_nothing() {
    let [first, second] = [free_port(), free_port()];
    let keys = "compression = 'deflate'";
    let mut near = forwarder(first, keys);
    let between = middle(first, second, keys);
    let mut far = collector(second, keys);
    let both =
        far.parts.take().unwrap().replace("channels = 'main'", "channels = ['main', 'twin']");
    far.parts = Some(both + "[channels.twin]\n" + &crate::lake("_twin", "twin"));
    let sent = kill_everyone(&mut near, &[&between, &far]);
    audit(&sent, &far.published());
    audit(&sent, &[crate::text_under(far.out.join("_twin")).into()]);
}

#[test]
#[ignore = "kills the agent many times, which is slow"]
fn kills_of_a_group_and_its_collectors_lose_and_repeat_nothing() {
    for policy in ["failover", "round_robin"] {
        let ports = [free_port(), free_port()];
        let [a, b] = ports.map(|port| collector(port, ""));
        let mut near = edge_of(ports, "", &format!("policy = '{policy}'\nmax_backoff = '1s'"));
        let sent = kill_everyone(&mut near, &[&a, &b]);
        audit(&sent, &[a.published(), b.published()].concat());
    }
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
    let original = forwarder(port, "");
    let copy = forwarder(port, "");
    let far = collector(port, "");
    let agent = far.daemon();
    let mut sent = original.drop_file("a.log", records(0..100));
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
    let mut near = forwarder(first, "");
    let between = middle(first, second, "");
    let mut far = collector(second, "");
    *near.parts.as_mut().unwrap() +=
        "receipts = 'receipts.jsonl'\ninterceptors = [{ type = 'json' }]\n";
    far.parts = far.parts.map(|it| it.replace("'%{file}'", "'%t'\nrejected_format = 'json'"));
    near.drop_file("a.log", "{\"good\": 1}\nbad\n");
    let now_ms = || std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    let before_ms = now_ms();
    let mut sender = near.daemon();
    wait_for("the file to be read", || status(&near)["sinks"][0]["lag_events"] == 2);
    let while_at_the_edge = before_ms..=now_ms();
    let agents = [between.daemon(), far.daemon()];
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
    wait_for("the receipt", || near.spool_names() == ["a.log.COMPLETED"]);
    let receipt = std::fs::read(near.root().join("receipts.jsonl")).unwrap();
    let counts = &serde_json::from_slice::<Value>(&receipt).unwrap()["sinks"]["next"];
    assert_eq!((&counts["published"], &counts["rejected"]), (&1.into(), &1.into()));
    drop(agents);
}

/// Opens a connection and begins the hop on it, with this sender id.
pub fn hop_client(port: u16, id: u8) -> TcpStream {
    let mut client = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let hello = [
        &[0xff; 10][..],
        b"\x01\x38\x81\xa5Hello\x86\xaachannel_id\0\xa9sender_id",
        &[id],
        b"\xa6member\xa0\xa3run\0\xa4host\xa0\xa4sink\xa0",
    ];
    // The connection starts with an Avro handshake whose every field is empty.
    client.write_all(&[frame(&[0; 36]), frame(&hello.concat())].concat()).unwrap();
    client
}

fn frame(payload: &[u8]) -> Vec<u8> {
    [b"\0\0\0\x01\0\0\0\x01", &(payload.len() as u32).to_be_bytes()[..], payload].concat()
}

#[test]
fn a_peer_that_breaks_the_hop_loses_only_its_connection() {
    let port = free_port();
    let near = forwarder(port, "");
    let far = collector(port, "");
    let agent = far.daemon();
    let half_a_line = b"\x09\x81\xa6Events\x80\x30\x85\xa5place\x05\xa4mark\x07\
        \xaaarrival_ms\x01\xa6layout\xa5Lines\xa6common\xc4\x00\x02hi";
    for (bytes, words) in [
        (frame(b"garbage"), "not a request of the hop"),
        (frame(half_a_line), "a piece is malformed"),
        (b"\0\0\0\x01\0\0\0\x01\x7f\0\0\0".to_vec(), "over the limit of 16.0 MiB"),
    ] {
        let mut client = hop_client(port, 1);
        let mut reply = Vec::new();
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
    let near = forwarder(port, "");
    let far = collector(port, "max_request = '4MiB'\nmax_memory = '8MiB'");
    let agent = far.daemon();
    let idle = agent.heap_bytes();
    let request = frame(&vec![1; 4 << 20]);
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
