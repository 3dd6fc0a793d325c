use proptest::prelude::*;

use super::Multiline;
use crate::source::text::{Cut, LineRules, LineSplitter};

fn rules() -> LineRules {
    LineRules { multiline: Some(Multiline::Auto), max_line: 1 << 20, ..LineRules::default() }
}

fn bodies(splitter: &mut LineSplitter, cut: Cut) -> Vec<String> {
    let batch = splitter.cut(cut).batch;
    batch.iter().map(|event| String::from_utf8_lossy(event.body).into_owned()).collect()
}

/// Returns the events of the text, which must be the same in a container's log.
fn events(rules: &LineRules, text: &str) -> Vec<String> {
    let plain = bodies(&mut LineSplitter::holding(rules.clone(), text.as_bytes()), Cut::End);
    let pieces: String =
        text.lines().map(|line| format!("2024-03-05T10:00:00Z stderr F {line}\n")).collect();
    let in_pod = LineRules { is_container_log: true, ..rules.clone() };
    assert_eq!(bodies(&mut LineSplitter::holding(in_pod, pieces.as_bytes()), Cut::End), plain);
    plain
}

#[track_caller]
fn assert_events(expected: &[&str]) {
    assert_eq!(events(&rules(), &expected.join("\n")), expected);
}

#[test]
fn ordinary_lines_stay_apart() {
    assert_events(&[
        "starting",
        "  Rendered index.html",
        "  at least 3 items",
        " INFO padded",
        "Error: disk full",
        "retrying",
        "failed TypeError: x\n    at f (/a.js:1:1)",
        "",
        "panic: is not the answer",
        "/etc/app.conf:12",
        "ValueError: only a mention",
        "2024-03-05 10:00:00 INFO one",
        "Error: not a trace",
        r#"{"a":1}"#,
        "banner",
        r#"{"a":2}"#,
        "Error: nor this",
        "}",
    ]);
}

#[test]
fn dotnets_traces_stay_whole() {
    assert_events(&[
        "info: Shop.Till[0]\n      open",
        "fail: Shop.Till[7]\n      no\n      System.Exception: x\n         at Shop.Till.Pay()",
        "[10:00:00 ERR] no\nSystem.InvalidOperationException: two\nlines\n \
         ---> System.IO.IOException: disk\n   at Shop.Save() in /src/Shop.cs:line 9\n   \
         --- End of inner exception stack trace ---\n   at Shop.Pay()\n\
         --- End of stack trace from previous location ---\n   at Program.Main()",
        "next",
        "Unhandled exception. System.AggregateException: One or more errors occurred. (a)\n \
         ---> System.Exception: a\n   at Shop.Pay()\n   --- End of inner exception stack trace ---\n \
         ---> (Inner Exception #1) System.Exception: b<---\n\n   at Program.Main()",
        "last",
    ]);
}

#[test]
fn a_trace_becomes_a_field_of_the_record_before_it() {
    let text = "{\"a\":1}\r\n\r\npanic: \"x\"\n\ngoroutine 1 [running]:\nmain.f()\n\t/a.go:1 +0x1\n\
                {\"stack_trace\":0}\nOops: y\n    at /a.js:1:1\n\
                level=error msg=no\njava.io.IOException\n\tat a.B.c(B.java:1)";
    let expected = [
        r#"{"a":1,"stack_trace":"panic: \"x\"\n\ngoroutine 1 [running]:\nmain.f()\n\t/a.go:1 +0x1"}"#,
        r#"{"stack_trace":0,"stack_trace_1":"Oops: y\n    at /a.js:1:1"}"#,
        r#"level=error msg=no stack_trace="java.io.IOException\n\tat a.B.c(B.java:1)""#,
    ];
    assert_eq!(events(&rules(), text), expected);
}

#[test]
fn logfmt_is_a_record_whatever_its_first_key() {
    let text = "msg=\"a \\\"b\\\"\" n=1\njava.io.IOException: x\n\tat a.B.c(B.java:1)\nat=info n=2";
    let first = r#"msg="a \"b\"" n=1 stack_trace="java.io.IOException: x\n\tat a.B.c(B.java:1)""#;
    assert_eq!(events(&rules(), text), [first, "at=info n=2"]);
}

#[test]
fn a_pattern_can_keep_the_blank_lines_within_an_event() {
    let multiline = Some(Multiline::StartKeepingBlankLines("^S".parse().unwrap()));
    let rules = LineRules { multiline, skip_blank_lines: true, ..rules() };
    assert_eq!(events(&rules, "\nS1\n\n \na\n\nS2\n\n"), ["S1\n\n \na", "S2"]);
}

#[test]
fn blank_lines_are_skipped_only_outside_a_trace() {
    let trace = "a.b.Oops: x\n\ny\n\tat a.B.c(B.java:1)";
    let rules = LineRules { skip_blank_lines: true, ..rules() };
    assert_eq!(events(&rules, &format!("\n{trace}\n\nnext\n\n")), [trace, "next"]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, ..crate::testing::seeded() })]

    #[test]
    fn a_stop_at_any_cursor_gives_the_same_events_and_loses_no_line(
        lines in prop::collection::vec(prop::sample::select(&[
            "INFO a", "b", "", "  c", "Error: d", "a.BError: e", "\tat f(g)", "Caused by: h", "^",
            "Traceback (most recent call last):", "During handling of the above exception",
            "panic: i", "goroutine 1 [running]:", "\t/j.go:1", "/k.js:1", "l.rb:1:in `m': n",
            r#"{"o":1}"#,
        ][..]), 0..16),
        step in 1..30usize,
    ) {
        let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
        let all = events(&rules(), &text);
        if !text.contains('{') {
            prop_assert_eq!(all.join("\n"), lines.join("\n"));
        }
        let mut splitter = LineSplitter::new(rules());
        let mut before = Vec::new();
        for mut chunk in text.as_bytes().chunks(step) {
            splitter.fill(&mut chunk, step).unwrap();
            before.extend(bodies(&mut splitter, Cut::Flowing));
            let (head, rest) = text.split_at(splitter.position().offset as usize);
            prop_assert_eq!(&events(&rules(), head), &before);
            prop_assert_eq!(&[before.clone(), events(&rules(), rest)].concat(), &all);
        }
    }
}
