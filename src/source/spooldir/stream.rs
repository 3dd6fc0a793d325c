//! A spool file's content, unpacked and decoded. Cursors count bytes of this stream.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{Deserialize, Serialize};

use super::options::{Decoding, Spooldir};
use crate::base::checksum;
use crate::base::disk::{File, FileReader};
use crate::source::text::compression::{Compression, Stream, decompress, is_bad_content};
use crate::source::text::lines::LinePosition;

const HEAD_BYTES: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    compression: Option<Compression>,
    decoding: Decoding,
}

/// A file as it was when it was synced. Nothing past `size` is read.
pub struct Content {
    file: Arc<dyn File>,
    size: u64,
    head: Vec<u8>,
}

impl Reading {
    pub fn choose(options: &Spooldir, path: &Path) -> Self {
        Self {
            compression: Compression::of(path).filter(|_| options.unpack),
            decoding: options.encoding,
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

    /// How long the stream is, where that is known without reading it.
    pub fn plain_len(&self, reading: Reading) -> Option<u64> {
        let passes_through = match reading.decoding {
            Decoding::Binary => true,
            Decoding::ByBom => encoding_rs::Encoding::for_bom(&self.head).is_none(),
            Decoding::From(_) => false,
        };
        (self.size == 0 || passes_through && reading.compression.is_none()).then_some(self.size)
    }

    pub fn stream_from(&self, reading: Reading, offset: u64) -> io::Result<Stream> {
        let raw = |start| FileReader { file: self.file.clone(), range: start..self.size };
        if self.plain_len(reading).is_some() {
            return Ok(Box::new(raw(offset)));
        }
        let mut stream = decompress(reading.compression, raw(0))?;
        if reading.decoding != Decoding::Binary {
            let label = match reading.decoding {
                Decoding::From(encoding) if encoding != encoding_rs::UTF_8 => Some(encoding),
                _ => None,
            };
            let mut decoder = DecodeReaderBytesBuilder::new();
            decoder.encoding(label).utf8_passthru(label.is_none()).strip_bom(true);
            stream = Box::new(decoder.bom_override(true).build(stream));
        }
        io::copy(&mut stream.by_ref().take(offset), &mut io::sink())?;
        Ok(stream)
    }

    /// The place after the whole stream. A compressed one that is cut short has none but its start.
    pub fn end(&self, reading: Reading) -> io::Result<LinePosition> {
        let (mut stream, mut place) =
            (BufReader::new(self.stream_from(reading, 0)?), LinePosition::default());
        loop {
            let bytes = match stream.fill_buf() {
                Ok([]) => return Ok(place),
                Err(error) if is_bad_content(&error) => return Ok(LinePosition::default()),
                outcome => outcome?,
            };
            place.offset += bytes.len() as u64;
            place.lines += memchr::memchr_iter(b'\n', bytes).count() as u64;
            place.crc = checksum::extend(place.crc, bytes);
            let len = bytes.len();
            stream.consume(len);
        }
    }

    /// Whether the stream starts with `len` bytes that have this checksum.
    pub fn starts_with(&self, reading: Reading, len: u64, crc: u32) -> io::Result<bool> {
        let mut stream = self.stream_from(reading, 0)?.take(len);
        let (mut buffer, mut found) = (vec![0; len.min(256 << 10) as usize], 0);
        loop {
            match stream.read(&mut buffer) {
                Ok(0) => return Ok(stream.limit() == 0 && found == crc),
                Ok(len) => found = checksum::extend(found, &buffer[..len]),
                Err(error) if is_bad_content(&error) => return Ok(false),
                Err(error) => return Err(error),
            }
        }
    }
}
