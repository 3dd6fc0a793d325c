//! `otlp`, with a plain client, the real Collector and the Python SDK.

use std::io::{Read, Write};
use std::process::Command;

use serde_json::{Value, json};

use crate::http::gzip;
use crate::{connect, ports, site_with};
use spoolway::harness::otlp::{Client, Collector, export_request, field, grpc_frame};
use spoolway::harness::{
    Running, Site, audit, audit_at_least_once, certificate, free_port, records, wait_for,
};

const OTLP: &str = "type = 'otlp'\nlisten = 0\n";
const JSON: &str = "Content-Type: application/json; charset=utf-8\r\n";
const PROTOBUF: &str = "Content-Type: application/x-protobuf\r\n";
const NO_STORE: &str = "agent.toml/not-a-folder";

/// Returns the whole response.
fn post(port: u16, path: &str, headers: &str, body: &[u8]) -> String {
    let head = format!("POST {path} HTTP/1.0\r\nContent-Length: {}\r\n{headers}\r\n", body.len());
    let mut stream = connect(port);
    stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
    let mut response = Vec::new();
    stream.read_to_end(&mut response).unwrap();
    String::from_utf8_lossy(&response).into_owned()
}

fn lines(site: &Site) -> Vec<Value> {
    site.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Returns the `body` field of each published event, as lines of one object.
fn bodies(site: &Site) -> [Vec<u8>; 1] {
    let body = |line: Value| format!("{}\n", line["body"].as_str().unwrap()).into_bytes();
    [lines(site).into_iter().flat_map(body).collect()]
}

#[test]
fn one_port_takes_each_transport_and_an_answered_request_survives_a_kill() {
    let site = site_with(&format!("{OTLP}max_request = '8KiB'"));
    let agent = site.daemon();
    let port = ports(&agent)[0];
    let client = Client::to(port);
    assert_eq!(client.call(grpc_frame(&export_request(0..10))), 0);
    assert_eq!(client.call(vec![0; 5]), 0);
    assert_eq!(client.call(grpc_frame(&export_request(100..150))), 8);
    assert_eq!(client.call(vec![0; 200_000]), 8);
    assert_eq!(client.call(grpc_frame(b"\x0a\x05")), 3);
    assert_eq!(client.call(vec![0, 0, 0, 0, 9]), 3);

    let status =
        |path, headers: &str, body: &[u8]| post(port, path, headers, body)[9..12].to_owned();
    let gzipped = format!("{PROTOBUF}Content-Encoding: gzip\r\n");
    assert_eq!(status("/v1/logs", &gzipped, &gzip(&export_request(10..20))), "200");
    assert_eq!(status("/v1/traces", PROTOBUF, &export_request(100..101)), "404");
    assert_eq!(status("/v1/logs", "", &export_request(100..101)), "415");
    assert!(post(port, "/v1/logs", JSON, b"{}").ends_with("\r\n\r\n{}"));
    assert!(post(port, "/v1/logs", JSON, b"{").contains(r#"{"code":3,"message":"the request is"#));
    let other_json = post(port, "/v1/logs", JSON, br#"{"message":"hello"}"#);
    assert!(other_json.contains(" 200 ") && other_json.contains("nothing is taken"));
    let one_bad = br#"{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"spanId":"x"},
        {"body":{"stringValue":"good"}}]}]}]}"#;
    assert!(post(port, "/v1/logs", JSON, one_bad).contains(r#""rejectedLogRecords":"1""#));

    agent.kill();
    site.run(&["run", "--once"]);
    audit(&[&records(0..20)[..], b"good\n"].concat(), &bodies(&site));
    assert_eq!(site.rejected_bodies(), b"{\"spanId\":\"x\"}\n");
}

#[test]
fn a_record_that_cannot_be_read_shows_nothing_that_the_config_hides() {
    let in_json = br#"{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"spanId":"x",
        "attributes":[{"key":"pin","value":{"stringValue":"hush"}}]}]}]}]}"#;
    let pin = field(6, &[&field(1, &[b"pin"]), &field(2, &[&field(1, &[b"hush"])])]);
    let in_protobuf = field(1, &[&field(2, &[&field(2, &[&pin, &field(1, &[b"no time"])])])]);
    for step in ["'remove_field', names = 'attributes.pin'", "'redact', keys = 'pin'"] {
        let site = site_with(&format!("{OTLP}interceptors = [{{ type = {step} }}]"));
        let agent = site.daemon();
        post(ports(&agent)[0], "/v1/logs", JSON, in_json);
        post(ports(&agent)[0], "/v1/logs", PROTOBUF, &in_protobuf);
        agent.terminate().exits(0);
        assert_eq!(site.rejected_bodies(), b"[withheld]\n[withheld]\n", "{step}");
    }
}

