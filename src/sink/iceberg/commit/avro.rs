//! Avro container files, as Iceberg uses them: a field is known by its id, not by its name.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use anyhow::{Context, Result, bail, ensure};
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use serde_json::Value as Json;

use crate::protocol::avro::datum::{self, put_bytes, put_long};

const MAGIC: &[u8] = b"Obj\x01";
const BLOCK_BYTES: usize = 256 << 10;
/// The limit on a block that is read. Writers end a block at about 64 KiB.
const BLOCK_BYTES_MAX: u64 = 64 << 20;
const CUT_SHORT: &str = "it is cut short or damaged";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Datum {
    Null,
    /// A long, an int or a boolean.
    Long(i64),
    /// Bytes, a string, a fixed, or the bytes of a float or a double.
    Bytes(Vec<u8>),
    Array(Vec<Datum>),
    Record(BTreeMap<i64, Datum>),
}

pub struct Writer {
    schema: Json,
    file: Vec<u8>,
    sync: [u8; 16],
    block: Vec<u8>,
    count: i64,
}

impl Datum {
    pub fn record(fields: impl IntoIterator<Item = (i64, Datum)>) -> Self {
        Self::Record(fields.into_iter().collect())
    }

    pub fn get(&self, id: i64) -> &Self {
        if let Self::Record(fields) = self {
            fields.get(&id).unwrap_or(&Self::Null)
        } else {
            &Self::Null
        }
    }

    pub fn long(&self, id: i64) -> Option<i64> {
        if let Self::Long(value) = self.get(id) { Some(*value) } else { None }
    }

    pub fn text(&self, id: i64) -> Option<&str> {
        if let Self::Bytes(bytes) = self.get(id) { str::from_utf8(bytes).ok() } else { None }
    }

    pub fn set(&mut self, id: i64, value: impl Into<Datum>) {
        if let Self::Record(fields) = self {
            fields.insert(id, value.into());
        }
    }
}

impl From<i64> for Datum {
    fn from(value: i64) -> Self {
        Self::Long(value)
    }
}

impl From<&str> for Datum {
    fn from(text: &str) -> Self {
        Self::Bytes(text.into())
    }
}

fn take_long(input: &mut &[u8]) -> Result<i64> {
    datum::take_long(input).context(CUT_SHORT)
}

fn take<'a>(input: &mut &'a [u8], len: i64) -> Result<&'a [u8]> {
    usize::try_from(len).ok().and_then(|len| input.split_off(..len)).context(CUT_SHORT)
}

fn take_bytes<'a>(input: &mut &'a [u8]) -> Result<&'a [u8]> {
    let len = take_long(input)?;
    take(input, len)
}

/// Reads the items of an array or a map, which come in blocks that each begin with a count.
fn take_items<'a, T>(
    input: &mut &'a [u8],
    mut item: impl FnMut(&mut &'a [u8]) -> Result<T>,
) -> Result<Vec<T>> {
    let mut items = Vec::new();
    loop {
        let count = match take_long(input)? {
            0 => return Ok(items),
            count @ 1.. => count.unsigned_abs(),
            // A negative count is followed by the block's size in bytes.
            count => take_long(input).map(|_bytes| count.unsigned_abs())?,
        };
        ensure!(count <= input.len() as u64, CUT_SHORT);
        for _ in 0..count {
            items.push(item(input)?);
        }
    }
}

fn name_of(schema: &Json) -> &str {
    schema.as_str().or(schema["type"].as_str()).unwrap_or_default()
}

fn fields_of(record: &Json) -> impl Iterator<Item = (i64, &Json)> {
    let fields = record["fields"].as_array().into_iter().flatten();
    fields.map(|field| (field["field-id"].as_i64().unwrap_or(-1), field))
}

fn decode(schema: &Json, input: &mut &[u8]) -> Result<Datum> {
    if let Some(branches) = schema.as_array() {
        return decode(branches.get(take_long(input)? as usize).context(CUT_SHORT)?, input);
    }
    Ok(match name_of(schema) {
        "null" => Datum::Null,
        "boolean" => Datum::Long(take(input, 1)?[0].into()),
        "int" | "long" => Datum::Long(take_long(input)?),
        "float" => Datum::Bytes(take(input, 4)?.into()),
        "double" => Datum::Bytes(take(input, 8)?.into()),
        "fixed" => Datum::Bytes(take(input, schema["size"].as_i64().unwrap_or(-1))?.into()),
        "bytes" | "string" => Datum::Bytes(take_bytes(input)?.into()),
        "array" => Datum::Array(take_items(input, |input| decode(&schema["items"], input))?),
        "record" => {
            let fields =
                fields_of(schema).map(|(id, field)| Ok((id, decode(&field["type"], input)?)));
            Datum::Record(fields.collect::<Result<_>>()?)
        }
        _ => bail!("it has the unknown type {schema}"),
    })
}

