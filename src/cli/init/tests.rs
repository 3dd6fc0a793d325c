//! Runs `init` on small logs, and checks the rows that its config makes of them.

use std::fs;
use std::io::Write;

use serde_json::{Value, json};

use super::sample::Sample;
use super::spelling::find_time;
use super::time::TimeKeys;
use super::{Draft, InitCommand, findings};

/// What the config for some files does with them.
struct Shipped {
    draft: Draft,
    /// The rows, each with the name of its folder under `folder`.
    rows: Vec<Value>,
    rejected: usize,
    messages: String,
}

fn try_folder(files: &[(&str, &[u8])]) -> anyhow::Result<Shipped> {
    let root = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        fs::write(root.path().join(name), bytes).unwrap();
    }
    let named = if let [(only, _)] = files { root.path().join(only) } else { root.path().into() };
    let command = InitCommand {
        samples: vec![named],
        url: "/lake".into(),
        data_dir: "/data".into(),
        encoding: None,
    };
    let draft = command.draft()?;
    let mut rows = Vec::new();
    let mut rejected = 0;
    let mut messages = draft.warnings.clone();
    for table in &draft.tables {
        let reports = draft.prove(table)?;
        messages.extend(findings(table, &reports));
        for (_, report) in reports {
            let sink = &serde_json::to_value(&report).unwrap()["sinks"][0];
            if report.rejected.is_some() {
                rejected += 1;
                continue;
            }
            let mut row = sink["row"].clone();
            row["folder"] = sink["destination"].as_str().unwrap().rsplit('/').nth(1).into();
            rows.push(row);
        }
    }
    Ok(Shipped { draft, rows, rejected, messages: messages.join("\n") })
}

fn ship(log: impl AsRef<[u8]>) -> Shipped {
    try_folder(&[("app.log", log.as_ref())]).unwrap()
}

