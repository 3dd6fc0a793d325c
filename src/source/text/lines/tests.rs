use proptest::prelude::*;

use super::{Cut, Encoding, LinePosition, LineRules, LineSplitter, Refusal, TextState};
use crate::base::tagged;
use crate::fields::{CSV_COLUMNS, Dialect};
use crate::source::text::OnUndecodable;
use crate::source::text::csv::Csv;
use crate::source::text::multiline::Multiline;

type Split = (Vec<(u64, Vec<u8>)>, Vec<(u64, Refusal)>, LinePosition);

/// With `forgets`, the buffer is dropped whenever the splitter has moved, as `taildir` does.
fn split(text: &[u8], rules: &LineRules, joins: bool, step: usize, forgets: bool) -> Split {
    let multiline = (joins && rules.csv.is_none()).then(|| Multiline::Start("^S".parse().unwrap()));
    let mut splitter = LineSplitter::new(LineRules {
        multiline,
        offset_header: Some("at".into()),
        ..rules.clone()
    });
    let mut events = Vec::new();
    let mut refused = Vec::new();
    loop {
        let before = splitter.position();
        let mut rest = &text[splitter.read_offset() as usize..];
        let is_end = splitter.fill(&mut rest, step).unwrap() < step;
        let lines = splitter.take(is_end);
        events.extend(lines.batch.iter().map(|event| {
            let offset = str::from_utf8(event.header("at").unwrap()).unwrap();
            (offset.parse().unwrap(), event.body.to_vec())
        }));
        refused.extend(lines.refused);
        if is_end {
            return (events, refused, splitter.position());
        }
        if forgets && splitter.position() != before {
            let state = tagged::decode(&tagged::encode(splitter.state()).unwrap()).unwrap();
            splitter.resume(rules.encoding, state, splitter.position(), splitter.skipped_to());
        }
    }
}

/// With any mix of line ends, or with CR alone.
fn text() -> impl Strategy<Value = Vec<u8>> {
    let of = |bytes: &'static [u8]| prop::collection::vec(prop::sample::select(bytes), 0..120);
    prop_oneof![of(b"Saaa \r\n\n"), of(b"Saa,,\"\" \r\n\n"), of(b"Saaa,\" \r\r")]
}

fn rules() -> impl Strategy<Value = LineRules> {
    (1..30usize, any::<[bool; 5]>(), 0..3u64).prop_map(
        |(max_line, [keep_cr, skips, is_csv, has_header, keeps_long_lines], skip_lines)| {
            LineRules {
                max_line,
                keeps_long_lines,
                csv: is_csv.then(|| csv(has_header)),
                keep_cr: keep_cr && !is_csv,
                may_end_in_cr: !keep_cr || is_csv,
                skip_blank_lines: skips,
                skip_lines,
                ..LineRules::default()
            }
        },
    )
}

fn csv(has_header: bool) -> Csv {
    Csv {
        dialect: Dialect::new(&Default::default(), Some(true), true),
        has_header,
        trusts_first_row: false,
    }
}

fn file_rules(csv: Option<Csv>) -> LineRules {
    let line_header = Some("line".into());
    LineRules { max_line: 1 << 20, csv, may_end_in_cr: true, line_header, ..LineRules::default() }
}

/// Each event as `line:body`, then its header row in brackets and its rejection.
fn shown(splitter: &mut LineSplitter, mut more: &[u8], cut: Cut) -> Vec<String> {
    let len = more.len();
    splitter.fill(&mut more, len).unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let batch = splitter.cut(cut).batch;
    let events = batch.iter().map(|event| {
        let line = event.header("line").map(text).unwrap_or_default();
        let names = event.header(CSV_COLUMNS).map(|row| format!(" [{}]", text(row)));
        let reason = event.rejected.map(|reason| format!(" !{reason}"));
        format!("{line}:{}{}", text(event.body), reason.or(names).unwrap_or_default())
    });
    events.collect()
}

