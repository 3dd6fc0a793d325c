//! `uuid`: gives each event a random identifier.

use std::hash::{BuildHasher, RandomState};
use std::io::Write;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Interceptor;
use super::rewrite::rewrite;
use crate::event::Batch;
use crate::options::Options;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Uuid {
    /// The header that gets the identifier.
    header: String,
    /// Text to put before it.
    prefix: String,
    /// An event that has the header already keeps its own.
    preserve_existing: bool,
}

impl Default for Uuid {
    fn default() -> Self {
        Self { header: "id".into(), prefix: String::new(), preserve_existing: true }
    }
}

impl Options for Uuid {}

impl Interceptor for Uuid {
    fn apply(&self, batch: Batch, _now_ms: i64) -> Batch {
        // Its keys come from the kernel. With `fastrand`'s 64 bits of state, hosts could collide.
        let keys = RandomState::new();
        let mut halves = (0u64..).map(|count| keys.hash_one(count));
        let mut value = self.prefix.clone().into_bytes();
        rewrite(&batch, |event, edit| {
            if !(self.preserve_existing && event.header(&self.header).is_some()) {
                let [high, low] = [(); 2].map(|()| halves.next().unwrap_or_default());
                let (version, variant) = (0x4000 | high & 0xfff, 0x8000 | low >> 50);
                let (a, b, c) = (high >> 32, high >> 16 & 0xffff, low & 0xffff_ffff_ffff);
                value.truncate(self.prefix.len());
                let _ = write!(value, "{a:08x}-{b:04x}-{version:04x}-{variant:04x}-{c:012x}");
                edit.set(&self.header, &value);
            }
            Ok(())
        })
    }
}
