//! The note of each complete bucket.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::Value;

use spoolway::harness::{Site, wait_for};

/// The next request's head and body, with the connection on which to answer it.
fn next_request(server: &TcpListener) -> (String, Value, TcpStream) {
    let mut accepted = None;
    wait_for("a request", || {
        accepted = server.accept().ok();
        accepted.is_some()
    });
    let mut stream = BufReader::new(accepted.unwrap().0);
    let mut head = String::new();
    while stream.read_line(&mut head).unwrap() > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let mut body = vec![0; length.parse().unwrap()];
    stream.read_exact(&mut body).unwrap();
    (head, serde_json::from_slice(&body).unwrap(), stream.into_inner())
}

fn answer(mut stream: TcpStream, status: u16) {
    write!(stream, "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
        .unwrap();
}

#[test]
fn a_complete_bucket_is_announced_until_that_is_taken() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let mut site = Site::new();
    site.source = "interceptors = [{ type = 'event_time', column = 1, format = 'epoch_s' }]".into();
    site.sink = format!(
        "success = {{}}\nwebhook = {{ url = 'http://{}/done?key=hidden', token = 'word' }}",
        server.local_addr().unwrap()
    );
    let tomorrow = jiff::Timestamp::now().as_second() + 86_400;
    site.sink += "\nformat = 'parquet'\ncolumns = [{ name = 'at', type = 'int64' }]";
    site.drop_file("a", format!("1524787200\n1524787201,surplus\n1524873600\n{tomorrow}\n"));
    let agent = site.start(&["run", "--once"]);
    let (head, body, unanswered) = next_request(&server);
    assert!(head.starts_with("POST /done?key=hidden ") && head.contains("Bearer word"), "{head}");
    let folder = site.out.join(body["bucket"].as_str().unwrap());
    assert_eq!((&body["sink"], &body["url"]), (&"lake".into(), &folder.to_str().into()));
    assert!(folder.join("_SUCCESS").exists());
    wait_for("both markers", || site.out.join("2018-04-28/_SUCCESS").exists());
    agent.kill();
    drop(unanswered);
    // The killed agent may have left a second request, whose answer nobody would hear.
    while server.accept().is_ok() {}

    // A bucket that is refused holds up no other.
    let mut agent = site.daemon();
    loop {
        let (_, body, stream) = next_request(&server);
        answer(stream, if body["bucket"] == "2018-04-28" { 204 } else { 503 });
        if body["bucket"] == "2018-04-28" {
            break;
        }
    }
    agent.wait_for_log("it answered 503");
    let (_, body, stream) = next_request(&server);
    assert_eq!((&body["bucket"], &body["rejected"]), (&"2018-04-27".into(), &1.into()));
    answer(stream, 200);
    agent.wait_for_log("calling the webhook works again");
    assert!(!agent.terminate().exits(0).stderr.contains("hidden"));

    // With nothing left to announce, a run needs no webhook.
    drop(server);
    site.once();
}