#[test]
fn an_idle_client_of_http2_is_told_to_go_away() {
    const GOAWAY_HEAD: &[u8] = b"\0\0\x08\x07\0\0\0\0\0";
    let site = site_with(&format!("{OTLP}idle_timeout = '100ms'"));
    let agent = site.daemon();
    let mut stream = connect(ports(&agent)[0]);
    stream.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0").unwrap();
    let mut frames = Vec::new();
    stream.read_to_end(&mut frames).unwrap();
    assert!(frames.windows(GOAWAY_HEAD.len()).any(|head| head == GOAWAY_HEAD), "{frames:?}");
}

#[test]
fn streams_that_need_more_memory_than_there_is_all_finish() {
    let site = site_with(&format!("{OTLP}max_request = '256KiB'\nmax_memory = '512KiB'"));
    let agent = site.daemon();
    let client = Client::to(ports(&agent)[0]);
    assert_eq!(client.call(vec![0; 5]), 0);
    std::thread::scope(|scope| {
        for first in (0..9600).step_by(800) {
            let message = export_request(first..first + 800);
            let frame = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
            let client = &client;
            scope.spawn(move || assert_eq!(client.call(frame), 0));
        }
    });
    agent.terminate().exits(0);
    audit(&records(0..9600), &bodies(&site));
}

#[test]
fn a_full_channel_and_a_stalled_body_get_answers_that_senders_retry() {
    let mut site = Site::new();
    site.channel = "capacity = '1MiB'".into();
    site.url = NO_STORE.into();
    site.set_source(&format!("{OTLP}idle_timeout = '300ms'"));
    let agent = site.daemon();
    let port = ports(&agent)[0];
    let client = Client::to(port);
    let request = export_request(0..500);
    let frame = grpc_frame(&request);
    let mut taken = 0;
    let refusal = loop {
        match client.call(frame.clone()) {
            0 => taken += 1,
            code => break code,
        }
    };
    // The call has outlasted `idle_timeout`, since waiting for an answer is not being idle.
    assert_eq!(refusal, 14);
    let mut stalled = connect(port);
    write!(stalled, "POST /v1/logs HTTP/1.1\r\n{JSON}Content-Length: 9\r\n\r\n{{").unwrap();
    let full = post(port, "/v1/logs", PROTOBUF, &request);
    assert!(full.contains(" 503 ") && full.contains("retry-after: 1"), "{full}");
    assert!(crate::answer(&stalled).contains(" 503 "));

    agent.kill();
    site.url = "out".into();
    site.set_source(OTLP);
    site.once();
    audit(&records(0..500).repeat(taken), &bodies(&site));
}

