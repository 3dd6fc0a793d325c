use jiff::Timestamp;
use jiff::tz::{TimeZone, offset};
use proptest::prelude::*;

use super::message::Message;
use super::splitter::{MessageSplitter, Received};

fn parse(raw: &[u8]) -> Option<Message<'_>> {
    Message::parse(raw, &TimeZone::fixed(offset(8)), "2026-01-10T00:00:00Z".parse().unwrap())
}

#[test]
fn finds_the_time_the_host_and_the_rest() {
    for (raw, time, host, rest) in [
        ("<165>1 2003-08-24T05:14:15.5-07:00 h app - x", "2003-08-24T12:14:15.5Z", "h", "app - x"),
        ("<34>Jan  9 22:14:15 h su: x", "2026-01-09T14:14:15Z", "h", "su: x"),
        ("<34>Dec 31 23:00:00 h su: x", "2025-12-31T15:00:00Z", "h", "su: x"),
        ("<34>Jan 9 08:00:00 su[1]: x", "2026-01-09T00:00:00Z", "", "su[1]: x"),
        ("<34>2026-01-09T08:00:00 h x", "2026-01-09T00:00:00Z", "h", "x"),
        ("<0>1 - h x", "", "h", "x"),
        ("<13>1 apple a day", "", "", "1 apple a day"),
    ] {
        let message = parse(raw.as_bytes()).unwrap();
        let time = time.parse::<Timestamp>().ok().map(Timestamp::as_millisecond);
        let found = (message.time_ms, message.host.unwrap_or_default(), message.rest);
        assert_eq!(found, (time, host.as_bytes(), rest.as_bytes()), "{raw}");
    }
    for invalid in ["", "plain", "<>x", "<192>x", "<+1>x", "<1234>x"] {
        assert_eq!(parse(invalid.as_bytes()), None, "{invalid}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, ..crate::testing::seeded() })]

    #[test]
    fn any_mix_of_framings_in_any_chunks_gives_the_messages(
        messages in prop::collection::vec((0..40usize, any::<bool>()), 0..12), step in 1..50usize,
    ) {
        let (mut wire, mut expected) = (Vec::new(), Vec::new());
        for (len, is_counted) in messages {
            let text = format!("<1>{}", if is_counted { "\n" } else { "7" }.repeat(len));
            let framed = if is_counted { format!("{} {text}", text.len()) } else { format!("{text}\r\n") };
            wire.extend(framed.bytes());
            expected.push(if text.len() > 20 { Received::TooLong } else { Received::Message(text.as_str().into()) });
        }
        let (mut splitter, mut found) = (MessageSplitter::new(20), Vec::new());
        for chunk in wire.chunks(step) {
            splitter.buffer.extend_from_slice(chunk);
            found.extend(std::iter::from_fn(|| splitter.next(false)));
            prop_assert!(splitter.buffer.len() <= 31);
        }
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn a_damaged_message_keeps_its_end(
        which in 0..2usize, edits in prop::collection::vec((0..32usize, any::<u8>()), 0..4), len in 0..40usize,
    ) {
        let mut raw = [&b"<165>1 2003-08-24T05:14:15.5-07:00 h a"[..], b"<34>Feb 29 22:14:15 host su: some text"][which].to_vec();
        edits.into_iter().for_each(|(at, byte)| raw[at] = byte);
        raw.truncate(len);
        prop_assert!(parse(&raw).is_none_or(|message| raw.ends_with(message.rest)));
    }
}
