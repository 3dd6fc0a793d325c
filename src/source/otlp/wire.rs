//! Protobuf's wire format: a message is a run of fields, each with a number and a value.

use crate::base::varint;

const VARINT: u64 = 0;
const FIXED64: u64 = 1;
const BYTES: u64 = 2;
const FIXED32: u64 = 5;

/// Says in words why a part of a request cannot be read. It never quotes the request.
pub type Fault = &'static str;

const NOT_PROTOBUF: Fault = "it is not valid protobuf";
pub const WRONG_TYPE: Fault = "a field has another type than OTLP gives it";

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Varint(u64),
    Fixed64(u64),
    /// A string, bytes or a nested message.
    Bytes(&'a [u8]),
    /// No field that the source reads has this type.
    Fixed32,
}

impl<'a> Value<'a> {
    #[inline]
    pub fn varint(self) -> Result<u64, Fault> {
        if let Self::Varint(number) = self { Ok(number) } else { Err(WRONG_TYPE) }
    }

    #[inline]
    pub fn fixed64(self) -> Result<u64, Fault> {
        if let Self::Fixed64(number) = self { Ok(number) } else { Err(WRONG_TYPE) }
    }

    #[inline]
    pub fn bytes(self) -> Result<&'a [u8], Fault> {
        if let Self::Bytes(bytes) = self { Ok(bytes) } else { Err(WRONG_TYPE) }
    }
}

/// Calls `visit` with the number and the value of each field.
#[inline(always)]
pub fn each_field<'a>(
    mut message: &'a [u8],
    mut visit: impl FnMut(u64, Value<'a>) -> Result<(), Fault>,
) -> Result<(), Fault> {
    while !message.is_empty() {
        let (number, value) = take_field(&mut message).ok_or(NOT_PROTOBUF)?;
        visit(number, value)?;
    }
    Ok(())
}

/// Calls `visit` with each string or message that has this field number.
#[inline(always)]
pub fn each_numbered<'a>(
    message: &'a [u8],
    wanted: u64,
    mut visit: impl FnMut(&'a [u8]) -> Result<(), Fault>,
) -> Result<(), Fault> {
    each_field(
        message,
        |number, value| if number == wanted { visit(value.bytes()?) } else { Ok(()) },
    )
}

/// Returns the string or message that has this field number. An absent one is empty.
pub fn find(message: &[u8], wanted: u64) -> Result<&[u8], Fault> {
    let mut found = &[][..];
    each_numbered(message, wanted, |bytes| {
        found = bytes;
        Ok(())
    })?;
    Ok(found)
}

#[inline(always)]
fn take_field<'a>(input: &mut &'a [u8]) -> Option<(u64, Value<'a>)> {
    let tag = varint::take(input)?;
    let value = match tag & 7 {
        VARINT => Value::Varint(varint::take(input)?),
        FIXED64 => Value::Fixed64(u64::from_le_bytes(input.split_off(..8)?.try_into().ok()?)),
        BYTES => Value::Bytes(varint::take_bytes(input)?),
        FIXED32 => input.split_off(..4).map(|_| Value::Fixed32)?,
        _ => return None,
    };
    (tag >> 3 != 0).then_some((tag >> 3, value))
}

pub fn put_varint(out: &mut Vec<u8>, number: u64, value: u64) {
    varint::put(out, number << 3 | VARINT);
    varint::put(out, value);
}

pub fn put_fixed64(out: &mut Vec<u8>, number: u64, value: u64) {
    varint::put(out, number << 3 | FIXED64);
    out.extend(value.to_le_bytes());
}

pub fn put_bytes(out: &mut Vec<u8>, number: u64, bytes: &[u8]) {
    varint::put(out, number << 3 | BYTES);
    varint::put_bytes(out, bytes);
}
