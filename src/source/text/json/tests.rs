use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Json, JsonOptions};
use crate::base::tagged;
use crate::source::text::{Cut, Encoding, LineRules, LineSplitter, Lines, TextState};

fn rules(array: Option<&str>, max_line: usize) -> LineRules {
    LineRules {
        json: Some(Json::from(JsonOptions { array: array.map(str::to_owned) })),
        max_line,
        keeps_long_lines: true,
        line_header: Some("line".into()),
        ..LineRules::default()
    }
}

/// Reads `more`, and shows each event as `line:body`, with its reason if it is rejected.
fn feed(splitter: &mut LineSplitter, mut more: &[u8], cut: Cut) -> Vec<String> {
    let len = more.len();
    splitter.fill(&mut more, len).unwrap();
    let Lines { batch, .. } = splitter.cut(cut);
    let events = batch.iter().map(|event| {
        let line = String::from_utf8_lossy(event.header("line").unwrap());
        let reason = event.rejected.map(|reason| format!(" !{reason}")).unwrap_or_default();
        format!("{line}:{}{reason}", String::from_utf8_lossy(event.body))
    });
    events.collect()
}

fn whole(rules: &LineRules, text: impl AsRef<[u8]>) -> Vec<String> {
    feed(&mut LineSplitter::new(rules.clone()), text.as_ref(), Cut::End)
}

fn value() -> impl Strategy<Value = Value> {
    let text = "[a\"\\\\{}\\[\\],: \n表é]{0,6}";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(Value::from),
        text.prop_map(Value::from)
    ];
    leaf.prop_recursive(3, 12, 3, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((text, inner), 0..3).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, ..crate::testing::seeded() })]

    #[test]
    fn valid_json_gives_its_elements_in_any_layout(
        values in prop::collection::vec(value(), 0..5), shape in 0..3, layout in 0..3, is_wide: bool,
    ) {
        let write = |value: &Value| match layout {
            0 => value.to_string(),
            1 => format!("{value:#}\n").replace('\n', "\r\n"),
            _ => format!("{value:#}").lines().map(|line| format!("{}\n", line.trim())).collect(),
        };
        let objects: Vec<_> = values.iter().map(|value| json!({ "a": value })).collect();
        let envelope = json!({ "A": { "R": [1] }, "R": values, "z": [{ "R": [2] }] });
        let (text, key, expected) = match shape {
            0 => (write(&json!(values)), None, values.clone()),
            1 => (objects.iter().map(write).collect(), None, objects),
            _ => (write(&envelope).repeat(2), Some("R"), [&values[..], &values[..]].concat()),
        };
        let wide = || format!("\u{FEFF}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect();
        let bytes: Vec<u8> = if is_wide { wide() } else { text.clone().into() };
        let mut splitter = LineSplitter::new(rules(key, 1 << 20));
        let events = feed(&mut splitter, &bytes, Cut::End);
        let parse = |event: &String| serde_json::from_str(event.split_once(':').unwrap().1).expect(event);
        prop_assert_eq!(&events.iter().map(parse).collect::<Vec<Value>>(), &expected);
        prop_assert!(events.iter().all(|event| !event.contains(['\n', '\r'])));
        prop_assert!(!splitter.state().is_cut_short());
        prop_assert_eq!(splitter.state().count_lines(0), expected.len() as u64);
    }

    /// After a crash a batch must end where another channel stands, and the rest starts there.
    #[test]
    fn a_stop_at_any_cursor_of_any_text_gives_the_same_events(
        pieces in prop::collection::vec(prop::sample::select(&[
            "{", "}", "[", "]", ",", "\n", " ", "\"", "\\", "1", "\"R\":", r#"{"R":["#, r#"{"a":1}"#,
            r#"{"a":"b"},"#, "]}", "\u{FEFF}",
        ][..]), 0..30),
        has_key: bool, max_line in 5..40usize, step in 1..9usize, keeps_state: bool,
    ) {
        let text = pieces.concat().into_bytes();
        let rules = rules(has_key.then_some("R"), max_line);
        let all = whole(&rules, &text);
        let mut first = LineSplitter::new(rules.clone());
        let mut before = Vec::new();
        for chunk in text.chunks(step) {
            before.extend(feed(&mut first, chunk, Cut::Flowing));
            let position = first.position();
            prop_assert!(first.read_offset() - position.offset <= max_line as u64);
            let (head, rest) = text.split_at(position.offset as usize);
            let mut lagging = LineSplitter::new(rules.clone());
            prop_assert_eq!(&feed(&mut lagging, head, Cut::End), &before);
            prop_assert_eq!(&[before.clone(), feed(&mut lagging, rest, Cut::End)].concat(), &all);

            let stored = tagged::decode(&tagged::encode(first.state()).unwrap()).unwrap();
            let kept = if keeps_state { stored } else { TextState::default() };
            let mut next = LineSplitter::new(rules.clone());
            let open = || Ok(Box::new(std::io::Cursor::new(text.clone())) as _);
            let state = next.recall(rules.encoding, &kept, position.offset, open).unwrap();
            next.resume(rules.encoding, state, position, None);
            prop_assert_eq!(&[before.clone(), feed(&mut next, rest, Cut::End)].concat(), &all);
        }
    }
}

