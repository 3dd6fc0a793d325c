//! A body's text as UTF-8.

use std::borrow::Cow;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use super::refused::{Refused, bad_request, unsupported};
use crate::source::text::{Encoding, OnUndecodable};

/// Many clients say UTF-8 whatever they send, so such bytes pass through unchecked.
pub fn to_utf8(mut raw: Vec<u8>, content_type: &str) -> Result<Vec<u8>, Refused> {
    let mut parameters = content_type.split(';').filter_map(|part| part.split_once('='));
    let label = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"));
    let label = label.map(|(_, label)| label.replace('"', "").trim().to_lowercase());
    let named = match label.as_deref().map(str::parse) {
        Some(Ok(Encoding::Named(named))) if named != UTF_8 => Encoding::Named(named),
        Some(Ok(_)) | None => Encoding::ByBom,
        Some(Err(_)) => return Err(unsupported("unknown charset; send UTF-8")),
    };
    let (mut encoding, bom_len) = named.with_bom_of(&raw);
    let is_order_open = (named == Encoding::Named(UTF_16LE))
        && (bom_len == 0)
        && (label.as_deref() != Some("utf-16le"));
    if is_order_open && !raw.is_empty() {
        encoding = Encoding::Named(utf16_order(&raw)?);
    }
    raw.drain(..bom_len);
    match encoding.decode(&raw, OnUndecodable::Refuse) {
        Some(Cow::Borrowed(_)) => Ok(raw),
        Some(Cow::Owned(decoded)) => Ok(decoded),
        None => Err(bad_request("the body is not valid in its charset")),
    }
}

/// Plain "UTF-16" is big-endian by RFC 2781 and little-endian from .NET. Its ASCII shows which.
fn utf16_order(raw: &[u8]) -> Result<&'static encoding_rs::Encoding, Refused> {
    let ascii_with_zero_at = |at: usize| {
        raw.as_chunks::<2>().0.iter().filter(|unit| unit[at] == 0 && unit.is_ascii()).count()
    };
    // A few other characters look like ASCII in the wrong order.
    let is_far_more = |one: usize, other: usize| one > 3 * other + 1;
    match (ascii_with_zero_at(0), ascii_with_zero_at(1)) {
        (big, little) if is_far_more(big, little) => Ok(UTF_16BE),
        (big, little) if is_far_more(little, big) => Ok(UTF_16LE),
        _ => Err(unsupported("the byte order is unclear; say charset=utf-16le or utf-16be")),
    }
}
