//! The keys that say how a source reads lines.

use crate::flume::document::{Table, bytes};
use crate::flume::keys::{Keys, Traced};

/// `None` for UTF-8, which passes through.
pub fn charset<'a>(keys: &Keys<'a>, key: &str) -> Option<Traced<'a, String>> {
    let is_utf8 = |label: &str| {
        encoding_rs::Encoding::for_label(label.as_bytes()) == Some(encoding_rs::UTF_8)
    };
    keys.text(key).filter(|label| !is_utf8(&label.value))
}

/// Flume splits a long line and we refuse it, so our limit is only ever raised.
pub fn raise_max_line<'a>(table: &mut Table<'a>, characters: Option<Traced<'a, i64>>) {
    let wanted = characters.map(|limit| limit.map(|limit| limit.saturating_mul(3).min(256 << 20)));
    let raised = wanted.filter(|wanted| wanted.value > 1 << 20);
    table.carry("max_line", raised.map(|limit| limit.map(bytes)));
}
