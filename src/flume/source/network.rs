//! The sources that listen.

use super::lines::{charset, raise_max_line};
use crate::flume::document::{Table, bytes};
use crate::flume::keys::{Keys, Traced};
use crate::flume::kinds::{Family, Others};
use crate::flume::net::{self, EVERY_INTERFACE};
use crate::flume::plugin::Demand;

/// Whether the whole body is one event.
const HANDLERS: Family<bool> = Family {
    package: "org.apache.flume.",
    kinds: &[
        ("JSONHandler", "source.http.JSONHandler", false),
        ("BlobHandler", "sink.solr.morphline.BlobHandler", true),
    ],
    others: Others::InJava(&[]),
};

pub fn java_handler(keys: &Keys<'_>) -> Option<Demand> {
    HANDLERS.java_class(&keys.text("handler")?.value)?;
    Some(("handler".into(), "Spoolway's limits on requests do not apply to it"))
}

pub fn netcat<'a>(keys: &Keys<'a>) -> Table<'a> {
    let mut table = listener(keys, "netcat", keys.require("bind"));
    table.set("ack", keys.flag("ack-every-event", true));
    table.set("keep_cr", true);
    table.carry("encoding", charset(keys, "encoding"));
    raise_max_line(&mut table, keys.number("max-line-length"));
    table
}

pub fn netcat_udp<'a>(keys: &Keys<'a>) -> Table<'a> {
    let host = keys.text_or("bind", EVERY_INTERFACE);
    let mut table = listener(keys, "netcat", Some(host)).with("protocol", "udp");
    table.set("keep_cr", true);
    client_headers(keys, &mut table, &[("remoteAddress", "address")]);
    table
}

pub fn syslog_tcp<'a>(keys: &Keys<'a>) -> Table<'a> {
    let host = keys.text_or("host", EVERY_INTERFACE);
    syslog(keys, listener(keys, "syslog", Some(host)).with("protocol", "tcp"), false)
}

pub fn syslog_udp<'a>(keys: &Keys<'a>) -> Table<'a> {
    let host = keys.text_or("host", EVERY_INTERFACE);
    syslog(keys, listener(keys, "syslog", Some(host)).with("protocol", "udp"), false)
}

pub fn syslog_multiport<'a>(keys: &Keys<'a>) -> Table<'a> {
    let mut table = Table::of_type("syslog");
    let host = keys.text_or("host", EVERY_INTERFACE).value;
    let addresses = |ports: String| {
        ports.split_whitespace().map(|port| net::address(&host, port)).collect::<Vec<_>>()
    };
    table.carry("listen", keys.require("ports").map(|ports| ports.map(addresses)));
    table.set("protocol", "tcp");
    table.carry("encoding", charset(keys, "charset.default"));
    for (port, _) in keys.under("charset.port").all() {
        let message = "a source has one encoding; give this port a source of its own";
        keys.error(&format!("charset.port.{port}"), message);
    }
    net::refuse_java_tls(keys);
    keys.tuning(&["batchSize", "numProcessors", "readBufferBytes", "readBufferSize"]);
    syslog(keys, table, true)
}

pub fn http<'a>(keys: &Keys<'a>) -> Table<'a> {
    keys.tuning(&["QueuedThreadPool.", "HttpConfiguration.", "ServerConnector."]);
    let mut table = listener(keys, "http", Some(keys.text_or("bind", EVERY_INTERFACE)));
    if HANDLERS.find(keys, "handler", Some("JSONHandler")) == Some(true) {
        table.set("format", "blob");
        let longest = keys.number_or("handler.maxBlobLength", 100_000_000);
        table.carry("max_request", Some(longest.map(|size| bytes(size.min(256 << 20)))));
    }
    table
}

pub fn avro<'a>(keys: &Keys<'a>) -> Table<'a> {
    let mut table = listener(keys, "avro", keys.require("bind"));
    net::avro_compression(keys, &mut table);
    keys.ignore(&["ipFilterRules"]);
    keys.tuning(&["threads"]);
    table
}

fn listener<'a>(keys: &Keys<'a>, kind: &str, host: Option<Traced<'a, String>>) -> Table<'a> {
    let mut table = Table::of_type(kind);
    table.carry("listen", net::endpoint(keys, host));
    net::refuse_java_tls(keys);
    table
}

fn syslog<'a>(keys: &Keys<'a>, mut table: Table<'a>, is_multiport: bool) -> Table<'a> {
    let fields = keys.text_or("keepFields", "none").map(|text| text.to_lowercase());
    let words = fields.value.split_whitespace().filter(|word| !matches!(*word, "none" | "false"));
    let keeps_all = matches!(fields.value.as_str(), "all" | "true");
    table.carry("keep_fields", (!keeps_all).then(|| fields.with(words.collect::<Vec<_>>())));
    let names = Table::default().with("priority", "Priority").with("version", "Version");
    table.set_if(is_multiport, "header_names", names);
    table.set("time_zone", if is_multiport { "UTC" } else { keys.reader.launch.local_zone() });
    raise_max_line(&mut table, keys.number("eventSize"));
    let headers =
        [("clientIPHeader", "ip"), ("clientHostnameHeader", "name"), ("portHeader", "local_port")];
    client_headers(keys, &mut table, &headers);
    table
}

fn client_headers<'a>(keys: &Keys<'a>, table: &mut Table<'a>, pairs: &[(&str, &str)]) {
    let mut headers = Table::default();
    pairs.iter().for_each(|(theirs, ours)| headers.carry(ours, keys.text(theirs)));
    table.nest("client_headers", headers);
}
