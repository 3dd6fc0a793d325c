use proptest::prelude::*;

use super::{LinePosition, LineRules, LineSplitter, Multiline, Refusal};

type Framed = (Vec<(u64, Vec<u8>)>, Vec<(u64, Refusal)>, LinePosition);

/// With `forgets`, the buffer is dropped whenever the splitter has moved, as `taildir` does.
fn frame(text: &[u8], rules: LineRules, joins: bool, step: usize, forgets: bool) -> Framed {
    let multiline = joins.then(|| Multiline { start: "^S".parse().unwrap() });
    let mut splitter = LineSplitter::new(rules, LinePosition::default())
        .with_multiline(multiline)
        .with_offset_header(Some("at".into()));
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
            splitter.resume(splitter.position(), splitter.passed());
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
            refuse_replaced: false,
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, ..crate::testing::seeded() })]

    #[test]
    fn any_chunking_gives_the_same_events_and_places(
        text in text(), rules in rules(), joins: bool, step in 1..40usize, forgets: bool,
    ) {
        let whole = frame(&text, rules, joins, text.len() + 1, false);
        prop_assert_eq!((whole.2.offset, whole.2.crc), (text.len() as u64, crate::base::checksum::of(&text)));
        prop_assert_eq!(frame(&text, rules, joins, step, forgets), whole);
    }

    #[test]
    fn the_fast_path_agrees_with_going_line_by_line(text in text(), rules in rules(), step in 1..40usize) {
        let (mut splitter, mut bodies) = (LineSplitter::new(rules, LinePosition::default()), Vec::new());
        for chunk in text.chunks(step).chain([&[][..]]) {
            splitter.fill(&mut &*chunk, step).unwrap();
            bodies.extend(splitter.take(chunk.is_empty()).batch.iter().map(|event| event.body.to_vec()));
        }
        let (events, _, place) = frame(&text, rules, false, step, false);
        prop_assert_eq!(bodies, events.into_iter().map(|(_, body)| body).collect::<Vec<_>>());
        prop_assert_eq!(splitter.position(), place);
    }
}

#[test]
fn lines_join_the_start_before_them_up_to_max_line() {
    let rules = LineRules { max_line: 10, ..LineRules::default() };
    let (events, refused, _) =
        frame(b" lead\nS1\r\n a\r\nS2\n bbbb\n cccc\nS3", rules, true, 4, false);
    let expected = [(0, " lead"), (6, "S1\n a"), (14, "S2\n bbbb"), (23, " cccc"), (29, "S3")];
    assert_eq!(events, expected.map(|(at, body)| (at, body.as_bytes().to_vec())));
    assert_eq!(refused, []);
}