fn shown_whole(rules: LineRules, text: &str) -> Vec<String> {
    shown(&mut LineSplitter::new(rules), text.as_bytes(), Cut::End)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, ..crate::testing::seeded() })]

    #[test]
    fn any_chunking_gives_the_same_events_and_positions(
        text in text(), rules in rules(), joins: bool, step in 1..40usize, forgets: bool,
    ) {
        let whole = split(&text, &rules, joins, text.len() + 1, false);
        prop_assert_eq!((whole.2.offset, whole.2.crc), (text.len() as u64, crate::base::checksum::of(&text)));
        prop_assert_eq!(split(&text, &rules, joins, step, forgets), whole);
    }

    #[test]
    fn utf_16_gives_what_utf_8_gives(
        text in text(), rules in rules(), joins: bool, step in 1..40usize, is_big_endian: bool,
    ) {
        let units = std::iter::once(0xFEFF).chain(text.iter().map(|&byte| u16::from(byte)));
        let to_bytes = if is_big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
        let wide: Vec<_> = units.flat_map(to_bytes).collect();
        let (events, refused, _) = split(&text, &rules, joins, text.len() + 1, false);
        let moved = events.into_iter().map(|(offset, body)| (2 + 2 * offset, body)).collect();
        let found = split(&wide, &rules, joins, step, true);
        prop_assert_eq!((found.0, found.1), (moved, refused));
    }

    /// After a crash a batch must end where another channel stands, and the rest starts there.
    #[test]
    fn a_stop_at_any_cursor_gives_the_same_events(
        text in text(), rules in rules(), step in 1..40usize, keeps_state: bool,
    ) {
        let rules = LineRules { line_header: Some("line".into()), ..rules };
        let whole = shown(&mut LineSplitter::new(rules.clone()), &text, Cut::End);
        let mut first = LineSplitter::new(rules.clone());
let mut before = Vec::new();
        for chunk in text.chunks(step) {
            before.extend(shown(&mut first, chunk, Cut::Flowing));
            let position = first.position();
            let (head, rest) = text.split_at(position.offset as usize);
            let mut next = LineSplitter::new(rules.clone());
            prop_assert_eq!(&shown(&mut next, head, Cut::End), &before);

            let kept = if keeps_state { first.state().clone() } else { TextState::default() };
            let open = || Ok(Box::new(std::io::Cursor::new(text.clone())) as _);
            let state = next.recall(rules.encoding, &kept, position.offset, open).unwrap();
            next.resume(rules.encoding, state, position, None);
            prop_assert_eq!(&[before.clone(), shown(&mut next, rest, Cut::End)].concat(), &whole);
        }
    }

    #[test]
    fn rows_that_are_written_as_csv_come_back_whole(
        rows in prop::collection::vec(prop::collection::vec("x[a,\" \né]{0,6}", 1..4), 0..8),
        end in prop::sample::select(vec!["\n", "\r\n", "\r"]),
        step in 1..40usize,
    ) {
        let line = |row: &Vec<String>| {
            let quoted = row.iter().map(|value| format!("\"{}\"", value.replace('"', "\"\"")));
            quoted.collect::<Vec<_>>().join(",")
        };
        let lines: Vec<_> = rows.iter().map(line).collect();
        let text = format!("id\n{}", lines.join("\n")).replace('\n', end);
        let (events, ..) = split(text.as_bytes(), &file_rules(Some(csv(true))), false, step, true);
        let bodies = events.into_iter().map(|(_, body)| String::from_utf8(body).unwrap());
        prop_assert_eq!(bodies.collect::<Vec<_>>(), lines);
    }

    #[test]
    fn the_fast_path_agrees_with_going_line_by_line(text in text(), rules in rules(), step in 1..40usize) {
        let mut splitter = LineSplitter::new(rules.clone());
let mut bodies = Vec::new();
        for chunk in text.chunks(step).chain([&[][..]]) {
            splitter.fill(&mut &*chunk, step).unwrap();
            bodies.extend(splitter.take(chunk.is_empty()).batch.iter().map(|event| event.body.to_vec()));
        }
        let (events, _, position) = split(&text, &rules, false, step, false);
        prop_assert_eq!(bodies, events.into_iter().map(|(_, body)| body).collect::<Vec<_>>());
        prop_assert_eq!(splitter.position(), position);
    }
}

