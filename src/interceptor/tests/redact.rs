use super::*;

const ALL: &str = "kinds = ['card', 'email', 'ip']";

fn redacted(keys: &str, line: &str) -> String {
    run(&format!("{{ type = 'redact', {keys} }}"), &[line]).concat()
}

#[test]
fn each_kind_is_found_however_it_is_written() {
    for (line, expected) in [
        ("4111111111111111,4111 1111 1111 1111 123", "[card],[card] 123"),
        ("card378282246310005 3782-822463-10005.", "card[card] [card]."),
        ("2024 5555 5555 5555 4444", "2024 [card]"),
        ("?n=4111+1111+1111+1111&m=4111%201111%201111%201111", "?n=[card]&m=[card]"),
        ("<Bob.O'Neil+x@mail.example.co.uk>, josé@example.com.", "<[email]>, [email]."),
        ("请联系bob@example.com谢谢", "请联系[email]谢谢"),
        (
            r"to=bob%40example.com%2Cann%2540example.com \x22cy@example.com",
            r"to=[email]%2C[email] \x22[email]",
        ),
        ("192.0.2.7:80 /hosts/10.0.0.1. ip-10.0.0.2", "[ip]:80 /hosts/[ip]. ip-[ip]"),
        (
            "[2001:db8::1]:80 source:fe80::1%eth0 ::1 ::ffff:192.0.2.7",
            "[[ip]]:80 source:[ip]%eth0 [ip] [ip]",
        ),
        ("1:2:3:4:5:6:7:8:443 2001:db8::1: refused", "[ip]:443 [ip]: refused"),
    ] {
        assert_eq!(redacted(ALL, line), expected);
    }
}

#[test]
fn what_only_looks_alike_stays() {
    for line in [
        "4111111111111112 1766620740123452 0.4111111111111111 41111111111111110000",
        "trace=ab4111111111111111cdef user@localhost @home a@b",
        "Chrome/120.0.0.0 v1.2.3.4 1.2.3.4.5 999.1.1.1",
        "12:30:45 2024-03-05T10:00:00.123 aa:bb:cc:dd:ee:01 std::f64::MAX Dead::Beef ::",
    ] {
        assert_eq!(redacted(ALL, line), line);
    }
}

#[test]
fn json_stays_valid() {
    let line = r#"{"ts_us":1766620740123456,"pan":4111111111111111,"to":"\u003cbob@example.com\u003e","a\nb@example.com":["x\n10.0.0.1"],"in":"{\"e\":\"\\u003ccy\\u0040example.com\"}"}"#;
    assert_eq!(
        redacted(ALL, line),
        r#"{"ts_us":1766620740123456,"pan":"[card]","to":"\u003c[email]\u003e","a\n[email]":["x\n[ip]"],"in":"{\"e\":\"\\u003c[email]\"}"}"#
    );
    let digits = r#"{"ts_us":1766620740123456,"n":[-1766620740123456.5]}"#;
    assert_eq!(
        redacted(r"patterns = '\d{16}', except = 'ts_us', replacement = '*'", digits),
        r#"{"ts_us":1766620740123456,"n":["-*.5"]}"#
    );
}

#[test]
fn no_pattern_or_key_breaks_json() {
    let pieces = ["\"", "\\", "\n", "%", "5C", "u", "0", "é", "😀", "pin=", "'", " ", "x", "\u{1}"];
    let mut rng = fastrand::Rng::with_seed(3);
    let mut any_line = |_| {
        let text: String = (0..12).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        serde_json::json!({ "a": text, "b": [1.5, text] })
            .to_string()
            .replace('😀', r"\ud83d\ude00")
    };
    let lines: Vec<_> = (0..500).map(&mut any_line).collect();
    let lines: Vec<_> = lines.iter().map(String::as_str).collect();
    for keys in ["keys = 'pin'", "patterns = '.'", r"patterns = ['\W\w', '0.', 'x*']"] {
        for line in run(&format!("{{ type = 'redact', {keys} }}"), &lines) {
            serde_json::from_str::<serde_json::Value>(&line).expect(&line);
        }
    }
}

