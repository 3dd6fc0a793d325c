//! The mark that ties a batch to its input, so that sinks can count its events for a receipt.

use super::facts::Fact;
use super::headers::{HeaderBuf, Headers};

/// The key of the input's cursor, as a number.
pub type InputId = u128;

impl Headers<'_> {
    /// Call on a batch's common headers.
    pub fn input(self) -> Option<InputId> {
        InputId::from_str_radix(self.fact(Fact::Input)?, 16).ok()
    }
}

impl HeaderBuf {
    pub fn mark_input(&mut self, input: InputId) {
        self.set_fact(Fact::Input, &format!("{input:x}"));
    }
}
