//! The many forms in which a name and its value can stand in a line.

use serde_json::json;

use super::*;

fn redacted(keys: &str, line: &str) -> String {
    run(&format!("{{ type = 'redact', {keys} }}"), &[line]).concat()
}

#[test]
fn a_value_is_hidden_in_each_form_as_text_and_within_json() {
    let mut leaks = Vec::new();
    for record in [
        "\x1b[36mpassword=\x1b[0mZQ",
        "\x1b[1;36mpassword\x1b[0m=\x1b[35mZQ\x1b[0m",
        "\x1b[34;1m\"password\"\x1b[0m\x1b[1;39m: \x1b[0;32m\"ZQ\"",
        "#033[36mpassword#033[0m=ZQ",
        "GET / HTTP/1.1#015#012Password: Bearer ZQ",
        r"x\012password=ZQ",
        "java -Dpassword=ZQ",
        "user\tbob\tpassword\tZQ",
        "\"password\"\t\"ZQ\"",
        r"password\tZQ",
        "password#011ZQ",
        "postgres://bob:ZQ@db:5432/shop",
        "redis://:12ZQ@db",
        "amqp://bob@tenant:a@b/ZQ@db",
        r"https:\/\/bob:ZQ@db",
        "/in?next=https%3A%2F%2Fbob%3AZQ%40db",
        "a^Mpassword=ZQ",
        "(Password,Bearer ZQ)",
        "[mysql, --password, ZQ]",
        r#"{password,<<"ZQ">>}"#,
        r#"{:password "ZQ", :n 1}"#,
        r#"{"op":"replace","path":"/password","value":"ZQ"}"#,
        r#"{"field":"password","rejectedValue":"ZQ"}"#,
        r#"{"headers":[["host","a"],["password","Bearer ZQ"]]}"#,
        r#"{"headers":[{"value":"ZQ","name":"Password"}]}"#,
        r#"{"name":"password","type":"s","value":"ZQ"}"#,
        r#"[{"ParameterValue":"ZQ","ParameterKey":"password"},{"ParameterValue":"a"}]"#,
        r#"{"args":["mysql","--password","ZQ"]}"#,
        "['mysql', '--password', 'ZQ']",
        r#"<input value="ZQ" name="password"><input value="a">"#,
        "<property><name>password</name><value>ZQ</value></property>",
        "Header(name=Password, value=Bearer ZQ)",
        "[{Key:password Value:ZQ}]",
        r#"[[:user, "bob"], [:password, "ZQ"]]"#,
        "{ rawHeaders: [ 'Host', 'a', 'Password', 'ZQ' ] }",
        "Content-Disposition: form-data; name=\"password\"\r\n\r\nZQ",
        "{'HTTP_X_API_KEY': 'ZQ'}",
        r#"{"apiKey":"ZQ","X-Api-Key":"ZQ","arg_password":"ZQ","password_1":"ZQ"}"#,
    ] {
        for line in
            [record.to_owned(), format!("got {record}"), json!({ "log": record }).to_string()]
        {
            let shown = redacted("keys = ['password', 'api_key']", &line);
            if shown.contains("ZQ") || !shown.contains("[redacted]") {
                leaks.push(shown);
            }
        }
    }
    assert!(leaks.is_empty(), "{leaks:#?}");
}

#[test]
fn other_names_and_pairs_keep_their_values() {
    for line in [
        r#"{"spin":"a","db_pin":"b","list":["wrong pin","c"],"pair":{"name":"n","value":"d"}}"#,
        "enter your pin, then the value: 5",
        "ampin=1 12pin=2 IDpin=3",
    ] {
        assert_eq!(redacted("keys = 'pin'", line), line);
    }
}

#[test]
fn only_the_password_of_a_url_is_hidden() {
    for (line, expected) in [
        ("to postgres://bob:pw@db:5432/shop now", "to postgres://bob:*@db:5432/shop now"),
        ("ftp://bob:1234@db", "ftp://bob:*@db"),
    ] {
        assert_eq!(redacted("keys = 'password', replacement = '*'", line), expected);
        assert_eq!(redacted("keys = 'pin'", line), line);
    }
    for line in [
        "http://db:80/?to=a@b.c http://[::1]:80/@bob https://db/a:b@c ssh://git@db:22/a",
        "GET\t/reset/password\t200",
        "http://shop,10:30:01,9.50,bob@a.example",
        "http://shop|10:30:01|9.50|bob@a.example",
        "http://shop:8080|9.50|bob@a.example",
    ] {
        assert_eq!(redacted("keys = 'password'", line), line);
    }
}

#[test]
fn a_name_in_json_may_end_in_a_space_or_a_colon() {
    assert_eq!(
        redacted("keys = 'pin', replacement = '*'", r#"{"pin ":1,"pin:":2}"#),
        r#"{"pin ":"*","pin:":"*"}"#
    );
}

#[test]
fn a_column_is_found_by_any_spelling_and_past_an_escaped_quote() {
    let mut common = HeaderBuf::default();
    common.set("csv.delimiter", b",");
    common.set("csv.columns", b"id,Card No,First-Name");
    let list = "{ type = 'redact', keys = ['card_no', 'firstname'], replacement = '*' }";
    let batch = apply(list, &["1,a,b"], common, &mut Pass::default());
    assert_eq!(batch.iter().next().unwrap().body, b"1,*,*");
    assert_eq!(redacted("columns = 2", r#"1,"a\",b",x"#), "1,[redacted]");
    assert_eq!(redacted("columns = 2", r#"1,"a\","b",x"#), r#"1,"[redacted]","b",x"#);
}

#[test]
fn a_value_has_one_hash_however_it_is_written() {
    let keys = "kinds = 'email', keys = 'user', hash_key = '0123456789abcdef'";
    for (plain, before, written, after) in [
        ("bob@x.com", "b'", "bob@x.com", "'"),
        ("bob@x.com", "N'", "bob@x.com", "'"),
        ("bob@x.com", "\x1b[1;31m", "bob@x.com", "\x1b[0m"),
        ("bob@x.com", r"\u001b[1m", "bob@x.com", ""),
        ("user=a b", "/?user=", "a+b", "&n=1"),
        ("user=josé", "{'user': '", r"jos\xe9", "'}"),
    ] {
        let hash = redacted(keys, plain).replace("user=", "");
        let shown = redacted(keys, &format!("{before}{written}{after}"));
        assert_eq!(shown, format!("{before}{hash}{after}"));
    }
}

#[test]
fn names_versions_and_ids_are_not_private() {
    let all = "kinds = ['card', 'email', 'ip']";
    for line in [
        "getty@tty1.service /img/logo@2x.png render@app.js:12:3 lodash@4.17.21.tgz",
        "Version=4.0.0.0 version 1.2.3.4 jackson-2.13.4.2.jar x[::2]",
        r#"{"appVersion":"1.2.3.4","id":4000000000000000006,"orderId":"4000000000000000006"}"#,
        "order_id=4000000000000000006",
    ] {
        assert_eq!(redacted(all, line), line);
    }
    for (line, expected) in [
        ("bob@x.com.png a#01210.0.0.1 a#0124012888888881881", "[email] a#012[ip] a#012[card]"),
        ("card_id=4000000000000000006 paid=4000000000000000006", "card_id=[card] paid=[card]"),
    ] {
        assert_eq!(redacted(all, line), expected);
    }
}
