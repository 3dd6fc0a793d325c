//! Takes one batch from one tail.
//!
//! The order is always to read, then to verify that the file still holds the tail's content, and
//! only then to move the tail. A truncation can come at any moment, and this order keeps bytes that
//! were written after it from being taken for the continuation of the old log.

use std::io;
use std::time::Duration;

use super::content::last_lines::LastLines;
use super::content::signature::{Signature, Window};
use super::content::{Content, ContentReader, ZERO_RUN, find_zeros};
use super::setup::Setup;
use super::tail::{Tail, report_loss};
use super::unfinished::{FileEnd, ends_mid_line, newline_len, with_last_partial};
use crate::event::Batch;
use crate::source::text::{
    BOM_BYTES_MAX, Cut, Encoding, LinePosition, LineSplitter, Lines, Refusal,
};
use crate::telemetry::Metric;

/// How long zeros with data behind them may wait to be filled before they count as a hole.
const ZEROS_FILLED_WITHIN: Duration = Duration::from_secs(5);
/// The same limit on a network file system, whose writers cache for longer.
const REMOTE_ZEROS_FILLED_WITHIN: Duration = Duration::from_secs(60);

pub struct Reader {
    splitter: LineSplitter,
    /// The key and the decoder of the compressed file that is partly read. Keeping only one decoder
    /// bounds the memory.
    archive: Option<(u64, ContentReader)>,
    /// The key of the last tail that was found to end within CSV's quotes.
    last_in_quotes: Option<u64>,
    /// The key of the last tail that was counted as a failed file.
    last_failed: Option<u64>,
}

/// The result of a tail's turn.
#[derive(Default)]
pub struct Taken {
    /// The lines read, if the tail's position has moved. The batch may be empty.
    pub batch: Option<Batch>,
    /// Whether the tail should get another turn at once.
    pub has_more: bool,
}

/// What has been read in a turn, before the file is verified.
struct Chunk {
    lines: Lines,
    /// The position after the lines, or after the hole that was skipped.
    end: LinePosition,
    reached: Reached,
}

/// The reason why reading a chunk stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reached {
    /// The batch is full, or has come to a position at which an event must end.
    BatchLimit,
    /// Everything that has been seen of the file is read.
    EndOfSeen,
    /// A run of zeros starts at this offset and has data behind it.
    Zeros(u64),
    /// Such zeros will never be filled, and have been skipped.
    EndOfHole,
}

/// Where a tail stands after its turn.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    /// More can be read at once.
    MoreToRead,
    /// The next bytes are zeros that a writer may still fill.
    WaitsAtZeros,
    /// The file is a short copy, which ends before what an earlier run gave to another channel.
    EndsEarly,
    /// Nothing is left but perhaps an unfinished line or event.
    AtEnd,
}

impl Reader {
    pub fn new(setup: &Setup) -> Self {
        Self {
            splitter: LineSplitter::new(setup.options.lines.clone()),
            archive: None,
            last_in_quotes: None,
            last_failed: None,
        }
    }

    /// Returns true if another tail is using the only decoder for compressed files.
    pub fn is_decoder_taken(&self, key: u64) -> bool {
        self.archive.as_ref().is_some_and(|(owner, _)| *owner != key)
    }

    /// Takes the decoder away from this tail, and returns it if the tail had it.
    pub fn release_decoder(&mut self, key: u64) -> Option<ContentReader> {
        self.archive.take_if(|(owner, _)| *owner == key).map(|(_, reader)| reader)
    }

