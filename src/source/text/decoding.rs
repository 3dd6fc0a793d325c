//! Decodes a line again that was rejected as undecodable, for a replay.

use std::borrow::Cow;

use super::encoding::{Encoding, OnUndecodable};
use super::rules::LineRules;

/// How a source turns bytes into text.
#[derive(Clone, Copy)]
pub struct Decoding(pub Encoding, pub OnUndecodable);

impl Decoding {
    /// `None` if a line that is decoded would be joined with others, which a replay cannot do.
    pub fn of(rules: &LineRules) -> Option<Self> {
        rules.multiline.is_none().then_some(Self(rules.encoding, rules.on_undecodable))
    }

    /// How to decode a line that was cut by the line ends of the encoding with this name. `None` if
    /// the source would now cut its input elsewhere.
    pub fn for_line_cut_as(self, name: &str) -> Option<Self> {
        let is_wide = |encoding: Encoding| encoding.line_ends().width() > 1;
        let earlier: Encoding = name.parse().ok()?;
        match (is_wide(earlier), is_wide(self.0)) {
            // The file's BOM has chosen it.
            (true, false) if self.0 == Encoding::ByBom => Some(Self(earlier, self.1)),
            (false, false) => Some(self),
            _ => (earlier == self.0).then_some(self),
        }
    }

    pub fn decode(self, line: &[u8]) -> Option<Vec<u8>> {
        self.0.decode(line, self.1).map(Cow::into_owned)
    }
}
