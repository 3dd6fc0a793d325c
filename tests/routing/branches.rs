//! `channel_interceptors`: the steps that only one of a source's channels has.

use rustix::process::Signal;
use serde_json::Value;

use crate::{SPOOL, lake, sorted_lines, text_under};
use spoolway::harness::{Site, audit, crash_rounds, metric, records, wait_for};

const CARD: &str = "4111111111111111";

/// Gives the site one source with these keys, which feeds the channels `raw` and `masked`.
fn wire(site: &mut Site, keys: &str) {
    site.parts = Some(format!(
        "{}{}[channels.raw]\n[channels.masked]\n{SPOOL}channels = ['raw', 'masked']\n{keys}\n",
        lake("raw", "raw"),
        lake("masked", "masked")
    ));
}

fn published(site: &Site, sink: &str) -> String {
    text_under(site.out.join(sink).join("day"))
}

fn rejected(site: &Site, sink: &str) -> String {
    text_under(site.out.join(sink).join("_rejected"))
}

#[test]
fn each_channel_gets_its_own_copy_once_through_kills_and_reloads() {
    let steps = |header: u64| {
        format!(
            "channel_interceptors.masked = [{{ type = 'drop', when = {{ matches = '^.{{9}}7' }} }}, \
             {{ type = 'columns', keep = [1] }}, {{ type = 'static', key = 'k', value = '{header}' }}]"
        )
    };
    let mut site = Site::new();
    wire(&mut site, &steps(0));
    let mut sent = crash_rounds(&mut site, 5, 1000, |_, _| {});
    let port = site.with_admin();
    let agent = site.daemon();
    for round in 1..4 {
        let first = round * 1_000_000;
        sent.extend(site.drop_file(format!("r{round}.log"), records(first..first + 1000)));
        wire(&mut site, &steps(round));
        site.write_config();
        agent.signal(Signal::HUP);
        wait_for("the reload", || metric(port, "spoolway_reloads_total") == Some(round));
    }
    agent.terminate().exits(0);
    site.once();

    audit(&sent, &[published(&site, "raw").into_bytes()]);
    let ids = str::from_utf8(&sent).unwrap().lines().map(|line| &line[..10]);
    let kept: Vec<_> = ids.filter(|id| !id.ends_with('7')).collect();
    audit((kept.join("\n") + "\n").as_bytes(), &[published(&site, "masked").into_bytes()]);
}

#[test]
fn a_rejected_event_is_masked_by_its_channel_and_replayed_through_it() {
    let keys = |common_field: &str, own_field: &str| {
        format!(
            "interceptors = [{{ type = 'event_time', field = '{common_field}', format = 'epoch_s' }}]\n\
             channel_interceptors.masked = [\
             {{ type = 'event_time', field = '{own_field}', format = 'epoch_s' }}, \
             {{ type = 'remove_field', names = 'card' }}]"
        )
    };
    let line = |fields: &str| format!("{{\"card\":\"{CARD}\",{fields}}}\n");
    let lines = [
        r#""a":1700000000,"b":1700000000"#,
        r#""a":1700000001,"c":1700000001"#,
        r#""c":1700000002"#,
    ];
    let mut site = Site::new();
    wire(&mut site, &keys("a", "b"));
    let sent = site.drop_file("a.log", lines.map(line).concat());
    site.once();
    assert_eq!(published(&site, "raw"), [lines[0], lines[1]].map(line).concat());
    assert_eq!(published(&site, "masked"), format!("{{{}}}\n", lines[0]));
    assert!(rejected(&site, "raw").contains(CARD));
    let records = rejected(&site, "masked");
    assert_eq!(records.lines().count(), 2);
    assert!(!records.contains(CARD), "{records}");

    wire(&mut site, &keys("c", "c"));
    for sink in ["masked", "raw", "masked"] {
        site.run(&["replay", "--sink", sink]).exits(0);
    }
    site.once();
    audit(&sent, &[published(&site, "raw").into_bytes()]);
    let expected = lines.map(|fields| format!("{{{fields}}}\n")).concat();
    assert_eq!(sorted_lines(&published(&site, "masked")), sorted_lines(&expected));
}

