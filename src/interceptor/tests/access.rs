use serde_json::{Value, json};

use super::parsers::parsed;

const TIME: &str = "[05/Mar/2024:10:00:00 +0100]";

/// Returns the fields of the line, null if it has no match, or "ambiguous". An empty `format` is
/// the default.
fn read(server: &str, format: &str, line: &str) -> Value {
    let key = if format.is_empty() { String::new() } else { format!(", format = {format:?}") };
    let body = parsed(&format!("'{server}'{key}"), line);
    if body.ends_with(" !no_match") {
        Value::Null
    } else if body.ends_with(" !ambiguous") {
        json!("ambiguous")
    } else {
        serde_json::from_str(&body).expect(&body)
    }
}

#[test]
fn every_stock_format_is_read_by_default() {
    let common = format!(r#"198.51.100.4 - - {TIME} "GET / HTTP/1.1" 200 5"#);
    let combined = format!(r#"{common} "-" "curl""#);
    let vhost = format!("shop.example:443 {combined}");
    let main = format!(r#"{combined} "10.0.0.1, ::1""#);
    for (server, line, field, value) in [
        ("nginx", &combined, "http_user_agent", json!("curl")),
        ("nginx", &main, "http_x_forwarded_for", json!("10.0.0.1, ::1")),
        ("apache", &common, "body_bytes_sent", json!(5)),
        ("apache", &combined, "http_user_agent", json!("curl")),
        ("apache", &vhost, "server_name", json!("shop.example")),
    ] {
        let fields = read(server, "", line);
        assert_eq!(fields[field], value, "{line}");
        assert_eq!(fields["remote_addr"], "198.51.100.4", "{line}");
    }
    assert_eq!(read("apache", "combined", &vhost), Value::Null);
    for server in ["nginx", "apache"] {
        for line in [
            format!("shop.example {combined}"),
            format!("10.0.0.1, {combined}"),
            format!("shop {}", combined.replace("198.51.100.4", "client.example")),
            format!(r#"{main} "more""#),
            format!("{combined} 0.003"),
        ] {
            assert_eq!(read(server, "", &line), Value::Null, "{server}: {line}");
        }
    }
}

#[test]
fn a_format_is_read_however_it_is_pasted() {
    for (server, format) in [
        ("nginx", r#"$status "$http_a""#),
        ("nginx", r#"'$status ' '"$http_a"'"#),
        ("nginx", r#""$status \"$http_a\"";"#),
        ("nginx", r#"own '$status "$http_a"';"#),
        ("nginx", "log_format  own  '$status ' # it's first\n  '\"$http_a\"';\n"),
        ("nginx", r#"log_format own escape=json '$status "$http_a"';"#),
        ("apache", r#"%>s \"%{A}i\""#),
        ("apache", r#""%>s \"%{A}i\"" own"#),
        ("apache", "LogFormat \"%>s \\\n\\\"%!404{A}i\\\"\" own\n"),
        ("apache", r#"CustomLog logs/own.log "%>s \"%{A}i\"" env=!quiet"#),
    ] {
        let expected = json!({ "status": 200, "http_a": "b\" c" });
        assert_eq!(read(server, format, r#"200 "b\" c""#), expected, "{format}");
    }
    assert_eq!(read("nginx", r#""$a" "$b""#, r#""1" "2""#), json!({ "a": "1", "b": "2" }));
    assert_eq!(read("nginx", r#""$a" "$b""#, "other"), Value::Null);
    assert_eq!(read("nginx", "'$a' '$b'", "'1' '2'"), json!({ "a": "1", "b": "2" }));
}

#[test]
fn a_line_is_split_as_it_was_written_or_rejected() {
    for (format, line, expected) in [
        ("$remote_addr:$remote_port", "::1:80", json!({ "remote_addr": "::1", "remote_port": 80 })),
        ("$a $status", "b 1 200", json!({ "a": "b 1", "status": 200 })),
        ("$a $b", "1 2 3", json!("ambiguous")),
        ("$a|$b", "1|2|3", json!("ambiguous")),
        (r"$a\t$b", "1 2\t3", json!({ "a": "1 2", "b": "3" })),
        ("$host$request_uri", "a-b/c?d", json!({ "host": "a-b", "request_uri": "/c?d" })),
        ("$uri$is_args$args", "/a-", json!({ "uri": "/a" })),
        ("$a$b", "12", json!({ "a_b": "12" })),
        ("$a $a", "1 2", json!({ "a_1": "1", "a": "2" })),
        ("escape=json '$a $remote_port'", "- ", json!({ "a": "-", "remote_port": null })),
        (r#"escape=none '"$a" $status'"#, r#""\n"" 1"#, json!({ "a": "\\n\"", "status": 1 })),
        (
            "$request $http_a",
            "GET / HTTP/1.1 b c",
            json!({ "request": "GET / HTTP/1.1", "request_method": "GET", "request_uri": "/",
                    "server_protocol": "HTTP/1.1", "http_a": "b c" }),
        ),
    ] {
        assert_eq!(read("nginx", format, line), expected, "{format}");
    }
    let proxied =
        |start| read("apache", "%{X-Forwarded-For}i %l %u %t", &format!("{start} {TIME}"));
    assert_eq!(proxied("- - - a"), "ambiguous");
    let fields = proxied("10.0.0.1, ::1 - a");
    assert_eq!([&fields["http_x_forwarded_for"], &fields["remote_user"]], ["10.0.0.1, ::1", "a"]);
    assert_eq!(read("apache", "%u %t", &format!("a [b [ {TIME}"))["remote_user"], "a [b [");
    assert_eq!(read("apache", r#"%u "%m""#, r#""" "GET""#)["remote_user"], "");
}

#[test]
fn a_line_with_countless_splits_is_given_up() {
    let line = "x ".repeat(5000);
    assert_eq!(read("nginx", "$a $b $c $d $e $status", &line), "ambiguous");
}

#[test]
fn apaches_own_time_formats_set_the_time() {
    for (format, line) in [
        ("%{%d/%b/%Y %T}t.%{msec_frac}t %{%z}t", "05/Mar/2024 10:00:00.050 +0100"),
        ("%{end:%F}t %{end:%T}t,%{end:usec_frac}t", "2024-03-05 17:00:00,050000"),
        ("%{sec}t.%{usec_frac}t", "1709629200.050000"),
        ("%{msec}t", "1709629200050"),
    ] {
        let keys = format!("'apache', format = '{format} %k', time_zone = 'Asia/Shanghai'");
        let expected = r#"{"time":"2024-03-05T09:00:00.05Z","keepalive_requests":0}"#;
        assert_eq!(parsed(&keys, &format!("{line} 0")), expected, "{format}");
    }
    assert_eq!(read("apache", "%{%T}t", "10:00:00"), json!({ "time_text": "10:00:00" }));
}
