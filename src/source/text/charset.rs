//! The `encoding` of a source that cuts lines before it decodes them.

use std::str::FromStr;

use encoding_rs::{Encoding, UTF_8};

use crate::event::{Batch, BatchBuilder, Event};
use crate::options::from_string;

/// Without one, bytes pass through.
#[derive(Clone, Copy, Debug, Default)]
pub struct Charset(Option<&'static Encoding>);

impl Charset {
    /// Makes the bodies UTF-8. One that cannot be decoded keeps its bytes, and is rejected.
    pub fn decode(self, batch: Batch) -> Batch {
        let Some(encoding) = self.0 else { return batch };
        let mut decoded = BatchBuilder::with_capacity(batch.data.len());
        for event in batch.iter() {
            match encoding.decode_without_bom_handling_and_without_replacement(event.body) {
                Some(text) => decoded.push(Event { body: text.as_bytes(), ..event }),
                None => decoded.push(Event { rejected: Some("undecodable"), ..event }),
            }
        }
        decoded.finish(batch.common)
    }
}

impl FromStr for Charset {
    type Err = String;

    fn from_str(label: &str) -> Result<Self, String> {
        match Encoding::for_label_no_replacement(label.as_bytes()) {
            Some(encoding) if encoding.is_ascii_compatible() => {
                Ok(Self((encoding != UTF_8).then_some(encoding)))
            }
            Some(_) => Err(format!("only a spooldir source can read {label:?}")),
            None => Err(format!(
                "unknown encoding {label:?}; use a label such as \"utf-8\", \"gbk\" or \"latin1\""
            )),
        }
    }
}
from_string!(Charset);
