use serde_json::{Value, json};

use super::json::translate;
use super::request::{ExportRequest, Limits};
use crate::event::{Batch, TIMESTAMP};
use crate::harness::otlp::{export_request, field};
use crate::protocol::http::Refusal;

const ARRIVAL_MS: i64 = 1_000;

fn limits() -> Limits {
    Limits::new(1 << 20)
}

fn from_protobuf(protobuf: Vec<u8>) -> Result<Batch, Refusal> {
    Ok(ExportRequest::new(protobuf).decode(limits(), ARRIVAL_MS)?.batch)
}

fn from_json(json: &[u8]) -> Result<Batch, Refusal> {
    Ok(translate(json, limits())?.decode(limits(), ARRIVAL_MS)?.batch)
}

fn with_records(records: &str) -> String {
    format!(r#"{{"resourceLogs":[{{"scopeLogs":[{{"logRecords":[{records}]}}]}}]}}"#)
}

/// Returns the `body` field of each event, or the reason for which it is rejected.
fn outcomes(batch: Result<Batch, Refusal>) -> Value {
    let batch = batch.unwrap_or_else(|refusal| panic!("{}", refusal.cause));
    let body = |line| serde_json::from_slice::<Value>(line).unwrap()["body"].take();
    batch.iter().map(|event| event.rejected.map_or_else(|| body(event.body), Value::from)).collect()
}

const EVERY_FIELD: &str = r#"{"resource_logs": [{
    "scopeLogs": [{
        "logRecords": [{
            "timeUnixNano": 1772704800000000001, "observedTimeUnixNano": "5", "flags": 1,
            "severityNumber": "SEVERITY_NUMBER_WARN2", "severityText": null, "eventName": "paid",
            "traceId": "5B8EFFF798038103D269B633813FC60C", "spanId": "0000000000000000",
            "body": {"stringValue": "a \"b\"\n\ud83d"},
            "attributes": [
                {"key": "a", "value": {"intValue": 1}},
                {"key": "a.b", "value": {"intValue": "-9223372036854775808"}},
                {"key": "a", "value": {"arrayValue": {"values": [
                    {"doubleValue": 0.1}, {"doubleValue": 2}, {"doubleValue": "NaN"},
                    {"doubleValue": "-Infinity"}, {"boolValue": false}, {"intValue": 1e3}, {},
                    {"bytesValue": "/+8="}, {"kvlistValue": {"values": [{"key": "k"}]}}
                ]}}}
            ]
        }, {"observedTimeUnixNano": "2000000000"}, {}],
        "scope": {"name": "lib", "version": "1", "attributes": [{"key": "s", "value": {"boolValue": true}}]}
    }],
    "resource": {"attributes": [{"key": "service.name", "value": {"stringValue": "shop"}}]}
}], "unknown": [1]}"#;

#[test]
fn every_field_keeps_its_exact_value() {
    let batch = from_json(format!("\u{FEFF}{EVERY_FIELD}\r\n").as_bytes()).ok().unwrap();
    let shared = r#""resource":{"service.name":"shop"},"scope":{"name":"lib","version":"1","attributes":{"s":true}}}"#;
    let full = concat!(
        r#"{"time":"2026-03-05T10:00:00.000000001Z","severity":"WARN","severity_number":14,"#,
        r#""body":"a \"b\"\n�","service":"shop","trace_id":"5b8efff798038103d269b633813fc60c","#,
        r#""event_name":"paid","attributes":{"a.b":-9223372036854775808,"#,
        r#""a":[0.1,2.0,"NaN","-Infinity",false,1000,null,"/+8=",{"k":null}]},"#,
    );
    let bare = |second| {
        format!(
            r#"{{"time":"1970-01-01T00:00:0{second}.000000000Z","service":"shop","attributes":{{}},"#
        )
    };
    let lines: Vec<_> = batch.iter().map(|event| String::from_utf8_lossy(event.body)).collect();
    assert_eq!(lines, [full.to_owned(), bare(2), bare(1)].map(|start| start + shared));
    let times: Vec<_> = batch.iter().filter_map(|event| event.header(TIMESTAMP)).collect();
    assert_eq!(times, [&b"1772704800000"[..], b"2000", b"1000"]);
}

