//! The trait that every type of source implements once its keys are read.

use std::path::Path;
use std::sync::Arc;

use super::outlet::Outlet;
use super::sample::{self, Sample};
use super::text::{Decoding, LineRules};
use crate::part::{Context, Runner};
use crate::store::Destination;

pub trait SourceOptions: Send + Sync {
    /// Says in a few words where the events come from.
    fn describe(&self) -> String;

    /// Acquires what the source cannot run without, such as a port, and returns its main loop. An
    /// error keeps the agent from starting.
    fn open(&self, context: Context, outlet: Arc<Outlet>) -> anyhow::Result<Runner>;

    /// Reads `text` for `spoolway try`, as the source would read the file at this absolute path, or
    /// one sender's bytes.
    fn read_sample(&self, text: &[u8], _path: &Path) -> anyhow::Result<Sample> {
        Ok(sample::bodies(text))
    }

    /// Reaches the input and tries a read, for `check --connect`. Returns `None` if the source has
    /// nothing to try.
    fn connect(&self, _context: &Context) -> Option<anyhow::Result<()>> {
        None
    }

    /// Returns an object of a sink's that the source would read, if there is any. `object_at` gives
    /// an object such as the sink writes for an event of some time.
    fn would_read(
        &self,
        _now_ms: i64,
        _object_at: &dyn Fn(i64) -> Option<Destination>,
    ) -> Option<Destination> {
        None
    }

    /// Returns false if the source could not start from these cursors, because a source of another
    /// type has stored them.
    fn can_resume_from(&self, _stored: &super::outlet::StoredCursors) -> bool {
        true
    }

    /// Returns a file that the source appends to, and that two sources must not share.
    fn exclusive_output(&self) -> Option<&Path> {
        None
    }

    /// Does the source's last work under `--once`, after it has returned and the sinks have
    /// published everything.
    fn finish_after_sinks(&self) -> anyhow::Result<()> {
        Ok(())
    }

    /// Returns true if a reload should start this source again when it is failing.
    fn is_mended_by_restart(&self) -> bool {
        false
    }

    /// Returns the line rules of a source that can join lines, so that a parser can supply the
    /// `multiline` that the config leaves out.
    fn line_rules_mut(&mut self) -> Option<&mut LineRules> {
        None
    }

    /// Returns how the source decodes text, so that a replay can retry lines that were undecodable.
    fn decoding(&self) -> Option<Decoding> {
        None
    }

    /// Describes an input that two sources must not share, since each would take part of it.
    fn exclusive_input(&self) -> Option<String> {
        None
    }
}