#[test]
fn a_selector_chooses_first_and_receipts_count_for_each_channel() {
    let keys = |mapping: &str| {
        format!(
            "receipts = 'receipts.jsonl'\n\
             interceptors = [{{ type = 'columns', headers = {{ kind = 1 }} }}]\n\
             selector = {{ header = 'kind', mapping = {{ both = ['raw', 'masked'], own = 'raw'{mapping} }} }}\n\
             channel_interceptors.masked = [{{ type = 'drop', when = {{ matches = 'noise' }} }}, \
             {{ type = 'redact', kinds = ['card'] }}]"
        )
    };
    let mut site = Site::new();
    wire(&mut site, &keys(""));
    site.drop_file("a.log", format!("both,{CARD}\nboth,noise\nown,1\nnew,{CARD}\n"));
    site.once();
    let receipt = std::fs::read(site.root().join("receipts.jsonl")).unwrap();
    let receipt: Value = serde_json::from_slice(&receipt).unwrap();
    let counts = |sink: &str| {
        ["published", "filtered", "rejected"]
            .map(|key| receipt["sinks"][sink][key].as_u64().unwrap())
    };
    assert_eq!([counts("raw"), counts("masked")], [[3, 0, 1], [1, 3, 0]]);

    wire(&mut site, &keys(", new = 'masked'"));
    site.run(&["replay", "--sink", "raw"]).exits(0);
    site.once();
    let masked = published(&site, "masked");
    assert!(masked.lines().map(|line| &line[..4]).eq(["both", "new,"]), "{masked}");
    assert!(!masked.contains(CARD), "{masked}");
}

#[test]
fn try_and_tap_show_what_a_channel_gets() {
    let mut site = Site::new();
    let steps = "[{ type = 'json' }, { type = 'remove_field', names = 'card' }]";
    wire(&mut site, &format!("channel_interceptors.maksed = {steps}"));
    site.run(&["check"]).exits(2).says("did you mean `masked`");
    wire(&mut site, &format!("channel_interceptors.masked = {steps}"));
    let text = format!("{{\"id\":1,\"card\":\"{CARD}\"}}\nplain {CARD}\n");
    let sample = site.root().join("sample.log");
    std::fs::write(&sample, &text).unwrap();
    let tried = site.run(&["try", sample.to_str().unwrap()]).exits(0);
    tried.says("text   {\"id\":1}").says("rejected by interceptor 1 (json) of channel masked");

    let _agent = site.daemon();
    let mut tap = site.start(&["tap", "--count", "2", "--channel", "masked"]);
    tap.wait_for_log("tapping");
    site.drop_file("a.log", text);
    let shown = tap.finish().exits(0).says("{\"id\":1}").stdout;
    assert!(!shown.contains(CARD), "{shown}");
}

#[test]
fn the_books_and_receipts_of_each_channel_count_its_own_filters_and_fan_out() {
    let mut site = Site::new();
    wire(
        &mut site,
        "receipts = 'receipts.jsonl'\n\
         channel_interceptors.masked = [{ type = 'lua', script = '''function process(event) \
         if event.body == 'drop' then return false end \
         if event.body == 'two' then return { { body = 'a' }, { body = 'b' } } end \
         return event end''' }]",
    );
    site.parts = site.parts.take().map(|parts| parts.replace("path = ", "audit = true\npath = "));
    site.drop_file("a.log", "drop\ntwo\nkeep\ndrop\n");
    site.once();
    let receipt = std::fs::read(site.root().join("receipts.jsonl")).unwrap();
    let receipt: Value = serde_json::from_slice(&receipt).unwrap();
    for (sink, expected) in [("raw", [4, 0, 0, 4]), ("masked", [4, 1, 2, 3])] {
        let books = site.run(&["audit", "--sink", sink, "--json"]).exits(0).stdout;
        let books: Value = serde_json::from_str(&books).unwrap();
        let counts =
            ["read", "added", "filtered", "published"].map(|key| &books["sources"][0][key]);
        assert_eq!(counts.map(Value::as_u64), expected.map(Some), "{sink}");
        let counts = ["added", "filtered", "published"].map(|key| &receipt["sinks"][sink][key]);
        assert_eq!(counts.map(|count| count.as_u64().unwrap_or(0)), expected[1..], "{sink}");
    }
}
