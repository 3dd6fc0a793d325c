//! Downloads objects ahead of their reader, in pieces and in bounded memory.
//!
//! Each piece is one ranged request for the listed version, so the pieces of an object belong
//! together. The pieces are fetched side by side, and handed over in the order of asking.

use std::collections::VecDeque;
use std::io::{self, BufRead, Cursor, Read, Write};
use std::ops::Range;
use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::{Result, anyhow, ensure};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::store::{Listed, Store, Unreadable};

/// How much is downloaded at once.
#[derive(Clone, Copy)]
pub struct ReadAhead {
    pub piece_bytes: u64,
    /// The most bytes in the pieces that are under way or waiting.
    pub bytes: u64,
    /// The most pieces that are under way, each on a thread. With zero, the reader's own thread
    /// fetches each piece when it is needed.
    pub threads: usize,
}

/// A queue of downloads, which must be read in the order in which they were asked for. Reading one
/// gives up all that are before it.
pub struct Downloads(Arc<Mutex<Queue>>);

struct Queue {
    fetcher: Fetcher,
    ahead: ReadAhead,
    last_number: u64,
    /// The parts of objects that no thread has been started for.
    wanted: VecDeque<Piece>,
    started: VecDeque<(Piece, JoinHandle<Result<Vec<u8>>>)>,
}

#[derive(Clone)]
struct Fetcher {
    store: Arc<dyn Store>,
    stop: CancellationToken,
}

#[derive(Clone)]
struct Piece {
    /// The number of the download that the piece belongs to.
    number: u64,
    object: Arc<Listed>,
    range: Range<u64>,
    is_first: bool,
}

/// The bytes of one object as a stream. A read waits until its bytes have come.
pub struct Download {
    queue: Arc<Mutex<Queue>>,
    number: u64,
    piece: Cursor<Vec<u8>>,
    pub failure: Failure,
}

/// The cause of a download's failure. The stream itself fails with a bare `EIO`, because a reader
/// takes any error without an OS error code for corrupt content, and would never try again.
#[derive(Clone, Default)]
pub struct Failure(Arc<Mutex<Option<anyhow::Error>>>);

impl Failure {
    /// Returns the cause behind an `error` of the stream.
    pub fn explain(&self, error: io::Error) -> anyhow::Error {
        self.0.lock().take().unwrap_or_else(|| error.into())
    }
}

impl Downloads {
    pub fn new(store: Arc<dyn Store>, stop: CancellationToken, ahead: ReadAhead) -> Self {
        Self(Arc::new(Mutex::new(Queue {
            fetcher: Fetcher { store, stop },
            ahead,
            last_number: 0,
            wanted: VecDeque::new(),
            started: VecDeque::new(),
        })))
    }

    /// Queues the object from the byte `start` on.
    pub fn ask_for(&self, object: &Arc<Listed>, start: u64) -> Download {
        let mut queue = self.0.lock();
        queue.last_number += 1;
        let number = queue.last_number;
        let range = start..object.size;
        queue.wanted.push_back(Piece { number, object: object.clone(), range, is_first: true });
        queue.start_threads();
        let queue = self.0.clone();
        Download { queue, number, piece: Cursor::default(), failure: Failure::default() }
    }

    /// Returns a download of the whole object that is not queued, and fetches nothing ahead.
    pub fn out_of_turn(&self, object: &Arc<Listed>) -> Download {
        let queue = self.0.lock();
        let Fetcher { store, stop } = queue.fetcher.clone();
        Self::new(store, stop, ReadAhead { threads: 0, ..queue.ahead }).ask_for(object, 0)
    }
}

impl Queue {
    /// Takes the next piece off the first of the wanted ranges.
    fn cut_piece(&mut self) -> Option<Piece> {
        let rest = self.wanted.front_mut()?;
        let end = rest.range.start.saturating_add(self.ahead.piece_bytes);
        if end >= rest.range.end {
            return self.wanted.pop_front();
        }
        let piece = Piece { range: rest.range.start..end, ..rest.clone() };
        rest.range.start = end;
        rest.is_first = false;
        Some(piece)
    }

    fn start_threads(&mut self) {
        let mut bytes: u64 = self.started.iter().map(|(piece, _)| piece.bytes()).sum();
        while self.started.len() < self.ahead.threads
            && bytes + self.ahead.piece_bytes <= self.ahead.bytes
            && let Some(piece) = self.cut_piece()
        {
            let fetcher = self.fetcher.clone();
            let wanted = piece.clone();
            let span = tracing::Span::current();
            let fetch = move || span.in_scope(|| fetcher.fetch(&wanted));
            let Ok(thread) = std::thread::Builder::new().name("download".into()).spawn(fetch)
            else {
                // The reader's own thread fetches the piece, if no other thread can by then.
                self.wanted.push_front(piece);
                return;
            };
            bytes += piece.bytes();
            self.started.push_back((piece, thread));
        }
    }

    /// Waits for the next piece of the download with this number. Returns `None` at its end.
    fn next_piece(&mut self, number: u64) -> Option<Result<Vec<u8>>> {
        self.wanted.retain(|piece| piece.number >= number);
        while self.started.front().is_some_and(|(piece, _)| piece.number <= number) {
            let (piece, thread) = self.started.pop_front()?;
            let outcome = thread.join().unwrap_or_else(|_| Err(anyhow!("a download has panicked")));
            if piece.number == number {
                self.start_threads();
                return Some(outcome);
            }
        }
        if self.wanted.front()?.number != number {
            return None;
        }
        let piece = self.cut_piece()?;
        self.start_threads();
        Some(self.fetcher.fetch(&piece))
    }
}

/// The threads use the agent's runtime, so they must end before the source does.
impl Drop for Queue {
    fn drop(&mut self) {
        for (_, thread) in self.started.drain(..) {
            let _ = thread.join();
        }
    }
}

impl Piece {
    fn bytes(&self) -> u64 {
        self.range.end.saturating_sub(self.range.start)
    }
}

impl Fetcher {
    fn fetch(&self, piece: &Piece) -> Result<Vec<u8>> {
        if piece.is_first {
            self.store.make_durable(&piece.object.name)?;
        }
        let mut out = PieceWriter {
            bytes: Vec::with_capacity(piece.bytes() as usize),
            limit: piece.bytes() as usize,
            stop: &self.stop,
        };
        if piece.bytes() > 0 {
            self.store.download_range(&piece.object, piece.range.clone(), &mut out)?;
        }
        ensure!(out.bytes.len() == out.limit, Unreadable::Replaced);
        Ok(out.bytes)
    }
}

/// Gathers a piece, and ends its request when the source is told to stop.
struct PieceWriter<'a> {
    bytes: Vec<u8>,
    limit: usize,
    stop: &'a CancellationToken,
}

impl Write for PieceWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.stop.is_cancelled() {
            return Err(io::Error::other("the source is stopping"));
        }
        if self.bytes.len() + bytes.len() > self.limit {
            return Err(io::Error::other("the store has sent more bytes than were asked for"));
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let failed = || io::Error::from_raw_os_error(libc::EIO);
        if self.piece.fill_buf()?.is_empty() {
            // A read after a failure must not go on with the piece after the missing one.
            if self.failure.0.lock().is_some() {
                return Err(failed());
            }
            self.piece = Cursor::default();
            match self.queue.lock().next_piece(self.number) {
                None => return Ok(0),
                Some(Ok(bytes)) => self.piece = Cursor::new(bytes),
                Some(Err(cause)) => {
                    *self.failure.0.lock() = Some(cause);
                    return Err(failed());
                }
            }
        }
        self.piece.read(buffer)
    }
}
