//! Free ports, a certificate, a slow relay and an HTTP client, all on loopback.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use super::Running;

/// Returns a free port from below the range that the kernel hands out, so that no outgoing
/// connection takes it first.
pub fn free_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| fastrand::u16(10_000..32_000));
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

/// Makes a self-signed certificate for 127.0.0.1 with `openssl`. Returns its file and its key's.
pub fn certificate(folder: &Path, name: &str) -> [PathBuf; 2] {
    let [cert, key] = ["pem", "key"].map(|suffix| folder.join(name).with_extension(suffix));
    let mut command = Command::new("openssl");
    command.args("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes".split(' '));
    command.args(["-subj", &format!("/CN={name}"), "-addext", "subjectAltName=IP:127.0.0.1"]);
    command.args(["-addext", "basicConstraints=critical,CA:FALSE"]);
    Running::spawn(command.arg("-out").arg(&cert).arg("-keyout").arg(&key)).finish().exits(0);
    [cert, key]
}

/// Relays connections to `port`, and holds each answer back for `delay`. Returns the relay's own
/// port, and a receiver that gets a message for each connection.
pub fn relay(port: u16, delay: Duration) -> (u16, Receiver<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own_port = listener.local_addr().unwrap().port();
    let (opened, connections) = mpsc::channel();
    std::thread::spawn(move || {
        for client in listener.incoming().map(Result::unwrap) {
            let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else { continue };
            // The test may have dropped the receiver.
            let _ = opened.send(());
            for (from, to, delay) in [(&client, &server, Duration::ZERO), (&server, &client, delay)]
            {
                let from = from.try_clone().unwrap();
                let to = to.try_clone().unwrap();
                std::thread::spawn(move || pass_on(from, to, delay));
            }
        }
    });
    (own_port, connections)
}

fn pass_on(mut from: TcpStream, mut to: TcpStream, delay: Duration) {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(len @ 1..) = from.read(&mut buffer) {
        std::thread::sleep(delay);
        if to.write_all(&buffer[..len]).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Both);
}

/// Returns the status and the body of a GET. The status is 0 if nothing answers.
pub fn http_get(port: u16, path: &str) -> (u16, String) {
    http_call(port, "GET", path, "")
}

/// Does what `http_get` does, with any method and a body of JSON, which may be empty.
pub fn http_call(port: u16, method: &str, path: &str, json: &str) -> (u16, String) {
    let request = format!(
        "{method} {path} HTTP/1.0\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n\
         Content-Length: {}\r\n\r\n{json}",
        json.len()
    );
    let exchange = || {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
        stream.write_all(request.as_bytes()).ok()?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply).ok()?;
        let (head, body) = reply.split_once("\r\n\r\n")?;
        Some((head.split(' ').nth(1)?.parse().ok()?, body.to_owned()))
    };
    exchange().unwrap_or_default()
}

/// Returns the sum of the series that start with `name`, or `None` if there is none.
pub fn metric(port: u16, name: &str) -> Option<u64> {
    let text = http_get(port, "/metrics").1;
    let values = text.lines().filter(|line| line.starts_with(name));
    values
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap() as u64)
        .reduce(|a, b| a + b)
}
