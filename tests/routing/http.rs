//! The `http` sink, against a server that records what it is sent.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};

use crate::{spool_to, text_under};
use spoolway::harness::{
    PACED_REPEATS_MAX, PACED_REQUEST_LINES, PACED_REQUEST_TIME, Site, audit_at_least_once,
    bodies_under, kill_paced_sink, records,
};

pub struct Request {
    pub head: String,
    pub body: String,
    status: u16,
}

/// Reads a request's head and body, and fails if the client hangs up before the end.
fn read_request(stream: &TcpStream) -> io::Result<(String, String)> {
    let mut stream = BufReader::new(stream);
    let mut head = String::new();
    while stream.read_line(&mut head)? > 2 {}
    if !head.ends_with("\r\n\r\n") {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let len = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; len.map_or(0, |len| len.parse().unwrap())];
    stream.read_exact(&mut body)?;
    let text = match head.lines().find_map(|line| line.strip_prefix("content-encoding: ")) {
        None => io::read_to_string(&body[..]),
        Some("gzip") => io::read_to_string(flate2::read::GzDecoder::new(&body[..])),
        Some("zstd") => io::read_to_string(zstd::Decoder::new(&body[..])?),
        Some(other) => panic!("unknown encoding {other}"),
    };
    Ok((head, text.unwrap()))
}

/// Starts a server, and returns its URL and the requests that arrive. `answer` gives the status and
/// the body of the answer to each request's head and body.
pub fn listen_with(
    mut answer: impl FnMut(&str, &str) -> (u16, String) + Send + 'static,
) -> (String, Receiver<Request>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (record, requests) = mpsc::channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let Ok((head, body)) = read_request(&stream) else { continue };
            let (status, words) = answer(&head, &body);
            // The test may have dropped the receiver, and the client may have been killed.
            let _ = record.send(Request { head, body, status });
            let head = format!("HTTP/1.1 {status} -\r\nlocation: /\r\nconnection: close\r\n\r\n");
            let _ = stream.write_all((head + &words).as_bytes());
        }
    });
    (url, requests)
}

/// Starts a server, and returns the keys of a sink that sends to it, and the requests that arrive.
/// `judge` gives each request its status.
pub fn listen(mut judge: impl FnMut(&str) -> u16 + Send + 'static) -> (String, Receiver<Request>) {
    let (url, requests) = listen_with(move |_, body| (judge(body), String::new()));
    (format!("type = 'http'\nurl = '{url}/in?key=hush'"), requests)
}

/// Makes a site whose sink has these further keys, and returns it with the requests that the sink
/// makes.
fn serve(sink: &str, judge: impl FnMut(&str) -> u16 + Send + 'static) -> (Site, Receiver<Request>) {
    let (keys, requests) = listen(judge);
    (spool_to(&format!("{keys}\n{sink}")), requests)
}

/// Takes every request, at the pace that `kill_paced_sink` needs.
pub struct PacedServer {
    pub sink_keys: String,
    requests: Receiver<Request>,
}

impl PacedServer {
    pub fn start() -> Self {
        let (keys, requests) = listen(|_| {
            std::thread::sleep(PACED_REQUEST_TIME);
            200
        });
        Self { sink_keys: format!("{keys}\nbatch_size = {PACED_REQUEST_LINES}"), requests }
    }

    pub fn bodies(&self) -> Vec<Vec<u8>> {
        accepted(&self.requests).into_iter().map(String::into_bytes).collect()
    }
}

fn accepted(requests: &Receiver<Request>) -> Vec<String> {
    requests.try_iter().filter(|request| request.status == 200).map(|it| it.body).collect()
}

