//! Repeated keys and rejected events, through which a hidden value must not get out.

use super::*;

#[test]
fn a_repeated_logfmt_key_stays_one_field() {
    let logfmt = "{ type = 'logfmt' }";
    assert_eq!(
        run(logfmt, &["amount=5 total amount paid total", "a a=1 b=2 a=3 a"]),
        [r#"{"amount":"5","total":true,"paid":true}"#, r#"{"a":["1","3"],"b":"2"}"#]
    );
    for mask in [
        "'redact', keys = 'password'",
        "'remove_field', names = 'password'",
        "'set', fields = { password = 'x' }",
        r"'search_replace', field = 'password', regex = '^\w+$', replacement = 'x'",
    ] {
        let lines =
            ["password=hunter2 msg=bad password", "password=hunter2 msg=bad password=hunter3"];
        for shown in run(&format!("{logfmt}, {{ type = {mask} }}"), &lines) {
            assert!(shown.contains(r#""msg":"bad""#) && !shown.contains("hunter"), "{shown}");
        }
    }
}

#[test]
fn every_copy_of_a_repeated_json_key_is_changed() {
    assert_eq!(
        run(
            "{ type = 'set', fields = { pw = 'x' } }",
            &[r#"{"pw":"S","n":1,"p\u0077":"S","pw":"b"}"#]
        ),
        [r#"{"n":1,"pw":"x"}"#]
    );
    assert_eq!(
        run("{ type = 'set', fields = { u.pw = 0 } }", &[r#"{"u":{"pw":"S"},"u":{}}"#]),
        [r#"{"u":{},"u":{"pw":0}}"#]
    );
    let list = "{ type = 'search_replace', field = 'pw', regex = 'S', replacement = 'xx' }, \
                { type = 'remove_field', names = 'n' }";
    assert_eq!(
        run(list, &[r#"{"pw":"S","pw":"b"}"#, r#"{"pw":"S1","n":1,"pw":"S2","pw":null}"#]),
        [r#"{"pw":"xx","pw":"b"}"#, r#"{"pw":"xx1","pw":"xx2","pw":null}"#]
    );
}

/// Asserts that the line is rejected, and that neither its body nor its detail shows the `secret`.
fn assert_withheld(list: &str, line: &str, secret: &str) {
    let batch = apply(list, &[line], HeaderBuf::default(), &mut Pass::default());
    let event = batch.iter().next().unwrap();
    assert!(show(&batch)[0].starts_with("[withheld] !"), "{list}: {:?}", show(&batch));
    assert!(!event.detail().contains(secret), "{list}: {}", event.detail());
}

#[test]
fn a_later_pattern_that_finds_nothing_withholds_the_line() {
    let time = r"{ type = 'event_time', regex = '^(\S+)' }";
    let mask = r"type = 'search_replace', regex = '^(\d{4}-\S+) \S+', replacement = '$1 X'";
    let list = format!("{time}, {{ {mask} }}");
    assert_withheld(&list, "05/03/2024 SECRET ok", "SECRET");
    assert_eq!(run(&list, &["2024-99 SECRET ok"]), ["2024-99 X ok !bad_time"]);
    let list = format!(r"{time}, {{ type = 'redact', patterns = '^\d{{4}}-\S+ \S+' }}");
    assert_withheld(&list, "05/03/2024 SECRET ok", "SECRET");
    for condition in ["", ", when = { field = 'm' }"] {
        let list =
            format!("{{ type = 'event_time', field = 'm' }}, {{ {mask}, field = 'm'{condition} }}");
        assert_withheld(&list, r#"{"m":"05/03/2024 SECRET"}"#, "SECRET");
    }
}

#[test]
fn a_date_that_cannot_be_shortened_is_withheld() {
    for format in ["%Y", "%m-%d"] {
        let list =
            format!("{{ type = 'columns', time = {{ column = 2, output_format = '{format}' }} }}");
        assert_withheld(&list, "a,05.03.1985", "1985");
    }
}

#[test]
fn a_line_that_lacks_a_field_may_be_cut_within_a_masked_value() {
    let mask = r"{ type = 'search_replace', regex = '\d{16}', replacement = 'X' }";
    let field_mask = r"{ type = 'search_replace', field = 'card', regex = '\d{16}' }";
    let logfmt = "{ type = 'logfmt' }";
    let time = "{ type = 'event_time', field = 'time' }";
    for steps in [
        [mask, logfmt, time],
        [logfmt, mask, time],
        [logfmt, time, mask],
        [logfmt, field_mask, time],
    ] {
        assert_withheld(&steps.join(","), "old=4111111111111111 card=41111111111", "41111");
    }
}

#[test]
fn a_pattern_that_finds_nothing_beside_a_hit_withholds_the_line() {
    for other in ["kinds = 'ip', patterns = [", "patterns = ['10.0.0.1', "] {
        let list = format!(
            r"{{ type = 'event_time', regex = '^\S+' }}, {{ type = 'redact', {other}'^\d{{4}}-\S+ (\S+)'] }}"
        );
        assert_withheld(&list, "05/03/2024 SECRET 10.0.0.1", "SECRET");
        assert!(run(&list, &["2024-99 SECRET 10.0.0.1"])[0].starts_with("2024-99 [redacted] ["));
    }
}

#[test]
fn json_that_a_script_has_made_may_be_of_a_cut_line() {
    let list = r"{ type = 'lua', script = 'function process(e) return { body = json.encode({ m = e.body }) } end' },
        { type = 'search_replace', field = 'm', regex = '\d{16}' }, { type = 'json', required = 'time' }";
    assert_withheld(list, "card=41111111111", "41111");
}

#[test]
fn a_steps_id_has_no_checksum_of_its_secret_but_changes_with_it() {
    let step = |key: &str| {
        let keys = format!("{{ type = 'redact', keys = 'a', hash_key = '0123456789abcde{key}' }}");
        parse(&keys).unwrap().remove(0)
    };
    let as_written = serde_json::json!({ "keys": "a", "hash_key": "0123456789abcdef" });
    let checksum = super::super::chain::step::checksum_of(as_written);
    assert_eq!(step("f").stored_id(), format!("redact:{checksum}"));
    assert_ne!(step("f").id(), step("f").stored_id());
    assert_ne!(step("f").id(), step("g").id());
}