#[test]
fn keys_lose_their_values_in_json_and_in_text() {
    for (line, expected) in [
        (
            r#"{"a":[{"PIN":{"b":1}}],"pin":null,"spin":2}"#,
            r#"{"a":[{"PIN":"[redacted]"}],"pin":null,"spin":2}"#,
        ),
        (
            r#"{"url":"/?pin=a%26b&c=1","m":"{\"pin\":\"x y\"}"}"#,
            r#"{"url":"/?pin=[redacted]&c=1","m":"{\"pin\":\"[redacted]\"}"}"#,
        ),
        (r#"spin=1 pin="a\"b" Pin: Bearer abc, c"#, r#"spin=1 pin="[redacted]" Pin: [redacted]"#),
        (r#"{"pin": "cut sho"#, r#"{"pin": "[redacted]"#),
    ] {
        assert_eq!(redacted("keys = 'pin'", line), expected);
    }
    assert_eq!(redacted(r"patterns = 'id (\d+)'", "id 12, 34"), "id [redacted], 34");
}

#[test]
fn a_hash_is_the_hmac_of_the_plainest_spelling() {
    let keys = format!("{ALL}, hash_key = '0123456789abcdef'");
    assert_eq!(redacted(&keys, "Bob%40Example.com"), "[email:bbc8434fd179b429f14ccaf6cb6053ca]");
    assert_eq!(redacted(&keys, "4111-1111-1111-1111"), redacted(&keys, "4111111111111111"));
    assert_eq!(redacted(&keys, "2001:DB8:0::1"), redacted(&keys, "2001:db8::1"));
}

#[test]
fn rejected_events_their_details_and_headers_are_masked() {
    let list = format!(
        "{{ type = 'static', key = 'peer', value = '10.0.0.1' }}, {{ type = 'json', required = 'id' }}, \
         {{ type = 'redact', {ALL}, headers = 'peer', when = {{ field = 'id' }} }}"
    );
    let lines = [r#"{"id":1}"#, r#"{"to":bob@example.com 4111111111111111"#];
    let batch = apply(&list, &lines, HeaderBuf::default(), &mut Pass::default());
    assert_eq!(show(&batch), [r#"{"id":1} peer=[ip]"#, r#"{"to":[email] [card] !not_json"#]);
    let stored = String::from_utf8_lossy(&[&batch.data, batch.common.view().encoded()].concat())
        .into_owned();
    assert!(!["bob", "4111", "10.0.0.1"].iter().any(|word| stored.contains(word)), "{stored}");
}

#[test]
fn text_that_cannot_be_searched_is_hidden_whole() {
    let line = format!(r#"{{"b":"kept","a":"{}bc"}}"#, "a".repeat(60));
    assert_eq!(
        redacted(r"patterns = '^(a|aa|(?=a)a)*\1[^ab]'", &line),
        "[withheld] !regex_gave_up"
    );
}

#[test]
fn values_end_where_their_record_says_or_else_with_the_line() {
    for (line, expected) in [
        (r#"{"pin"=>"a\"b", "n"=>1} ok"#, r#"{"pin"=>"*", "n"=>1} ok"#),
        (r#"I {"pin":{"a":["}"]},"n":1}"#, r#"I {"pin":"*","n":1}"#),
        (r#"I {"pin":["a","b"#, r#"I {"pin":*"#),
        ("Pin: Token a\r\nHost: b", "Pin: *\r\nHost: b"),
        ("pin=a c=d", "pin=*"),
        (r#"1,"pin="" c=d"" n=1""#, r#"1,"pin=*"#),
        (r#"level=INFO msg="a" pin="b c" n=1"#, r#"level=INFO msg="a" pin="*" n=1"#),
        ("level=INFO pin=a c=d", "level=INFO pin=*"),
        ("level=INFO msg=\"a pin=b c=d\" n=1", "level=INFO msg=\"a pin=*"),
        ("level=INFO login pin=a c=d", "level=INFO login pin=*"),
        ("{pin=a, c=d, n=1}\n\tat a.B.c(B.java:1)", "{pin=*\n\tat a.B.c(B.java:1)"),
        ("User{pin='a', c='d'}", "User{pin=*"),
        ("User{pin='a'}", "User{pin='*'}"),
        ("{ pin: 'a', n: 1 }", "{ pin: '*', n: 1 }"),
        ("<user pin=\"a\"/><n>1</n>", "<user pin=\"*\"/><n>1</n>"),
        ("[\"pin\"]=>\n  string(3) \"a\nb\"\n}", "[\"pin\"]=>*"),
        ("{pin=a b, c}d, n=1}", "{pin=*"),
        ("{N:1 Pin:a M:2}", "{N:1 Pin:*"),
        ("(\n  [pin] => a\nb\n  [n] => 1\n)", "(\n  [pin] => *"),
        ("/?user%5Bpin%5D=a%26b&n=1 HTTP", "/?user%5Bpin%5D=*&n=1 HTTP"),
        ("GET /?pin=a b HTTP/1.1", "GET /?pin=* HTTP/1.1"),
        (r#"{"url":"/?pin=a b","n":1}"#, r#"{"url":"/?pin=*","n":1}"#),
        ("q=%7B%22pin%22%3A+%22a%5C%22+b%22%7D&n=1", "q=%7B%22pin%22%3A+%22*%22%7D&n=1"),
        ("<a:pin k=\"v\">a <b/></a:pin><n>1</n>", "<a:pin k=\"v\">*</a:pin><n>1</n>"),
        (r#"1,"{""pin"":""a\"", b""}",2"#, r#"1,"{""pin"":""*""}",2"#),
        (
            r#"{"user.pin":"a","user[pin]":1,"pins":2}"#,
            r#"{"user.pin":"*","user[pin]":"*","pins":2}"#,
        ),
        (r#"{"a":[{"name":"x"}],"b":{"name":"y"}}"#, r#"{"a":[{"name":"*"}],"b":{"name":"y"}}"#),
        ("{'a': {'name': 'x'}, 'name': 'y'}", "{'a': {'name': '*'}, 'name': 'y'}"),
        (r#"{"MESSAGE":[233,32,112,105,110,61,120]}"#, r#"{"MESSAGE":[233,32,112,105,110,61,42]}"#),
    ] {
        assert_eq!(redacted("keys = ['pin', 'a.name'], replacement = '*'", line), expected);
    }
}

#[test]
fn kinds_are_found_in_each_layer_and_ids_are_not_cards() {
    for (line, expected) in [
        ("LIKE '%4111111111111111%'", "LIKE '[card]%'"),
        ("4111.1111.1111.1111 cc4111111111111111", "[card] cc[card]"),
        ("Server/10.1.2.3 10.0.0.1.443", "Server/[ip] [ip].443"),
        ("nguyễn.hoàng@example.com bob&#64;example.com", "[email] [email]"),
        (
            "5500000000000000004 span_id=4000000000000000006",
            "5500000000000000004 span_id=4000000000000000006",
        ),
        ("4000000000000000006", "[card]"),
        ("spanId=4111111111111111 id=4111111111111111", "spanId=4111111111111111 id=[card]"),
    ] {
        assert_eq!(redacted(ALL, line), expected);
    }
}

#[test]
fn fields_and_columns_hide_exactly_their_values() {
    let line = r#"{"a":{"b":[1]},"b":2}"#;
    assert_eq!(redacted("fields = 'a.b'", line), r#"{"a":{"b":"[redacted]"},"b":2}"#);
    assert_eq!(redacted("columns = 2", r#"a,"b,""c",d"#), r#"a,"[redacted]",d"#);
    let mut common = HeaderBuf::default();
    common.set("csv.delimiter", b";");
    common.set("csv.columns", b"user;Password;note");
    let list = "{ type = 'redact', keys = 'password', replacement = '*' }";
    let lines = ["a;b;c", "a;b;b;c", "a;b;password=x y"];
    let batch = apply(list, &lines, common, &mut Pass::default());
    let bodies: Vec<_> = batch.iter().map(|event| String::from_utf8_lossy(event.body)).collect();
    assert_eq!(bodies, ["a;*;c", "a;*", "a;*;password=*"]);
}

#[test]
fn headers_that_were_copied_from_the_line_are_hidden() {
    let list = "{ type = 'json', headers = { to = 'to', p = 'pin', n = 'n' } }, \
                { type = 'redact', kinds = 'email', keys = 'pin' }";
    assert_eq!(
        run(list, &[r#"{"to":"bob@example.com","pin":"x","n":1}"#]),
        [r#"{"to":"[email]","pin":"[redacted]","n":1} n=1 p=[redacted] to=[email]"#]
    );
}
