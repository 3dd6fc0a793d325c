//! Explains why a line is not JSON, or lacks a field. Only rejected lines are parsed again here.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;

use crate::fields::detail::{encoding_hint, shown};
use crate::fields::reason::{MISSING_FIELD, Reason, Rejection};

pub const NOT_JSON: Reason = "not_json";

/// Explains why the index has refused a line of UTF-8.
#[cold]
pub fn why_not_json(line: &[u8]) -> Rejection {
    let line = String::from_utf8_lossy(line);
    // When serde reads an object as a map, it describes a stray comma better.
    let fault = if line.trim_ascii_start().starts_with('{') {
        serde_json::from_str::<BTreeMap<String, IgnoredAny>>(&line).err()
    } else {
        serde_json::from_str::<IgnoredAny>(&line).err()
    };
    let too_long = || Rejection::new("too_long", "the line has more than 4 GiB");
    fault.map_or_else(too_long, |error| not_json(&line, &error))
}

#[cold]
fn not_json(line: &str, error: &serde_json::Error) -> Rejection {
    let bare = line.trim_ascii();
    let is_of_a_list =
        bare == "[" || bare == "]" || (bare.starts_with('{') && bare.ends_with("},"));
    let is_a_piece = error.is_eof() || line.starts_with([' ', '\t', '}']);
    let hint = encoding_hint(line.as_bytes())
        .or(is_of_a_list
            .then_some("the file seems to be one array, so set `json = {}` on the source"))
        .or(is_a_piece
            .then_some("if an object spans lines, set `json = {}` or `multiline` on the source"));
    // A long line is cut short, so it is shown from the value in which the fault is.
    let before = &line.as_bytes()[..error.column().saturating_sub(1).min(line.len())];
    let value_start = before.iter().rposition(|byte| b",:{[".contains(byte)).map_or(0, |at| at + 1);
    let rest = shown(line.as_bytes()[value_start..].trim_ascii());
    Rejection::new(NOT_JSON, format!("the line is not JSON: {error}, near {rest}")).with_hint(hint)
}

/// Makes the rejection for a line of JSON that has no value at `path`.
#[cold]
pub fn missing_field(path: &str, line: &[u8]) -> Rejection {
    let found = match serde_json::from_slice::<BTreeMap<String, IgnoredAny>>(line) {
        Ok(object) => {
            let keys: Vec<_> = object.into_keys().collect();
            format!("the line's keys are {}", shown(keys.join(", ").as_bytes()))
        }
        Err(_) => "the line is not one object".into(),
    };
    Rejection::new(MISSING_FIELD, format!("field {path:?} is absent or null; {found}"))
}