#[test]
fn ids_get_bloom_filters() {
    let line =
        r#"{"time":"2027-01-02T03:04:05Z","trace_id":"a1","paid":1,"user":{"id":7},"orderId":3}"#;
    let text = ship(format!("{line}\n").repeat(3)).draft.text;
    assert!(text.contains(r#"bloom_filters = ["orderId", "trace_id", "user.id"]"#), "{text}");
}

impl Shipped {
    /// Asserts that no event is rejected, and that the rows have at least the expected values.
    #[track_caller]
    fn gives(self, expected: &Value) -> Self {
        let expected = expected.as_array().unwrap();
        let context = format!("{}\n{}\n{:#?}", self.draft.text, self.messages, self.rows);
        assert_eq!((self.rows.len(), self.rejected), (expected.len(), 0), "{context}");
        for (row, wanted) in self.rows.iter().zip(expected) {
            for (name, value) in wanted.as_object().unwrap() {
                assert_eq!(&row[name], value, "{name} in {context}");
            }
        }
        self
    }

    #[track_caller]
    fn says(self, text: &str) -> Self {
        assert!(self.messages.contains(text), "no {text:?} in:\n{}", self.messages);
        self
    }
}

/// Returns the keys that are chosen for these times, without their comments.
fn time_keys(values: &[&str]) -> String {
    let sample = Sample::of_bytes("/app.log".as_ref(), Vec::new(), None).unwrap();
    let keys = TimeKeys::for_dates(values, &[&sample]).unwrap().block().to_string();
    keys.lines().filter(|line| line.contains("format = ")).collect::<Vec<_>>().join("\n")
}

#[test]
fn a_time_is_found_whole_wherever_it_stands() {
    for (time, format) in [
        ("2024-03-05 10:00:00,123", "rfc3339"),
        ("2024-03-05T10:00:00.5+01:00", "rfc3339"),
        ("2024-03-05 10:00:00 +0100", "rfc3339"),
        ("2024-03-05 10:00:00 CEST", "%Y-%m-%d %H:%M:%S%.f %Z"),
        ("2024-03-05 10:00:00:123", "%Y-%m-%d %H:%M:%S:%3f"),
        ("2024/03/05 10:00", "%Y/%m/%d %H:%M"),
        ("2024-03-05-10.00.00.123456", "%Y-%m-%d-%H.%M.%S%.f"),
        ("05/Mar/2024:10:00:00 -0700", "%d/%b/%Y:%H:%M:%S%.f %z"),
        ("5.3.2024 10:00:00", "%d.%m.%Y %H:%M:%S%.f"),
        ("3/25/2024 1:00:00 PM", "%m/%d/%Y %I:%M:%S%.f %p"),
        ("Mar 05, 2024 10:00:00 AM", "%b %d, %Y %I:%M:%S%.f %p"),
        ("Tue Mar  5 10:00:00 UTC 2024", "%a %b %e %H:%M:%S%.f %Z %Y"),
        ("Tue, 05 March 2024 10:00:00 GMT", "%a, %d %b %Y %H:%M:%S%.f %Z"),
        ("Mar  5 10:00:00", "%b %e %H:%M:%S%.f"),
        ("20240305T100000Z", "%Y%m%dT%H%M%S%.f%z"),
        ("2024年3月5日 10:00:00", "%Y年%m月%d日 %H:%M:%S%.f"),
    ] {
        let line = format!("10.1.2.3 pid 1012 [{time}] took 12:30");
        let (span, spelling) = find_time(&line).unwrap();
        assert_eq!(&line[span], time);
        assert_eq!(regex::Regex::new(&spelling.regex).unwrap().find(&line).unwrap().as_str(), time);
        assert_eq!(time_keys(&[time]), format!("format = {format:?}"));
    }
}

#[test]
fn a_bare_month_and_day_is_a_date_only_after_the_level_of_glog() {
    assert_eq!(find_time("I0305 10:00:00.123456 1 a.go:1] x").unwrap().0, 1..21);
    assert_eq!(time_keys(&["0305 10:00:00.123456"]), r#"format = "%m%d %H:%M:%S%.f""#);
    assert_eq!(find_time("pid 0305 10:00:00 x"), None);
    assert_eq!(find_time("1012104742"), None);
}

#[test]
fn the_order_of_day_and_month_is_chosen_only_on_evidence() {
    assert_eq!(time_keys(&["03/04/2027", "13/04/2027"]), r#"format = "%d/%m/%Y""#);
    assert_eq!(time_keys(&["03/04/2027", "03/14/2027"]), r#"format = "%m/%d/%Y""#);
    let midnight = ["03/04/2027 23:50", "03/05/2027 00:10"];
    assert_eq!(time_keys(&midnight), r#"format = "%m/%d/%Y %H:%M""#);
    let open = "# format = \"%d/%m/%Y\"\n# format = \"%m/%d/%Y\"";
    assert_eq!(time_keys(&["03/04/2027", "03/05/2027"]), open);
    assert_eq!(time_keys(&["13/04/2027", "04/14/2027"]), open);

    let shipped = ship("date,total\n03/04/2027,1\n").says("ambiguous").says("Set `format`");
    assert_eq!(shipped.rejected, 1);
}

#[test]
fn json_is_read_in_each_of_its_layouts() {
    let one = r#"{"id":1,"day":"Tue","user":{"email":"a@example.com"},"ts":1709632800.25}"#;
    let two = r#"{"id":2,"day":"Wed","ts":1709719200}"#;
    for log in [
        format!("{one}\r\n\r\n{two}"),
        format!("[\n{one},\n{two}\n]"),
        format!(r#"{{"Records":[{one},{two}]}}"#),
    ] {
        ship(log).says(r#""user.email""#).gives(&json!([
            { "id": 1, "day_field": "Tue", "event_time": "2024-03-05T10:00:00.25Z" },
            { "id": 2, "ts": 1_709_719_200.0, "folder": "day=2024-03-06" },
        ]));
    }
}

#[test]
fn a_spreadsheet_gives_the_same_rows_however_it_is_saved() {
    let german = "sep=;\r\nSales;;;\r\n;;;\r\nDate;Time;Shop;Total\r\n\
                  05.03.2024;12:00;\"Köln; Süd\";1.234,50\r\n06.03.2024;12:30;Rom;1.234\r\n";
    let tabs = "\u{FEFF}Date\tTime\tShop\tTotal\n\
                2024-03-05\t12:00\tKöln; Süd\t1,234.50\n2024-03-06\t12:30\tRom\t1234\n";
    let utf_16: Vec<u8> = tabs.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(&utf_16).unwrap();
    for saved in [german.into(), packed.finish().unwrap()] {
        ship(saved).says("show no zone").gives(&json!([
            { "Shop": "Köln; Süd", "Total": 1234.5, "folder": "day=2024-03-05" },
            { "Shop": "Rom", "Total": 1234.0, "folder": "day=2024-03-06" },
        ]));
    }
}

#[test]
fn what_a_spreadsheet_leaves_open_is_not_guessed() {
    ship("date;units;zip\n2024-03-05;1,234;01067\n")
        .says("`decimal_separator`")
        .gives(&json!([{ "units": "1,234", "zip": "01067", "folder": "day=2024-03-05" }]));
    let shipped = ship(b"date,name\n2024-03-05,M\xfcller\n");
    assert_eq!(shipped.says("Set `encoding`").says(r#""Müller" in windows-1252"#).rejected, 1);
}

#[test]
fn the_usual_logs_are_taken_apart() {
    let time = "2024-03-05T10:00:00Z";
    let trace = "java.lang.IllegalStateException: no\n\tat a.B.c(B.java:1)";
    for (log, row) in [
        (
            r#"192.0.2.1 - - [05/Mar/2024:11:00:00 +0100] "GET / HTTP/1.1" 200 5 "-" "curl""#
                .into(),
            json!({ "time": time, "status": 200 }),
        ),
        (
            format!("{time} web1 sshd[7]: Failed: twice"),
            json!({ "time": time, "program": "sshd", "pid": 7, "message": "Failed: twice" }),
        ),
        (
            format!("ts={time} level=info took=1.5 code=007"),
            json!({ "ts": time, "took": 1.5, "code": "007" }),
        ),
        (
            format!("2024-03-05T10:00:00.000Z [main] ERROR a.B - failed\n{trace}"),
            json!({ "time": time, "thread": "main", "exception": trace }),
        ),
        (
            format!("{time} stderr P one, \n{time} stderr F two"),
            json!({ "time": time, "stream": "stderr", "message": "one, two" }),
        ),
        (
            "#Fields: date time sc-status\n2024-03-05 10:00:00 404".into(),
            json!({ "timestamp": time, "sc-status": 404 }),
        ),
        (
            "job 7 ended at 5 Mar 2024 10:00:00 GMT\n  with a note".into(),
            json!({ "time": time, "message": "job 7 ended at 5 Mar 2024 10:00:00 GMT\n  with a note" }),
        ),
        ("type=CWD msg=audit(1709632800.000:42):".into(), json!({ "time": time })),
        (
            "007,1709632800,2.5".into(),
            json!({ "event_time": time, "column_1": "007", "column_3": 2.5 }),
        ),
    ] {
        ship(log + "\n").gives(&json!([row])).gives(&json!([{ "folder": "day=2024-03-05" }]));
    }
}

#[test]
fn a_folder_gets_a_table_for_each_kind_of_log() {
    let shipped = try_folder(&[
        ("a-1.csv", b"date,n\n03/04/2024,1\n"),
        ("a-2.csv", b"n,date\n2,13/04/2024\n"),
        ("api.log", b"{\"time\":\"2024-03-05T10:00:00Z\"}\n"),
        ("core.log", b"\x7fELF\x02\x01\0\0\x01"),
    ]);
    let shipped = shipped.unwrap().says("core.log\" is left out: it is not text").gives(&json!([
        { "folder": "day=2024-04-03" }, { "folder": "day=2024-04-13" }, { "folder": "day=2024-03-05" },
    ]));
    let globs = shipped.draft.tables.iter().flat_map(|table| &table.globs);
    let names: Vec<_> = globs.map(|glob| glob.rsplit('/').next().unwrap()).collect();
    assert_eq!(names, ["*.csv*", "api.log*"]);
}

#[test]
fn a_file_that_is_no_log_is_refused_with_the_cause() {
    for (bytes, cause) in [
        (&b"PK\x03\x04 and so on"[..], "save it as CSV"),
        (b"\xFF\xFE\0\0a\0\0\0", "UTF-32"),
        (b"\n", "no line"),
    ] {
        let error = try_folder(&[("sales", bytes)]).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_column_with_a_number_does_not_shift_those_that_go_by_name() {
    ship("Datum;Stk;Preis;2023;2024\n2024-03-05;7;1,5;2,5;3,5\n")
        .gives(&json!([{ "Stk": 7, "Preis": 1.5, "2023": 2.5, "2024": 3.5, "_rest": null }]));
}

#[test]
fn digits_that_may_be_no_quantity_stay_text() {
    let head = "date;price;lat;units;appVersion;zip\n";
    ship(format!(
        "{head}2024-03-05;1,5;52.520;1.234;1.10;10115\n2024-03-05;2;48.137;12;1.1;80331\n"
    ))
    .says(r#""52.520" in "lat" is ambiguous"#)
    .gives(&json!([
        { "lat": "52.520", "units": 1234, "appVersion": "1.10", "zip": "10115" },
        { "price": 2.0, "units": 12, "appVersion": "1.1" },
    ]));
    ship("ts=2024-03-05T10:00:00Z v=1.10 user_id=7 n=7\n")
        .gives(&json!([{ "v": "1.10", "user_id": "7", "n": 7 }]));
}

#[test]
fn each_spelling_of_the_afternoon_is_read() {
    let spellings = ["\u{202F}PM", "\u{A0}p.\u{A0}m.", " p.m.", " pm"];
    let lines = spellings.map(|half| format!("Mar 05, 2024 1:00:00{half} UTC up\n"));
    let row = json!({ "time": "2024-03-05T13:00:00Z" });
    ship(lines.concat()).gives(&json!([row, row, row, row]));
    ship("2024-03-05 at tea up\n").says("no time of day was found");
}

#[test]
fn an_event_keeps_its_blank_lines_and_the_dates_within_it() {
    let entry = "# Time: 2024-03-05T10:00:00Z\nSELECT 1\n\nWHERE t > '2020-01-01 00:00:00';";
    let row = json!({ "message": entry, "folder": "day=2024-03-05" });
    ship(format!("{entry}\n\n{entry}\n")).gives(&json!([row, row]));
}

#[test]
fn a_bad_row_is_rejected_alone() {
    let tabs = "date\tmsg\tn\n2024-03-05\t\"a\t1\n2024-03-05\tb\t2\n2024-03-05\t5\"\t3\n\
                2024-03-05\t\"c\nd\"\t4\n";
    let ragged = "date;n;m\n2024-03-05;2;0\n2024-03-05;1,5\n2024-03-05;3;0\n2024-03-05;1;2;3\n\
                  2024-03-05;4;0\n";
    for (table, rejected) in [(tabs, 1), (ragged, 2)] {
        let shipped = try_folder(&[("a.csv", table.as_bytes())]).unwrap();
        let numbers: Vec<_> = shipped.rows.iter().map(|row| row["n"].as_i64().unwrap()).collect();
        assert_eq!((numbers, shipped.rejected), (vec![2, 3, 4], rejected));
        assert!(!shipped.messages.contains("csv.delimiter"), "{}", shipped.messages);
    }
}

#[test]
fn what_json_holds_is_kept_or_named() {
    ship(r#"{"shop":"rome","items":[{"n":1}]}"#).says(r#"beside the list "items" are not shipped"#);
    ship(r#"{"ts":1709632800123456}"#).gives(&json!([{ "ts": 1_709_632_800_123_456_i64 }]));
}
