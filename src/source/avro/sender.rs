//! What a source knows of one agent that sends to it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::channel::{Checkpoints, Cursor, CursorState, Key};
use crate::protocol::hop::{Hello, Report};
use crate::telemetry::{SenderStatus, one_line};

/// The prefixes of the keys of a sender's two cursors.
pub const NOTE: &[u8] = b"n";
const STREAM_OFFSET: &[u8] = b"p";
/// The length of an id's common part in a group: the owner, the channel's id and the sender's id.
const GROUP_BYTES: usize = OWNER_BYTES + 16;
const OWNER_BYTES: usize = 16;
const NAME_BYTES_MAX: usize = 100;
/// A sender reports each second, so a connection that is silent this long has lost its peer.
const LIVE_FOR: Duration = Duration::from_secs(10);
/// How far the stored time of the last contact may lag behind.
const SAVE_EVERY_MS: i64 = 60_000;
const RATE_OVER: Duration = Duration::from_secs(5);

/// A sender's identity. It begins with the owner of the client's certificate, so that no client can
/// name another's cursor.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id(Vec<u8>);

/// What is stored of a sender, apart from its stream offset.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Note {
    pub host: String,
    pub sink: String,
    pub address: String,
    pub seen_ms: i64,
    /// Whether the markers have stopped waiting for the sender, until it connects again.
    pub is_forgotten: bool,
}

#[derive(Default)]
pub struct Sender {
    pub note: Note,
    /// The note as the channels have it.
    pub saved: Option<Note>,
    pub attachment: Option<Attachment>,
    pub writing: Arc<Mutex<Checkpoints>>,
    pub report: Report,
    events: u64,
    /// The time at which the rate was last measured, and the count of events at that time.
    sample: (Duration, u64),
    events_per_second: f64,
}

pub struct Attachment {
    pub connection: u64,
    pub run: u64,
    pub heard_at: Duration,
}

impl Id {
    pub fn new(hello: &Hello, owner: &[u8]) -> Self {
        let mut id = owner.to_vec();
        id.resize(OWNER_BYTES, 0);
        id.extend([hello.channel_id, hello.sender_id].map(u64::to_be_bytes).as_flattened());
        id.extend(hello.member.as_bytes());
        Self(id)
    }

    pub fn of_note(key: &[u8]) -> Self {
        Self(key[NOTE.len()..].to_vec())
    }

    pub fn note_key(&self) -> Key {
        [NOTE, &self.0].concat()
    }

    pub fn stream_offset_key(&self) -> Key {
        [STREAM_OFFSET, &self.0].concat()
    }

    /// Returns an id that sorts before the ids of all members of the same group.
    pub fn first_of_group(&self) -> Self {
        Self(self.0.iter().take(GROUP_BYTES).copied().collect())
    }

    pub fn is_in_group_of(&self, other: &Self) -> bool {
        self.0.get(..GROUP_BYTES) == other.0.get(..GROUP_BYTES)
    }
}

impl CursorState for Note {
    const KIND: &'static str = "hop_sender";

    fn from_format_1(_: &[u8]) -> Option<Self> {
        None
    }
}

impl Note {
    pub fn new(hello: &Hello, address: &str, now_ms: i64) -> Self {
        let [host, sink] = [&hello.host, &hello.sink]
            .map(|name| one_line(&name[..name.floor_char_boundary(NAME_BYTES_MAX)]));
        Self { host, sink, address: address.to_owned(), seen_ms: now_ms, is_forgotten: false }
    }

    pub fn name(&self) -> String {
        format!("{}/{}", self.host, self.sink)
    }

    pub fn cursor(&self) -> io::Result<Cursor> {
        Cursor::new(0, self)
    }
}

impl Attachment {
    pub fn is_live(&self, now: Duration) -> bool {
        now < self.heard_at + LIVE_FOR
    }

    /// Returns whether this connection keeps `run` out. A run may replace its own connection, but
    /// not another run's live one.
    pub fn excludes(&self, run: u64, now: Duration) -> bool {
        self.run != run && self.is_live(now)
    }
}

impl Sender {
    pub fn remembered(note: Note) -> Self {
        Self { saved: Some(note.clone()), note, ..Self::default() }
    }

    pub fn note_contact(
        &mut self,
        now: Duration,
        now_ms: i64,
        events: u64,
        report: Option<Report>,
    ) {
        self.attachment.iter_mut().for_each(|attachment| attachment.heard_at = now);
        self.note.seen_ms = now_ms;
        self.events += events;
        if let Some(report) = report {
            self.report = report;
        }
    }

    /// Stops waiting for the sender. This also ends what is left of its connection, so that it must
    /// say hello again.
    pub fn forget(&mut self) {
        self.note.is_forgotten = true;
        self.attachment = None;
    }

    pub fn silent_ms(&self, now_ms: i64) -> i64 {
        now_ms.saturating_sub(self.note.seen_ms).max(0)
    }

    /// Returns whether the markers would wait for the sender after a restart.
    pub fn is_enrolled(&self) -> bool {
        self.saved.as_ref().is_some_and(|saved| !saved.is_forgotten)
    }

    pub fn is_unsaved(&self) -> bool {
        self.saved.as_ref().is_none_or(|saved| {
            let lag_ms = self.note.seen_ms.saturating_sub(saved.seen_ms);
            let lag_max_ms = if self.attachment.is_some() { SAVE_EVERY_MS } else { 0 };
            saved.is_forgotten != self.note.is_forgotten || lag_ms > lag_max_ms
        })
    }

    pub fn measure(&mut self, now: Duration) {
        let (then, events) = self.sample;
        if now >= then + RATE_OVER {
            self.events_per_second = (self.events - events) as f64 / (now - then).as_secs_f64();
            self.sample = (now, self.events);
        }
    }

    pub fn status(&self) -> SenderStatus {
        SenderStatus {
            name: self.note.name(),
            address: self.note.address.clone(),
            connected: self.attachment.is_some(),
            silent: false,
            last_contact_ms: self.note.seen_ms,
            events: self.events,
            events_per_second: self.events_per_second,
            lag_events: self.report.lag_events,
            lag_seconds: self.report.lag_seconds,
            watermark_ms: self.report.watermark_ms,
        }
    }
}
