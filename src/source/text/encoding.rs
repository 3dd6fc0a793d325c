//! Decodes the bytes of a text, and tells how its lines end.

use std::borrow::Cow;
use std::str::FromStr;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};
use memchr::memmem;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::line_ends::LineEnds;
use super::rules::LineRules;
use crate::event::{BatchBuilder, Event, Fact};
use crate::options::from_string;

pub const BOM_BYTES_MAX: u64 = 3;
pub const UNDECODABLE: &str = "undecodable";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Encoding {
    /// Bytes pass through, unless a BOM names an encoding.
    #[default]
    ByBom,
    /// All bytes pass through, even a BOM.
    Binary,
    Named(&'static encoding_rs::Encoding),
    /// The bytes are a decoder's output, with U+FFFD for what it could not decode. Format 1's spool
    /// cursors count the bytes of such a stream.
    AlreadyDecoded,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnUndecodable {
    /// Deliver its bytes as a rejected event.
    #[default]
    Reject,
    /// Leave it out, and report it.
    Refuse,
    /// Deliver it with U+FFFD.
    Replace,
}

impl Encoding {
    /// Returns whether a text that starts with `head` has a BOM of UTF-32, or `None` if `head` is
    /// too short to tell. The little-endian one starts with the BOM of UTF-16.
    pub fn has_utf_32_bom(self, head: &[u8]) -> Option<bool> {
        const BOMS: [&[u8]; 2] = [b"\xFF\xFE\0\0", b"\0\0\xFE\xFF"];
        if matches!(self, Self::Binary | Self::AlreadyDecoded) {
            Some(false)
        } else if BOMS.iter().any(|bom| head.starts_with(bom)) {
            Some(true)
        } else if BOMS.iter().any(|bom| bom.starts_with(head)) {
            None
        } else {
            Some(false)
        }
    }

    /// Returns the encoding of a text that starts with `head`, and the length of its BOM.
    pub fn with_bom_of(self, head: &[u8]) -> (Self, usize) {
        match (self, encoding_rs::Encoding::for_bom(head)) {
            (Self::Binary | Self::AlreadyDecoded, _) | (_, None) => (self, 0),
            (Self::ByBom, Some((named, len))) if named == UTF_8 => (Self::Binary, len),
            (_, Some((named, len))) => (Self::Named(named), len),
        }
    }

    pub fn line_ends(self) -> LineEnds {
        let (lf, cr): (&[u8], &[u8]) = match self {
            Self::Named(named) if named == UTF_16LE => (b"\n\0", b"\r\0"),
            Self::Named(named) if named == UTF_16BE => (b"\0\n", b"\0\r"),
            _ => (b"\n", b"\r"),
        };
        LineEnds { lf, cr, is_cr_enough: false }
    }

    /// Returns true if decoding would give these very bytes.
    pub fn passes_through(self, bytes: &[u8]) -> bool {
        match self {
            Self::ByBom | Self::Binary => true,
            Self::Named(named) if named == UTF_8 => {
                encoding_rs::Encoding::utf8_valid_up_to(bytes) == bytes.len()
            }
            Self::Named(named) => named.is_ascii_compatible() && bytes.is_ascii(),
            Self::AlreadyDecoded => memmem::find(bytes, "\u{FFFD}".as_bytes()).is_none(),
        }
    }

    /// Returns the text as UTF-8, or `None` if it is not valid and the policy forbids replacing.
    pub fn decode(self, bytes: &[u8], policy: OnUndecodable) -> Option<Cow<'_, [u8]>> {
        let may_replace = policy == OnUndecodable::Replace;
        let Self::Named(named) = self else {
            return (may_replace || self.passes_through(bytes)).then_some(bytes.into());
        };
        let (text, has_errors) = named.decode_without_bom_handling(bytes);
        if has_errors && !may_replace {
            return None;
        }
        Some(match text {
            Cow::Borrowed(text) => text.as_bytes().into(),
            Cow::Owned(text) => text.into_bytes().into(),
        })
    }

    /// Decodes and adds a message that its protocol has already cut. An invalid message is
    /// rejected.
    pub fn push_decoded(self, event: Event<'_>, events: &mut BatchBuilder) {
        match self.decode(event.body, OnUndecodable::Reject) {
            Some(body) => events.push(Event { body: &body, ..event }),
            None => self.push_undecodable(event, events),
        }
    }

    /// Adds an event as rejected, and notes its encoding, which a replay needs to decode it.
    pub fn push_undecodable(self, event: Event<'_>, events: &mut BatchBuilder) {
        let name = if let Self::Named(named) = self { named } else { UTF_8 }.name();
        let detail = format!("it is not valid {name}; check `encoding`");
        let facts = [(Fact::Encoding, name), (Fact::Detail, &detail)];
        events.push_with_facts(Event { rejected: Some(UNDECODABLE), ..event }, &facts);
    }
}

impl FromStr for Encoding {
    type Err = String;

    fn from_str(label: &str) -> Result<Self, String> {
        match label.trim().to_lowercase().as_str() {
            "none" => Ok(Self::ByBom),
            "binary" => Ok(Self::Binary),
            label => encoding_rs::Encoding::for_label_no_replacement(label.as_bytes())
                .map(Self::Named)
                .ok_or_else(|| {
                    format!(
                        "unknown encoding {label:?}; use a label such as \"utf-8\", \"gbk\", \
                         \"utf-16le\" or \"latin1\", or \"binary\""
                    )
                }),
        }
    }
}
from_string!(Encoding);

impl Serialize for Encoding {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(match self {
            Self::ByBom => "none",
            Self::Binary | Self::AlreadyDecoded => "binary",
            Self::Named(named) => named.name(),
        })
    }
}

/// How a source turns bytes into text. A replay uses this to decode a line again that was rejected
/// as undecodable.
#[derive(Clone, Copy)]
pub struct Decoding(pub Encoding, pub OnUndecodable);

impl Decoding {
    /// Returns `None` if a decoded line would be joined or converted, which a replay cannot do.
    pub fn of(rules: &LineRules) -> Option<Self> {
        rules.keeps_lines_as_written().then_some(Self(rules.encoding, rules.on_undecodable))
    }

    /// Returns how to decode a line that was cut by the line ends of the encoding with this name,
    /// or `None` if the source would now cut its input elsewhere.
    pub fn for_line_cut_as(self, name: &str) -> Option<Self> {
        let is_wide = |encoding: Encoding| encoding.line_ends().width() > 1;
        let earlier: Encoding = name.parse().ok()?;
        match (is_wide(earlier), is_wide(self.0)) {
            // The file's BOM chose the wide encoding, and would choose it again.
            (true, false) if self.0 == Encoding::ByBom => Some(Self(earlier, self.1)),
            (false, false) => Some(self),
            _ => (earlier == self.0).then_some(self),
        }
    }

    pub fn decode(self, line: &[u8]) -> Option<Vec<u8>> {
        self.0.decode(line, self.1).map(Cow::into_owned)
    }
}
