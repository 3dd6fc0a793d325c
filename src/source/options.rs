//! What every type of source offers once its keys are read.

use std::path::Path;
use std::sync::Arc;

use super::outlet::Outlet;
use super::sample::{self, Sample};
use super::text::Decoding;
use crate::part::{Context, Runner};

pub trait SourceOptions: Send + Sync {
    /// Where the events come from, in a few words.
    fn describe(&self) -> String;

    /// Takes what the source cannot run without, such as a port. An error stops the start.
    fn open(&self, context: Context, outlet: Arc<Outlet>) -> anyhow::Result<Runner>;

    /// Reads `text` as it would the file at this absolute path, or one sender's bytes.
    fn read_sample(&self, text: &[u8], _path: &Path) -> anyhow::Result<Sample> {
        Ok(sample::bodies(text))
    }

    /// A file that it appends to, and that two sources must not share.
    fn exclusive_output(&self) -> Option<&Path> {
        None
    }

    /// Under `--once`: the source has returned, and since then the sinks have published everything.
    fn finish_after_sinks(&self) -> anyhow::Result<()> {
        Ok(())
    }

    /// Whether a reload should start this source again if it is failing.
    fn is_mended_by_restart(&self) -> bool {
        false
    }

    /// For a replay of the lines that it has rejected as undecodable.
    fn decoding(&self) -> Option<Decoding> {
        None
    }

    /// An input that two sources must not share, or each would take part of it.
    fn exclusive_input(&self) -> Option<String> {
        None
    }
}