    /// Reads the tail's next batch from `content`, and moves the tail past it.
    pub fn take(
        &mut self,
        key: u64,
        tail: &mut Tail,
        content: &Content,
        setup: &Setup,
    ) -> io::Result<Taken> {
        debug_assert!(tail.is_due(), "only a tail with something to read gets a turn");
        let mut reader = match self.release_decoder(key) {
            Some(reader) if content.is_compressed() => reader,
            _ => content.reader(),
        };
        let encoding = self.resume_splitter(tail, content, setup)?;
        let char_width = encoding.line_ends().width() as u64;
        let start = self.splitter.position();
        let file_end = FileEnd::of(tail, content, setup);

        let mut chunk = self.read_chunk(key, tail, &mut reader, char_width, file_end, setup)?;
        let mut text_end = chunk.end.offset;
        let mut seen_past_hole = None;
        if let Reached::Zeros(offset) = chunk.reached
            && chunk.end == start
            && is_hole(tail, offset, content, setup)
        {
            chunk = self.skip_hole(key, tail, &mut reader, offset, char_width, setup)?;
            text_end = offset;
            seen_past_hole = signature_past_hole(tail, content, chunk.end.offset)?;
        }
        let before_cursor = Window::before(&mut reader, chunk.end.offset)?;
        // An element of JSON is whole without a newline.
        let is_mid_line = setup.options.lines.json.is_none()
            && chunk.lines.batch.events > 0
            && ends_mid_line(&mut reader, text_end, encoding)?;
        let last_lines = if content.is_compressed()
            || tail.is_short_generation(chunk.end.offset)
            || chunk.end.offset == tail.position
        {
            None
        } else {
            Some(LastLines::before(&mut reader, chunk.end.offset)?)
        };

        if !tail.verify(content, setup)? {
            return Ok(Taken::default());
        }

        let has_moved = chunk.end.offset > tail.position;
        assert!(chunk.end.offset >= tail.position, "a tail never moves back");
        assert!(has_moved || chunk.lines.batch.events == 0, "events move the tail");
        if let Some(seen) = seen_past_hole {
            tail.record.seen.checkpoints = seen.checkpoints;
        }
        report_refused(tail, &chunk, setup);
        self.count_failure(key, &chunk, setup);
        if matches!(chunk.reached, Reached::EndOfSeen | Reached::Zeros(_)) {
            self.report_open_quote(key, tail, setup);
        }
        tail.skipped_to = self.splitter.skipped_to();
        if has_moved {
            tail.position = chunk.end.offset;
            tail.record.lines = chunk.end.lines;
            tail.record.text = self.splitter.state().clone();
            tail.record.before_cursor = before_cursor.unwrap_or_default();
            tail.record.last_lines = last_lines;
            tail.record.is_mid_line = is_mid_line;
        }
        let is_last_refused = chunk.lines.refused.iter().any(|(line, _)| *line == chunk.end.lines);
        if is_mid_line && !is_last_refused {
            chunk.lines.batch = with_last_partial(&chunk.lines.batch);
        }

        let outcome = match chunk.reached {
            Reached::BatchLimit | Reached::EndOfHole => Outcome::MoreToRead,
            // The lines before the zeros are sent first. The next turn judges the zeros.
            Reached::Zeros(_) if has_moved => Outcome::MoreToRead,
            Reached::Zeros(_) => Outcome::WaitsAtZeros,
            // These lines are sent first too. The next turn finds that the rest is missing.
            Reached::EndOfSeen if tail.is_rereading() && has_moved => Outcome::MoreToRead,
            Reached::EndOfSeen if tail.is_rereading() => Outcome::EndsEarly,
            Reached::EndOfSeen => Outcome::AtEnd,
        };
        match outcome {
            Outcome::MoreToRead if content.is_compressed() => self.archive = Some((key, reader)),
            Outcome::MoreToRead => {}
            Outcome::WaitsAtZeros => setup.is_settling.set(true),
            Outcome::EndsEarly => skip_missing_rest(tail, setup),
            Outcome::AtEnd => {
                report_damage(tail, &mut reader, setup)?;
                file_end.rest(tail, setup);
            }
        }
        Ok(Taken {
            batch: has_moved.then_some(chunk.lines.batch),
            has_more: outcome == Outcome::MoreToRead,
        })
    }

