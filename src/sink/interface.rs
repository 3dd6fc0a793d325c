//! What every sink is given, and what it offers.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::ledger::{Ledger, SinkKind};
use super::rejected::RejectedStore;
use super::route::Routed;
use crate::audit::Lake;
use crate::channel::Channel;
use crate::event::Event;
use crate::format::{Engine, Format, Limits, Written};
use crate::interceptor::RejectedKeys;
use crate::part::{Context, Runner};
use crate::store;

/// A sink's end of its channel.
pub struct Inlet {
    pub channel: Arc<Channel>,
    pub ledger: Ledger,
    /// The folder in which the sink may make unnamed temporary files.
    pub scratch_folder: PathBuf,
}

/// What a sink would do with one event.
pub enum Preview {
    /// The event goes to the sink's peer, unless it is rejected already.
    Sent,
    Object {
        url: String,
        written: Written,
    },
    /// The event becomes a row in the sink's `row_format`.
    Row {
        url: String,
    },
    Rejected {
        url: String,
        reason: String,
        detail: String,
    },
}

pub trait SinkOptions: Send + Sync {
    /// Says in a few words where the events go. Opens no socket.
    fn describe(&self) -> String;

    /// Returns an object such as the sink writes for an event of this time, if it writes objects.
    fn example_object(&self, _at_ms: i64) -> Option<store::Destination> {
        None
    }

    /// Shows what the sink would do with an event, for `spoolway try`. Writes nothing and opens no
    /// socket.
    fn preview(&self, _event: &Event<'_>, _now_ms: i64) -> anyhow::Result<Preview> {
        Ok(Preview::Sent)
    }

    /// Returns the format of the rows that `preview` foretells, without any inferred column, and the
    /// limits within which the sink infers columns. Opens no socket.
    fn row_format(&self) -> Option<(Format, Limits)> {
        None
    }

    /// Takes the keys with which to encrypt what the sink hides of the events that it rejects.
    fn set_rejected_keys(&mut self, _keys: Arc<RejectedKeys>) {}

    /// Takes the folder on the data disk that is for the sink's rejected events.
    fn set_rejected_folder(&mut self, _folder: &Path) {}

    /// Lists the headers that the sink puts into names, each after the config key that uses it.
    fn headers_in_names(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// Returns the statement that makes a table of the output of the sink called `name`, for
    /// `spoolway ddl`.
    fn ddl(&self, _engine: Engine, _table: Option<&str>, _name: &str) -> anyhow::Result<String> {
        anyhow::bail!("only the objects of an `object_store` sink need a table made for them")
    }

    /// Checks that the destination can be reached, for `spoolway check --connect`.
    fn connect(&self, context: &Context) -> anyhow::Result<()>;

    /// Fails if the destination shows that the sink could deliver nothing with this config. A reload
    /// asks before it stops any part, so the answer must come within seconds.
    fn check_for_reload(&self, _context: &Context) -> anyhow::Result<()> {
        Ok(())
    }

    /// Opens the sink, whose ledger has been claimed for its kind. The runner returns once it has
    /// been told to stop and has delivered the whole channel, or has been told to halt.
    fn open(&self, context: Context, inlet: Inlet) -> anyhow::Result<Runner>;

    /// Returns the store in which the sink called `name` keeps its rejected events, so that a
    /// replay can read them. Opens no socket.
    fn rejected_store(
        &self,
        name: &str,
        data_dir: &Path,
        setup: &store::Setup,
    ) -> anyhow::Result<Box<dyn RejectedStore>>;

    /// Returns what `spoolway audit` reads, or `None` if the sink keeps no books.
    fn lake(&self, _context: &Context) -> Option<anyhow::Result<Lake>> {
        None
    }

    /// Returns the sink's kind. A sink can finish the work of an earlier one of the same kind.
    fn kind(&self) -> SinkKind;

    /// Returns where the sink's objects go, if it is a sink that can write markers.
    fn marker_destination(&self) -> Option<&store::Destination> {
        None
    }

    /// Returns the sink's routes if it is a streaming sink, to which a group can hand batches
    /// directly.
    fn as_stream(&self) -> Option<&dyn Routed> {
        None
    }
}
