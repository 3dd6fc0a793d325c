//! Thrift's binary protocol. Values are kept as a tree, so that a structure can be sent back with
//! the fields of releases that this code does not know.

use std::collections::BTreeMap;
use std::io::{self, Read};

const CALL: u32 = 0x8001_0001;
const REPLY: u32 = 0x8001_0002;
const EXCEPTION: u32 = 0x8001_0003;
/// A table of 10,000 columns, with its schema again in its parameters, takes about 1 MiB.
pub const REPLY_BYTES_MAX: u64 = 16 << 20;
const DEPTH_MAX: usize = 32;

const STOP: u8 = 0;
const BOOL: u8 = 2;
const I32: u8 = 8;
const TEXT: u8 = 11;
const STRUCT: u8 = 12;
const MAP: u8 = 13;
const SET: u8 = 14;
const LIST: u8 = 15;

/// A Thrift value. Each `u8` in a variant is the code of a type.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// A boolean or a number, which fills the last bytes of the array.
    Fixed(u8, [u8; 8]),
    Text(Vec<u8>),
    Struct(Fields),
    /// A list or a set: its own type, the type of its items, and the items.
    Items(u8, u8, Vec<Value>),
    Map(u8, u8, Vec<(Value, Value)>),
}

/// The fields of a structure, by their ids.
pub type Fields = BTreeMap<i16, Value>;

pub enum Reply {
    /// Field 0 is the result, and any other is an exception that the call declares.
    Returned(Value),
    Failed(String),
}

fn width(code: u8) -> Option<usize> {
    Some(match code {
        2 | 3 => 1,
        6 => 2,
        8 => 4,
        4 | 10 => 8,
        _ => return None,
    })
}

impl Value {
    pub fn text(text: &str) -> Self {
        Self::Text(text.into())
    }

    pub fn boolean(value: bool) -> Self {
        Self::Fixed(BOOL, u64::from(value).to_be_bytes())
    }

    pub fn int(value: i32) -> Self {
        Self::Fixed(I32, i64::from(value).to_be_bytes())
    }

    pub fn texts(texts: &[String]) -> Self {
        Self::Items(LIST, TEXT, texts.iter().map(|text| Self::text(text)).collect())
    }

    pub fn structs(items: Vec<Self>) -> Self {
        Self::Items(LIST, STRUCT, items)
    }

    pub fn text_map(entries: &[(&str, &str)]) -> Self {
        let entries = entries.iter().map(|(key, value)| (Self::text(key), Self::text(value)));
        Self::Map(TEXT, TEXT, entries.collect())
    }

    pub fn fields(&self) -> Option<&Fields> {
        if let Self::Struct(fields) = self { Some(fields) } else { None }
    }

    pub fn get(&self, id: i16) -> Option<&Self> {
        self.fields()?.get(&id)
    }

    /// Returns a field's text, or an empty string if the field is not set.
    pub fn text_at(&self, id: i16) -> String {
        match self.get(id) {
            Some(Self::Text(bytes)) => String::from_utf8_lossy(bytes).into(),
            _ => String::new(),
        }
    }

    pub fn items_at(&self, id: i16) -> &[Self] {
        if let Some(Self::Items(.., items)) = self.get(id) { items } else { &[] }
    }

