//! The `elasticsearch` sink: against a server with scripted answers, and against a real OpenSearch.

use std::fs;
use std::sync::mpsc::{self, Receiver};

use serde_json::{Value, json};

use crate::http::{Request, listen_with};
use crate::{spool_to, text_under};
use spoolway::harness::{
    OpenSearch, Site, audit, bodies_under, crash_rounds_with, free_port, wait_for,
};

const VERSION: &str = r#"{"version":{"number":"3.5.0"}}"#;
/// A source's key that takes the event's time from the field `at` of each JSON line.
const TIME_FROM_AT: &str = "interceptors = [{ type = 'event_time', field = 'at', \
    format = 'epoch_s', when = { matches = '\"at\":' } }]\n";

fn site_for(url: &str, keys: &str) -> Site {
    let mut site = spool_to(&format!("type = 'elasticsearch'\nurl = '{url}'\n{keys}"));
    *site.parts.as_mut().unwrap() += TIME_FROM_AT;
    site
}

/// Starts a server that gives each document the item that `judge` makes of it.
fn serve(
    keys: &str,
    mut judge: impl FnMut(&str) -> Value + Send + 'static,
) -> (Site, Receiver<Request>) {
    let (url, requests) = listen_with(move |_, body| {
        let documents = body.lines().skip(1).step_by(2);
        let items: Vec<_> = documents.map(|line| json!({ "create": judge(line) })).collect();
        let errors = items.iter().any(|item| item["create"]["status"] != 201);
        (200, json!({ "errors": errors, "items": items }).to_string())
    });
    (site_for(&url, keys), requests)
}

fn created(_: &str) -> Value {
    json!({ "status": 201 })
}

fn failed(status: u16, kind: &str, reason: &str) -> Value {
    json!({ "status": status, "error": { "type": kind, "reason": reason } })
}

/// Returns the action and the document of each item in a request.
fn items(request: &Request) -> Vec<(Value, &str)> {
    let lines: Vec<_> = request.body.lines().collect();
    let action = |line| serde_json::from_str::<Value>(line).unwrap()["create"].take();
    lines.chunks(2).map(|pair| (action(pair[0]), pair[1])).collect()
}

fn rejected(site: &Site) -> String {
    bodies_under(site.data.join("rejected/next"))
}

