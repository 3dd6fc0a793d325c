//! The receiving end of one hop. It never waits and has no socket, so the simulation can drive it.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use super::admit::admit;
use super::known_senders::{KnownSenders, Lease, Refusal, SENDERS_MAX};
use crate::channel::Checkpoints;
use crate::protocol::avro::HEADERS_MAX;
use crate::protocol::hop::{Hello, Piece, ReceiverPosition, Reply, Request};
use crate::source::outlet::{PendingSync, PendingWrite};

pub struct Session {
    known_senders: Arc<KnownSenders>,
    lease: Lease,
    /// The stream offset up to which every channel has all events, or soon will. It is `None` until
    /// the welcome.
    stream_offset: Option<u64>,
    /// The stream offset that the sender says this agent has acknowledged.
    acknowledged: u64,

    /// The writes that remain of the request in hand, or `None` if there is no such request.
    unwritten: Option<VecDeque<PendingWrite>>,
    /// The replies in order, each with the sync that it waits for.
    replies: VecDeque<(PendingSync, Reply)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The session is ready for the next request.
    Written,
    /// A channel is full, and `write` must be called again when it has room.
    Blocked,
    /// The sender has connected again.
    Replaced,
}

impl Session {
    /// Opens a session, whose first request in hand is the hello.
    pub fn open(
        known_senders: Arc<KnownSenders>,
        hello: &Hello,
        owner: &[u8],
        address: &str,
    ) -> Result<Self, Refusal> {
        let lease = known_senders.attach(hello, owner, address)?;

        Ok(Self {
            known_senders,
            lease,
            stream_offset: None,
            acknowledged: hello.acknowledged,
            unwritten: Some(VecDeque::new()),
            replies: VecDeque::new(),
        })
    }

    /// Takes the next request, once the previous one is written. An error says how the sender broke
    /// the protocol.
    pub fn take(&mut self, request: Request, events_max: usize) -> Result<(), String> {
        let mut unwritten = VecDeque::new();
        match request {
            Request::Hello(_) => return Err("a second hello".to_owned()),
            Request::Report(report) => {
                self.known_senders.note_contact(&self.lease, 0, Some(report))
            }
            Request::Totals(accounts) => unwritten.push_back(PendingWrite::Totals(accounts)),
            Request::Events { pieces } => {
                let events: u64 = pieces.iter().map(|piece| u64::from(piece.batch.events)).sum();
                if events > events_max as u64 {
                    return Err(format!("a request has over {events_max} events"));
                }
                for piece in pieces {
                    unwritten.extend(self.write_of(piece)?);
                }
                self.known_senders.note_contact(&self.lease, events, None);
            }
        }
        self.unwritten = Some(unwritten);
        Ok(())
    }

    /// Makes a write of the events in the piece that have not been received before, if any.
    fn write_of(&mut self, mut piece: Piece) -> Result<Option<PendingWrite>, String> {
        let stream_offset = self.stream_offset.as_mut().ok_or("events came before the welcome")?;
        if piece.end() <= *stream_offset || piece.batch.events == 0 {
            return Ok(None);
        }
        if piece.stream_offset < *stream_offset {
            piece
                .split_to(*stream_offset)
                .ok_or("a piece does not fit the sender's stream offset")?;
        }
        let cursor = piece.cursor().map_err(|error| error.to_string())?;
        let changes = vec![(self.lease.id.stream_offset_key(), Some(cursor))];
        let batch = admit(piece.clone(), &self.lease.host, &self.known_senders.reasons)
            .ok_or_else(|| format!("an event has more headers than {HEADERS_MAX}"))?;
        *stream_offset = piece.end();
        // Offsets count the bytes that were sent, which `admit` may have rewritten.
        let events_before = move |offset| {
            let mut events = piece.batch.iter();
            let mut count = 0;
            while events.next().is_some() && piece.end() - events.bytes_left() as u64 <= offset {
                count += 1;
            }
            count
        };
        Ok(Some(PendingWrite::Cuttable(batch, changes, Box::new(events_before))))
    }