    /// Sets the splitter, which all tails share, to this tail's position. Returns the file's
    /// encoding.
    fn resume_splitter(
        &mut self,
        tail: &Tail,
        content: &Content,
        setup: &Setup,
    ) -> io::Result<Encoding> {
        let encoding = setup.options.lines.encoding;
        let (file_encoding, _) = encoding.with_bom_of(content.reader().bytes(0, BOM_BYTES_MAX)?);
        let open_at_start = || Ok(content.text_at_start());
        let text =
            self.splitter.recall(encoding, &tail.record.text, tail.position, open_at_start)?;
        let mut position = LinePosition { offset: tail.position, lines: tail.record.lines, crc: 0 };
        if tail.record.is_mid_line {
            // The newline of a line that has been sent without it is not an empty line.
            let len = newline_len(&mut content.reader(), tail.position, file_encoding)?;
            if len <= tail.unread_bytes().next_multiple_of(file_encoding.line_ends().width() as u64)
            {
                position.offset += len;
            }
        }
        self.splitter.resume(encoding, text, position, tail.skipped_to.clone());
        Ok(file_encoding)
    }

    /// Reads one batch's worth of bytes, and goes on for as long as they hold no whole event.
    fn read_chunk(
        &mut self,
        key: u64,
        tail: &Tail,
        reader: &mut ContentReader,
        char_width: u64,
        file_end: FileEnd,
        setup: &Setup,
    ) -> io::Result<Chunk> {
        let start = self.splitter.position();
        let first = self.splitter.read_offset();
        // `seen` leaves out trailing zeros, and so the zero half of a last UTF-16 character.
        let seen_end = tail.record.seen.len.next_multiple_of(char_width).max(first);
        let event_end = setup.outlet.next_event_end(&key.to_be_bytes(), first);
        let limit = seen_end.min(event_end.unwrap_or(u64::MAX));
        loop {
            let offset = self.splitter.read_offset();
            let end = limit.min(offset + setup.outlet.batch_bytes() as u64);
            // The extra bytes reveal a run of zeros that starts just before `end`.
            let bytes = reader.bytes(first, end - first + ZERO_RUN.len() as u64)?;
            let bytes = bytes.get((offset - first) as usize..).unwrap_or_default();
            let zeros = find_zeros(bytes)
                .map(|index| (offset + index as u64).next_multiple_of(char_width))
                .filter(|zeros| *zeros < end);
            let len = bytes.len().min((zeros.unwrap_or(end) - offset) as usize);
            self.splitter.fill(&mut &bytes[..len], len)?;
            let read_to = offset + len as u64;
            debug_assert!(read_to <= seen_end, "only bytes that are seen and synced are read");

            let (cut, reached) = match zeros {
                Some(zeros) => (Cut::Flowing, Reached::Zeros(zeros)),
                None if Some(read_to) == event_end => (Cut::End, Reached::BatchLimit),
                None if end == seen_end || read_to < end => (file_end.cut(), Reached::EndOfSeen),
                None => (Cut::Flowing, Reached::BatchLimit),
            };
            let lines = self.splitter.cut(cut);
            let position = self.splitter.position();
            let has_progress = position != start || self.splitter.skipped_to().is_some();
            if has_progress || reached != Reached::BatchLimit {
                return Ok(Chunk { lines, end: position, reached });
            }
        }
    }

    /// Ends the line before the hole at `offset`, and finds where data starts again.
    fn skip_hole(
        &mut self,
        key: u64,
        tail: &Tail,
        reader: &mut ContentReader,
        offset: u64,
        char_width: u64,
        setup: &Setup,
    ) -> io::Result<Chunk> {
        let lines = self.splitter.cut(Cut::End);
        let event_end = setup.outlet.next_event_end(&key.to_be_bytes(), tail.position);
        let data = reader.next_data(offset, event_end.unwrap_or(tail.record.seen.len))?;
        let stats = &setup.outlet.stats;
        let path = &tail.record.path;
        tracing::info!("{stats}: passing over the zeros at bytes {offset} to {data} of {path:?}");
        let end = LinePosition { offset: data - data % char_width, ..self.splitter.position() };
        Ok(Chunk { lines, end, reached: Reached::EndOfHole })
    }

    /// Counts the file as failed if text was left out that the config did not ask to leave out.
    fn count_failure(&mut self, key: u64, chunk: &Chunk, setup: &Setup) {
        let has_failed = chunk.lines.refused.iter().any(|(_, why)| *why != Refusal::Undecodable);
        if has_failed && self.last_failed != Some(key) {
            self.last_failed = Some(key);
            setup.outlet.stats.add(Metric::SourceFilesFailed, 1);
        }
    }

