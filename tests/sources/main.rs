//! The real binary, fed through each kind of source but `spooldir`.

mod commands;
mod crowds;
mod documents;
mod http;
mod netcat;
mod objects;
mod otlp;
mod pods;
mod rotation;
mod senders;
mod syslog;
mod syslog_senders;
mod taildir;

use std::io::{BufRead, BufReader};
use std::net::TcpStream;

use spoolway::harness::{Running, Site};

/// A site whose one source has these keys.
fn site_with(source: &str) -> Site {
    let mut site = Site::new();
    site.set_source(source);
    site
}

/// The ports that a source with `listen = 0` was given, in the order of its log.
fn ports(agent: &Running) -> Vec<u16> {
    let log = agent.log();
    let after = log.split("listening on 127.0.0.1:").skip(1);
    after.map(|rest| rest.split(' ').next().unwrap().parse().unwrap()).collect()
}

fn connect(port: u16) -> TcpStream {
    let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_read_timeout(Some(std::time::Duration::from_secs(120))).unwrap();
    stream
}

/// The next line, or nothing if the connection is closed.
fn answer(stream: &TcpStream) -> String {
    let mut line = String::new();
    BufReader::with_capacity(1, stream).read_line(&mut line).unwrap();
    line
}

/// Each object's folder with its text, for a sink whose `path` shows headers.
fn by_folder(site: &Site) -> Vec<(String, String)> {
    let names = site.object_names().into_iter();
    let folders = names.map(|name| name.rsplit_once('/').unwrap().0.to_owned());
    folders.zip(site.published().into_iter().map(|text| String::from_utf8(text).unwrap())).collect()
}
