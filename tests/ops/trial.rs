//! `spoolway try`.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use spoolway::harness::{Finished, Running, Site, files_under, spoolway};

const SHOP: &str = r#"
[sources.shop]
type = 'spooldir'
dir = 'spool'
channels = ['sales', 'rest']
skip_lines = 1
max_line = 60
basename_header = 'file'
selector = { header = 'kind', mapping = { sale = 'sales', view = 'rest', ping = [] } }
interceptors = [
  { type = 'search_replace', regex = '\d{16}', replacement = 'CARD' },
  { type = 'regex_filter', regex = '^#', exclude = true },
  { type = 'event_time', column = 2 },
  { type = 'columns', headers = { kind = 1 } },
  { type = 'host' },
]
[channels.sales]
[channels.rest]
[sinks.lake]
type = 'object_store'
channel = 'sales'
url = 'out'
path = 'day=%Y-%m-%d/%{file}'
file_prefix = 'part'
format = 'parquet'
columns = [
  { name = 'kind' }, { name = 'at', type = 'timestamp' },
  { name = 'price', type = 'decimal(9,2)' }, { name = 'units', type = 'int32' }, { name = 'note' },
]
[sinks.nowhere]
type = 'null'
channel = 'rest'
"#;

const SALES: &str = "kind,at,price,units,note
sale,2024-03-05T10:00:00Z,12.5,3,4111111111111111
# a comment
sale,yesterday,1,1,x
sale,2024-03-05T10:00:00Z,1,many,x
view,2024-03-05T10:00:00Z
ping,2024-03-05T10:00:00Z
refund,2024-03-05T10:00:00Z
sale,2024-03-05T10:00:00Z,1,1,a note that is far too long for one line of this file
";

const FLUME: &str = "a1.sources = r1
a1.channels = c1
a1.sinks = k1
a1.channels.c1.type = memory
a1.sources.r1.type = syslogtcp
a1.sources.r1.host = 127.0.0.1
a1.sources.r1.port = 5140
a1.sources.r1.channels = c1
a1.sources.r1.interceptors = i1
a1.sources.r1.interceptors.i1.type = host
a1.sources.r1.interceptors.i1.hostHeader = collector
a1.sinks.k1.type = hdfs
a1.sinks.k1.channel = c1
a1.sinks.k1.hdfs.path = hdfs://127.0.0.1:1/logs/%{host}/%Y/%[IP]
a1.sinks.k1.hdfs.fileType = DataStream
";

fn site_with(parts: &str) -> Site {
    let mut site = Site::new();
    site.parts = Some(parts.to_owned());
    site
}

fn try_on(site: &Site, sample: &str, flags: &[&str]) -> Finished {
    let path = site.root().join("sample.csv");
    fs::write(&path, sample).unwrap();
    Running::spawn(site.command(&["try"]).args(flags).arg(path)).finish()
}