#[test]
fn values_keep_their_bytes() {
    let text = "[\n {\n  \"n\": 13088165645273925489,\n  \"x\": 1.10e999\n }, \"a  \\ud83d\"\n]";
    let expected = [r#"2:{"n": 13088165645273925489,"x": 1.10e999}"#, r#"5:"a  \ud83d""#];
    assert_eq!(whole(&rules(None, 99), text), expected);
}

#[test]
fn a_broken_element_spoils_no_other() {
    let broken = [
        r#"{"a":tru}"#,
        r#"{"a":1,}"#,
        r#"{"a":1"#,
        r#"{"a":[1}"#,
        r#"{"a":1]}"#,
        r#"{"a":"say "hi" twice"}"#,
        r#"{"a":[{"b":1,{"b":2}]}"#,
        "{\"a\":\"two\nlines\"}",
        "oops",
    ];
    for element in broken {
        for text in [
            format!(r#"[{{"x":1}},{element},{{"x":2}}]"#),
            format!("{{\"x\":1}}\n{element}\n{{\"x\":2}}\n"),
        ] {
            let events = whole(&rules(None, 99), &text);
            let [first, bad, last] = &events[..] else { panic!("{text}: {events:?}") };
            assert!(first == r#"1:{"x":1}"# && last.ends_with(r#":{"x":2}"#), "{events:?}");
            assert!(bad.contains(element) && bad.ends_with(" !not_json"), "{events:?}");
        }
    }
    let events = whole(&rules(None, 99), "{\"a\":\"cu\n{\"x\":2}");
    assert_eq!(events, [r#"1:{"a":"cu !not_json"#, r#"2:{"x":2}"#]);
}

#[test]
fn a_cut_element_is_rejected_and_so_is_its_rest_if_the_file_grows() {
    let mut splitter = LineSplitter::new(rules(None, 99));
    assert_eq!(feed(&mut splitter, b"[1,\n{\"a\":[", Cut::Paused), ["1:1"]);
    assert_eq!(feed(&mut splitter, b"", Cut::End), [r#"2:{"a":[ !not_json"#]);
    assert_eq!(feed(&mut splitter, b"{}]},25", Cut::End), ["2:{}]} !not_json", "2:25 !not_json"]);
    assert!(splitter.state().is_cut_short());
}

#[test]
fn a_long_element_is_passed_over_with_all_that_it_holds() {
    let events = whole(&rules(None, 8), r#"[{"a":[{"b":"]}"},{"b":2}]},{"c":3}]"#);
    assert_eq!(events, [r#"1:{"a":[{" !line_too_long"#, r#"1:{"c":3}"#]);
}

#[test]
fn nothing_is_dropped_silently_around_the_array() {
    let text = "{\"r\":[1]}\n[2]\n{\"R\":[3],\"R\":[4]}\n{\"R\":[5]],{\"a\":6}]}";
    let expected = [
        r#"1:{"r":[1]} !missing_field"#,
        "2:[2] !missing_field",
        "3:3",
        "3:4",
        "4:5",
        r#"4:],{"a":6}]} !not_json"#,
    ];
    assert_eq!(whole(&rules(Some("R"), 99), text), expected);
}

#[test]
fn the_second_byte_of_a_character_is_no_backslash() {
    let (bytes, ..) = encoding_rs::SHIFT_JIS.encode(r#"["表","ｱ"]"#);
    let rules = LineRules { encoding: Encoding::Named(encoding_rs::SHIFT_JIS), ..rules(None, 99) };
    assert_eq!(whole(&rules, bytes), [r#"1:"表""#, r#"1:"ｱ""#]);
}