#[test]
fn lines_join_the_start_before_them_up_to_max_line() {
    let rules = LineRules { max_line: 10, ..LineRules::default() };
    let (events, refused, _) =
        split(b" lead\nS1\r\n a\r\nS2\n bbbb\n cccc\nS3", &rules, true, 4, false);
    let expected = [(0, " lead"), (6, "S1\n a"), (14, "S2\n bbbb"), (23, " cccc"), (29, "S3")];
    assert_eq!(events, expected.map(|(at, body)| (at, body.as_bytes().to_vec())));
    assert_eq!(refused, []);
}

#[test]
fn a_utf_16_character_with_a_newline_byte_ends_no_line() {
    let text: Vec<_> =
        "\u{FEFF}上\u{0A00}\u{0100}\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let lines = LineSplitter::split_whole(LineRules { max_line: 9, ..LineRules::default() }, &text);
    assert_eq!(lines.batch.data, "上\u{0A00}\u{0100}\n");
}

#[test]
fn an_undecodable_line_is_rejected_refused_or_replaced() {
    let split = |on_undecodable| {
        let encoding = Encoding::Named(encoding_rs::UTF_8);
        let rules = LineRules { max_line: 9, encoding, on_undecodable, ..LineRules::default() };
        let lines = LineSplitter::split_whole(rules, b"caf\xe9\nok\n");
        let events =
            lines.batch.iter().map(|event| (event.body.to_vec(), event.rejected.is_some()));
        (events.collect::<Vec<_>>(), lines.refused)
    };
    let ok = || (b"ok".to_vec(), false);
    assert_eq!(split(OnUndecodable::Reject), (vec![(b"caf\xe9".to_vec(), true), ok()], vec![]));
    assert_eq!(split(OnUndecodable::Refuse), (vec![ok()], vec![(1, Refusal::Undecodable)]));
    assert_eq!(split(OnUndecodable::Replace), (vec![("caf\u{FFFD}".into(), false), ok()], vec![]));
}

#[test]
fn a_cr_ends_lines_only_in_a_text_that_starts_so() {
    for (text, expected) in [
        ("a\rb\r\rc", &["1:a", "2:b", "3:", "4:c"][..]),
        ("10%\r20%\nb\rc\n", &["1:10%\r20%", "2:b\rc"]),
        ("a\r\r\nb\n", &["1:a\r", "2:b"]),
    ] {
        assert_eq!(shown_whole(file_rules(None), text), expected, "{text:?}");
    }
    let long = "row\r".repeat(3000) + "a\r\nb\nc";
    for step in [1, 7, 4099, long.len()] {
        let (events, ..) = split(long.as_bytes(), &file_rules(None), false, step, true);
        assert_eq!((events.len(), &events[3001].1[..]), (3003, &b"b"[..]));
    }
}

#[test]
fn a_growing_file_gives_each_line_once_it_has_ended() {
    let mut old_mac = LineSplitter::new(file_rules(None));
    assert_eq!(shown(&mut old_mac, b"a\rb\r", Cut::Paused), ["1:a", "2:b"]);
    let mut windows = LineSplitter::new(file_rules(Some(csv(true))));
    for (more, expected, open_quote_line) in [
        ("id\r", &[][..], None),
        ("\n1\r\n\"2\r\n", &["2:1 [id]"], Some(3)),
        ("b\"\r", &[], Some(3)),
        ("\n", &["3:\"2\nb\" [id]"], None),
    ] {
        assert_eq!(shown(&mut windows, more.as_bytes(), Cut::Paused), expected);
        assert_eq!(windows.open_quote_line(), open_quote_line);
    }
}