/// Appends a datum in Avro's binary encoding. Every union in `schema` must be `["null", T]`.
fn encode(schema: &Json, datum: &Datum, out: &mut Vec<u8>) -> Result<()> {
    match (name_of(schema), datum) {
        (_, Datum::Null) if schema.is_array() => put_long(out, 0),
        _ if schema.is_array() => {
            put_long(out, 1);
            encode(&schema[1], datum, out)?;
        }
        ("boolean", Datum::Long(value)) => out.push(*value as u8),
        ("int" | "long", Datum::Long(value)) => put_long(out, *value),
        ("fixed", Datum::Bytes(bytes)) => out.extend(bytes),
        ("bytes" | "string", Datum::Bytes(bytes)) => put_bytes(out, bytes),
        ("array", Datum::Array(items)) => {
            if !items.is_empty() {
                put_long(out, items.len() as i64);
            }
            items.iter().try_for_each(|item| encode(&schema["items"], item, out))?;
            put_long(out, 0);
        }
        ("record", Datum::Record(_)) => {
            for (id, field) in fields_of(schema) {
                encode(&field["type"], datum.get(id), out)
                    .with_context(|| field["name"].to_string())?;
            }
        }
        (kind, _) => bail!("{datum:?} is no {kind}"),
    }
    Ok(())
}

/// Decodes a container file, and calls `each` with each of its records.
pub fn read(mut file: &[u8], mut each: impl FnMut(Datum) -> Result<()>) -> Result<()> {
    let input = &mut file;
    ensure!(take(input, 4)? == MAGIC, "it is no Avro file");
    let header = take_items(input, |input| Ok((take_bytes(input)?, take_bytes(input)?)))?;
    let get = |key: &str| {
        header.iter().find(|(name, _)| *name == key.as_bytes()).map(|(_, value)| *value)
    };
    let schema: Json = serde_json::from_slice(get("avro.schema").unwrap_or_default())?;
    let sync = take(input, 16)?;
    while !input.is_empty() {
        let count = take_long(input)?;
        let packed = take_bytes(input)?;
        ensure!(take(input, 16)? == sync, CUT_SHORT);
        let block = unpack(get("avro.codec").unwrap_or(b"null"), packed)?;
        let mut records = &block[..];
        ensure!(count <= records.len() as i64, CUT_SHORT);
        (0..count).try_for_each(|_| each(decode(&schema, &mut records)?))?;
    }
    Ok(())
}

fn unpack(codec: &[u8], packed: &[u8]) -> Result<Vec<u8>> {
    let reader: Box<dyn Read> = match codec {
        b"null" => Box::new(packed),
        b"deflate" => Box::new(DeflateDecoder::new(packed)),
        b"zstandard" => Box::new(zstd::Decoder::new(packed)?),
        b"snappy" => {
            // The last four bytes are a checksum.
            let packed = &packed[..packed.len().saturating_sub(4)];
            ensure!(snap::raw::decompress_len(packed)? as u64 <= BLOCK_BYTES_MAX, CUT_SHORT);
            return Ok(snap::raw::Decoder::new().decompress_vec(packed)?);
        }
        other => bail!("it has the unknown codec {:?}", String::from_utf8_lossy(other)),
    };
    let mut block = Vec::new();
    reader.take(BLOCK_BYTES_MAX).read_to_end(&mut block)?;
    Ok(block)
}

impl Writer {
    pub fn new(schema: Json, header: &[(&str, String)]) -> Self {
        let own = [("avro.schema", schema.to_string()), ("avro.codec", "deflate".to_owned())];
        let mut file = MAGIC.to_vec();
        let sync = fastrand::u128(..).to_le_bytes();
        put_long(&mut file, (own.len() + header.len()) as i64);
        for (key, value) in own.iter().chain(header) {
            put_bytes(&mut file, key.as_bytes());
            put_bytes(&mut file, value.as_bytes());
        }
        put_long(&mut file, 0);
        file.extend(sync);
        Self { schema, file, sync, block: Vec::new(), count: 0 }
    }

    pub fn push(&mut self, record: &Datum) -> Result<()> {
        if self.block.len() >= BLOCK_BYTES {
            self.end_block()?;
        }
        self.count += 1;
        encode(&self.schema, record, &mut self.block)
    }

    pub fn finish(mut self) -> Result<Vec<u8>> {
        self.end_block().map(|()| self.file)
    }

    fn end_block(&mut self) -> Result<()> {
        let mut packer = DeflateEncoder::new(Vec::new(), flate2::Compression::fast());
        packer.write_all(&std::mem::take(&mut self.block))?;
        put_long(&mut self.file, std::mem::take(&mut self.count));
        put_bytes(&mut self.file, &packer.finish()?);
        self.file.extend(self.sync);
        Ok(())
    }
}