#[test]
fn a_bad_record_in_json_costs_only_itself() {
    let nested = |levels| {
        let [open, close] = [r#"{"arrayValue":{"values":["#, "]}}"].map(|text| text.repeat(levels));
        format!(r#"{{"body":{open}{close}}}"#)
    };
    for bad in [
        r#"{"traceId":"W47/95gDgQPSabYzgT/GDA=="}"#,
        r#"{"body":{"intValue":"9223372036854775808"}}"#,
        r#"{"body":{"intValue":1.5}}"#,
        r#"{"body":{"doubleValue":1e999}}"#,
        r#"{"timeUnixNano":-1}"#,
        r#"{"body":"text"}"#,
        r#"{"body":{"text":"hello"}}"#,
        r#"{"message":"hello"}"#,
        "7",
        &nested(65),
        &nested(500),
    ] {
        let request = with_records(&format!(r#"{bad},{{"body":{{"intValue":1}}}}"#));
        let batch = from_json(request.as_bytes());
        assert_eq!(batch.as_ref().ok().unwrap().iter().next().unwrap().body, bad.as_bytes());
        assert_eq!(outcomes(batch), json!(["bad_otlp_record", 1]));
    }
    assert!(outcomes(from_json(with_records(&nested(64)).as_bytes()))[0].is_array());
    let mut latin1 = with_records(r#"{"body":{"stringValue":"caf?"}},{}"#).into_bytes();
    latin1.iter_mut().filter(|byte| **byte == b'?').for_each(|byte| *byte = 0xE9);
    assert_eq!(outcomes(from_json(&latin1)), json!(["not_utf8", null]));
}

#[test]
fn a_bad_record_or_resource_in_protobuf_costs_only_itself() {
    let record = |text: &[u8]| field(2, &[&field(5, &[&field(1, &[text])])]);
    let deep = (0..1000).fold(Vec::new(), |inner, _| field(5, &[&field(1, &[&inner])]));
    let records =
        [record(b"a"), record(b"\xff"), field(2, &[b"\x2a\x09"]), field(2, &[&field(5, &[&deep])])];
    let request = [
        field(1, &[&field(2, &[&records.concat()])]),
        field(1, &[&field(2, &[&record(b"b")]), &field(1, &[b"\x08\x01"])]),
        field(1, &[&field(2, &[&record(b"c")])]),
    ];
    let bad = "bad_otlp_record";
    assert_eq!(
        outcomes(from_protobuf(request.concat())),
        json!(["a", "not_utf8", bad, bad, bad, "c"])
    );
}

#[test]
fn a_repeated_key_is_written_once_among_many() {
    let pairs =
        (0..100).map(|n| json!({ "key": format!("k{}", n % 50), "value": { "intValue": n } }));
    let request = with_records(&json!({ "attributes": Value::from_iter(pairs) }).to_string());
    let batch = from_json(request.as_bytes()).ok().unwrap();
    let line = String::from_utf8_lossy(batch.iter().next().unwrap().body);
    assert_eq!(line.matches("\"k").count(), 50);
    assert!(line.contains(r#"{"k0":50,"#), "{line}");
}

#[test]
fn a_record_with_too_many_keys_costs_only_itself() {
    let record = |keys| field(2, &[&field(6, &[]).repeat(keys)]);
    let request = field(1, &[&field(2, &[&record(10_001), &record(10_000)])]);
    assert_eq!(outcomes(from_protobuf(request)), json!(["bad_otlp_record", null]));
}

#[test]
fn a_resource_in_two_pieces_has_the_attributes_of_both() {
    let piece = |key: &[u8]| field(1, &[&field(1, &[&field(1, &[key])])]);
    let request = field(1, &[&piece(b"a"), &field(2, &[&field(2, &[])]), &piece(b"b")]);
    let batch = from_protobuf(request).ok().unwrap();
    let line: Value = serde_json::from_slice(batch.iter().next().unwrap().body).unwrap();
    assert_eq!(line["resource"], json!({ "a": null, "b": null }));
}

#[test]
fn copies_of_a_resource_count_against_the_limit() {
    let resource = field(1, &[&field(1, &[&field(1, &[&[b'k'; 1000]])])]);
    let status = |records, limits| {
        let protobuf = field(1, &[&resource, &field(2, &[&field(2, &[]).repeat(records)])]);
        let decoded = ExportRequest::new(protobuf).decode(limits, 0);
        decoded.map_or_else(|refusal| refusal.status.as_u16(), |_| 200)
    };
    let limits = Limits { events: 100, batch_bytes: 10_000 };
    assert_eq!([status(5, limits), status(10, limits)], [200, 413]);
    assert_eq!(status(5, Limits { events: 4, ..limits }), 413);
}

/// Set `FUZZ_ROUNDS` for a longer run.
#[test]
fn a_damaged_request_is_refused_or_gives_valid_json() {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(2000, |text| text.parse().unwrap());
    let translated = translate(EVERY_FIELD.as_bytes(), limits()).ok().unwrap().protobuf;
    let samples = [EVERY_FIELD.as_bytes().to_vec(), translated, export_request(0..2)];
    let mut accepted = 0;
    for seed in 0..rounds {
        let mut rng = fastrand::Rng::with_seed(seed);
        let sample = rng.usize(..samples.len());
        let mut request = samples[sample].clone();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..request.len());
            let from = rng.usize(..request.len());
            let piece = request[from..request.len().min(from + rng.usize(1..12))].to_vec();
            match rng.u8(..6) {
                0 => drop(request.remove(at)),
                1 => drop(request.splice(at..at, piece)),
                2 => request[at] = piece[0],
                3 => request[at] ^= 1 << rng.u8(..8),
                _ => request[at] = rng.u8(..),
            }
        }
        let outcome = if sample == 0 { from_json(&request) } else { from_protobuf(request) };
        for event in outcome.unwrap_or_default().iter().filter(|event| event.rejected.is_none()) {
            let line: Value = serde_json::from_slice(event.body).expect("valid JSON");
            assert!(line["time"].is_string() && !event.body.contains(&b'\n'), "seed {seed}");
            accepted += 1;
        }
    }
    assert!(accepted > rounds / 4, "only {accepted} records were accepted");
}
