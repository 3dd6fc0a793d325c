//! Tells from an object's name and first bytes how it is packed, and whether it holds text at all.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::source::text::{ByteStream, Compression, decompress};

/// The number of leading bytes that tell what an object is. A tar archive shows itself last.
pub const HEAD_BYTES: u64 = 512;
/// The largest of Hadoop's blocks that is read. Hadoop's own have 256 KiB.
const BLOCK_BYTES_MAX: usize = 64 << 20;
/// An archive that is cut before this many bytes may not show what it is.
const SIGNATURE_BYTES: usize = 7;
const TAR_MAGIC_OFFSET: usize = 257;

/// The formats that cannot be read as lines, each after its first bytes. Each signature ends in a
/// byte that no text has there.
const BINARY_FORMATS: &[(&[u8], &str)] = &[
    (b"PAR1\x15", "a Parquet file"),
    (b"Obj\x01", "an Avro container"),
    (b"SEQ\x06", "a SequenceFile"),
    (b"ARROW1\0", "an Arrow file"),
    (b"SQLite format 3\0", "an SQLite database"),
    (b"PK\x03\x04", "a zip archive"),
    (b"7z\xbc\xaf\x27\x1c", "a 7z archive"),
    (b"\xfd7zXZ\0", "packed with xz"),
    (b"\x89LZO\0", "packed with lzop"),
    (b"\x04\x22\x4d\x18", "packed with the `lz4` command"),
    (b"\xff\x06\0\0sNaPpY", "packed in Snappy's framing format"),
    (b"\x1f\x8b\x08", "packed twice"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Packing {
    Stream(Compression),
    Zlib,
    HadoopSnappy,
    HadoopLz4,
}

fn extension_of(name: &str) -> String {
    Path::new(name).extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn is_text(head: &[u8]) -> bool {
    head.iter().all(|byte| *byte >= b'\t')
}

impl Packing {
    /// Returns how the object is packed, or `None` if it is not. The first bytes decide where they
    /// can, because services such as Firehose give packed objects no extension.
    pub fn of(name: &str, head: &[u8]) -> Option<Self> {
        Some(match head {
            [0x1f, 0x8b, ..] => Self::Stream(Compression::Gzip),
            // The second signature is that of a frame to be skipped, with which pzstd begins.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Self::Stream(Compression::Zstd)
            }
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, 0x59, ..] => {
                Self::Stream(Compression::Bzip2)
            }
            _ if binary_format(name, head).is_some() => return None,
            _ => match extension_of(name).as_str() {
                "deflate" => Self::Zlib,
                "snappy" => Self::HadoopSnappy,
                "lz4" => Self::HadoopLz4,
                // Some tools unpack an object as they copy it, and leave its name as it was.
                _ if head.len() >= SIGNATURE_BYTES && is_text(head) => return None,
                _ => Self::Stream(Compression::of(Path::new(name))?),
            },
        })
    }

    pub fn unpack(self, raw: ByteStream) -> io::Result<ByteStream> {
        let unpack_chunk: UnpackChunk = match self {
            Self::Stream(compression) => return decompress(Some(compression), raw),
            Self::Zlib => return Ok(Box::new(flate2::read::ZlibDecoder::new(raw))),
            Self::HadoopSnappy => {
                |chunk, out| Ok(snap::raw::Decoder::new().decompress(chunk, out)?)
            }
            Self::HadoopLz4 => {
                |chunk, out| lz4_flex::block::decompress_into(chunk, out).map_err(io::Error::other)
            }
        };
        Ok(Box::new(HadoopBlocks {
            raw: BufReader::new(raw),
            unpack_chunk,
            block: Cursor::default(),
        }))
    }
}

/// Says what the object is, if the `head` of its content shows that it is not text.
pub fn binary_format(name: &str, head: &[u8]) -> Option<&'static str> {
    let has_control_bytes = !is_text(head);
    if head.starts_with(b"ORC") && has_control_bytes {
        return Some("an ORC file");
    }
    if head.get(TAR_MAGIC_OFFSET..).is_some_and(|rest| rest.starts_with(b"ustar"))
        && has_control_bytes
    {
        return Some("a tar archive");
    }
    if extension_of(name) == "lzo_deflate" {
        return Some("packed with LZO");
    }
    BINARY_FORMATS.iter().find(|(magic, _)| head.starts_with(magic)).map(|(_, format)| *format)
}

/// Unpacks one chunk into a buffer, and returns the number of bytes that it has become.
type UnpackChunk = fn(&[u8], &mut [u8]) -> io::Result<usize>;

/// A stream in Hadoop's block framing. A block is its unpacked length and then chunks, each after
/// its packed length.
struct HadoopBlocks {
    raw: BufReader<ByteStream>,
    unpack_chunk: UnpackChunk,
    block: Cursor<Vec<u8>>,
}

impl HadoopBlocks {
    fn read_length(&mut self) -> io::Result<usize> {
        let mut bytes = [0; 4];
        self.raw.read_exact(&mut bytes)?;
        match u32::from_be_bytes(bytes) as usize {
            length @ ..=BLOCK_BYTES_MAX => Ok(length),
            _ => Err(io::Error::other("it is not in Hadoop's block framing")),
        }
    }

    fn read_block(&mut self) -> io::Result<Vec<u8>> {
        let mut block = vec![0; self.read_length()?];
        let mut filled = 0;
        while filled < block.len() {
            let mut chunk = vec![0; self.read_length()?];
            self.raw.read_exact(&mut chunk)?;
            filled += (self.unpack_chunk)(&chunk, &mut block[filled..])?;
        }
        Ok(block)
    }
}

impl Read for HadoopBlocks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.block.fill_buf()?.is_empty() && !self.raw.fill_buf()?.is_empty() {
            self.block = Cursor::new(self.read_block()?);
        }
        self.block.read(buffer)
    }
}