#[test]
fn json_goes_as_it_is_written_and_text_becomes_a_message() {
    let (site, requests) = serve("index = 'Logs-%Y.%m.%d'\ntime_zone = '+08:00'", created);
    let lines = [
        r#"{"at":1524787200, "id":13088165645273925489,"price":1.10}"#,
        r#" {"at":1524844800,"@timestamp":"own"} "#,
        "",
        r#"say "hi""#,
        "{}",
        "{cut",
    ];
    site.drop_file("a.log", [lines.join("\r\n").as_bytes(), b"\n\xff\n"].concat());
    site.once().says("1 event as not_json").says("1 event as not_utf8");
    let request = requests.recv().unwrap();
    let items = items(&request);
    assert_eq!(items.len(), 4);
    assert_eq!(items[0].0["_index"], "logs-2018.04.27");
    assert_eq!(
        items[0].1,
        lines[0].replacen('{', r#"{"@timestamp":"2018-04-27T00:00:00.000Z","#, 1)
    );
    assert_eq!((&items[1].0["_index"], items[1].1), (&json!("logs-2018.04.28"), lines[1].trim()));
    assert!(items[2].1.ends_with(r#"Z","message":"say \"hi\""}"#), "{}", items[2].1);
    assert!(items[3].1.starts_with(r#"{"@timestamp":"2"#) && items[3].1.ends_with(r#"Z"}"#));
}

#[test]
fn a_header_names_an_index_only_as_text_and_newlines_stay_in_their_document() {
    let keys = "index = '%{file}-x'\ntime_field = ''\nheaders_field = 'from'";
    let (mut site, requests) = serve(keys, created);
    *site.parts.as_mut().unwrap() += "basename_header = 'file'\nmultiline = { start = '^[{a-z]' }";
    site.drop_file("<A b,\"c\">", "{\"a\":\n 1}\ntrace\n at\n");
    site.drop_file("+plus", "lost?\n");
    site.once().says("1 event as bad_index");
    let request = requests.recv().unwrap();
    let items = items(&request);
    assert_eq!(items[0].0["_index"], "%3ca%20b%2c%22c%22%3e-x");
    let from = r#"{"from":{"file":"<A b,\"c\">"},"#;
    assert_eq!(items[0].1, format!(r#"{from}"a":  1}}"#));
    assert_eq!(items[1].1, format!(r#"{from}"message":"trace\n at"}}"#));
    assert_eq!(rejected(&site), "lost?\n");
}

#[test]
fn each_item_has_its_own_outcome_and_only_those_that_wait_are_sent_again() {
    let mut waits = vec![
        failed(400, "illegal_argument_exception", "no write index is defined for alias [logs]"),
        failed(403, "cluster_block_exception", "blocked"),
        failed(400, "index_closed_exception", "closed"),
        failed(429, "rejected_execution_exception", "the queue is full"),
    ];
    let keys = "index = 'logs'\ntime_field = ''\napi_key = 'hush-hush'";
    let (site, requests) = serve(keys, move |line| match line {
        r#"{"message":"wait"}"# => waits.pop().unwrap_or_else(|| created(line)),
        r#"{"message":"repeat"}"# => failed(409, "version_conflict_engine_exception", "exists"),
        _ if line.contains("pipeline") => {
            failed(400, "illegal_argument_exception", &format!("no pattern matches [{line}]"))
        }
        _ if line.contains("bad") => {
            failed(400, "mapper_parsing_exception", &format!("{line} hush-hush"))
        }
        _ => created(line),
    });
    site.drop_file("a.log", "good\nbad 1\nwait\nrepeat\nbad 2\nlast\npipeline with id [x]\n");
    let run = site.once().says("the queue is full").says("rejected 3 events as refused");
    let requests: Vec<_> = requests.try_iter().collect();
    assert!(requests[0].head.contains("authorization: ApiKey hush-hush\r"));
    assert_eq!(requests.len(), 5);
    for again in &requests[1..] {
        assert_eq!(items(again), items(&requests[0])[2..3]);
    }
    assert_eq!(rejected(&site), "bad 1\nbad 2\npipeline with id [x]\n");
    let kept = text_under(site.data.join("rejected/next"));
    for (record, body) in kept.lines().zip(["bad 1", "bad 2"]) {
        let record: Value = serde_json::from_str(record).unwrap();
        let reason = format!(r#"400 mapper_parsing_exception: {{"message":"{body}"}} ***"#);
        assert_eq!(record["detail"], format!("the server answered {reason}"));
    }
    assert!(!run.stderr.contains("hush"));
}

#[test]
fn a_server_that_is_down_refuses_or_answers_nonsense_gets_the_events_later() {
    let down = site_for(&format!("http://127.0.0.1:{}", free_port()), "index = 'logs'");
    down.run(&["check", "--connect"]).exits(1).says("Connection refused");
    for (status, answer, cause) in [
        (401, "no user me:hush-hush", "401 Unauthorized (no user me:***); check `username`"),
        (403, "no rights", "403 Forbidden (no rights)"),
        (400, "this port needs TLS", "400 Bad Request (this port needs TLS)"),
        (200, "<html>Log in</html>", "200 OK (<html>Log in</html>)"),
        (200, r#"{"errors":true}"#, "its answer is not that of"),
        (200, r#"{"errors":false,"items":[]}"#, "its answer "),
    ] {
        let mut bulk_requests = 0;
        let (url, requests) = listen_with(move |_, body| {
            bulk_requests += u32::from(!body.is_empty());
            match bulk_requests {
                0 | 1 => (status, answer.into()),
                _ => (200, r#"{"errors":false,"items":[{"create":{"status":201}}]}"#.into()),
            }
        });
        let site = site_for(&url, "index = 'logs'\nusername = 'me'\npassword = 'hush-hush'");
        site.run(&["check", "--connect"]).exits(1).says(cause);
        site.drop_file("a.log", "1\n");
        site.once().says(cause);
        let sent: Vec<_> = requests.try_iter().filter(|it| !it.body.is_empty()).collect();
        assert!(sent[0].head.contains("authorization: Basic bWU6aHVzaC1odXNo\r"));
        assert!(sent.len() == 2 && sent[0].body == sent[1].body, "{answer}");
        assert_eq!(rejected(&site), "");
    }
}

#[test]
fn check_connect_accepts_a_user_who_may_only_write() {
    for greeting in [(200, VERSION), (403, "no right to monitor")] {
        let (url, _requests) = listen_with(move |head, _| {
            let (status, answer) = if head.starts_with("GET") { greeting } else { (400, "empty") };
            (status, answer.into())
        });
        site_for(&url, "index = 'logs'").run(&["check", "--connect"]).exits(0);
    }
}

#[test]
fn mistakes_in_the_keys_name_their_remedy() {
    for (keys, remedy) in [
        ("index = 'logs/%Y'", "logs-%Y.%m.%d"),
        ("index = '<logs-{now}>'", "logs-%Y.%m.%d"),
        ("index = ''", "1 to 255 bytes"),
        ("index = 'logs-%F'", "unknown escape %F"),
        ("index = 'a'\nusername = 'me'", "both `username` and `password`"),
        ("index = 'a'\napi_key = 'a'\ntoken = 'b'", "not both"),
        ("index = 'a'\ncompression = 'zstd'", "gzip"),
    ] {
        site_for("http://127.0.0.1:1", keys).run(&["check"]).exits(2).says(remedy);
    }
}

#[test]
fn an_event_keeps_its_id_and_its_time_through_a_kill_in_the_middle_of_a_batch() {
    let (outage, is_down) = mpsc::channel::<()>();
    let (site, requests) = serve("index = 'logs-%s'", move |line| {
        let is_down = is_down.try_recv() == Err(mpsc::TryRecvError::Empty);
        if is_down && line.contains("wait") { failed(429, "busy", "") } else { created(line) }
    });
    site.drop_file("a.log", "same\nsame\nwait\nlast\n");
    let agent = site.daemon();
    // The position is saved in the waits between five attempts.
    let attempts: Vec<_> = requests.iter().take(5).collect();
    agent.kill();
    drop(outage);
    site.once();
    let first = items(&attempts[0]);
    assert_ne!(first[0].0["_id"], first[1].0["_id"]);
    assert_eq!(items(&requests.try_iter().last().unwrap()), first[2..]);
}

#[test]
fn a_copied_data_folder_gives_its_own_events_other_ids() {
    let (site, requests) = serve("index = 'logs'", created);
    site.once();
    let copy = site.root().join("copy");
    let cp = std::process::Command::new("cp").arg("-a").args([&site.data, &copy]).status();
    assert!(cp.unwrap().success());
    site.drop_file("a.log", "1\n");
    site.once();
    fs::remove_dir_all(&site.data).unwrap();
    fs::rename(copy, &site.data).unwrap();
    site.drop_file("b.log", "2\n");
    site.once();
    let ids: Vec<_> = requests.try_iter().map(|it| items(&it)[0].0["_id"].clone()).collect();
    assert!(ids.len() == 2 && ids[0] != ids[1], "{ids:?}");
}

/// The cases share one server, since its start takes longer than all of them.
#[test]
#[ignore = "needs OpenSearch"]
fn opensearch_has_each_event_once_through_kills_and_keeps_out_only_bad_documents() {
    let mut server = OpenSearch::start();
    let url = format!("http://127.0.0.1:{}", server.port);
    site_for(&url, "index = 'logs'").run(&["check", "--connect"]).exits(0);
    bad_documents_are_kept_and_can_be_replayed(&server, &url);
    events_wait_for_their_index(&server, &url);
    a_data_stream_takes_text(&server, &url);
    kills_lose_and_repeat_nothing(&mut server, &url);
}

fn bad_documents_are_kept_and_can_be_replayed(server: &OpenSearch, url: &str) {
    server.call("PUT", "/typed", r#"{"mappings":{"properties":{"n":{"type":"long"}}}}"#);
    let mut site = site_for(url, "index = 'typed'\ntime_field = ''");
    *site.parts.as_mut().unwrap() += "max_line = '4MiB'";
    let bad = "{\"n\":\"many\"}\n{\"n\":1,\"n\":2}\n{\"_id\":\"a\"}\n{\"n.k\":1}\n";
    let huge = "x".repeat(2 << 20);
    site.drop_file("a.log", format!("{{\"n\":1}}\n{bad}{huge}\n{{\"n\":2}}\n"));
    site.once().says("rejected 4 events as refused").says("1 event as too_large");
    assert!(rejected(&site) == format!("{bad}{huge}\n"));
    let kept = text_under(site.data.join("rejected/next"));
    assert!(kept.contains("failed to parse field [n] of type [long]"));
    assert_eq!(server.documents("typed").len(), 2);

    site.parts = site.parts.map(|parts| parts.replace("'typed'", "'untyped'\ninput = 'text'"));
    site.run(&["replay", "--sink", "next"]).exits(0);
    assert_eq!(server.documents("untyped").len(), 4);
}

fn events_wait_for_their_index(server: &OpenSearch, url: &str) {
    let block = |is_on| format!(r#"{{"index.blocks.write":{is_on}}}"#);
    let site = site_for(url, "index = 'waiting'\npipeline = 'later'");
    site.drop_file("a.log", "1\n2\n");
    server.call("PUT", "/waiting", &format!(r#"{{"settings":{}}}"#, block(true)));
    let mut agent = site.start(&["run", "--once"]);
    agent.wait_for_log("pipeline with id [later] does not exist");
    let pipeline =
        json!({ "processors": [{ "fail": { "if": "ctx.message == '2'", "message": "no twos" } }] });
    server.call("PUT", "/_ingest/pipeline/later", &pipeline.to_string());
    agent.kill();
    let mut agent = site.start(&["run", "--once"]);
    agent.wait_for_log("cluster_block_exception");
    agent.kill();
    server.call("PUT", "/waiting/_settings", &block(false));
    server.call("POST", "/waiting/_close", "");
    let mut agent = site.start(&["run", "--once"]);
    agent.wait_for_log("index_closed_exception");
    server.call("POST", "/waiting/_open", "");
    agent.finish().exits(0).says("no twos");
    assert_eq!(server.documents("waiting").len(), 1);
    assert_eq!(rejected(&site), "2\n");
}

fn a_data_stream_takes_text(server: &OpenSearch, url: &str) {
    let template = r#"{"index_patterns":["stream"],"data_stream":{}}"#;
    server.call("PUT", "/_index_template/stream", template);
    let site = site_for(url, "index = 'stream'");
    site.drop_file("a.log", "café\n");
    site.once();
    let documents = server.documents("stream");
    assert_eq!(documents.len(), 1);
    assert_eq!(
        (&*documents[0].0, &documents[0].1["message"]),
        (".ds-stream-000001", &json!("café"))
    );
}

fn kills_lose_and_repeat_nothing(server: &mut OpenSearch, url: &str) {
    const LINES: u64 = 1000;
    let file = |number: u64| {
        let line = |n: u64| format!("{{\"at\":{},\"n\":{n}}}\n", 1_524_787_200 + n % 2 * 86_400);
        (number * LINES..(number + 1) * LINES).map(line).collect::<String>().into_bytes()
    };
    // The indexes are made first, so that the first run, which sets the time of the kills, is short.
    server.call("PUT", "/logs-2018.04.27", "");
    server.call("PUT", "/logs-2018.04.28", "");
    let mut site = site_for(url, "index = 'logs-%Y.%m.%d'\nbatch_size = 200\ncompression = 'gzip'");
    let mut sent = crash_rounds_with(&mut site, 12, file, |_, _| {});

    let index_total = |server: &OpenSearch| {
        let stats = server.call("GET", "/logs-*/_stats/indexing", "");
        stats["_all"]["primaries"]["indexing"]["index_total"].as_u64()
    };
    let before = index_total(server);
    sent.extend(site.drop_file("last.log", (100..110).flat_map(file).collect::<Vec<_>>()));
    let mut agent = site.start(&["run", "--once"]);
    wait_for("the first documents", || index_total(server) > before);
    server.halt();
    agent.wait_for_log("cannot send to");
    agent.kill();
    server.resume();
    site.once();

    let mut stored = String::new();
    for (index, document) in server.documents("logs-*") {
        let day = 27 + document["n"].as_u64().unwrap() % 2;
        assert_eq!(index, format!("logs-2018.04.{day}"));
        assert_eq!(document["@timestamp"], format!("2018-04-{day}T00:00:00.000Z"));
        stored += &format!("{{\"at\":{},\"n\":{}}}\n", document["at"], document["n"]);
    }
    audit(&sent, &[stored.into_bytes()]);
    assert_eq!(rejected(&site), "");
}
