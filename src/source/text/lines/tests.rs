use proptest::prelude::*;

use super::{Encoding, LinePosition, LineRules, LineSplitter, OnUndecodable, Refusal};
use crate::source::text::rules::Multiline;

type Split = (Vec<(u64, Vec<u8>)>, Vec<(u64, Refusal)>, LinePosition);

/// With `forgets`, the buffer is dropped whenever the splitter has moved, as `taildir` does.
fn split(text: &[u8], rules: &LineRules, joins: bool, step: usize, forgets: bool) -> Split {
    let multiline = joins.then(|| Multiline { start: "^S".parse().unwrap() });
    let mut splitter = LineSplitter::new(LineRules {
        multiline,
        offset_header: Some("at".into()),
        ..rules.clone()
    });
    let (mut events, mut refused) = (Vec::new(), Vec::new());
    loop {
        let (before, mut rest) = (splitter.position(), &text[splitter.read_offset() as usize..]);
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
            splitter.resume(
                rules.encoding.with_bom_of(text).0,
                splitter.position(),
                splitter.passed(),
            );
        }
    }
}

fn text() -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(prop::sample::select(&b"Saaa \r\n\n"[..]), 0..120)
}

fn rules() -> impl Strategy<Value = LineRules> {
    (1..30usize, any::<[bool; 2]>(), 0..3u64).prop_map(
        |(max_line, [keep_cr, skips], skip_lines)| LineRules {
            max_line,
            keep_cr,
            skip_blank_lines: skips,
            skip_lines,
            ..LineRules::default()
        },
    )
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

    #[test]
    fn the_fast_path_agrees_with_going_line_by_line(text in text(), rules in rules(), step in 1..40usize) {
        let (mut splitter, mut bodies) = (LineSplitter::new(rules.clone()), Vec::new());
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
