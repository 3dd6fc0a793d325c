//! `http`, and through it TLS.

use std::io::{Read, Write};
use std::process::Command;

use crate::{answer, by_folder, connect, ports, site_with};
use spoolway::harness::{Running, Site, records};

const HTTP: &str = "type = 'http'\nlisten = 0\n";

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

/// Writes the whole request before it reads the status.
pub fn post(port: u16, headers: &str, body: &[u8]) -> u16 {
    let head = format!("POST / HTTP/1.1\r\nContent-Length: {}\r\n{headers}\r\n", body.len());
    let mut stream = connect(port);
    stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
    answer(&stream).split(' ').nth(1).unwrap().parse().unwrap()
}

#[test]
fn an_answered_request_survives_a_kill_and_a_refused_one_leaves_nothing() {
    let mut site = Site::new();
    site.sink = "path = '%{k}'".into();
    site.set_source(&format!("{HTTP}token = 'sesame'\nmax_request = 100"));
    let agent = site.daemon();
    let port = ports(&agent)[0];
    let token = "Authorization: Bearer sesame\r\n";
    let good = br#"[{"headers": {"k": 7}, "body": "caf\u00e9"}, {"body": "b"}]"#;
    assert_eq!(post(port, "", good), 401);
    assert_eq!(post(port, "Authorization: Bearer sesamo\r\n", good), 401);
    assert_eq!(post(port, token, br#"[{"body": "a"}, {"message": "b"}]"#), 400);
    assert_eq!(post(port, token, &[b' '; 101]), 413);
    assert_eq!(
        post(port, &format!("{token}Content-Encoding: gzip\r\n"), &gzip(&[b' '; 10_000])),
        413
    );
    assert_eq!(post(port, token, good), 200);
    assert!(!agent.kill().stderr.contains("sesam"));
    site.once();
    assert_eq!(by_folder(&site), [("7".into(), "café\n".into()), ("none".into(), "b\n".into())]);
}

#[test]
fn a_token_is_rotated_by_a_list_of_files_and_reloads() {
    let mut site = Site::new();
    let port = spoolway::harness::free_port();
    let tokens = "token = ['${file:old}', '${file:new}']";
    site.set_source(&format!("type = 'http'\nlisten = {port}\nformat = 'lines'\n{tokens}"));
    let write = |name: &str, token: &str| std::fs::write(site.root().join(name), token).unwrap();
    let statuses = || {
        ["hush-1", "hush-2", "hush-3", ""]
            .map(|token| post(port, &format!("Authorization: Bearer {token}\r\n"), b"a\n"))
    };
    write("old", "hush-1\n");
    write("new", "hush-2\n");
    let agent = site.daemon();
    assert_eq!(statuses(), [200, 200, 401, 401]);
    write("old", "hush-3\n");
    site.run(&["reload"]).exits(0);
    assert_eq!(statuses(), [401, 200, 200, 401]);
    write("old", "\n");
    site.run(&["reload"]).says("lists an empty token");
    assert_eq!(statuses(), [401, 200, 200, 401]);
    assert!(!agent.terminate().stderr.contains("hush"));
}

#[test]
fn a_body_is_read_as_its_head_says_or_refused() {
    let site = site_with(&format!("{HTTP}format = 'lines'"));
    let agent = site.daemon();
    let port = ports(&agent)[0];
    let chunked = |codings: &str, body: &[u8]| {
        let head = format!("POST / HTTP/1.1\r\n{codings}\r\n\r\n{:x}\r\n", body.len());
        let mut stream = connect(port);
        stream.write_all(&[head.as_bytes(), body, b"\r\n0\r\n\r\n"].concat()).unwrap();
        answer(&stream)[9..12].to_owned()
    };
    assert_eq!(chunked("Transfer-Encoding: gzip, chunked", &gzip(b"one")), "200");
    let on_two_lines = "Transfer-Encoding: GZIP\r\nTransfer-Encoding: chunked";
    assert_eq!(chunked(on_two_lines, &[gzip(b"tw"), gzip(b"o")].concat()), "200");
    assert_eq!(chunked("Transfer-Encoding: deflate, chunked", b"x"), "501");

    let packed = gzip(b"never");
    let gzipped = "Content-Encoding: x-gzip\r\n";
    assert_eq!(post(port, &gzipped.repeat(2), &gzip(&packed)), 415);
    assert_eq!(post(port, gzipped, &packed[..packed.len() - 1]), 400);
    assert_eq!(post(port, gzipped, &[&packed[..], b"more"].concat()), 400);
    assert_eq!(post(port, "Content-Type: multipart/form-data; boundary=b\r\n", b"--b--"), 415);

    let utf16 = |label: &str, text: &str, order: fn(u16) -> [u8; 2]| {
        let body: Vec<_> = text.encode_utf16().flat_map(order).collect();
        post(port, &format!("Content-Type: text/plain; charset={label}\r\n"), &body)
    };
    assert_eq!(utf16("UTF-16BE", "big é", u16::to_be_bytes), 200);
    assert_eq!(utf16("UTF-16", "\u{feff}little é", u16::to_le_bytes), 200);
    assert_eq!(utf16("UTF-16", "\u{feff}一个", u16::to_be_bytes), 200);
    assert_eq!(utf16("\"utf-16LE\"", "一", u16::to_le_bytes), 200);
    agent.terminate().exits(0);
    assert_eq!(site.text(), "one\ntwo\nbig é\nlittle é\n一个\n一\n");
}

#[test]
fn utf16_whose_byte_order_is_not_given_is_refused() {
    let site = site_with(&format!("{HTTP}format = 'lines'"));
    let mut agent = site.daemon();
    let port = ports(&agent)[0];
    for label in ["UTF-16", "unicode", "ucs-2"] {
        for order in [u16::to_be_bytes, u16::to_le_bytes] {
            let body: Vec<_> = "plain ASCII".encode_utf16().flat_map(order).collect();
            let content_type = format!("Content-Type: text/plain; charset={label}\r\n");
            assert_eq!(post(port, &content_type, &body), 415, "{label}");
        }
    }
    agent.wait_for_log("begin the body with a BOM, or say charset=utf-16le or utf-16be");
    assert_eq!(post(port, "", b"UTF-8"), 200);
    agent.terminate().exits(0);
    assert_eq!(site.text(), "UTF-8\n");
}

#[test]
fn further_members_are_left_out_aloud_and_broken_json_is_refused() {
    let site = site_with(HTTP);
    let mut agent = site.daemon();
    let port = ports(&agent)[0];
    assert_eq!(post(port, "", b"[{body: 'a\tb \\ud83d', more: [1, {x: ']'}]}]"), 200);
    agent.wait_for_log("members other than `headers` and `body` are left out");
    let deep = format!("[{{body: {}", "[".repeat(1_000_000));
    for bad in ["", "[{body: 'a}]", "[{body: 'a'},]", "[{}] x", "[{}] /*", "[{body: '\\é'}]", &deep]
    {
        assert_eq!(post(port, "", bad.as_bytes()), 400);
    }
    agent.terminate().exits(0);
    assert_eq!(site.text(), "a\tb ?\n");
}

#[test]
fn each_plain_record_is_one_line() {
    let site = site_with(&format!("{HTTP}format = 'json_records'"));
    let agent = site.daemon();
    let port = ports(&agent)[0];
    assert_eq!(post(port, "", b"[{\"a\":1.50}, {\r\n  \"b\": \" x\\n\"\r\n}]"), 200);
    assert_eq!(post(port, "", b"{\"c\":[3]}\n{\"d\":4}{}"), 200);
    for bad in [&b"[{}, 1]"[..], b"{} {", b"[{}] [{}]", b"text"] {
        assert_eq!(post(port, "", bad), 400);
    }
    agent.terminate().exits(0);
    assert_eq!(site.text(), "{\"a\":1.50}\n{\"b\": \" x\\n\"}\n{\"c\":[3]}\n{\"d\":4}\n{}\n");
}

#[test]
fn a_client_that_writes_all_before_it_reads_sees_its_refusal() {
    let site = site_with(&format!("{HTTP}format = 'lines'"));
    let agent = site.daemon();
    let port = ports(&agent)[0];
    let large = vec![b'x'; 20 << 20];
    assert_eq!(post(port, "", &large), 413);
    assert_eq!(post(port, &format!("Cookie: {}\r\n", "x".repeat(100_000)), &large), 431);
    assert_eq!(post(port, "Content-Encoding: gzip\r\n", &gzip(&vec![b'\n'; 750_001])), 413);
}

#[test]
fn a_connection_too_many_reads_503() {
    let site = site_with(&format!("{HTTP}max_connections = 1"));
    let agent = site.daemon();
    let _first = connect(ports(&agent)[0]);
    let mut second = connect(ports(&agent)[0]);
    second.write_all(&vec![b'x'; 20 << 20]).unwrap();
    let mut reply = String::new();
    second.read_to_string(&mut reply).unwrap();
    let (head, body) = reply.split_once("\r\n\r\n").unwrap();
    assert!(head.starts_with("HTTP/1.1 503"));
    assert!(head.ends_with(&format!("Content-Length: {}", body.len())));
}

#[test]
fn an_event_has_at_most_256_headers() {
    let site = site_with(HTTP);
    let agent = site.daemon();
    for (count, status) in [(256, 200), (257, 400)] {
        let headers: Vec<_> = (0..count).map(|name| format!("\"{name}\": 1")).collect();
        let body = format!("[{{\"headers\": {{{}}}}}]", headers.join(","));
        assert_eq!(post(ports(&agent)[0], "", body.as_bytes()), status);
    }
}

#[test]
fn a_full_channel_answers_503() {
    let mut site = Site::new();
    site.channel = "capacity = '1MiB'".into();
    site.set_source(&format!("{HTTP}format = 'lines'"));
    // A file where the sink needs a folder.
    std::fs::write(site.out.join("lake"), "").unwrap();
    let agent = site.daemon();
    let mut statuses = (0..100).map(|_| post(ports(&agent)[0], "", &records(0..500)));
    assert_eq!(statuses.next(), Some(200));
    assert_eq!(statuses.find(|&status| status != 200), Some(503));
}

#[test]
#[ignore = "needs curl and openssl"]
fn curl_needs_a_client_certificate() {
    let tls = "tls = { cert = 'server.pem', key = 'server.key', client_ca = 'client.pem' }";
    let site = site_with(&format!("{HTTP}format = 'lines'\n{tls}"));
    let run = |program: &str, line: String| {
        Running::spawn(Command::new(program).args(line.split(' ')).current_dir(site.root()))
            .finish()
    };
    for name in ["server", "client"] {
        let line = format!(
            "req -x509 -nodes -newkey ed25519 -keyout {name}.key -out {name}.pem -subj /CN={name} \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        );
        run("openssl", line).exits(0);
    }
    let agent = site.daemon();
    let line =
        format!("-q -sSf --noproxy * --cacert server.pem https://127.0.0.1:{}", ports(&agent)[0]);
    assert_ne!(run("curl", format!("{line} -d stranger")).code, Some(0));
    run("curl", format!("{line} --cert client.pem --key client.key -d one\r\ntwo")).exits(0);
    agent.terminate().exits(0);
    assert_eq!(site.text(), "one\ntwo\n");
}