#[test]
fn failures_and_redirects_are_tried_again_and_no_secret_is_shown() {
    let mut statuses = [503, 401, 302].into_iter();
    let keys = "token = 'hush'\nheaders = { X-Team = 'hush' }\nbatch_size = 2";
    let (site, requests) = serve(keys, move |_| statuses.next().unwrap_or(200));
    site.drop_file("a.log", "1\n2\n3\n");
    for run in [site.once().says("503"), site.run(&["check"]).exits(0)] {
        assert!(!(run.stdout + &run.stderr).contains("hush"));
    }
    let head = requests.recv().unwrap().head;
    for line in ["POST /in?key=hush ", "authorization: Bearer hush\r", "x-team: hush\r"] {
        assert!(head.contains(line), "{head}");
    }
    assert_eq!(accepted(&requests), ["1\n2\n", "3\n"]);
}

#[test]
fn the_servers_reason_is_shown_without_the_secrets_that_it_repeats() {
    let mut statuses = [500, 400].into_iter();
    let (url, _requests) = listen_with(move |head, _| {
        (statuses.next().unwrap(), format!("the disk\nis full: {head}{}", "x".repeat(1 << 20)))
    });
    let site = spool_to(&format!(
        "type = 'http'\nurl = '{url}/in/hush-path?key=hush-query'\ntoken = 'hush-token'\n\
         headers = {{ X-Team = 'Team hush-team' }}"
    ));
    site.drop_file("a.log", "1\n");
    let run = site.once().says("500 Internal Server Error (the disk is full: POST ***?key=*** ");
    let kept = text_under(site.data.join("rejected/next"));
    assert!(kept.contains("400 Bad Request (the disk is full: "), "{kept}");
    let shown = run.stdout + &run.stderr + &kept;
    assert!(!shown.contains("hush") && shown.len() < 10_000, "{shown}");
}

#[test]
fn requests_can_be_compressed() {
    for encoding in ["gzip", "zstd"] {
        let (site, requests) = serve(&format!("compression = '{encoding}'"), |_| 200);
        let sent = site.drop_file("a.log", records(0..500));
        site.once();
        let Request { head, body, .. } = requests.recv().unwrap();
        assert!(head.contains(&format!("content-encoding: {encoding}\r")), "{head}");
        assert!(body.into_bytes() == sent);
    }
}

#[test]
fn the_failed_items_of_a_bulk_api_are_kept_and_check_points_to_the_right_sink() {
    let reply = r#"{"errors":true,"items":[{"index":{"status":201}},
        {"index":{"status":400,"error":{"type":"mapper_parsing_exception","reason":"no long"}}}]}"#;
    for (lines, kept) in [("a\nb\n", "b\n"), ("a\nb\nc\nd\n", "c\nd\n"), ("a\nb\nc\n", "a\nb\nc\n")]
    {
        let (url, _requests) = listen_with(|_, _| (200, reply.into()));
        let site = spool_to(&format!("type = 'http'\nurl = '{url}/logs/_bulk'"));
        site.run(&["check"]).says("the type \"elasticsearch\"");
        site.drop_file("a.log", lines);
        site.once().says("400 mapper_parsing_exception: no long");
        assert_eq!(bodies_under(site.data.join("rejected/next")), kept);
    }
}

#[test]
fn only_the_refused_events_of_a_batch_are_set_aside() {
    let (site, requests) = serve("", |body| if body.contains("bad") { 400 } else { 200 });
    let good = [records(0..700), records(700..3000)];
    site.drop_file("a.log", [&good[0][..], b"bad 1\nbad 2\n", &good[1], b"bad 3\n"].concat());
    site.once().says("rejected 3 events as refused");
    let accepted = accepted(&requests);
    assert!(accepted.concat().into_bytes() == good.concat());
    assert!(accepted.len() < 40, "batches did not grow back: {} requests", accepted.len());
    assert_eq!(bodies_under(site.data.join("rejected/next")), "bad 1\nbad 2\nbad 3\n");
}

#[test]
fn json_carries_headers_and_keeps_what_is_not_text() {
    let (mut site, requests) = serve("format = 'json'", |_| 200);
    *site.parts.as_mut().unwrap() += "basename_header = 'file'";
    site.drop_file("a", b"say \"hi\"\n\xff\n\n");
    site.once().says("rejected 1 event as not_utf8");
    let expected = [
        r#"[{"headers":{"file":"a"},"body":"say \"hi\""}]"#,
        r#"[{"headers":{"file":"a"},"body":""}]"#,
    ];
    assert_eq!(accepted(&requests), expected);
}

