//! The agents that send to one source: who is connected, and whom the markers wait for.
//!
//! Each sender has two cursors in the source's channels: its stream offset, and a note of who it
//! is. The note is durable before the sender's first event, so a restart knows every sender to wait
//! for.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::admit::Reasons;
use super::restore::Inherited;
use super::sender::{Attachment, Id, NOTE, Note, Sender};
use crate::channel::{Change, Checkpoints, Watermark};
use crate::event::Batch;
use crate::protocol::hop::{Hello, Report};
use crate::source::outlet::{FOR_EVER_MS, Outlet, PendingWrite, SourceWatermark};
use crate::telemetry::{Fleet, Metric, SILENT_AFTER_MS, SenderStatus};

pub const SENDERS_MAX: usize = 10_000;
/// At `SENDERS_MAX`, a sender that has been silent this long is replaced by a new one.
const REPLACEABLE_AFTER_MS: i64 = 24 * 3_600_000;
/// Senders cannot be heard while this agent is down, so after a start they get this long to report.
const AFTER_START: Duration = Duration::from_secs(300);

pub struct KnownSenders {
    pub outlet: Arc<Outlet>,
    pub reasons: Reasons,
    pub inherited: Inherited,
    began: Duration,
    /// The three locks are taken in the order of these fields.
    saving: Mutex<()>,
    watermark: Mutex<SourceWatermark>,
    registry: Mutex<Registry>,
}

#[derive(Default)]
struct Registry {
    senders: BTreeMap<Id, Sender>,
    /// The senders that have been replaced, and whose cursors are still in the channels.
    gone: Vec<Id>,
    last_connection: u64,
}

/// One connection's hold on its sender.
pub struct Lease {
    pub id: Id,
    pub host: String,
    connection: u64,
    /// This lock is held from the check that the lease is the latest until the write is done. The
    /// checkpoints in it outlast the connection.
    pub writing: Arc<Mutex<Checkpoints>>,
}

#[derive(Debug)]
pub enum Refusal {
    /// Another run with the same ids is connected, from this host and address.
    Twin(String),
    Full,
}

impl KnownSenders {
    /// Loads the senders that the channels remember, and makes the channels' markers wait for them.
    pub fn open(outlet: Arc<Outlet>) -> Arc<Self> {
        let mut registry = Registry::default();
        for key in outlet.keys(NOTE) {
            let note = outlet.resume(&key).and_then(|resume| resume.furthest.state::<Note>());
            registry
                .senders
                .insert(Id::of_note(&key), Sender::remembered(note.unwrap_or_default()));
        }
        let known_senders = Arc::new(Self {
            reasons: Reasons::default(),
            inherited: Inherited::count(&outlet.channels),
            began: outlet.clock.elapsed(),
            saving: Mutex::default(),
            watermark: Mutex::new(SourceWatermark::join(outlet.clone())),
            registry: Mutex::new(registry),
            outlet,
        });
        known_senders.outlet.stats.set_fleet(Arc::<Self>::downgrade(&known_senders));
        known_senders.set_watermark();
        known_senders
    }

    /// Makes this connection the sender's only one. `owner` is the digest of its certificate.
    pub fn attach(&self, hello: &Hello, owner: &[u8], address: &str) -> Result<Lease, Refusal> {
        let id = Id::new(hello, owner);
        let now_ms = self.outlet.clock.wall_ms();
        let now = self.outlet.clock.elapsed();
        let registry = &mut *self.registry.lock();
        if !registry.senders.contains_key(&id) && registry.senders.len() >= SENDERS_MAX {
            let oldest = registry.senders.iter().min_by_key(|(_, other)| other.note.seen_ms);
            let oldest =
                oldest.filter(|(_, other)| other.silent_ms(now_ms) >= REPLACEABLE_AFTER_MS);
            let oldest = oldest.ok_or(Refusal::Full)?.0.clone();
            registry.senders.remove(&oldest);
            registry.gone.push(oldest);
        }
        let sender = registry.senders.entry(id.clone()).or_default();
        if sender.attachment.as_ref().is_some_and(|other| other.excludes(hello.run, now)) {
            return Err(Refusal::Twin(format!("{} at {}", sender.note.host, sender.note.address)));
        }
        registry.last_connection += 1;
        let connection = registry.last_connection;
        sender.attachment = Some(Attachment { connection, run: hello.run, heard_at: now });
        sender.note = Note::new(hello, address, now_ms);
        let host = sender.note.host.clone();
        let writing = sender.writing.clone();
        // Any member of a group reports for the whole group, so a disconnected member need not hold
        // the markers back.
        let members = registry.senders.range_mut(id.first_of_group()..);
        for (_, other) in members.take_while(|(other, _)| other.is_in_group_of(&id)) {
            other.note.is_forgotten |= other.attachment.is_none();
        }
        Ok(Lease { id, host, connection, writing })
    }

    pub fn detach(&self, lease: &Lease) {
        self.with_sender(lease, |sender| sender.attachment = None);
    }

    /// Returns false if a later connection has replaced the lease's.
    pub fn is_current(&self, lease: &Lease) -> bool {
        self.with_sender(lease, |_| ()).is_some()
    }

