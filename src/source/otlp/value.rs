//! Writes OTLP's `AnyValue`s and lists of `KeyValue`s as JSON.
//!
//! Strings keep their bytes, even those that are not UTF-8. The caller checks the whole line.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use foldhash::HashMap;

use super::wire::{self, Fault, Value};
use crate::fields::document::push_quoted;

/// The most arrays and maps that may lie within one another in a value.
pub const DEPTH_MAX: usize = 64;
pub const TOO_DEEP: Fault = "a value has over 64 levels of arrays and maps";
/// The most attributes in one list. An empty one takes two bytes in a request, and about eighty in
/// memory.
const KEYS_MAX: usize = 10_000;
const TOO_MANY_KEYS: Fault = "a list of attributes or a map has over 10,000 keys";
/// Up to this many keys, comparing each with the others is faster than hashing them.
const FEW_KEYS: usize = 32;

/// A key and its `AnyValue`.
#[derive(Clone, Copy, Default)]
pub struct Attribute<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
}

impl<'a> Attribute<'a> {
    /// Reads a `KeyValue`, and adds it to a list.
    #[inline]
    pub fn add_to(list: &mut Vec<Self>, message: &'a [u8]) -> Result<(), Fault> {
        if list.len() == KEYS_MAX {
            return Err(TOO_MANY_KEYS);
        }
        let mut attribute = Self::default();
        wire::each_field(message, |number, value| {
            match number {
                1 => attribute.key = value.bytes()?,
                2 => attribute.value = value.bytes()?,
                _ => {}
            }
            Ok(())
        })?;
        list.push(attribute);
        Ok(())
    }

    /// Returns the attributes that a message holds under this field number.
    pub fn all_in(message: &'a [u8], number: u64) -> Result<Vec<Self>, Fault> {
        let mut all = Vec::new();
        wire::each_numbered(message, number, |pair| Self::add_to(&mut all, pair))?;
        Ok(all)
    }
}

/// Writes an object. Of a repeated key only the last value is written, since many readers of JSON
/// refuse such a key.
pub fn put_object(out: &mut Vec<u8>, members: &[Attribute<'_>], depth: usize) -> Result<(), Fault> {
    let last_by_key: Option<HashMap<_, _>> = (members.len() > FEW_KEYS)
        .then(|| members.iter().enumerate().map(|(index, member)| (member.key, index)).collect());
    out.push(b'{');
    for (index, member) in members.iter().enumerate() {
        let is_repeated = match &last_by_key {
            Some(last_by_key) => last_by_key[member.key] != index,
            None => members[index + 1..].iter().any(|later| later.key == member.key),
        };
        if !is_repeated {
            push_quoted(out, member.key);
            out.push(b':');
            put_value(out, member.value, depth)?;
            out.push(b',');
        }
    }
    close(out, b'}');
    Ok(())
}

/// Writes an `AnyValue` that lies within `depth` arrays and maps.
pub fn put_value(out: &mut Vec<u8>, message: &[u8], depth: usize) -> Result<(), Fault> {
    // The fields 1 to 7 are the value's possible types, and the last one that is present counts.
    let mut chosen = None;
    wire::each_field(message, |number, value| {
        if number <= 7 {
            chosen = Some((number, value));
        }
        Ok(())
    })?;
    match chosen {
        None => out.extend(b"null"),
        Some((1, Value::Bytes(text))) => push_quoted(out, text),
        Some((2, Value::Varint(0))) => out.extend(b"false"),
        Some((2, Value::Varint(_))) => out.extend(b"true"),
        Some((3, Value::Varint(number))) => put_integer(out, number as i64),
        Some((4, Value::Fixed64(bits))) => put_double(out, f64::from_bits(bits)),
        Some((5 | 6, _)) if depth == DEPTH_MAX => return Err(TOO_DEEP),
        Some((5, Value::Bytes(array))) => {
            out.push(b'[');
            wire::each_numbered(array, 1, |item| {
                put_value(out, item, depth + 1).map(|()| out.push(b','))
            })?;
            close(out, b']');
        }
        Some((6, Value::Bytes(map))) => put_object(out, &Attribute::all_in(map, 1)?, depth + 1)?,
        Some((7, Value::Bytes(bytes))) => push_quoted(out, STANDARD.encode(bytes).as_bytes()),
        Some(_) => return Err(wire::WRONG_TYPE),
    }
    Ok(())
}

#[inline]
pub fn put_integer(out: &mut Vec<u8>, number: i64) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// JSON has no numbers that are not finite, so those become the strings that OTLP's JSON uses.
fn put_double(out: &mut Vec<u8>, number: f64) {
    match number {
        f64::INFINITY => out.extend(br#""Infinity""#),
        f64::NEG_INFINITY => out.extend(br#""-Infinity""#),
        _ if number.is_nan() => out.extend(br#""NaN""#),
        _ => serde_json::to_writer(out, &number).expect("a number can be written to memory"),
    }
}

/// Ends an array or an object in which each item is followed by a comma.
#[inline]
pub fn close(out: &mut Vec<u8>, bracket: u8) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}