    fn code(&self) -> u8 {
        match self {
            Self::Fixed(code, _) | Self::Items(code, ..) => *code,
            Self::Text(_) => TEXT,
            Self::Struct(_) => STRUCT,
            Self::Map(..) => MAP,
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        let count = |len: usize| (len as u32).to_be_bytes();
        match self {
            Self::Fixed(code, bytes) => out.extend(&bytes[8 - width(*code).unwrap_or(0)..]),
            Self::Text(bytes) => out.extend(count(bytes.len()).iter().chain(bytes)),
            Self::Struct(fields) => {
                for (id, value) in fields {
                    out.push(value.code());
                    out.extend(id.to_be_bytes());
                    value.write(out);
                }
                out.push(STOP);
            }
            Self::Items(_, item, items) => {
                out.push(*item);
                out.extend(count(items.len()));
                items.iter().for_each(|item| item.write(out));
            }
            Self::Map(key, value, entries) => {
                out.extend([key, value]);
                out.extend(count(entries.len()));
                entries.iter().flat_map(|(key, value)| [key, value]).for_each(|it| it.write(out));
            }
        }
    }

    fn read(code: u8, input: &mut dyn Read, depth: usize) -> io::Result<Self> {
        let inner = |code, input: &mut dyn Read| Self::read(code, input, depth + 1);
        Ok(match (code, width(code)) {
            _ if depth > DEPTH_MAX => return Err(not_thrift()),
            (_, Some(width)) => {
                let mut bytes = [0; 8];
                input.read_exact(&mut bytes[8 - width..])?;
                Self::Fixed(code, bytes)
            }
            (TEXT, _) => Self::Text(read_sized(input)?),
            (STRUCT, _) => {
                let mut fields = Fields::new();
                while let [code @ 1..=u8::MAX] = take(input)? {
                    fields.insert(i16::from_be_bytes(take(input)?), inner(code, input)?);
                }
                Self::Struct(fields)
            }
            (LIST | SET, _) => {
                let [item] = take(input)?;
                let count = u32::from_be_bytes(take(input)?);
                let items = (0..count).map(|_| inner(item, input));
                Self::Items(code, item, items.collect::<io::Result<_>>()?)
            }
            (MAP, _) => {
                let [key, value] = take(input)?;
                let count = u32::from_be_bytes(take(input)?);
                let entries = (0..count).map(|_| Ok((inner(key, input)?, inner(value, input)?)));
                Self::Map(key, value, entries.collect::<io::Result<_>>()?)
            }
            _ => return Err(not_thrift()),
        })
    }
}

impl<const N: usize> From<[(i16, Value); N]> for Value {
    fn from(fields: [(i16, Value); N]) -> Self {
        Self::Struct(fields.into())
    }
}

pub fn call(method: &str, arguments: &Value) -> Vec<u8> {
    let mut out = CALL.to_be_bytes().to_vec();
    [&Value::text(method), &Value::int(0), arguments].iter().for_each(|it| it.write(&mut out));
    out
}

pub fn read_reply(input: &mut dyn Read) -> io::Result<Reply> {
    let input = &mut input.take(REPLY_BYTES_MAX);
    let kind = u32::from_be_bytes(take(input)?);
    if kind != REPLY && kind != EXCEPTION {
        return Err(not_thrift());
    }
    let _method = read_sized(input)?;
    let _sequence = take::<4>(input)?;
    let body = Value::read(STRUCT, input, 0)?;
    Ok(if kind == REPLY { Reply::Returned(body) } else { Reply::Failed(body.text_at(1)) })
}

pub fn take<const N: usize>(input: &mut dyn Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

/// Reads a length of four bytes, and then that many bytes.
pub fn read_sized(input: &mut dyn Read) -> io::Result<Vec<u8>> {
    let len = u32::from_be_bytes(take(input)?);
    if u64::from(len) > REPLY_BYTES_MAX {
        return Err(not_thrift());
    }
    let mut bytes = vec![0; len as usize];
    input.read_exact(&mut bytes).map(|()| bytes)
}

fn not_thrift() -> io::Error {
    io::Error::other(
        "its answer is not a metastore's; if it has Kerberos, set `hive.metastore_principal`",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_that_is_cut_short_or_is_something_else_is_an_error() {
        let body = Value::from([(0, Value::texts(&["a".into()])), (7, Value::text_map(&[]))]);
        let mut reply = call("get", &body);
        reply[..4].copy_from_slice(&REPLY.to_be_bytes());
        assert!(matches!(read_reply(&mut &reply[..]), Ok(Reply::Returned(read)) if read == body));
        assert!((0..reply.len()).all(|len| read_reply(&mut &reply[..len]).is_err()));
        assert!(read_reply(&mut &b"HTTP/1.1 400 Bad Request\r\n\r\n"[..]).is_err());
        let endless = [&reply[..15], &[STRUCT, 0, 1].repeat(100_000)[..]].concat();
        assert!(read_reply(&mut &endless[..]).is_err());
    }
}
