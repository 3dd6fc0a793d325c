use super::*;

/// Returns the body alone, or with its reason if the event is rejected.
pub fn parsed(keys: &str, line: &str) -> String {
    let list = format!("{{ type = {keys} }}, {{ type = 'remove_header', names = 'timestamp' }}");
    run(&list, &[line]).concat()
}

#[test]
fn a_parser_reads_a_field_or_a_header_and_may_let_a_miss_pass() {
    let keys = "'logfmt', field = 'm', target = 'kv', required = false";
    assert_eq!(parsed(keys, r#"{"m":"a=1","kv":{"b":2}}"#), r#"{"m":"a=1","kv":{"b":2,"a":"1"}}"#);
    let mut pass = Pass::default();
    let lines = [r#"{"m":"plain"}"#, "{}"];
    let batch = apply(&format!("{{ type = {keys} }}"), &lines, HeaderBuf::default(), &mut pass);
    assert_eq!((show(&batch), pass.unmatched), (lines.map(String::from).to_vec(), 2));
    let list = "{ type = 'static', key = 'f', value = '/log/shop/a' }, \
                { type = 'grok', header = 'f', patterns = '/log/%{WORD:app}', output = 'headers' }";
    assert_eq!(run(list, &["x"]), ["x app=shop f=/log/shop/a"]);
}

#[test]
fn logfmt_has_bare_and_quoted_values_and_flags() {
    assert_eq!(
        parsed("'logfmt'", r#" a=1 msg="x \"y\"\n" url=/?q=1 empty= flag  a=2 go="\x00""#),
        r#"{"a":["1","2"],"msg":"x \"y\"\n","url":"/?q=1","empty":"","flag":true,"go":"\u0000"}"#
    );
    assert_eq!(
        parsed("'logfmt'", r#""a b"="\U0001f600\ud83d\ude00\"\ud83d" dir="C:\data\new""#),
        r#"{"a b":"😀😀\"�","dir":"C:\\data\\new"}"#
    );
    for line in ["no pairs", r#"a="open"#, r#"a="open\"#, "=1", r#"a="b "c" d""#, r#"a=1 "b""#] {
        assert_eq!(parsed("'logfmt'", line), format!("{line} !no_match"));
    }
    assert!(parsed("'logfmt'", &"a=1 ".repeat(1001)).ends_with("!too_long"));
    assert_eq!(parsed("'logfmt'", " "), "  !blank_line");
}

#[test]
fn access_logs_keep_lists_together_and_name_a_misfit() {
    let keys = "'nginx', format = '$time_local $upstream_addr $status $uri$is_args$args'";
    assert_eq!(
        parsed(keys, "05/Mar/2024:10:00:00 +0100 a:80, b:80 : c:80 200 /a?b"),
        r#"{"time":"2024-03-05T09:00:00Z","upstream_addr":"a:80, b:80 : c:80","status":200,"uri":"/a?b"}"#
    );
    let common = r#"::1 - a b [05/Mar/2024:10:00:00 +0000] "\x16\xff" 400 -"#;
    assert_eq!(
        parsed("'apache', format = 'common'", common),
        r#"{"remote_addr":"::1","remote_ident":null,"remote_user":"a b","time":"2024-03-05T10:00:00Z","request":"\\x16\\xff","status":400,"body_bytes_sent":null}"#
    );
    let vhost = format!(r#"shop:443 {common} "-" "curl""#);
    assert!(parsed("'apache', format = 'vhost_combined'", &vhost).contains(r#""server_port":443"#));
    let batch = apply("{ type = 'nginx' }", &[common], HeaderBuf::default(), &mut Pass::default());
    let detail = batch.iter().next().unwrap().detail();
    assert!(
        detail.starts_with("`body_bytes_sent`: ") && detail.contains("set `format`"),
        "{detail}"
    );
}

#[test]
fn a_java_line_is_read_by_its_pattern() {
    let keys = "'log4j', pattern = '%d{HH:mm:ss} %5p %m (%F:%L)%n'";
    assert_eq!(
        parsed(keys, "10:00:00  WARN two\nlines (A.java:?)\na.B: c\nd\n\tat e"),
        r#"{"time_text":"10:00:00","level":"WARN","message":"two\nlines","file":"A.java","line":null,"exception":"a.B: c\nd\n\tat e"}"#
    );
    for (pattern, line) in [
        ("%d", "2024-03-05 18:00:00,500"),
        ("%d{ISO8601}{UTC}", "2024-03-05T10:00:00,500"),
        ("%d{yyyy/MM/dd HH:mm:ss.SSS, Europe/Paris}", "2024/03/05 11:00:00.500"),
        ("%d{yyyy-MM-dd'T'HH:mm:ss.SSSXXX}", "2024-03-05T15:30:00.500+05:30"),
        ("%d{DATE}", "05 Mar 2024 18:00:00,500"),
    ] {
        let list =
            format!(r#"{{ type = 'logback', pattern = "{pattern}", time_zone = '+08:00' }}"#);
        let expected = r#"{"time":"2024-03-05T10:00:00.5Z"} timestamp=1709632800500"#;
        assert_eq!(run(&list, &[line]), [expected], "{pattern}");
    }
}

#[test]
fn mistakes_are_explained() {
    for (keys, expected) in [
        ("'grok', patterns = '%{NUMBR:a}'", "did you mean `NUMBER`"),
        ("'grok', patterns = '%{A:a}', definitions = { A = '%{B}', B = '%{A}' }", "back to itself"),
        ("'grok', patterns = '%{WORD}'", "sets no field"),
        ("'grok', patterns = '%{WORD:a:date}'", "no type"),
        ("'nginx', format = 'timed'", "not its name"),
        ("'apache', format = '%{a}J'", "`%{a}J` is not known"),
        ("'apache', format = '%{%F %T}t'", "set `time_zone`"),
        ("'logback', pattern = '%caller %m'", "`%caller` is not known"),
        ("'logfmt', output = 'headers', target = 'a'", "is for fields"),
    ] {
        assert!(mistake(keys).contains(expected), "{}", mistake(keys));
    }
}

#[test]
fn parsers_pass_over_a_bom() {
    for (keys, line, expected) in [
        (
            "'nginx', format = '$remote_addr $status'",
            "::1 200",
            r#"{"remote_addr":"::1","status":200}"#,
        ),
        ("'log4j', pattern = '%p %m'", "INFO a", r#"{"level":"INFO","message":"a"}"#),
        ("'grok', patterns = '^%{WORD:a}'", "b", r#"{"a":"b"}"#),
        ("'logfmt'", "a=b", r#"{"a":"b"}"#),
    ] {
        assert_eq!(parsed(keys, &format!("\u{FEFF}{line}")), expected);
    }
}

#[test]
fn error_logs_give_their_time_and_fields() {
    let nginx = r#"2024/03/05 18:00:00 [error] 7#8: *9 no, client: ::1, server: , request: "GET /\"a HTTP/1.1", upstream: "http://b/", host: "c""#;
    assert_eq!(
        run("{ type = 'nginx_error', time_zone = '+08:00' }", &[nginx]),
        [
            r#"{"time":"2024-03-05T10:00:00Z","level":"error","pid":7,"tid":8,"connection":9,"message":"no","remote_addr":"::1","server_name":"","request":"GET /\\\"a HTTP/1.1","upstream":"http://b/","http_host":"c"} timestamp=1709632800000"#
        ]
    );
    for (line, expected) in [
        (
            r"[Tue Mar 05 10:00:00.250000 2024] [:error] [pid 7:tid 8] a.c(3): (13)Permission denied: [client ::1:80] AH00035: \xc3\xa9, referer: b",
            r#"{"time":"2024-03-05T10:00:00.25Z","level":"error","pid":7,"tid":8,"source":"a.c(3)","os_error":"(13)Permission denied","remote_addr":"::1","remote_port":80,"error_code":"AH00035","message":"é, referer: b"}"#,
        ),
        (
            "[Sun Dec 04 04:47:44 2005] [error] [client 2001:db8::1:80] gone",
            r#"{"time":"2005-12-04T04:47:44Z","level":"error","remote_addr":"2001:db8::1:80","message":"gone"}"#,
        ),
        ("sh: oops", "sh: oops !no_match"),
    ] {
        assert_eq!(parsed("'apache_error'", line), expected);
    }
}
