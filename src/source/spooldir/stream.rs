//! A spool file's content as a decompressed stream. Cursors count the bytes of this stream.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{Deserialize, Serialize};

use super::options::Spooldir;
use crate::base::checksum;
use crate::base::disk::{File, FileReader};
use crate::source::finished;
use crate::source::text::{
    ByteStream, Compression, Encoding, LinePosition, decompress, is_bad_content,
};

const HEAD_BYTES: u64 = 4096;

/// How a file's bytes are turned into its stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    pub compression: Option<Compression>,
    pub encoding: Encoding,
    /// Whether the file was begun in format 1, whose cursors count decoded bytes.
    pub is_decoded_first: bool,
}

/// A file as it was when it was synced. Nothing past `size` is read.
pub struct Content {
    file: Arc<dyn File>,
    size: u64,
    head: Vec<u8>,
}

impl Reading {
    pub fn choose(options: &Spooldir, path: &Path) -> Self {
        let compression = if options.files.unpack { Compression::of(path) } else { None };
        Self { compression, encoding: options.lines.encoding, is_decoded_first: false }
    }

    /// Returns the encoding of the stream, which a BOM may overrule.
    pub fn stream_encoding(self) -> Encoding {
        match (self.is_decoded_first, transcoded_from(self.encoding)) {
            (false, _) => self.encoding,
            (true, Some(_)) => Encoding::AlreadyDecoded,
            (true, None) => Encoding::Binary,
        }
    }
}

impl Content {
    pub fn new(file: Arc<dyn File>, size: u64) -> io::Result<Self> {
        let mut head = vec![0; size.min(HEAD_BYTES) as usize];
        file.read_at(&mut head, 0)?;
        Ok(Self { file, size, head })
    }

    pub fn head_crc(&self) -> u32 {
        checksum::of(&self.head)
    }

    /// Returns the stream's length, if that is known without reading it.
    pub fn plain_len(&self, reading: Reading) -> Option<u64> {
        let has_decoder = reading.is_decoded_first
            && (matches!(reading.encoding, Encoding::Named(_))
                || reading.encoding.with_bom_of(&self.head).1 > 0);
        let is_plain = reading.compression.is_none() && !has_decoder;
        (self.size == 0 || is_plain).then_some(self.size)
    }

    pub fn stream_from(&self, reading: Reading, offset: u64) -> io::Result<ByteStream> {
        let raw = |start| FileReader { file: self.file.clone(), range: start..self.size };
        if self.plain_len(reading).is_some() {
            return Ok(Box::new(raw(offset)));
        }
        let mut stream = decompress(reading.compression, raw(0))?;
        if reading.is_decoded_first {
            stream = decoded(stream, reading.encoding);
        }
        io::copy(&mut stream.by_ref().take(offset), &mut io::sink())?;
        Ok(stream)
    }

    /// Returns the position after the whole stream. For a compressed stream that is cut short, it
    /// returns the start.
    pub fn end(&self, reading: Reading) -> io::Result<LinePosition> {
        let mut stream = BufReader::new(self.stream_from(reading, 0)?);
        let mut position = LinePosition::default();
        loop {
            let bytes = match stream.fill_buf() {
                Ok([]) => return Ok(position),
                Err(error) if is_bad_content(&error) => return Ok(LinePosition::default()),
                outcome => outcome?,
            };
            position.offset += bytes.len() as u64;
            position.lines += memchr::memchr_iter(b'\n', bytes).count() as u64;
            position.crc = checksum::extend(position.crc, bytes);
            let len = bytes.len();
            stream.consume(len);
        }
    }

    /// Returns true if the stream starts with `len` bytes that have this checksum.
    pub fn starts_with(&self, reading: Reading, len: u64, crc: u32) -> io::Result<bool> {
        finished::starts_with(self.stream_from(reading, 0)?, len, crc)
    }
}

fn transcoded_from(encoding: Encoding) -> Option<&'static encoding_rs::Encoding> {
    match encoding {
        Encoding::Named(named) if named != encoding_rs::UTF_8 => Some(named),
        _ => None,
    }
}

/// Decodes a stream to UTF-8, which gives the bytes that format 1's cursors count.
fn decoded(stream: ByteStream, encoding: Encoding) -> ByteStream {
    if encoding == Encoding::Binary {
        return stream;
    }
    let named = transcoded_from(encoding);
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(named).utf8_passthru(named.is_none()).strip_bom(true).bom_override(true);
    Box::new(decoder.build(stream))
}