#[test]
fn csv_passes_over_titles_empty_rows_and_repeats_of_the_header_row() {
    let rules = LineRules { skip_lines: 1, ..file_rules(Some(csv(true))) };
    let text = "\"Sales\n,\na,b\n1,\"x\n\ny\"\n\n , \na,b\n2,5\" disk";
    assert_eq!(shown_whole(rules, text), ["4:1,\"x\n\ny\" [a,b]", "10:2,5\" disk [a,b]"]);
}

#[test]
fn a_stray_quote_spoils_only_its_line() {
    let rules = || file_rules(Some(csv(false)));
    assert_eq!(shown_whole(rules(), "\"a\nb\n"), ["1:\"a !bad_quoting", "2:b"]);
    assert_eq!(shown_whole(rules(), "\"a\nb\n\"c\""), ["1:\"a !bad_quoting", "2:b", "3:\"c\""]);
    let text = format!("\"a\n{}", "b\n".repeat(1000));
    let mut growing = LineSplitter::new(rules());
    let events = shown(&mut growing, text.as_bytes(), Cut::Flowing);
    assert_eq!((events.len(), &*events[0]), (1001, "1:\"a !bad_quoting"));
}

#[test]
fn no_row_of_data_stands_in_for_a_header_row_that_cannot_be_read() {
    for header_row in ["\"a,b".into(), "a".repeat(65 << 10), "a".repeat(2 << 20)] {
        let events = shown_whole(file_rules(Some(csv(true))), &format!("{header_row}\n1,2\n"));
        assert_eq!(events.last().unwrap(), "2:1,2 []");
    }
}

#[test]
fn the_start_of_a_long_line_is_kept_in_whole_characters() {
    let rules = LineRules { max_line: 4, keeps_long_lines: true, ..LineRules::default() };
    for step in [1, 5, 100] {
        let (events, refused, _) = split("a\nbcdéfghij\nk".as_bytes(), &rules, false, step, true);
        assert_eq!(events, [(0, "a"), (2, "bcd"), (13, "k")].map(|(at, body)| (at, body.into())));
        assert_eq!(refused, [(2, Refusal::TooLong)]);
    }
}

#[test]
fn a_text_in_utf_32_is_refused_whole() {
    for to_bytes in [u32::to_le_bytes, u32::to_be_bytes] {
        let text: Vec<_> = "\u{FEFF}a\nb\n".chars().map(u32::from).flat_map(to_bytes).collect();
        for step in [1, 2, 3, 100] {
            let (events, refused, end) = split(&text, &file_rules(None), false, step, true);
            assert_eq!((events, refused, end.offset), (vec![], vec![(1, Refusal::Utf32)], 20));
        }
    }
}

#[test]
fn a_new_generation_without_a_header_row_has_the_earlier_names_or_is_rejected() {
    for (text, expected) in [
        ("1,x\n2,y\n", &["1:1,x [id,name]", "2:2,y [id,name]"][..]),
        ("1,name\n", &["1:1,name [id,name]"]),
        ("Name,id\nx,1\n", &["2:x,1 [Name,id]"]),
        ("id,title\n1,x\n", &["2:1,x [id,title]"]),
        ("a,b,c\n1,2,3\n", &["2:1,2,3 [a,b,c]"]),
        ("a,b\nc,d\n", &["1:a,b !no_header_row", "2:c,d !no_header_row"]),
        ("1,2,3\n", &["1:1,2,3 !no_header_row"]),
    ] {
        let mut splitter = LineSplitter::new(file_rules(Some(csv(true))));
        let mut state = TextState::default();
        state.inherit_column_names("id,name".into());
        splitter.resume(Encoding::ByBom, state, LinePosition::default(), None);
        assert_eq!(shown(&mut splitter, text.as_bytes(), Cut::End), expected);
    }
}