    /// Records that the sender is alive, with the events or the report that it has sent.
    pub fn note_contact(&self, lease: &Lease, events: u64, report: Option<Report>) {
        let clock = &self.outlet.clock;
        self.with_sender(lease, |sender| {
            sender.note_contact(clock.elapsed(), clock.wall_ms(), events, report)
        });
    }

    /// Writes the sender's note if it is new. Returns false if the channels have no room for it.
    pub fn enrol(&self, lease: &Lease) -> io::Result<bool> {
        if self.with_sender(lease, |sender| sender.is_enrolled()) == Some(true) {
            return Ok(true);
        }
        self.set_watermark();
        self.save()
    }

    /// Updates the rates, the watermark and the stored notes. Call it twice a second. An error
    /// means that writing a channel failed, which is final.
    pub fn upkeep(&self) -> io::Result<()> {
        let now = self.outlet.clock.elapsed();
        self.registry.lock().senders.values_mut().for_each(|sender| sender.measure(now));
        self.set_watermark();
        self.outlet.flush_totals()?;
        self.save().map(drop)
    }

    /// Returns the longest time for which a sink of the channels waits for a silent sender.
    pub fn forget_sender_after(&self) -> Duration {
        self.outlet
            .channels
            .iter()
            .map(|channel| channel.forget_sender_after())
            .max()
            .unwrap_or_default()
    }

    fn with_sender<T>(&self, lease: &Lease, act: impl FnOnce(&mut Sender) -> T) -> Option<T> {
        let mut registry = self.registry.lock();
        let sender = registry.senders.get_mut(&lease.id)?;
        (sender.attachment.as_ref()?.connection == lease.connection).then(|| act(sender))
    }

    /// Returns a test of whether the markers wait for a sender at present.
    fn is_awaited(&self) -> impl Fn(&Sender) -> bool {
        let clock = &self.outlet.clock;
        let forget_sender_after = self.forget_sender_after();
        let is_early = clock.elapsed() - self.began < forget_sender_after.min(AFTER_START);
        let now_ms = clock.wall_ms();
        move |sender| {
            let is_recent = (sender.silent_ms(now_ms) as u128) < forget_sender_after.as_millis();
            !sender.note.is_forgotten && (is_early || is_recent || sender.attachment.is_some())
        }
    }

    fn set_watermark(&self) {
        let mut output = self.watermark.lock();
        let is_awaited = self.is_awaited();
        let registry = self.registry.lock();
        let stats = &self.outlet.stats;
        let awaited = registry.senders.values().filter(|sender| is_awaited(sender));
        let now_ms = self.outlet.clock.wall_ms();
        let silent = awaited.clone().filter(|sender| sender.silent_ms(now_ms) >= SILENT_AFTER_MS);
        stats.set(Metric::SourceSenders, awaited.clone().count() as u64);
        stats.set(Metric::SourceSendersSilent, silent.count() as u64);
        let watermark = match awaited.min_by_key(|sender| sender.report.watermark_ms) {
            None => Watermark { at_ms: Some(FOR_EVER_MS), is_final: true, held_by: None },
            Some(last) => Watermark {
                at_ms: last.report.watermark_ms,
                is_final: false,
                held_by: Some(format!("sender {} of {stats}", last.note.name())),
            },
        };
        drop(registry);
        output.set(watermark);
    }

    /// Writes the notes that have changed. Returns false if the channels have no room.
    fn save(&self) -> io::Result<bool> {
        let _saving = self.saving.lock();
        let registry = self.registry.lock();
        let notes: Vec<_> = (registry.senders.iter().filter(|(_, sender)| sender.is_unsaved()))
            .map(|(id, sender)| (id.clone(), sender.note.clone()))
            .collect();
        let keys = registry.gone.iter().flat_map(|id| [id.note_key(), id.stream_offset_key()]);
        let mut changes: Vec<Change> = keys.map(|key| (key, None)).collect();
        let gone = registry.gone.len();
        drop(registry);
        for (id, note) in &notes {
            changes.push((id.note_key(), Some(note.cursor()?)));
        }
        if changes.is_empty() {
            return Ok(true);
        }
        if self.outlet.try_write(&mut PendingWrite::Taken(Batch::default(), changes))?.is_none() {
            return Ok(false);
        }
        let mut registry = self.registry.lock();
        registry.gone.drain(..gone);
        for (id, note) in notes {
            registry.senders.entry(id).and_modify(|sender| sender.saved = Some(note));
        }
        Ok(true)
    }
}

impl Fleet for KnownSenders {
    fn senders(&self) -> Vec<SenderStatus> {
        let is_awaited = self.is_awaited();
        let registry = self.registry.lock();
        let awaited = registry.senders.values().filter(|sender| is_awaited(sender));
        let mut senders: Vec<_> = awaited.map(Sender::status).collect();
        senders.sort_by(|a, b| a.name.cmp(&b.name));
        senders
    }

    fn forget(&self, name: &str) -> usize {
        let is_awaited = self.is_awaited();
        let mut registry = self.registry.lock();
        let now = self.outlet.clock.elapsed();
        let named = registry.senders.values_mut().filter(|sender| {
            let is_live = sender.attachment.as_ref().is_some_and(|other| other.is_live(now));
            is_awaited(sender)
                && !is_live
                && (sender.note.host == name || sender.note.name() == name)
        });
        named.map(Sender::forget).count()
    }
}
