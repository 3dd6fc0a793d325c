//! Lets a sink that reads a channel, such as `object_store`, be a member of a group.
//!
//! It runs as an ordinary sink on a channel of its own, its buffer. The group delivers to it by
//! writing there, and passes it over while it reports an error. Events that are already in the
//! buffer stay there until the member works again.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail, ensure};
use parking_lot::Mutex;
use tokio_util::sync::DropGuard;

use crate::channel::{Channel, Draft, Input, Update, Watermark};
use crate::event::{BatchBuilder, Event};
use crate::part::{Context, Runner};
use crate::sink::interface::{Inlet, Preview, SinkOptions};
use crate::sink::rejected::Shelf;
use crate::sink::transport::{Settled, StreamOptions, Transport};
use crate::store;
use crate::telemetry::Stats;

/// A member that reports no trouble and yet makes no room for this long is passed over.
const FULL_TIMEOUT: Duration = Duration::from_secs(20);
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// Opening the member fills it, and opening its group then empties it.
type Slot = Arc<Mutex<Option<Buffer>>>;

struct BufferedSink {
    sink: Box<dyn SinkOptions>,
    slot: Slot,
}

struct BufferedMember(Slot);

struct Buffer {
    channel: Arc<Channel>,
    member: Arc<Stats>,
    /// The member drains only once its group has returned, and so writes no more.
    _stop_member: DropGuard,
}

/// `None` if the member is not running, as under `check --connect`, which tries it by itself.
struct BufferTransport {
    context: Context,
    buffer: Option<Buffer>,
    /// The group is the buffer's input, so the member's markers wait for the group's sources.
    input: Option<Input>,
}

/// The sink to run on the buffer, and what stands for it in the group. Open them in that order.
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

    fn shelf(&self, name: &str, data_dir: &Path, setup: &store::Setup) -> Result<Box<dyn Shelf>> {
        self.sink.shelf(name, data_dir, setup)
    }

    fn connect(&self, context: &Context) -> Result<()> {
        self.sink.connect(context)
    }

    fn open(&self, context: Context, inlet: Inlet) -> Result<Runner> {
        let stop = context.halt.child_token();
        let buffer = Buffer {
            channel: inlet.channel.clone(),
            member: context.stats.clone(),
            _stop_member: stop.clone().drop_guard(),
        };
        let runner = self.sink.open(Context { stop, ..context }, inlet)?;
        *self.slot.lock() = Some(buffer);
        Ok(runner)
    }
}

impl StreamOptions for BufferedMember {
    fn describe(&self) -> String {
        "its buffer".to_owned()
    }

    fn transport(&self, context: &Context) -> Result<Box<dyn Transport>> {
        let buffer = self.0.lock().take();
        let input = buffer.as_ref().map(|buffer| buffer.channel.join(&context.stats));
        Ok(Box::new(BufferTransport { context: context.clone(), buffer, input }))
    }
}

impl Transport for BufferTransport {
    fn probe(&mut self) -> Result<()> {
        Ok(())
    }

    fn deliver(&mut self, events: &[Event<'_>]) -> Result<Settled> {
        let buffer = self.buffer.as_ref().context("it is not running")?;
        let (mut progress, began) = (buffer.channel.watch(), Instant::now());
        loop {
            if let Some(trouble) = buffer.member.troubles().pop() {
                bail!(trouble);
            }
            let settled = buffer.write(events).context("cannot write to its buffer")?;
            if settled.events > 0 {
                return Ok(settled);
            }
            let may_wait = began.elapsed() < FULL_TIMEOUT && !self.context.halt.is_cancelled();
            ensure!(may_wait, "its buffer is full");
            self.context.wait(LOOK_EVERY, progress.changed());
        }
    }

    fn buffers(&self) -> Vec<Arc<Channel>> {
        self.buffer.iter().map(|buffer| buffer.channel.clone()).collect()
    }

    fn pass_on(&mut self, watermark: &Watermark) {
        if let (Some(buffer), Some(input)) = (&self.buffer, &self.input) {
            buffer.channel.set_watermark(input, watermark.clone());
        }
    }

    fn takes_rejected(&self) -> bool {
        true
    }
}

impl Buffer {
    /// Writes and syncs as many of the events as there is room for.
    fn write(&self, events: &[Event<'_>]) -> std::io::Result<Settled> {
        let mut settled = Settled::default();
        while let Some(unwritten @ [first, ..]) = events.get(settled.events..) {
            let (mut builder, mut bytes) = (BatchBuilder::default(), 0);
            for event in unwritten {
                let is_alike = event.common.encoded() == first.common.encoded();
                if !is_alike || bytes >= self.channel.batch_bytes() {
                    break;
                }
                builder.push(*event);
                bytes += event.own.encoded().len() + event.body.len() + 1;
            }
            let batch = builder.finish(first.common.into());
            let no_cursors = Update::Changes { source: String::new(), changes: Vec::new() };
            if self.channel.append(&Draft::new(&batch, no_cursors)?)?.is_none() {
                break;
            }
            self.channel.stats().tap.offer(&batch);
            settled.events += batch.events as usize;
            settled.bytes += batch.data.len() as u64;
        }
        // The channel's own thread stops syncing when the sources have stopped.
        self.channel.sync()?;
        Ok(settled)
    }
}
