//! Finds the value in a record that has the key's name as a value too, as
//! `Header(name=password, value=x)` has. The text has all its escapes decoded.
//!
//! Such a record may have other fields, in any order, so where the value ends is not known.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::value::{NAME_BYTES_MAX, QUOTES, is_in_name, without_last};

/// The most bytes between a name and the label of a value that is plainly in the same record.
const GAP_BYTES_MAX: usize = 256;

/// Matches the label of a value, up to where the value starts.
static VALUE_LABEL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i-u)<values?>|values?["'\]]? ?(?:=>|[:=]) ?"#).expect("the pattern is valid")
});

/// The labels of the values in one text, which are searched for when they are first needed.
#[derive(Default)]
pub struct ValueLabels(Option<Vec<Range<usize>>>);

impl ValueLabels {
    /// Returns the span that holds the value, if the `name` is itself the value of a field such as
    /// `name` or `key`.
    pub fn value_of(&mut self, text: &[u8], name: Range<usize>) -> Option<Range<usize>> {
        let rest = &text[name.end..];
        if rest.first().is_some_and(|next| next.is_ascii_alphanumeric() || b"_:=".contains(next)) {
            return None;
        }
        let label_start = start_of_name_label(&text[..name.start])?;
        // A part of a multipart form has its value after an empty line.
        if let Some(gap) = [&b"\"\r\n"[..], b"\"\n"].iter().find(|gap| rest.starts_with(gap)) {
            return Some(name.end + gap.len()..text.len());
        }
        let find_all = || VALUE_LABEL.find_iter(text).map(|label| label.range()).collect();
        let labels = self.0.get_or_insert_with(find_all);
        let (earlier, later) = labels.split_at(labels.partition_point(|at| at.start < name.end));
        let closers = if rest.starts_with(b"</") { &b")]}"[..] } else { b")]}>" };
        let is_in_same_record = |label: &Range<usize>| {
            let gap = &text[name.end..label.start];
            gap.len() <= GAP_BYTES_MAX && !gap.iter().any(|byte| closers.contains(byte))
        };
        match (earlier.last(), later.first()) {
            (_, Some(next)) if is_in_same_record(next) => Some(next.end..text.len()),
            (Some(previous), _) if previous.end < label_start => Some(previous.end..label_start),
            (_, next) => Some(next?.end..text.len()),
        }
    }
}

/// Returns the offset of the label that ends the text, if that is a label such as `name="`,
/// `"key": "` or `<name>`. The offset is that of the punctuation before the label.
fn start_of_name_label(before: &[u8]) -> Option<usize> {
    let name_bytes = before.iter().rev().take(NAME_BYTES_MAX);
    let prefix_len = name_bytes.take_while(|byte| is_in_name(**byte)).count();
    let before = &before[..before.len() - prefix_len];
    let label = without_last(before, b"\"'` :=>]/");
    let has_separator = before[label.len()..].iter().any(|byte| b":=>".contains(byte));
    if !has_separator || !is_name_label(label) {
        return None;
    }
    let word_bytes = label.iter().rev().take(NAME_BYTES_MAX);
    let word_len = word_bytes.take_while(|byte| byte.is_ascii_alphabetic()).count();
    let lead = without_last(&label[..label.len() - word_len], QUOTES);
    Some(without_last(lead, b" ,<").len())
}

/// Returns whether a field with this name holds the name of a pair, as `headerName` does.
pub fn is_name_label(label: &[u8]) -> bool {
    ["name", "key", "field", "param", "path"].iter().any(|word| ends_with_word(label, word))
}

/// Returns whether a field with this name holds the value of a pair.
#[inline]
pub fn is_value_label(label: &[u8]) -> bool {
    ends_with_word(label, "value") || ends_with_word(label, "values")
}

#[inline]
pub fn ends_with_word(text: &[u8], word: &str) -> bool {
    text[text.len().saturating_sub(word.len())..].eq_ignore_ascii_case(word.as_bytes())
}