/// Sends through the Collector, with TLS and a token. The channel is full at first, and then the
/// agent is killed again and again.
fn collector_loses_nothing(exporter: &str, mut settings: Value) {
    const SENT: u64 = 20_000;
    const PER_REQUEST: u64 = 200;
    const IN_FLIGHT: u64 = 10;
    const KILLS: u64 = 4;
    let mut site = Site::new();
    let port = free_port();
    let [cert, key] = certificate(site.root(), "server");
    let source = format!(
        "type = 'otlp'\nlisten = {port}\ntoken = 'sesame'\ntls = {{ cert = {cert:?}, key = {key:?} }}"
    );
    settings["endpoint"] = format!("https://127.0.0.1:{port}").into();
    settings["tls"] = json!({ "ca_file": cert });
    settings["headers"] = json!({ "authorization": "Bearer sesame" });
    settings["retry_on_failure"] = json!({ "initial_interval": "50ms", "max_interval": "200ms" });
    site.channel = "capacity = '1MiB'".into();
    site.url = NO_STORE.into();
    site.set_source(&source);
    let mut agent = site.daemon();
    let collector = Collector::start(exporter, &settings);
    let client = Client::to(collector.port);
    for first in (0..SENT).step_by(PER_REQUEST as usize) {
        assert_eq!(client.call(grpc_frame(&export_request(first..first + PER_REQUEST))), 0);
    }
    agent.wait_for_log("the channel is full");

    site.url = "out".into();
    site.sink = "path = ''\nroll = { count = 200 }".into();
    site.set_source(&source);
    for round in 1..=KILLS {
        agent.kill();
        agent = site.daemon();
        wait_for("progress", || site.objects().len() as u64 >= round * 20);
    }
    wait_for("every record", || {
        let text = site.text();
        text.lines().collect::<std::collections::HashSet<_>>().len() as u64 >= SENT
    });
    drop(collector);
    agent.terminate().exits(0);
    audit_at_least_once(&records(0..SENT), &bodies(&site), KILLS * IN_FLIGHT * PER_REQUEST);
    let line =
        lines(&site).into_iter().find(|line| line["time"] == "2026-03-05T10:00:00.000123457Z");
    let line = line.unwrap();
    assert_eq!(line["resource"], json!({ "service.name": "shop", "host.name": "web-1" }));
    assert_eq!(line["trace_id"], format!("{:032x}", fastrand::Rng::with_seed(0).u128(..)));
}

#[test]
#[ignore = "needs OpenTelemetry's Collector"]
fn the_collector_loses_nothing_over_grpc() {
    collector_loses_nothing("otlp_grpc", json!({}));
}

#[test]
#[ignore = "needs OpenTelemetry's Collector"]
fn the_collector_loses_nothing_over_http() {
    collector_loses_nothing("otlp_http", json!({ "encoding": "proto" }));
    collector_loses_nothing("otlp_http", json!({ "encoding": "json" }));
}

#[test]
#[ignore = "needs OpenTelemetry's Python SDK"]
fn the_python_sdk_delivers_exact_values_with_a_token() {
    let site = site_with(&format!("{OTLP}token = 'sesame'"));
    let agent = site.daemon();
    let send = |transport: &str, compression: Option<&str>, token: &str| {
        let mut python = Command::new(std::env::var_os("SPOOLWAY_OTEL_PYTHON").unwrap());
        python.args(["tests/sources/send_otlp.py", transport, "1000"]).env_clear().envs([
            ("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://127.0.0.1:{}", ports(&agent)[0])),
            ("OTEL_EXPORTER_OTLP_HEADERS", format!("authorization=Bearer%20{token}")),
            ("OTEL_SERVICE_NAME", transport.to_owned()),
        ]);
        python.envs(compression.map(|name| ("OTEL_EXPORTER_OTLP_COMPRESSION", name)));
        Running::spawn(&mut python).finish().exits(0)
    };
    for transport in ["grpc", "http"] {
        send(transport, None, "sesame");
        send(transport, Some("gzip"), "sesame");
    }
    send("grpc", None, "wrong").says("UNAUTHENTICATED");
    agent.kill();
    site.once();
    let lines = lines(&site);
    assert_eq!(lines.len(), 4000);
    for (index, line) in lines.iter().enumerate() {
        let order = (1 << 53) + index as u64 % 1000;
        let expected = json!([
            "2026-03-05T10:00:00.123456789Z",
            "ERROR",
            { "order": order, "items": ["café", 0.1] },
            if index < 2000 { "grpc" } else { "http" },
            { "paid": true },
        ]);
        let found = ["time", "severity", "body", "service", "attributes"].map(|key| &line[key]);
        assert_eq!(json!(found), expected);
    }
}
