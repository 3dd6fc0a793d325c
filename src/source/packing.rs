//! Compressed input files.

use std::io::{self, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

pub type Stream = Box<dyn Read + Send>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Packing {
    Gzip,
    Zstd,
    Bzip2,
}

impl Packing {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "gz" => Some(Self::Gzip),
            "zst" => Some(Self::Zstd),
            "bz2" => Some(Self::Bzip2),
            _ => None,
        }
    }
}

pub fn unpack(packing: Option<Packing>, raw: impl Read + Send + 'static) -> io::Result<Stream> {
    Ok(match packing {
        None => Box::new(raw),
        Some(Packing::Gzip) => Box::new(flate2::read::MultiGzDecoder::new(raw)),
        Some(Packing::Zstd) => Box::new(zstd::Decoder::new(raw)?),
        Some(Packing::Bzip2) => Box::new(bzip2::read::MultiBzDecoder::new(raw)),
    })
}

/// A decoder's complaint is final, unlike an error from the system.
pub fn is_bad_content(error: &io::Error) -> bool {
    error.raw_os_error().is_none()
}
