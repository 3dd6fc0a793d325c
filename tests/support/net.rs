//! Loopback helpers.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

/// From below the range that the kernel hands out, so that no outgoing connection takes it first.
pub fn free_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| fastrand::u16(10_000..32_000));
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

/// The status and the body. The status is 0 if nothing answers.
pub fn http_get(port: u16, path: &str) -> (u16, String) {
    let exchange = || {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
        stream
            .write_all(format!("GET {path} HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n").as_bytes())
            .ok()?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply).ok()?;
        let (head, body) = reply.split_once("\r\n\r\n")?;
        Some((head.split(' ').nth(1)?.parse().ok()?, body.to_owned()))
    };
    exchange().unwrap_or_default()
}

/// The sum of the series that start with `name`, or `None` if there is none.
pub fn metric(port: u16, name: &str) -> Option<u64> {
    let text = http_get(port, "/metrics").1;
    let values = text.lines().filter(|line| line.starts_with(name));
    values
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap() as u64)
        .reduce(|a, b| a + b)
}
