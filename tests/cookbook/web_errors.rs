//! Has nginx and Apache write errors about awkward requests. No field may get a wrong value.

use std::fs;
use std::path::Path;

use serde_json::Value;
use spoolway::harness::{Running, Site};

use crate::objects_of;
use crate::web::{apache, nginx};

/// Returns the fields of each event of an error log that is about a client.
fn parsed(log: &Path, parser: &str, multiline: &str) -> Vec<Value> {
    let mut site = Site::new();
    site.source =
        format!("{multiline}\ninterceptors = [{{ type = '{parser}', time_zone = '+08:00' }}]");
    let tried = Running::spawn(site.command(&["try", "--json", "--fail-on-rejected"]).arg(log));
    let events = objects_of(&tried.finish().exits(0).stdout);
    let fields =
        events.iter().map(|event| serde_json::from_str(event["body"].as_str().unwrap()).unwrap());
    let mut fields: Vec<Value> = fields.collect();
    for line in &fields {
        let time: jiff::Timestamp = line["time"].as_str().unwrap().parse().unwrap();
        assert_eq!(time.duration_until(jiff::Timestamp::now()).as_hours(), 0, "{line}");
        assert!(line["pid"].is_u64() && line["level"].is_string(), "{line}");
    }
    fields.retain(|line| !line["connection"].is_null() || !line["remote_port"].is_null());
    fields
}

#[test]
#[ignore = "needs nginx"]
fn nginx_errors_give_no_wrong_value() {
    let forged = "%22,%20client:%206.6.6.6,%20server:%20evil";
    let long = format!("GET /files/{forged}{} HTTP/1.0", "/a".repeat(1100));
    // Each request has its line, host and referrer, and says whether its values can be told apart.
    let sent = [
        ("GET /files/a HTTP/1.0", Some("shop"), Some("http://b/"), true),
        ("GET /files/é\\\"a\", HTTP/1.0", None, Some("say \"hi\", then go"), true),
        ("GET /files/two%0Alines HTTP/1.0", Some("shop"), None, true),
        ("no request", None, None, true),
        (&format!("GET /files/{forged} HTTP/1.0"), Some("shop"), None, false),
        ("GET /files/a HTTP/1.0", None, Some("a\", host: \"evil"), false),
        ("GET /files/a HTTP/1.0\", host: \"evil", None, None, false),
        ("GET /files/a HTTP/1.0", Some("a\", referrer: \"evil"), None, false),
        (&long, None, None, false),
    ];
    let header = |name: &str, value: Option<&str>| {
        value.map(|value| format!("{name}: {value}\r\n")).unwrap_or_default()
    };
    let requests = sent.map(|(line, host, referrer, _)| {
        format!("{line}\r\n{}{}\r\n", header("Host", host), header("Referer", referrer))
    });
    let site = Site::new();
    let log = site.root().join("error.log");
    nginx(&site, "access.log", None, &format!("error_log {log:?} info;"), &requests);
    let lines = parsed(&log, "nginx_error", r"multiline = { start = '^\d{4}/\d\d/\d\d ' }");
    assert_eq!(lines.len(), sent.len(), "{}", fs::read_to_string(log).unwrap());
    for (line, (request, host, referrer, is_clear)) in lines.iter().zip(sent) {
        let found =
            ["remote_addr", "request", "http_host", "http_referer"].map(|name| line[name].as_str());
        if is_clear {
            assert_eq!(found, [Some("127.0.0.1"), Some(request), host, referrer], "{line}");
        } else {
            assert_eq!(found, [None; 4], "{line}");
            assert!(line["message"].as_str().unwrap().contains("evil"), "{line}");
        }
    }
}

#[test]
#[ignore = "needs Apache"]
fn apache_errors_give_no_wrong_value() {
    let paths = [
        ("/a", "/a"),
        ("/%5Bclient%206.6.6.6:1%5D%20AH00001:%20b", "/[client 6.6.6.6:1] AH00001: b"),
        ("/two%0Alines%22%C3%A9%5Cn", "/two\nlines\"é\\n"),
        ("/a,%20referer:%20evil", "/a, referer: evil"),
    ];
    let site = Site::new();
    let requests = paths.map(|(sent, _)| format!("GET {sent} HTTP/1.0\r\n\r\n"));
    apache(&site, "%h", "DocumentRoot /\n<Location />\nRequire all denied\n</Location>", &requests);
    let lines = parsed(&site.root().join("error.log"), "apache_error", "");
    assert_eq!(lines.len(), paths.len(), "{lines:?}");
    for (line, (_, path)) in lines.iter().zip(paths) {
        let found = ["module", "level", "remote_addr", "error_code"].map(|name| &line[name]);
        assert_eq!(found, ["authz_core", "error", "127.0.0.1", "AH01630"], "{line}");
        assert_eq!(line["message"], format!("client denied by server configuration: {path}"));
    }
}
