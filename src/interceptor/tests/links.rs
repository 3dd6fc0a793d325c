//! Masks that follow a step which copies, renames or cuts what they hide.

use super::*;

const MASK: &str = "{ type = 'redact', keys = ['password', 'authorization'], kinds = 'card' }";

fn masked(steps: &str, line: &str) -> String {
    run(&format!("{steps}, {MASK}"), &[line]).concat()
}

#[test]
fn logfmt_makes_no_flags_of_private_words() {
    for (line, expected) in [
        ("password=a b c user=x cached", r#"{"password":"[redacted]","user":"x","cached":true}"#),
        ("password= a", r#"{"password":"[redacted]"}"#),
        ("n=4012 8888 8888 1881", r#"{"n":"[card]"}"#),
        ("n=1 Authorization: Bearer a", r#"{"n":"1","unmatched":"Authorization: [redacted]"}"#),
        (r#"password="a b" cached"#, r#"{"password":"[redacted]","cached":true}"#),
    ] {
        assert_eq!(masked("{ type = 'logfmt' }", line), expected);
    }
}

#[test]
fn grok_leaves_no_piece_of_a_private_value_unmatched() {
    for (pattern, line, expected) in [
        ("password=%{WORD:password}", "in password=a!b", "in [redacted]"),
        ("%{WORD:verb} password=", "in password=a", "[redacted]"),
        ("%{INT:n} left", "password=a 5 left", "password=[redacted]"),
        ("n=%{INT:n}", "n=1 paid 4012888888881881 today", " paid [card] today"),
    ] {
        let body = masked(&format!("{{ type = 'grok', patterns = '{pattern}' }}"), line);
        let fields: serde_json::Value = serde_json::from_str(&body).unwrap();
        assert_eq!(fields["unmatched"], expected, "{pattern}");
    }
}

#[test]
fn a_header_is_hidden_though_its_field_is_gone() {
    let steps = "{ type = 'json', headers = { p = 'password', q = 'password.old', n = 'n' } }, \
                 { type = 'remove_field', names = 'password' }";
    assert_eq!(
        masked(steps, r#"{"password":{"old":"a"},"n":1}"#),
        r#"{"n":1} n=1 p=[redacted] q=[redacted]"#
    );
    let steps = "{ type = 'regex_extractor', field = 'password', regex = '(?<p>..)' }";
    assert_eq!(masked(steps, r#"{"password":"abc"}"#), r#"{"password":"[redacted]"} p=[redacted]"#);
    let mut common = HeaderBuf::default();
    common.set("csv.delimiter", b",");
    common.set("csv.columns", b"id,password");
    let list =
        format!("{{ type = 'columns', headers = {{ p = 'password' }}, keep = ['id'] }}, {MASK}");
    let batch = apply(&list, &["1,a"], common, &mut Pass::default());
    assert_eq!(batch.iter().next().unwrap().header("p"), Some(&b"[redacted]"[..]));
}

#[test]
fn the_names_that_a_parser_gives_are_hidden() {
    let apache = r#"{ type = 'apache', format = '"%{Authorization}i" %{password}C' }"#;
    assert_eq!(
        masked(apache, r#""Bearer a" b"#),
        r#"{"http_authorization":"[redacted]","cookie_password":"[redacted]"}"#
    );
    for parser in ["'nginx', format = '$pin $pin'", "'logback', pattern = '%X{pin} %X{pin}'"] {
        for mask in [
            "'redact', keys = 'pin'",
            "'redact', fields = 'pin'",
            "'remove_field', names = 'pin'",
            "'set', fields = { pin = 'x' }",
            "'search_replace', field = 'pin', regex = 'S'",
        ] {
            let list = format!("{{ type = {parser} }}, {{ type = {mask} }}");
            let body = run(&list, &["S S"]).concat();
            assert!(body.starts_with('{') && !body.contains('S'), "{list}: {body}");
        }
    }
}