    /// Tells the user while a CSV file ends within quotes. Either its writer is in the middle of a
    /// record, or a stray quote holds back the lines after it.
    fn report_open_quote(&mut self, key: u64, tail: &Tail, setup: &Setup) {
        const TOPIC: &str = "an open quote";
        let stats = &setup.outlet.stats;
        let is_known = self.last_in_quotes == Some(key);
        if let Some(line) = self.splitter.open_quote_line() {
            let path = &tail.record.path;
            let notice = format!("{path:?} waits for the quote that closes a value in line {line}");
            if !is_known {
                tracing::warn!("{stats}: {notice}");
            }
            stats.set_notice(TOPIC, Some(notice));
            self.last_in_quotes = Some(key);
        } else if is_known {
            stats.set_notice(TOPIC, None);
        }
    }
}

/// Returns true if the zeros at `offset` will never be filled. The first call for an offset starts
/// the wait for that.
fn is_hole(tail: &mut Tail, offset: u64, content: &Content, setup: &Setup) -> bool {
    let since = match tail.waits_at_zeros {
        Some((earlier_offset, since)) if earlier_offset == offset => since,
        _ => setup.now(),
    };
    tail.waits_at_zeros = Some((offset, since));
    let filled_within = match content.file.has_writer() {
        Some(_) => ZEROS_FILLED_WITHIN,
        None => REMOTE_ZEROS_FILLED_WITHIN,
    };
    // If the tail is rereading, an earlier run has already skipped these zeros.
    content.is_compressed()
        || tail.is_rereading()
        || tail.quiet_for(setup).max(setup.now() - since) >= filled_within
}

/// Returns the tail's signature with the checkpoints that were put off while the hole might still
/// be filled. The signature of a compressed file is complete already.
fn signature_past_hole(
    tail: &Tail,
    content: &Content,
    hole_end: u64,
) -> io::Result<Option<Signature>> {
    if content.is_compressed() {
        return Ok(None);
    }
    let seen = &tail.record.seen;
    seen.extended(&mut content.reader(), seen.len, hole_end)
}

/// Reports the bytes that a short copy lacks as lost, and moves the tail past them.
fn skip_missing_rest(tail: &mut Tail, setup: &Setup) {
    let cause = "ends before what another channel has of it,";
    report_loss(&tail.record, tail.delivered_before - tail.position, cause, setup);
    tail.position = tail.delivered_before;
    tail.skipped_to = None;
    tail.is_unsaved = true;
}

fn report_refused(tail: &Tail, chunk: &Chunk, setup: &Setup) {
    let stats = &setup.outlet.stats;
    let path = &tail.record.path;
    let refused = &chunk.lines.refused;
    // The start of a long line is a rejected event, which the sink counts.
    for (_, why) in refused.iter().filter(|(_, why)| *why != Refusal::TooLong) {
        stats.reject(why.reason(), 1);
    }
    if let Some((_, why)) = refused.first() {
        let count = refused.len();
        let from = tail.position;
        let to = chunk.end.offset;
        let what = match why {
            Refusal::Utf32 => "left out the whole file".to_owned(),
            Refusal::TooLong => format!("cut short {count} of the lines in bytes {from} to {to}"),
            _ => format!("left out {count} of the lines in bytes {from} to {to}"),
        };
        stats.note_error(format!("{path:?}: {what}, as {}", why.explanation()));
    }
}

fn report_damage(tail: &Tail, reader: &mut ContentReader, setup: &Setup) -> io::Result<()> {
    // Damage shows only when the decoder is asked for more.
    reader.bytes(tail.position, 1)?;
    if let Some(cause) = &reader.damage {
        let stats = &setup.outlet.stats;
        let path = &tail.record.path;
        let offset = tail.position;
        stats.add(Metric::SourceFilesFailed, 1);
        stats.add(Metric::SourceFilesBroken, 1);
        stats.note_error(format!(
            "{path:?} cannot be unpacked past byte {offset} of its content: {cause}"
        ));
    }
    Ok(())
}