fn reports(end: Finished) -> Vec<Value> {
    end.exits(0).stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn each_line_shows_its_row_or_the_step_that_stopped_it() {
    let site = site_with(SHOP);
    let found = reports(try_on(&site, SALES, &["--json"]));
    let summary: Vec<_> =
        found.iter().map(|it| json!([it["line"], it["outcome"], it["step"]])).collect();
    let expected = json!([
        [1, "filtered", "source shop"],
        [2, "published", null],
        [3, "filtered", "interceptor 2 (regex_filter)"],
        [4, "rejected", "interceptor 3 (event_time)"],
        [5, "rejected", "sink lake"],
        [6, "published", null],
        [7, "filtered", "selector"],
        [8, "rejected", "selector"],
        [9, "rejected", "source shop"],
    ]);
    assert_eq!(json!(summary), expected);
    let reasons = [4, 7, 8].map(|index| &found[index]["rejected"]["reason"]);
    assert_eq!(reasons, ["bad_integer", "unmapped", "line_too_long"]);
    assert_eq!(found[1]["headers"]["timestamp"], "1709632800000");
    assert_eq!(
        found[1]["sinks"][0]["row"],
        json!({
            "kind": "sale", "at": "2024-03-05T10:00:00Z", "price": "12.50", "units": 3, "note": "CARD"
        })
    );
    assert_eq!(found[5]["channels"], json!(["rest"]));
    try_on(&site, SALES, &["--fail-on-rejected"])
        .exits(1)
        .says("line 5: rejected by sink lake as bad_integer")
        .says("2 published, 3 filtered, 4 rejected");
}

#[test]
fn a_real_run_gives_the_objects_that_were_foretold() {
    let site = site_with(SHOP);
    let without_number = |url: &str| {
        let (folder, name) = url.rsplit_once('/').unwrap();
        format!("{}/{}", folder.trim_start_matches("file://"), name.replace(char::is_numeric, ""))
    };
    let found = reports(try_on(&site, SALES, &["--json"]));
    let foretold = without_number(found[1]["sinks"][0]["destination"].as_str().unwrap());
    site.drop_file("sample.csv", SALES);
    site.run(&["run", "--once"]);
    let made: Vec<_> =
        site.objects().iter().map(|it| without_number(it.to_str().unwrap())).collect();
    assert_eq!(made, [foretold]);
    assert!(made[0].contains("day=2024-03-05/sample.csv/"));
    let set_aside = found.iter().filter(|it| it["sinks"][0]["rejected"].is_object());
    let mut foretold: Vec<_> = set_aside.map(|it| it["body"].as_str().unwrap()).collect();
    let rejected = String::from_utf8(site.rejected_bodies()).unwrap();
    let mut rejected: Vec<_> = rejected.lines().collect();
    foretold.sort();
    rejected.sort();
    assert_eq!((rejected.len(), rejected), (3, foretold));
}

#[test]
fn joined_lines_and_group_members_show_and_text_cannot_steer_the_terminal() {
    let mut site = Site::new();
    site.source = "multiline = { start = '^E' }".into();
    site.sink = "format = 'json'\npath = '%{team}'\n[sink_groups.any]\nsinks = 'lake'".into();
    let sample = "E1\n at a\nE2 \u{1b}[2J\u{9b}\u{202e}\n";
    let found = reports(try_on(&site, sample, &["--json", "--header", "team=red"]));
    assert_eq!(found.iter().map(|it| &it["line"]).collect::<Vec<_>>(), [1, 3]);
    let member = &found[0]["sinks"][1];
    assert_eq!(member["group"], "any");
    assert_eq!(member["text"], r#"{"headers":{"team":"red"},"body":"E1\n at a"}"#);
    assert_eq!(found[1]["body"], "E2 \u{1b}[2J\u{9b}\u{202e}");
    for flags in [&["--json"][..], &[]] {
        let shown = try_on(&site, sample, flags).exits(0).stdout;
        assert!(!shown.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{shown:?}");
    }
    try_on(&site, sample, &["--source", "typo"]).exits(2).says("--source: records");
}

#[test]
fn a_csv_file_gives_its_columns_by_name() {
    let mut site = Site::new();
    site.source = "csv = {}".into();
    site.sink = "format = 'parquet'
        columns = [{ name = 'id', type = 'int64' }, { name = 'note' }, { name = 'day', type = 'date' }]"
        .into();
    let sample = "note,day,id\r\n\"two\nlines\",2024-03-05,1\r\nplain,2024-03-06,x\r\n";
    let found = reports(try_on(&site, sample, &["--json"]));
    assert_eq!(found.iter().map(|it| &it["line"]).collect::<Vec<_>>(), [1, 2, 4]);
    let row = json!({ "id": 1, "note": "two\nlines", "day": "2024-03-05" });
    assert_eq!(found[1]["sinks"][0]["row"], row);
    assert!(found[2]["rejected"]["detail"].as_str().unwrap().contains("id"), "{}", found[2]);
}

#[test]
fn a_flume_file_is_tried_on_standard_input() {
    let site = site_with("");
    let [config, sample] = ["flume.conf", "sample"].map(|name| site.root().join(name));
    fs::write(&config, FLUME).unwrap();
    fs::write(&sample, "<34>1 2003-10-11T22:14:15Z db-7 su - - - failed\n").unwrap();
    let mut command = spoolway();
    command.args(["try", "--json", "--config"]).arg(&config);
    let output = command.stdin(fs::File::open(&sample).unwrap()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(report["headers"]["Severity"], "2");
    let url = report["sinks"][0]["destination"].as_str().unwrap();
    assert!(url.starts_with("hdfs://127.0.0.1:1/logs/db-7/2003/192.0.2.1/FlumeData."), "{url}");
    assert_eq!(files_under(site.root()), [config, sample]);
}

#[test]
#[ignore = "needs strace"]
fn it_opens_no_socket_and_writes_no_file() {
    let site = site_with(SHOP);
    site.write_config();
    let [flume, sample, trace] = ["flume.conf", "sample", "trace"].map(|it| site.root().join(it));
    fs::write(&flume, FLUME).unwrap();
    fs::write(&sample, SALES).unwrap();
    for config in [&site.config, &flume] {
        let mut command = Command::new("/usr/bin/strace");
        command.env_clear().args(["-f", "-qq", "-e", "trace=%network,%file", "-o"]).arg(&trace);
        command.args([env!("CARGO_BIN_EXE_spoolway"), "try", "--config"]).arg(config).arg(&sample);
        Running::spawn(&mut command).finish().exits(0).says("line 2: published");
        let calls = fs::read_to_string(&trace).unwrap();
        assert!(calls.contains("/sample\", O_RDONLY"), "{calls}");
        let lookups = ["socket(", "socketpair(", "connect(", "/etc/hosts", "resolv.conf"];
        let writes = ["O_WRONLY", "O_RDWR", "O_CREAT", "mkdir", "rename", "unlink"];
        for word in lookups.iter().chain(&writes) {
            assert!(!calls.contains(word), "{word} in:\n{calls}");
        }
    }
}

#[test]
fn a_summary_counts_each_outcome_with_an_example() {
    let site = site_with(SHOP);
    let sample = format!("{SALES}sale,today,1,1,x\nsale,2024-03-05T10:00:00Z,,1,x\n");
    let end = (try_on(&site, &sample, &["--summary", "--fail-on-rejected"]).exits(1))
        .says("2 rejected by interceptor 3 (event_time) as bad_time, such as line 4: ")
        .says("\n  sale,yesterday,1,1,x\n")
        .says("1 filtered by selector, such as line 7")
        .says("sink lake: 2 rows")
        .says("  price   decimal(9,2)  1 (50.0%)\n")
        .says("3 published, 3 filtered, 5 rejected");
    assert!(!end.stdout.contains("today"), "{}", end.stdout);
}

#[test]
fn columns_are_inferred_from_the_whole_sample_as_in_a_run() {
    let mut site = Site::new();
    site.sink = "format = 'parquet'".into();
    let sample = r#"{"id":"A-1","price":5}
{"id":2,"price":5.25,"user":{"name":"ann","age":30}}
{"id":3,"tags":["x"],"user":{"name":"bob"}}
{"id":4,"price":1}
"#;
    let found = reports(try_on(&site, sample, &["--json"]));
    assert_eq!(
        found[0]["sinks"][0]["row"],
        json!({ "id": null, "price": 5.0, "user": null, "tags": null, "_rest": r#"{"id":"A-1"}"# })
    );
    let summary = reports(try_on(&site, sample, &["--summary", "--json"])).remove(0);
    let columns = [
        ("id", "int64", 1),
        ("price", "double", 1),
        ("user.name", "string", 2),
        ("user.age", "int64", 3),
        ("tags", "list<string>", 3),
        ("_rest", "string", 3),
    ];
    let columns =
        columns.map(|(name, kind, nulls)| json!({ "name": name, "type": kind, "nulls": nulls }));
    let rest_keys = json!([{ "key": "id", "reason": "wrong_type", "values": 1 }]);
    let table = json!({ "sink": "lake", "rows": 4, "columns": columns, "rest_keys": rest_keys });
    assert_eq!(summary["tables"], json!([table]));
    site.drop_file("a", sample);
    site.once().says(r#""id" int64, "price" double, "user.name" string, "user.age" int64, "tags"#);
}
