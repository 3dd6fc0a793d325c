use serde_json::{Value, json};

use super::parsers::parsed;
use super::run;

#[track_caller]
fn grok(pattern: &str, line: &str) -> Value {
    let body = parsed(&format!("'grok', patterns = '''{pattern}'''"), line);
    serde_json::from_str(&body).expect(&body)
}

#[test]
fn the_first_pattern_that_matches_is_used() {
    let keys = r"'grok', definitions = { ID = 'r-%{INT}' }, patterns = [
        '^%{IPV4:from} %{ID:id}(?: %{NUMBER:took:float})? (?<rest>.*)', '%{NOTSPACE:n:int}!']";
    assert_eq!(
        parsed(keys, r#"10.0.0.1 r-7 .50 "a""#),
        r#"{"from":"10.0.0.1","id":"r-7","took":0.5,"rest":"\"a\""}"#
    );
    assert_eq!(parsed(keys, "10.0.0.1 r-7 x"), r#"{"from":"10.0.0.1","id":"r-7","rest":"x"}"#);
    assert_eq!(parsed(keys, "+007!"), r#"{"n":7}"#);
    assert_eq!([parsed(keys, "x!"), parsed(keys, "x")], ["x! !bad_number", "x !no_match"]);
}

#[test]
fn a_stack_trace_stays_in_the_message() {
    let message = "failed\njava.io.IOException: no\n\tat a.B.c(B.java:1)";
    for start in ["", "^", "(?m)", "(?m)^", "(?ms)"] {
        let pattern = format!("{start}%{{LOGLEVEL:level}} %{{GREEDYDATA:message}}$");
        let expected = json!({ "level": "ERROR", "message": message });
        assert_eq!(grok(&pattern, &format!("ERROR {message}")), expected, "{start}");
    }
}

#[test]
fn text_outside_the_match_is_kept_once() {
    for (line, unmatched) in [
        ("so n=1", json!("so ")),
        ("n=1\n\tat a", json!("\n\tat a")),
        ("so n=1, then", json!("so , then")),
        (" n=1\r", Value::Null),
    ] {
        assert_eq!(grok("n=%{INT:n}", line)["unmatched"], unmatched);
    }
    assert_eq!(grok("^%{DATA:a}$", "b\nc"), json!({ "a": "b", "unmatched": "\nc" }));
    assert_eq!(grok("%{INT:unmatched}", "1a"), json!({ "unmatched": "1", "_unmatched": "a" }));
    let in_field =
        |pattern| parsed(&format!("'grok', field = 'm', patterns = '{pattern}'"), r#"{"m":"a1"}"#);
    assert_eq!(in_field("%{INT:n}"), r#"{"m":"a1","n":"1"}"#);
    assert_eq!(in_field("%{INT:m}"), r#"{"m":"1","unmatched":"a"}"#);
}

#[test]
fn names_in_brackets_nest() {
    let pattern = "%{INT:[a][b]:int} (?<[a][c][d]>.) %{INT:[e]} (?<f.g>.)";
    let expected = json!({ "a": { "b": 1, "c": { "d": "x" } }, "e": "2", "f.g": "y" });
    assert_eq!(grok(pattern, "1 x 2 y"), expected);
    let keys = "'grok', field = 'm', patterns = '%{INT:[a][b]}'";
    assert_eq!(parsed(keys, r#"{"m":"1","a":{"z":0}}"#), r#"{"m":"1","a":{"z":0,"b":"1"}}"#);
    assert_eq!(parsed("'grok', patterns = '%{INT:[a][b]} %{INT:a}'", "1 2"), "1 2 !bad_field");
    let list = "{ type = 'grok', patterns = '%{INT:[a][b]}', output = 'headers' }";
    assert_eq!(run(list, &["x1"]), ["x1 a.b=1"]);
}

#[test]
fn patterns_give_the_values_that_logstash_gives() {
    for (pattern, line, expected) in [
        (".*%{NUMBER:v:int}ms", "took 1234ms", json!({ "v": 1234 })),
        (".*%{IPV4:v}", "from 192.0.2.17", json!({ "v": "192.0.2.17" })),
        ("%{WORD:v} %{INT:v:int} %{QS:v}", r#"a 1 "b""#, json!({ "v": ["a", 1, "\"b\""] })),
        ("%{WORD:a}:%{GREEDYDATA:b}", "x:", json!({ "a": "x" })),
        ("%{UNIXPATH:v}", "/srv/café/1", json!({ "v": "/srv/café/1" })),
        ("%{NOTSPACE:v}", "a\u{a0}b", json!({ "v": "a\u{a0}b" })),
        ("%{LOGLEVEL:v}", "INFORMATION", json!({ "v": "INFORMATION" })),
        (r"\<%{POSINT:a}\>{(?<b>\h{,2})}", "<13>{fF}", json!({ "a": "13", "b": "fF" })),
        (r"(?<a>\w+) \k<a> %{NUMBER}", "é é 1", json!({ "a": "é" })),
        (
            "%{SYSLOGBASE} %{GREEDYDATA:message}",
            "Mar  5 10:00:00 web-1 postfix/smtpd[7]: up",
            json!({ "timestamp": "Mar  5 10:00:00", "logsource": "web-1",
                    "program": "postfix/smtpd", "pid": "7", "message": "up" }),
        ),
        (
            "%{COMBINEDAPACHELOG}",
            r#"::1 - a@b.example [05/Mar/2024:10:00:00 +0100] "GET /?a HTTP/1.1" 200 - "-" "a \"b\"""#,
            json!({ "clientip": "::1", "ident": "-", "auth": "a@b.example", "verb": "GET",
                    "timestamp": "05/Mar/2024:10:00:00 +0100", "request": "/?a", "response": "200",
                    "httpversion": "1.1", "referrer": "\"-\"", "agent": r#""a \"b\"""# }),
        ),
    ] {
        assert_eq!(grok(pattern, line), expected, "{pattern}");
    }
}

#[test]
fn a_float_keeps_its_digits() {
    for (line, expected) in [
        ("99999999999999.99", "99999999999999.99"),
        ("9007199254740993", "9007199254740993.0"),
        ("+007.250", "7.25"),
        ("-.5", "-0.5"),
        ("100.", "100.0"),
        ("0", "0.0"),
        ("1.50E-10", "1.5E-10"),
    ] {
        let body = parsed("'grok', patterns = '%{NOTSPACE:n:float}'", line);
        assert_eq!(body, format!(r#"{{"n":{expected}}}"#));
    }
}

#[test]
fn a_part_of_a_number_is_rejected() {
    for (pattern, line) in [
        ("%{NUMBER:n:float} EUR", "1,234.50 EUR"),
        ("%{NUMBER:n} EUR", "1'234.50 EUR"),
        ("%{INT:n:int} EUR", "12.50 EUR"),
        ("paid %{NUMBER:n:float}", "paid 1,234.50"),
        ("paid %{INT:n}", "paid 12.50"),
        ("paid %{MONTHDAY:n:int}", "paid 123"),
        ("%{NUMBER:n:float} ms", "took 1.5e-05 ms"),
        ("%{NUMBER:n:float} ms", "took 1.0E7 ms"),
        ("%{NONNEGINT:n:int} ms", "took 1e+20 ms"),
        ("took=%{NUMBER:n:float}", "took=1.5e-05"),
    ] {
        let keys = format!("'grok', patterns = '{pattern}'");
        assert_eq!(parsed(&keys, line), format!("{line} !bad_number"));
    }
    assert_eq!(grok("paid %{NUMBER:n:float}", "paid 1.5, 2 left")["n"], 1.5);
    assert_eq!(grok("%{NUMBER:n:float} EUR", "item 7, 1.5 EUR")["n"], 1.5);
    assert_eq!(grok("^%{INT:n:int},", "1,2")["n"], 1);
}
