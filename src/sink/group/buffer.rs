//! Lets a sink that reads a channel, such as `object_store`, be a member of a group.
//!
//! Such a member runs as an ordinary sink on a channel of its own, its buffer. The group delivers
//! to the member by writing to the buffer, and passes the member over while it reports an error.
//! Events that are already in the buffer stay there until the member works again.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio_util::sync::DropGuard;

use super::buffer_link::BufferLink;
use crate::audit::Lake;
use crate::channel::Channel;
use crate::event::Event;
use crate::format::{Engine, Format, Limits};
use crate::part::{Context, Runner};
use crate::sink::interface::{Inlet, Preview, SinkOptions};
use crate::sink::ledger::SinkKind;
use crate::sink::rejected::RejectedStore;
use crate::sink::route::{Routed, Routes};
use crate::store;
use crate::telemetry::Stats;

/// Hands the buffer from the member to its group. Opening the member fills the slot, and opening
/// the group empties it.
type Slot = Arc<Mutex<Option<Buffer>>>;

struct BufferedSink {
    sink: Box<dyn SinkOptions>,
    slot: Slot,
}

struct BufferedMember(Slot);

struct Buffer {
    channel: Arc<Channel>,
    member: Arc<Stats>,
    /// Stops the member when it is dropped. So the member drains only once its group has returned
    /// and writes no more.
    stop_member: DropGuard,
}

/// Returns the sink to run on the buffer, and the member that stands for it in the group. Open them
/// in that order.
pub fn buffered(sink: Box<dyn SinkOptions>) -> (Box<dyn SinkOptions>, Box<dyn SinkOptions>) {
    let slot = Slot::default();
    (Box::new(BufferedSink { sink, slot: slot.clone() }), Box::new(BufferedMember(slot)))
}

impl SinkOptions for BufferedSink {
    fn describe(&self) -> String {
        self.sink.describe()
    }

    fn preview(&self, event: &Event<'_>, now_ms: i64) -> Result<Preview> {
        self.sink.preview(event, now_ms)
    }

    fn row_format(&self) -> Option<(Format, Limits)> {
        self.sink.row_format()
    }

    fn ddl(&self, engine: Engine, table: Option<&str>, name: &str) -> Result<String> {
        self.sink.ddl(engine, table, name)
    }

    fn rejected_store(
        &self,
        name: &str,
        data_dir: &Path,
        setup: &store::Setup,
    ) -> Result<Box<dyn RejectedStore>> {
        self.sink.rejected_store(name, data_dir, setup)
    }

    fn lake(&self, context: &Context) -> Option<Result<Lake>> {
        self.sink.lake(context)
    }

    fn marker_destination(&self) -> Option<&store::Destination> {
        self.sink.marker_destination()
    }

    fn kind(&self) -> SinkKind {
        self.sink.kind()
    }

    fn connect(&self, context: &Context) -> Result<()> {
        self.sink.connect(context)
    }

    fn open(&self, context: Context, inlet: Inlet) -> Result<Runner> {
        let stop = context.halt.child_token();
        let buffer = Buffer {
            channel: inlet.channel.clone(),
            member: context.stats.clone(),
            stop_member: stop.clone().drop_guard(),
        };
        let runner = self.sink.open(Context { stop, ..context }, inlet)?;
        *self.slot.lock() = Some(buffer);
        Ok(runner)
    }
}

impl Routed for BufferedMember {
    fn describe(&self) -> String {
        "its buffer".to_owned()
    }

    /// Returns no route under `check --connect`, which opens no buffer and tries the member by
    /// itself.
    fn routes(&self, context: &Context) -> Result<Routes> {
        let Some(Buffer { channel, member, stop_member }) = self.0.lock().take() else {
            return Ok(Routes { members: Vec::new(), rules: None });
        };
        let Context { stats, clock, .. } = context;
        let link = BufferLink::new(channel, member, stats, clock.clone(), Box::new(stop_member));
        Ok(Routes::alone(None, Some(Box::new(link))))
    }
}
