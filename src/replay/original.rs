//! Recovers from a record the event that the rejecting step got.

use anyhow::Result;

use crate::base::checksum;
use crate::event::{Event, HeaderBuf, Hidden};
use crate::interceptor::{Original, RejectedKeys, without_hidden_values};
use crate::sink::rejected::Record;

const NO_KEY: &str = "no key fits their `replay.encrypted`; add to `rejected_key` the secret, or the \
    content of the file `rejected.key`, of the agent that rejected them";
const MASKED_COPY_EDITED: &str = "their `body` was edited, but is only a masked copy; undo that, or \
    write the whole true line in `body` and delete `hidden`";
const HEADERS_EDITED: &str = "their `headers` were edited, but a replay takes the true headers from \
    `replay.encrypted`; undo that, and set the header with an interceptor";
const ONLY_A_COPY: &str = "their `body` is not the true line, and `replay.encrypted` is missing; put \
    the record back as it was";

/// Returns the original, or else why the record cannot be replayed. The outer error means that a
/// key cannot be read.
pub fn original_of(
    record: &Record,
    keys: &[&RejectedKeys],
) -> Result<Result<Original, &'static str>> {
    let has_edited_headers =
        record.replay.headers_checksum.is_some_and(|shown| shown != record.headers.checksum());
    let mut original = match &record.replay.encrypted {
        Some(_) if has_edited_headers => return Ok(Err(HEADERS_EDITED)),
        Some(text) => {
            let found = keys.iter().find_map(|keys| keys.decrypt(text).transpose());
            let Some(original) = found.transpose()? else { return Ok(Err(NO_KEY)) };
            original
        }
        None if record.hidden.is_some() => return Ok(Err(ONLY_A_COPY)),
        None => as_shown(record),
    };
    if record.replay.body_checksum.is_some_and(|shown| shown != checksum::of(record.body())) {
        if record.hidden == Some(Hidden::Masked) {
            return Ok(Err(MASKED_COPY_EDITED));
        }
        original.body = record.body().to_vec();
    }
    for name in &record.replay.later_headers {
        original.common.remove(name);
        // In a record of release 8b62334, `later_headers` names only common headers, so an own header
        // of the same name is one that the event had when it was rejected.
        if record.replay.whole {
            original.own.remove(name);
        }
    }
    Ok(Ok(original))
}

/// Returns what a replay may print of the `detail` with which it has rejected a record again. The
/// replay skips the masks that the event has passed, so its chain cannot tell that one of them is
/// why the body is withheld.
pub fn printable_detail(
    record: &Record,
    original: &Original,
    reason: &str,
    detail: &str,
) -> String {
    if record.hidden != Some(Hidden::Withheld) {
        return detail.to_owned();
    }
    let shown = as_shown(record);
    let shown = Event { rejected: Some(reason), ..shown.event() };
    without_hidden_values(detail, &original.event(), &shown)
}

fn as_shown(record: &Record) -> Original {
    let mut common = HeaderBuf::default();
    let mut own = HeaderBuf::default();
    for (index, (name, value)) in record.headers.0.iter().enumerate() {
        let headers = if index < record.replay.common_headers { &mut common } else { &mut own };
        headers.set(name, value.bytes());
    }
    Original { common, own, body: record.body().to_vec() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edited_headers_of_an_encrypted_record_are_refused() {
        let record = |headers: &str| {
            let line = format!(
                r#"{{"reason":"no_match","detail":"","stage":"interceptor","sink":"lake",
                "arrival_ms":0,"origin":{{"host":"a"}},"headers":{headers},"body":"",
                "replay":{{"encrypted":"x"}}}}"#
            );
            Record::parse(line.as_bytes()).unwrap()
        };
        let shown = record(r#"{"a":"1","b":"2"}"#).headers.checksum();
        for (headers, expected) in [
            (r#"{"b":"2","a":"1"}"#, NO_KEY),
            (r#"{"a":"1","b":"3"}"#, HEADERS_EDITED),
            (r#"{"a":"1"}"#, HEADERS_EDITED),
        ] {
            let mut record = record(headers);
            record.replay.headers_checksum = Some(shown);
            assert_eq!(original_of(&record, &[]).unwrap().err(), Some(expected), "{headers}");
        }
    }

    #[test]
    fn a_replay_prints_no_value_of_a_withheld_body() {
        let line = br#"{"reason":"no_match","detail":"","stage":"interceptor","sink":"lake",
            "arrival_ms":0,"origin":{"host":"a"},"headers":{},"body":"[withheld]",
            "hidden":"withheld","replay":{}}"#;
        let mut record = Record::parse(line).unwrap();
        let original = Original { body: b"card 4111".to_vec(), ..Original::default() };
        let detail = r#""card 4111" has no match"#;
        let printed = |record: &Record| printable_detail(record, &original, "no_match", detail);
        assert_eq!(printed(&record), r#""***" has no match"#);
        record.hidden = None;
        assert_eq!(printed(&record), detail);
    }
}
