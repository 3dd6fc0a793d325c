//! A group's link to a member's buffer. It answers as the receiver of a hop does, and keeps the
//! group's stream offset as a cursor in the buffer. So the group always knows what the member has.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;

use crate::base::clock::Clock;
use crate::channel::{Channel, Checkpoints, Draft, Input, Key, Update, Watermark};
use crate::event::Batch;
use crate::protocol::hop::{Piece, ReceiverPosition, Reply, Request};
use crate::sink::follow::BESIDE_DELIVERY;
use crate::sink::transport::{Link, LinkEvent, LinkSettings};
use crate::telemetry::Stats;

/// The name under which a group's cursors are stored, where a source's name would be.
const CURSOR_OWNER: &str = ".group";
/// A member that reports no trouble and yet makes no room for this long is passed over.
const FULL_TIMEOUT: Duration = Duration::from_secs(20);

pub struct BufferLink {
    settings: LinkSettings,
    channel: Arc<Channel>,
    member: Arc<Stats>,
    clock: Arc<dyn Clock>,
    /// The group is the buffer's input, so the member's markers wait for the group's sources.
    input: Input,
    /// The key of the group's cursor, or `None` until the hello.
    key: Option<Key>,
    checkpoints: Checkpoints,
    is_opening: bool,
    wake_up: Arc<Notify>,
    requests: VecDeque<Request>,
    full_since: Option<Duration>,
    /// A value that lives as long as the link, such as the guard that stops the member.
    _guard: Box<dyn Send>,
}

impl BufferLink {
    pub fn new(
        channel: Arc<Channel>,
        member: Arc<Stats>,
        group: &Arc<Stats>,
        clock: Arc<dyn Clock>,
        guard: Box<dyn Send>,
    ) -> Self {
        let input = channel.join(group);
        Self {
            settings: LinkSettings::default(),
            channel,
            member,
            clock,
            input,
            key: None,
            checkpoints: Checkpoints::default(),
            is_opening: false,
            wake_up: Arc::default(),
            requests: VecDeque::new(),
            full_since: None,
            _guard: guard,
        }
    }

    fn answer(&mut self) -> io::Result<Option<Reply>> {
        if let Some(Request::Hello(hello)) = self.requests.front() {
            self.key = Some([hello.channel_id, hello.sender_id].map(u64::to_be_bytes).concat());
            self.requests.pop_front();
            let forget_sender_after_ms =
                self.channel.forget_sender_after().as_millis().try_into().unwrap_or(u64::MAX);
            return Ok(Some(Reply::Welcome {
                position: self.synced_position()?,
                forget_sender_after_ms,
                takes_totals: true,
            }));
        }
        if self.key.is_none() {
            return Ok(None);
        }
        if let Some(trouble) = self.member.troubles_besides(BESIDE_DELIVERY).pop() {
            return self.closing(trouble);
        }
        let Some(mut request) = self.requests.pop_front() else { return Ok(None) };
        if let Request::Totals(accounts) = &request {
            let changes = self.channel.relay(CURSOR_OWNER, accounts)?;
            if !changes.is_empty() {
                let update = Update::Changes { source: CURSOR_OWNER.to_owned(), changes };
                if self.channel.append(&Draft::new(&Batch::default(), update)?)?.is_none() {
                    return self.wait_for_room(request);
                }
                self.full_since = None;
            }
        }
        if let Request::Events { pieces } = &mut request {
            let mut has_room = true;
            for piece in pieces.iter_mut() {
                has_room = self.write_if(has_room, piece)?;
            }
            pieces.retain(|piece| piece.batch.events > 0);
            if !pieces.is_empty() {
                return self.wait_for_room(request);
            }
        }
        let ReceiverPosition { furthest, published, .. } = self.synced_position()?;
        Ok(Some(Reply::Synced { stream_offset: furthest, published }))
    }

    /// Keeps a request for the next try, or gives up if the buffer has long been full.
    fn wait_for_room(&mut self, request: Request) -> io::Result<Option<Reply>> {
        self.requests.push_front(request);
        self.channel.sync()?;
        let now = self.clock.elapsed();
        let has_waited = now >= *self.full_since.get_or_insert(now) + FULL_TIMEOUT;
        if has_waited { self.closing("its buffer is full".to_owned()) } else { Ok(None) }
    }

    /// Writes as much of the piece as there is room for, and leaves the rest in `piece`. Returns
    /// true if all was written. Without `has_room`, it only drops what the buffer already has.
    fn write_if(&mut self, has_room: bool, piece: &mut Piece) -> io::Result<bool> {
        let misfit = || io::Error::other("its cursor is in the middle of an event");
        let written_until = self.position().furthest.clamp(piece.stream_offset, piece.end());
        piece.split_to(written_until).ok_or_else(misfit)?;
        while has_room && piece.batch.events > 0 {
            let mut rest = piece.clone();
            let bytes = self.channel.batch_bytes() as u64;
            let len = rest.batch.run_until(bytes, bytes).len;
            let front = rest.split_to(rest.stream_offset + len as u64).ok_or_else(misfit)?;
            let changes = vec![(self.key.clone().unwrap_or_default(), Some(front.cursor()?))];
            let update = Update::Changes { source: CURSOR_OWNER.to_owned(), changes };
            if self.channel.append(&Draft::new(&front.batch, update)?)?.is_none() {
                return Ok(false);
            }
            self.channel.stats().tap.offer(&front.batch);
            *piece = rest;
            self.full_since = None;
        }
        Ok(has_room)
    }

    fn closing(&mut self, cause: String) -> io::Result<Option<Reply>> {
        Ok(Some(Reply::Closing { cause, position: Some(self.synced_position()?) }))
    }

    /// Syncs the buffer and returns its position. The sync is done here because the channel's own
    /// thread stops syncing when the sources have stopped.
    fn synced_position(&mut self) -> io::Result<ReceiverPosition> {
        self.channel.sync()?;
        let position = self.position();
        let channels = std::slice::from_ref(&self.channel);
        let published = Some(self.checkpoints.advance(position.least, channels));
        Ok(ReceiverPosition { published, ..position })
    }

    fn position(&self) -> ReceiverPosition {
        self.channel.with_cursors(|cursors| {
            let cursor = cursors.get(CURSOR_OWNER).and_then(|own| own.get(self.key.as_ref()?));
            ReceiverPosition::of(cursor, cursor)
        })
    }
}

impl Link for BufferLink {
    fn settings(&self) -> &LinkSettings {
        &self.settings
    }

    fn open(&mut self, wake_up: &Arc<Notify>) {
        self.is_opening = true;
        self.wake_up = wake_up.clone();
    }

    fn close(&mut self) {
        self.key = None;
        self.is_opening = false;
        self.requests.clear();
        self.full_since = None;
    }

    fn has_room(&self) -> bool {
        self.requests.is_empty()
    }

    fn send(&mut self, request: Request) {
        self.requests.push_back(request);
        self.wake_up.notify_one();
    }

    fn poll(&mut self) -> Option<LinkEvent> {
        if std::mem::take(&mut self.is_opening) {
            return Some(LinkEvent::Hop { bytes_max: usize::MAX });
        }
        match self.answer() {
            Ok(reply) => reply.map(LinkEvent::Reply),
            Err(error) => Some(LinkEvent::Lost(format!("cannot write to its buffer: {error}"))),
        }
    }

    fn buffer(&self) -> Option<&Arc<Channel>> {
        Some(&self.channel)
    }

    fn pass_on(&mut self, watermark: &Watermark) {
        self.channel.set_watermark(&self.input, watermark.clone());
    }
}