    /// Writes as much of the request in hand as there is room for. An error means that writing a
    /// channel failed, which is final.
    pub fn write(&mut self) -> io::Result<Progress> {
        let known_senders = &self.known_senders;
        let lease = &self.lease;
        let outlet = &known_senders.outlet;
        let writing = lease.writing.clone();
        let mut checkpoints = writing.lock();
        if !known_senders.is_current(lease) {
            return Ok(Progress::Replaced);
        }
        let Some(unwritten) = &mut self.unwritten else { return Ok(Progress::Written) };
        while let Some(write) = unwritten.front_mut() {
            if outlet.try_write(write)?.is_none() {
                return Ok(Progress::Blocked);
            }
            unwritten.pop_front();
        }
        let reply = match self.stream_offset {
            Some(stream_offset) => {
                let published = Some(checkpoints.advance(stream_offset, &outlet.channels));
                Reply::Synced { stream_offset, published }
            }
            None if !known_senders.enrol(lease)? => return Ok(Progress::Blocked),
            None => {
                let position = self.position(&mut checkpoints);
                self.stream_offset = Some(position.least);
                if (1..self.acknowledged).contains(&position.least) {
                    known_senders.inherited.report_restore(&outlet.stats);
                }
                let forget_sender_after_ms =
                    known_senders.forget_sender_after().as_millis().try_into().unwrap_or(u64::MAX);
                Reply::Welcome { position, forget_sender_after_ms, takes_totals: true }
            }
        };
        // What an earlier connection wrote may not be synced either, so every reply waits for all.
        self.replies.push_back((outlet.sync_of_all(), reply));
        self.unwritten = None;
        Ok(Progress::Written)
    }

    /// Has the sinks publish the sender's events at once. Returns true when they have passed them.
    pub fn flush(&self) -> bool {
        self.lease.writing.lock().flush(&self.known_senders.outlet.channels)
    }

    /// Gives up what is not written, and queues the last reply.
    pub fn close(&mut self, cause: String) {
        let writing = self.lease.writing.clone();
        let mut checkpoints = writing.lock();
        let is_current = self.known_senders.is_current(&self.lease);
        let position = is_current.then(|| self.position(&mut checkpoints));
        self.known_senders.detach(&self.lease);
        self.unwritten = None;
        let sync = self.known_senders.outlet.sync_of_all();
        self.replies.push_back((sync, Reply::Closing { cause, position }));
    }

    /// Returns the sync that the next reply waits for.
    pub fn awaited(&self) -> Option<&PendingSync> {
        self.replies.front().map(|(sync, _)| sync)
    }

    pub fn unanswered(&self) -> usize {
        self.replies.len()
    }

    pub fn next_reply(&mut self) -> Option<Reply> {
        self.awaited().filter(|sync| sync.is_synced())?.record_ack_time();
        self.replies.pop_front().map(|(_, reply)| reply)
    }

    fn position(&self, checkpoints: &mut Checkpoints) -> ReceiverPosition {
        let outlet = &self.known_senders.outlet;
        let position = match outlet.resume(&self.lease.id.stream_offset_key()) {
            Some(resume) => ReceiverPosition::of(resume.least.as_ref(), Some(&resume.furthest)),
            None => ReceiverPosition::default(),
        };
        ReceiverPosition {
            published: Some(checkpoints.advance(position.least, &outlet.channels)),
            receiver_id: outlet.channels.iter().map(|channel| channel.id()).min(),
            ..position
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.known_senders.detach(&self.lease);
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Twin(other) => write!(
                f,
                "{other} is connected with the same ids, so one data folder is a copy of the \
                 other; stop the copy and run `spoolway channel settle --new-id` on it"
            ),
            Self::Full => write!(
                f,
                "this source has had {SENDERS_MAX} senders within a day, and takes no more; \
                 keep each sender's `data_dir` across its restarts, or add a collector"
            ),
        }
    }
}
