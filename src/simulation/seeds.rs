//! Which seeds a simulation runs.

use std::ops::Range;

/// Those that the variable `SEEDS` names, or else the usual ones.
pub fn chosen_or(usual: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("SEEDS") else { return usual };
    let range =
        text.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    range.filter(|range| !range.is_empty()).expect("SEEDS is a range, such as 0..1000")
}