#[test]
fn a_full_folder_of_rejected_events_holds_the_sink_until_it_is_cleared() {
    let (site, _requests) = serve("format = 'body'", |_| 400);
    let day = site.data.join("rejected/next/2018-04-27");
    fs::create_dir_all(&day).unwrap();
    fs::File::create(day.join("refused.log")).unwrap().set_len(4 << 30).unwrap();
    site.drop_file("a", "bad\n");
    let mut agent = site.start(&["run", "--once"]);
    agent.wait_for_log("has reached its limit of 4 GiB");
    fs::remove_dir_all(day).unwrap();
    agent.finish().says("rejected 1 event as refused");
    assert_eq!(bodies_under(site.data.join("rejected/next")), "bad\n");
}

#[test]
fn an_event_marked_rejected_is_kept_and_not_sent() {
    let (mut site, requests) = serve("format = 'body'", |_| 200);
    *site.parts.as_mut().unwrap() +=
        "basename_header = 'file'\nselector = { header = 'file', mapping = { a = 'main' } }";
    site.drop_file("stray", "lost?\n");
    site.drop_file("a", "1\n2\n");
    site.once().says("rejected 1 event as unmapped");
    assert_eq!(accepted(&requests), ["1", "2"]);
    assert_eq!(bodies_under(site.data.join("rejected/next")), "lost?\n");
}

#[test]
fn a_kill_repeats_only_what_came_after_the_last_save() {
    let server = PacedServer::start();
    let sent = kill_paced_sink(&mut spool_to(&server.sink_keys), || {});
    audit_at_least_once(&sent, &server.bodies(), PACED_REPEATS_MAX);
}

#[test]
fn a_stop_in_the_middle_of_a_file_resumes_at_the_next_event() {
    let (outage, is_down) = mpsc::channel::<()>();
    let (mut site, requests) = serve("format = 'body'", move |body| {
        let is_down = is_down.try_recv() == Err(mpsc::TryRecvError::Empty);
        if body == "3" && is_down { 503 } else { 200 }
    });
    site.top = "shutdown_timeout = '100ms'".into();
    site.drop_file("a.log", "1\n2\n3\n4\n");
    let agent = site.daemon();
    let mut sent = Vec::new();
    // The position is saved several times in the waits between five attempts.
    let mut failures = 0;
    while failures < 5 {
        let request = requests.recv().unwrap();
        failures += u32::from(request.status != 200);
        sent.extend((request.status == 200).then_some(request.body));
    }
    agent.terminate().exits(0).says("2 events are left in the channel");
    drop(outage);
    site.once();
    sent.extend(accepted(&requests));
    assert_eq!(sent, ["1", "2", "3", "4"]);
}

#[test]
fn a_replay_sends_what_the_peer_now_takes_and_doubles_nothing() {
    let (mend, mends) = mpsc::channel();
    let mut refused = "bad";
    let (site, requests) = serve("format = 'body'\nrejected_format = 'json'", move |body| {
        refused = mends.try_recv().unwrap_or(refused);
        if body.starts_with(refused) { 400 } else { 200 }
    });
    let replay = || site.run(&["replay", "--sink", "next"]).exits(0);
    let kept = || text_under(site.data.join("rejected/next")).lines().count();
    site.drop_file("a", "bad 1\ngood\nbad 2\n");
    site.once().says("the peer answered 400");
    replay().says("replayed 2 events");
    assert_eq!(kept(), 2);
    mend.send("bad 2").unwrap();
    replay();
    assert_eq!(kept(), 1);
    mend.send("nothing").unwrap();
    replay();
    replay().says("replayed 0 events");
    assert_eq!(kept(), 0);
    assert_eq!(accepted(&requests), ["good", "bad 1", "bad 2"]);
}
