//! `log4j` and `logback`. The suite `cookbook` tests them against the real libraries.

use super::*;

/// Returns the values of the fields, parted by `|`, or the reason why the line is rejected.
fn values(keys: &str, line: &str) -> String {
    let list = format!("{{ type = {keys} }}, {{ type = 'remove_header', names = 'timestamp' }}");
    let batch = apply(&list, &[line], HeaderBuf::default(), &mut Pass::default());
    let event = batch.iter().next().unwrap();
    if let Some(reason) = event.rejected {
        return reason.to_owned();
    }
    let fields: std::collections::BTreeMap<String, serde_json::Value> =
        serde_json::from_slice(event.body).unwrap();
    let shown = fields.iter().map(|(name, value)| match value.as_str() {
        Some(text) => format!("{name}={text}"),
        None => format!("{name}={value}"),
    });
    shown.collect::<Vec<_>>().join("|")
}

fn log4j(pattern: &str, line: &str) -> String {
    values(&format!("'log4j', pattern = {pattern:?}"), line)
}

#[test]
fn a_line_is_split_as_it_was_written_or_rejected() {
    for (pattern, line, expected) in [
        ("(%C.%M:%L)", "(com.a.B.run:7)", "class=com.a.B|line=7|method=run"),
        ("[%t:%C{1}@%L]", "[Peer:0:2181:B@7]", "class=B|line=7|thread=Peer:0:2181"),
        ("%F:%L %m", ": a", "file=|line=null|message=a"),
        ("[%t] %c: %m", "[a] b: [c] d: e", "logger=b|message=[c] d: e|thread=a"),
        ("[%t] %m", "[a] b] c", "ambiguous"),
        ("%X{k} - %m", "a - b - c", "ambiguous"),
        ("%X{k} - %m", " - b - c", "k=|message=b - c"),
        ("%t %p %m", "a b INFO GET c", "level=INFO|message=GET c|thread=a b"),
        ("%p %m", "NOTICE a", "level=NOTICE|message=a"),
        ("%-6t %m", "a b    c d", "ambiguous"),
        ("%-6.6t %m", "a b     c d", "message= c d|thread=a b"),
        ("[%t] %c - %m", "[a] more b - c", "no_match"),
        (
            "[%X{message}] %c{1} %c %m",
            "[a] B x.B c",
            "logger=x.B|logger_2=B|mdc_message=a|message=c",
        ),
        ("[$${ctx:user}] %enc{%m}", "[a] &lt;b&gt;", "message=<b>|user=a"),
    ] {
        assert_eq!(log4j(pattern, line), expected, "{pattern} on {line}");
    }
    let keys = "'log4j', pattern = '%X{k} - %m', on_ambiguous = 'shortest'";
    assert_eq!(values(keys, "a - b - c"), "k=a|message=b - c");
}

#[test]
fn a_stack_trace_is_split_off_only_where_its_start_is_plain() {
    for (pattern, line, expected) in [
        ("%m (%c)%n", "a (b)\nOops\n\tat c", "exception=Oops\n\tat c|logger=b|message=a"),
        ("%m (%c)%n", "a (b)\nx.Oops: c", "exception=x.Oops: c|logger=b|message=a"),
        ("%m (%c)%n", "a\nx.E\n\tat c\n (b)", "logger=b|message=a\nx.E\n\tat c\n"),
        ("%m%n", "a\nx.NullException: null", "exception=x.NullException: null|message=a"),
        ("%m (%c)%n", "a (b)\nx.Oops: c (d)", "ambiguous"),
        ("%m%n", "a\nx.IOException: b", "ambiguous"),
        ("%m%n", "a\nx.A: b\nx.B: c\n\tat d", "ambiguous"),
        ("%m%n", "a x.A: b\n\tat c", "message=a x.A: b\n\tat c"),
        ("%m%n%wEx", "a\n\nx.A\n\tat b\n", "exception=x.A\n\tat b|message=a"),
        ("%m%n%nopex", "a\nx.A\n\tat b", "message=a\nx.A\n\tat b"),
    ] {
        assert_eq!(log4j(pattern, line), expected, "{pattern} on {line:?}");
    }
    assert_eq!(values("'logback', pattern = '%m%ex%n'", "failedx.A: b\n\tat c"), "ambiguous");
}

#[test]
fn spring_boots_optional_parts_are_told_apart() {
    let pattern = "${sys:PID} --- %esb{${sys:APPLICATION_NAME:-}}%esb{${sys:APPLICATION_GROUP:-}}\
                   [%t] ${sys:LOG_CORRELATION_PATTERN:-}%c : %m%n";
    let ids = format!("{}-{}", "a".repeat(32), "b".repeat(16));
    for (middle, expected) in [
        ("[t] ", String::new()),
        ("[shop] [t] ", "application=shop|".into()),
        ("[shop] [eu] [t] ", "application=shop|application_group=eu|".into()),
        (&format!("[shop] [t] [{ids}] "), format!("application=shop|correlation_id={ids}|")),
        (&format!("[t] [{:49}] ", ""), "correlation_id=|".into()),
    ] {
        let line = format!("7 --- {middle}a.B : c");
        assert_eq!(log4j(pattern, &line), expected + "logger=a.B|message=c|pid=7|thread=t");
    }
    assert!(mistake("'logback', pattern = '${APP} %m'").contains("`${APP}` is not filled in"));
}

#[test]
fn a_line_with_endless_ways_to_fail_is_given_up() {
    assert_eq!(log4j("%X{a} %X{b} %X{c} %X{d}!%m", &"a ".repeat(1000)), "ambiguous");
}

#[test]
fn a_padded_group_cannot_start_with_a_line_end() {
    assert!(mistake("'logback', pattern = '%-10(%n%msg)'").contains("cannot pad a line end"));
}

#[test]
fn a_time_pattern_with_two_meanings_is_refused_and_can_be_respelled() {
    for library in ["log4j", "logback"] {
        let keys = |time: &str| format!("'{library}', pattern = '%d{{{time}}} %m'");
        assert!(mistake(&keys("YYYY-MM-dd HH:mm:ss")).contains("the year of the week"));
        let advice = mistake(&keys("yyyy-MM-dd HH:mm:ss.SSSSSS"));
        assert!(advice.contains("`000SSS`") && advice.contains("`nnnnnn`"), "{advice}");
        for (spelling, fraction) in [("000SSS", "123"), ("nnnnnn", "000123")] {
            let keys = keys(&format!("yyyy-MM-dd HH:mm:ss.{spelling}"));
            assert_eq!(
                values(&keys, "2024-12-30 10:00:00.000123 a"),
                format!("message=a|time=2024-12-30T10:00:00.{fraction}Z")
            );
        }
    }
}

#[test]
fn logbacks_short_fraction_is_refused_and_can_be_respelled() {
    let keys =
        |fraction: &str| format!("'logback', pattern = '%d{{yyyy-MM-dd HH:mm:ss.{fraction}}} %m'");
    assert!(mistake(&keys("S")).contains("two meanings"));
    assert!(mistake(&keys("SS")).contains("write `ll`"));
    for (spelling, written, read) in [("l", "5", "005"), ("ll", "123", "123"), ("nn", "45", "45")] {
        assert_eq!(
            values(&keys(spelling), &format!("2024-12-30 10:00:00.{written} a")),
            format!("message=a|time=2024-12-30T10:00:00.{read}Z")
        );
    }
}
