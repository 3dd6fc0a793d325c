//! JSON arrays and W3C logs, through `spooldir` and `taildir`.

use std::fs::OpenOptions;
use std::io::Write;

use serde_json::{Value, json};
use spoolway::harness::{Site, wait_for};

use crate::site_with;

fn append(site: &Site, text: &str) {
    let log = OpenOptions::new().create(true).append(true).open(site.spool.join("a.log"));
    log.unwrap().write_all(text.as_bytes()).unwrap();
}

#[test]
fn kills_within_one_long_line_lose_and_repeat_no_element() {
    let elements: Vec<_> =
        (0..24_000).map(|id| format!(r#"{{"id":{id},"note":"]}},{id:060}"}}"#)).collect();
    let document = format!(r#"{{"Records":[{}],"more":false}}"#, elements.join(","));
    let packed = zstd::encode_all(document.as_bytes(), 1).unwrap();
    for (source, name, bytes) in [
        ("type = 'spooldir'\ndir = 'spool'", "a.json.zst", &packed[..]),
        ("type = 'taildir'\npaths = 'spool/*'", "a.json", document.as_bytes()),
    ] {
        let mut site = Site::new();
        site.channel = "capacity = '1MiB'".into();
        site.sink = "roll = { count = 1000 }".into();
        site.set_source(&format!("{source}\njson.array = 'Records'"));
        site.drop_file(name, bytes);
        for round in 1..=3 {
            let agent = site.start(&["run"]);
            wait_for("more objects", || site.objects().len() >= 4 * round);
            agent.kill();
        }
        site.once();
        assert!(site.text() == elements.join("\n") + "\n", "{source}");
    }
}

#[test]
fn a_broken_element_and_a_cut_file_are_kept_with_their_lines() {
    let mut site = Site::new();
    site.source = "json = {}\nreceipts = 'receipts.jsonl'".into();
    let good = " {\n  \"a\": 1\n },\n".repeat(200);
    site.drop_file("a.json", format!("[\n{good} {{\"a\": oops}},\n{good} {{\"a\":"));
    site.run(&["run", "--once"]).exits(1).says("cut short");
    assert_eq!(site.text(), "{\"a\": 1}\n".repeat(400));
    let rejected = String::from_utf8(site.rejected()).unwrap();
    let records = rejected.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let found: Vec<_> =
        records.map(|record| json!([record["origin"]["line"], record["body"]])).collect();
    assert_eq!(json!(found), json!([[602, "{\"a\": oops}"], [1203, "{\"a\":"]]));
    assert!(rejected.contains("a.json"));
    let receipt = std::fs::read(site.root().join("receipts.jsonl")).unwrap();
    let receipt: Value = serde_json::from_slice(&receipt).unwrap();
    let counts = json!({ "published": 400, "filtered": 0, "rejected": 2, "missing": 0 });
    assert_eq!([&receipt["lines"], &receipt["sinks"]["lake"]], [&json!(402), &counts]);
}

#[test]
fn try_shows_each_element_of_a_line() {
    let mut site = Site::new();
    site.source = "json = {}".into();
    site.drop_file("a.json", "[{},{},\n{\n}]\n");
    let sample = site.spool.join("a.json");
    site.run(&["try", sample.to_str().unwrap()]).exits(0).says("3 published, 0 filtered");
}

#[test]
fn w3c_names_last_through_a_restart_and_a_truncation() {
    let site = site_with("type = 'taildir'\npaths = 'spool/*'\nw3c = {}");
    append(&site, "#Fields: a b\n1 2\n#Fields: c\n3\n");
    site.once();
    append(&site, "-\n");
    site.once();
    std::fs::write(site.spool.join("a.log"), "4\n").unwrap();
    site.once();
    assert_eq!(
        site.text(),
        "{\"a\":\"1\",\"b\":\"2\"}\n{\"c\":\"3\"}\n{\"c\":null}\n{\"c\":\"4\"}\n"
    );
}