#[test]
fn an_implied_rule_adds_lines_only_to_a_line_that_starts_an_event() {
    let mut rules = file_rules(None);
    assert!(rules.imply_multiline("^S".parse().unwrap()));
    assert_eq!(shown_whole(rules, "a\nb\nS1\nc\nS2"), ["1:a", "2:b", "3:S1\nc", "5:S2"]);
}

#[test]
fn a_line_with_a_bom_starts_an_event_and_keeps_its_bytes() {
    let mut rules = file_rules(None);
    assert!(rules.imply_multiline("^S".parse().unwrap()));
    assert_eq!(shown_whole(rules, "S1\n\u{FEFF}S2\na"), ["1:S1", "2:\u{FEFF}S2\na"]);
}

#[test]
fn a_first_row_with_a_number_or_a_date_names_no_columns() {
    let last =
        |rules: LineRules, row: &str| shown_whole(rules, &format!("{row}\nx,y\n")).pop().unwrap();
    let data =
        ["1,bob", "bob,-2.50", "bob,2024-03-05", "5/Mar/2024:10:00,a", "a,10:00", "a,2023,7"];
    for row in data {
        assert_eq!(last(file_rules(Some(csv(true))), row), "2:x,y !no_header_row", "{row}");
        let trusting = Csv { trusts_first_row: true, ..csv(true) };
        assert_eq!(last(file_rules(Some(trusting)), row), format!("2:x,y [{row}]"));
    }
    for row in ["2fa,q1,18-24", "country,2023,2024", "id,1/22/20,1/23/20,1/24/20"] {
        assert_eq!(last(file_rules(Some(csv(true))), row), format!("2:x,y [{row}]"));
    }
}

#[test]
fn w3c_rows_have_the_latest_names_wherever_reading_resumes() {
    let text = "a b\n#Version: 1.0\r\n#Fields: date time cs(User-Agent) sc-status \r\n\
                2024-03-05 10:00:00 \"a+b\\ 000\r\n2024-03-05\t10:00:00.5\ta b\t-\n\ncut\n\
                #Fields: x time-taken y\n\"a \"\"b\"\"\" 0.010 \"\"\n\
                #Time Format: Local\n#Fields: date,time\n2024-03-05,10:00:00\n";
    let expected = [
        "1:a b !no_header_row",
        r#"4:{"date":"2024-03-05","time":"10:00:00","cs(User-Agent)":"\"a+b\\","sc-status":0,"timestamp":"2024-03-05T10:00:00Z"}"#,
        r#"5:{"date":"2024-03-05","time":"10:00:00.5","cs(User-Agent)":"a b","sc-status":null,"timestamp":"2024-03-05T10:00:00.5Z"}"#,
        "7:cut !column_count",
        r#"9:{"x":"a \"b\"","time-taken":0.010,"y":""}"#,
        r#"12:{"date":"2024-03-05","time":"10:00:00"}"#,
    ];
    let rules = LineRules { is_w3c: true, ..file_rules(None) };
    for (end, _) in text.match_indices('\n') {
        let (head, rest) = text.as_bytes().split_at(end + 1);
        let mut first = LineSplitter::new(rules.clone());
        let before = shown(&mut first, head, Cut::Paused);
        let stored = tagged::decode(&tagged::encode(first.state()).unwrap()).unwrap();
        for kept in [stored, TextState::default()] {
            let mut next = LineSplitter::new(rules.clone());
            let open = || Ok(Box::new(text.as_bytes()) as _);
            let state = next.recall(rules.encoding, &kept, head.len() as u64, open).unwrap();
            next.resume(rules.encoding, state, first.position(), None);
            assert_eq!([before.clone(), shown(&mut next, rest, Cut::End)].concat(), expected);
        }
    }
}
