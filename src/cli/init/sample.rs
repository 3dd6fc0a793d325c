//! Reads the start of a file, and tells whether it is text that the agent can decode.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};
use jiff::Timestamp;

use super::block::Block;
use crate::base::disk::{Access, Disk, LinuxDisk};
use crate::source::decompress;
use crate::source::taildir::{Content, ContentKind};

/// The encodings that are offered for a sample that is not UTF-8.
const LEGACY_ENCODINGS: [&str; 7] =
    ["windows-1252", "windows-1250", "windows-1251", "gbk", "big5", "shift_jis", "euc-kr"];

/// The encoding that the user has named, for the files that are not UTF-8.
pub type NamedEncoding = Option<&'static encoding_rs::Encoding>;

/// The start of one file.
pub struct Sample {
    pub path: PathBuf,
    pub modified: Timestamp,
    /// The unpacked bytes, as the source gets them.
    pub bytes: Vec<u8>,
    /// The same in UTF-8, with U+FFFD for what could not be decoded.
    pub text: String,
    /// Whether the file goes on, in which case the sample's last event may be cut short.
    pub is_cut: bool,
    pub encoding: Encoding,
}

#[derive(Clone, PartialEq)]
pub enum Encoding {
    /// The text is ASCII or has a BOM, so it reads the same whichever legacy encoding is set.
    Evident,
    Utf8,
    /// The user has named the encoding, or the text is UTF-16 without a BOM.
    Named(&'static encoding_rs::Encoding),
    /// The text is not UTF-8, and only the user can know what it is.
    Unknown {
        line: usize,
        word: Vec<u8>,
    },
}

impl Sample {
    /// Reads up to `bytes_max` of the file's content. Fails if the content is not text.
    pub fn read(path: &Path, bytes_max: usize, named: NamedEncoding) -> Result<Self> {
        let compression = match Content::new(LinuxDisk.open(path, Access::Read)?)?.kind {
            ContentKind::Compressed(compression) => Some(compression),
            ContentKind::Unsupported("zip") => {
                bail!("it is a zip archive; unpack it, or if it is a workbook, save it as CSV")
            }
            ContentKind::Unsupported(name) => bail!("it is packed with {name}; unpack it first"),
            ContentKind::Plain | ContentKind::Undecided => None,
        };
        let file = File::open(path)?;
        let modified = file.metadata()?.modified()?.try_into()?;
        let mut bytes = Vec::new();
        decompress(compression, file)?.take(bytes_max as u64).read_to_end(&mut bytes)?;
        let is_cut = bytes.len() == bytes_max;
        Ok(Self { modified, is_cut, ..Self::of_bytes(path, bytes, named)? })
    }

    pub fn of_bytes(path: &Path, bytes: Vec<u8>, named: NamedEncoding) -> Result<Self> {
        let encoding = match bytes[..] {
            [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => {
                bail!("it is UTF-32; convert it, as with `iconv -f UTF-32 -t UTF-8`")
            }
            _ if encoding_rs::Encoding::for_bom(&bytes).is_some() => Encoding::Evident,
            [1..=127, 0, 1..=127, 0, ..] => Encoding::Named(UTF_16LE),
            [0, 1..=127, 0, 1..=127, ..] => Encoding::Named(UTF_16BE),
            _ => match (Encoding::of_narrow_text(&bytes), named) {
                // Text in another encoding is hardly ever valid UTF-8 by chance.
                (Encoding::Evident | Encoding::Unknown { .. }, Some(named)) => {
                    Encoding::Named(named)
                }
                (found, _) => found,
            },
        };
        let decoder = if let Encoding::Named(named) = encoding { named } else { UTF_8 };
        let text = decoder.decode(&bytes).0.into_owned();
        // A log that was truncated under its writer starts with zeros.
        let head = || text.trim_matches('\0').bytes().take(4096);
        let controls = head().filter(|byte| matches!(byte, 0..=8 | 14..=26 | 28..=31)).count();
        if controls * 20 > head().count() && head().any(|byte| byte == 0) {
            bail!("it is not text");
        }
        let modified = Timestamp::now();
        Ok(Self { path: path.to_owned(), modified, bytes, text, is_cut: false, encoding })
    }

    pub fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }
}

impl Encoding {
    fn of_narrow_text(bytes: &[u8]) -> Self {
        match str::from_utf8(bytes) {
            // An error without a length is a character that the sample's end has cut.
            Err(error) if error.error_len().is_some() => {
                let (before, after) = bytes.split_at(error.valid_up_to());
                let start =
                    before.iter().rev().take(12).take_while(|byte| byte.is_ascii_alphabetic());
                let end = after.iter().take(24).take_while(|byte| **byte >= b'@');
                Self::Unknown {
                    line: memchr::memchr_iter(b'\n', before).count() + 1,
                    word: bytes[before.len() - start.count()..before.len() + end.count()].to_vec(),
                }
            }
            _ if bytes.is_ascii() => Self::Evident,
            _ => Self::Utf8,
        }
    }

    /// Returns whether one `encoding` key can be right for both texts.
    pub fn agrees_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Named(_), _) | (_, Self::Named(_)) => self == other,
            (Self::Utf8, Self::Unknown { .. }) | (Self::Unknown { .. }, Self::Utf8) => false,
            _ => true,
        }
    }
}

/// Returns the source's keys for decoding these samples, and a warning if the user must choose.
pub fn encoding_keys(samples: &[&Sample]) -> (Block, Option<String>) {
    for sample in samples {
        match &sample.encoding {
            Encoding::Evident | Encoding::Utf8 => {}
            Encoding::Named(named) => {
                return (Block::default().text("encoding", named.name()), None);
            }
            Encoding::Unknown { line, word } => {
                let keys = Block::default()
                    .comment("CHOOSE: the text is not UTF-8. Name its encoding, such as \"windows-1252\".").text("encoding", "utf-8");
                let warning = format!(
                    "line {line} of {:?} is not UTF-8, and such lines are rejected. Set `encoding` \
                     with `init --encoding NAME`. A word there reads {}",
                    sample.path,
                    readings_of(word)
                );
                return (keys, Some(warning));
            }
        }
    }
    (Block::default(), None)
}

fn readings_of(word: &[u8]) -> String {
    let readings = LEGACY_ENCODINGS.iter().filter_map(|label| {
        let encoding = encoding_rs::Encoding::for_label(label.as_bytes())?;
        let text = encoding.decode_without_bom_handling_and_without_replacement(word)?;
        Some(format!("{text:?} in {label}"))
    });
    readings.collect::<Vec<_>>().join(", ")
}
