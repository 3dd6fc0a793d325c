//! Conditions, and the interceptors that change fields.

use super::*;

const FILE: &str = "{ type = 'static', key = 'file', value = '/log/shop/a.log' }";

#[test]
fn fields_are_set_renamed_and_removed_and_the_rest_keeps_its_bytes() {
    let list = format!(
        r#"{FILE}, {{ type = 'rename', fields = {{ msg = 'log.text', 'tags[0]' = 'tag' }} }},
           {{ type = 'remove_field', names = ['user.pin', 'absent'] }},
           {{ type = 'set', fields = {{ user.n = 2, from = '"%{{file}}%%{{', list = [true] }} }},
           {{ type = 'json', headers = {{ last = 'tags[-1]', text = 'log.text' }} }},
           {{ type = 'remove_header', names = 'file' }}"#
    );
    let line = r#"{"n": 1.10, "msg":"\u00e9", "tags":["a","b"], "user":{"pin":1,"id":2,"pin":3}}"#;
    assert_eq!(
        run(&list, &[line, r#"{"user":1}"#, "text", "[]"]),
        [
            r#"{"n": 1.10, "tags":["b"], "user":{"id":2,"n":2},"log":{"text":"\u00e9"},"tag":"a","from":"\"/log/shop/a.log%{","list":[true]} last=b text=é"#,
            "[withheld] !bad_field",
            "[withheld] !not_json",
            "[withheld] !bad_field"
        ]
    );
}

#[test]
fn renames_happen_at_once_and_set_can_keep_what_is_there() {
    let swap = "{ type = 'rename', fields = { a = 'b', b = 'a' } }";
    assert_eq!(run(swap, &[r#"{"a":1,"b":2}"#]), [r#"{"b":1,"a":2}"#]);
    let set =
        "{ type = 'set', fields = { a = 0 }, headers = { k = 'v' }, preserve_existing = true }";
    assert_eq!(run(set, &[r#"{"a":1}"#, r#"{"a":null}"#]), [r#"{"a":1} k=v"#, r#"{"a":0} k=v"#]);
    assert_eq!(run("{ type = 'set', headers = { k = '%{x}' } }", &["a"]), ["a !missing_header"]);
    let list = format!(
        "{FILE}, {{ type = 'rename', headers = {{ file = 'path' }}, when = {{ equals = 'a' }} }}"
    );
    assert_eq!(run(&list, &["a", "b"]), ["a path=/log/shop/a.log", "b file=/log/shop/a.log"]);
}

#[test]
fn conditions_choose_by_field_header_or_body() {
    let lines = [r#"{"s":200,"l":"info"}"#, r#"{"s":"503","l":"warn"}"#, r#"{"s":null}"#];
    for (condition, kept) in [
        ("when = { field = 's', equals = 200 }", &[1, 2][..]),
        ("when = { field = 'l', equals = ['info', 'warn'] }", &[2]),
        ("unless = { field = 's', at_least = 500, below = 600 }", &[1]),
        ("when = { field = 's', below = 200 }", &[0, 1, 2]),
        ("unless = { field = 's' }", &[0, 1]),
        ("when = [{ matches = 's' }, { field = 'l', matches = '^w' }]", &[0, 2]),
        ("when = { field = 's' }, unless = { field = 'l', equals = 'info' }", &[0, 2]),
        ("when = { header = 'absent' }", &[0, 1, 2]),
    ] {
        let expected: Vec<_> = kept.iter().map(|index| lines[*index]).collect();
        assert_eq!(
            run(&format!("{{ type = 'drop', {condition} }}"), &lines),
            expected,
            "{condition}"
        );
    }
    assert_eq!(run("{ type = 'drop', unless = { field = 's' } }", &["text"]), ["text !not_json"]);
    let guarded = r"{ type = 'drop', when = [{ matches = '^\{' }, { field = 's' }] }";
    assert_eq!(run(guarded, &["text", lines[0]]), ["text"]);
}

#[test]
fn an_interceptor_of_whole_batches_can_have_a_condition() {
    let list = "{ type = 'static', key = 'k', value = 'v', when = { field = 'a' } }, \
                { type = 'remove_header', names = 'k', when = { field = 'a', equals = 2 } }";
    assert_eq!(
        run(list, &[r#"{"a":1}"#, "{}", r#"{"a":2}"#, "x", r#"{"a":3}"#]),
        [r#"{"a":1} k=v"#, "{}", r#"{"a":2}"#, "x !not_json", r#"{"a":3} k=v"#]
    );
}

#[test]
fn readers_of_the_body_can_read_a_header_or_a_field() {
    let list = format!(
        "{FILE}, {{ type = 'regex_extractor', header = 'file', regex = '/log/(?<service>\\w+)' }}, \
         {{ type = 'search_replace', header = 'file', regex = '.*/' }}, \
         {{ type = 'regex_filter', field = 'm', regex = '^\\{{' }}, \
         {{ type = 'json', field = 'm', headers = {{ inner = 'i' }} }}, \
         {{ type = 'search_replace', field = 'm', regex = '\\d', replacement = '\"' }}"
    );
    assert_eq!(
        run(&list, &[r#"{"m":"{\"i\":7}","n":7}"#, r#"{"m":"x"}"#, "{}"]),
        [r#"{"m":"{\"i\":\"}","n":7} file=a.log inner=7 service=shop"#, "{} !missing_field"]
    );
    let masked = "{ type = 'json', required = 'id' }, \
                  { type = 'search_replace', field = 'm', regex = '\\d', replacement = '*' }";
    assert_eq!(
        run(masked, &[r#"{"m":"a1","n":2}"#, r#"{"m":"a1"#]),
        [r#"{"m":"a*","n":2} !missing_field"#, "[withheld] !not_json"]
    );
}

#[test]
fn a_condition_is_part_of_the_id() {
    let id =
        |keys: &str| parse(&format!("{{ type = 'json', {keys} }}")).unwrap()[0].id().to_owned();
    let ids = ["", "when = { field = 'a' }", "unless = { field = 'a' }"].map(id);
    assert!(ids[0] != ids[1] && ids[1] != ids[2] && ids.iter().all(|id| kind_of(id) == "json"));
}

#[test]
fn mistakes_are_explained() {
    for (keys, expected) in [
        ("'drop'", "would drop every event"),
        ("'drop', when = {}", "a test needs"),
        ("'drop', when = []", "list a test"),
        ("'drop', when = { feild = 'a' }", "did you mean `field`"),
        ("'json', wen = { field = 'a' }", "did you mean `when`"),
        ("'drop', when = { field = 'a', header = 'b' }", "not both"),
        ("'set', headers = { a = '%{b' }", "has no `}`"),
        ("'set', fields = { a = 2024-03-05 }", "in quotes"),
        ("'redact'", "hides nothing"),
        ("'redact', kinds = 'ip', hash_key = 'short'", "16 bytes"),
        ("'redact', kinds = 'ip', replacement = '\"'", "would break JSON"),
    ] {
        assert!(mistake(keys).contains(expected), "{}", mistake(keys));
    }
}

#[test]
fn a_broken_line_is_withheld_if_an_earlier_pattern_may_have_missed_its_value() {
    let copy = r#"{ type = 'regex_extractor', regex = 'pin":"(?<pin>\w+)' }"#;
    let lines = [r#"{"pin":"123456"}"#, r#"{"pin":"1234"#];
    for mask in [
        r"{ type = 'search_replace', regex = '\d{6}', replacement = 'x' }",
        r"{ type = 'redact', patterns = '\d{6}', replacement = 'x' }",
        r#"{ type = 'lua', script = 'function process(e) e.body = regex.replace(e.body, "123456", "x") return e end' }"#,
    ] {
        let list = format!("{mask}, {copy}, {{ type = 'json', required = 'id' }}");
        let batch = apply(&list, &lines, HeaderBuf::default(), &mut Pass::default());
        let pins: Vec<_> = batch.iter().map(|event| event.header("pin")).collect();
        // A script may have made the JSON of a line that was cut short.
        if mask.contains("'lua'") {
            assert_eq!(show(&batch), ["[withheld] !missing_field", "[withheld] !not_json"]);
            assert_eq!(pins, [None, None]);
        } else {
            assert_eq!(show(&batch), [r#"{"pin":"x"} !missing_field"#, "[withheld] !not_json"]);
            assert_eq!(pins, [Some(&b"x"[..]), None], "{mask}");
        }
        assert!(batch.iter().all(|event| !event.detail().contains("1234")), "{mask}");
    }
    // The columns that are dropped are gone from a short line too.
    let list = "{ type = 'columns', keep = [1] }, { type = 'json' }";
    assert_eq!(run(list, &["a,1234"]), ["a !not_json"]);
}

#[test]
fn a_condition_compares_integers_exactly() {
    for (limit, lower, not_lower) in [
        ("9007199254740993", "9007199254740992", "9007199254740993"),
        ("9007199254740996", "9007199254740995.9", "9007199254740996.1"),
        ("0", "-0.5", "-0.0"),
        ("-1", "-1.5", "-0.5"),
        ("1000", "9.9e2", "1e3"),
        ("0.1", "0", "0.1"),
    ] {
        let kept = |key: &str| {
            run(&format!("{{ type = 'drop', when = {{ {key} = {limit} }} }}"), &[lower, not_lower])
        };
        assert_eq!(kept("at_least"), [lower]);
        assert_eq!(kept("below"), [not_lower]);
    }
}

/// The expected values come from Python's `hashlib`, by the rule in the manual.
#[test]
fn a_sample_keeps_the_same_values_in_every_release() {
    let kept = |keys: &str, form: &str, count: usize| {
        let lines: Vec<_> = (0..count).map(|n| form.replace('N', &n.to_string())).collect();
        let lines: Vec<_> = lines.iter().map(String::as_str).collect();
        run(&format!("{{ type = 'sample', {keys} }}"), &lines)
    };
    assert_eq!(kept("percent = 25", "N", 20), ["8", "9", "13"]);
    assert_eq!(kept("percent = 25, salt = 'x'", "N", 20), ["5", "6", "8", "9", "13", "18"]);
    assert_eq!(kept("percent = 0.5", "N", 20_000).len(), 87);
    assert_eq!(kept("percent = 100", "N", 20).len(), 20);
    for (keys, form) in [
        ("field = 'id'", r#"{"id":N}"#),
        ("field = 'id'", r#"{"id":"N"}"#),
        ("column = 2", "a,N,b"),
        (r"regex = 'id=(\d+)'", "x id=N"),
    ] {
        let expected = ["8", "9", "13"].map(|n| form.replace('N', n));
        assert_eq!(kept(&format!("percent = 25, {keys}"), form, 20), expected);
    }
    assert_eq!(kept("percent = 25, field = 'id'", "{}", 1), ["{} !missing_field"]);
    for percent in ["0", "101", "nan"] {
        assert!(mistake(&format!("'sample', percent = {percent}")).contains("above 0"));
    }
}
