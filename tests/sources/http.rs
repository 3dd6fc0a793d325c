//! `http`, and through it TLS.

use std::io::Write;
use std::process::Command;

use crate::support::{Running, Site, records};
use crate::{answer, by_folder, connect, ports, site_with};

const HTTP: &str = "type = 'http'\nlisten = 0\n";

fn post(port: u16, headers: &str, body: &[u8]) -> u16 {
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
    let (port, token) = (ports(&agent)[0], "Authorization: Bearer sesame\r\n");
    let good = br#"[{"headers": {"k": 7}, "body": "caf\u00e9"}, {"body": "b"}]"#;
    assert_eq!(post(port, "", good), 401);
    assert_eq!(post(port, "Authorization: Bearer sesamo\r\n", good), 401);
    assert_eq!(post(port, token, br#"[{"body": "a"}, {"message": "b"}]"#), 400);
    assert_eq!(post(port, token, &[b' '; 101]), 413);
    let mut bomb = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    bomb.write_all(&[b' '; 10_000]).unwrap();
    assert_eq!(
        post(port, &format!("{token}Content-Encoding: gzip\r\n"), &bomb.finish().unwrap()),
        413
    );
    assert_eq!(post(port, token, good), 200);
    assert!(!agent.kill().stderr.contains("sesam"));
    site.once();
    assert_eq!(by_folder(&site), [("7".into(), "café\n".into()), ("none".into(), "b\n".into())]);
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
