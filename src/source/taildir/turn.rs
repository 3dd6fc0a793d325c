//! Takes one batch from one file.
//!
//! The file is checked after it is read, so bytes from after a truncation are never taken for the
//! sequel of those before it.

use std::io;
use std::time::Duration;

use super::options::Taildir;
use super::signature::{Content, Signature};
use super::tail::Tail;
use crate::base::disk::Stat;
use crate::event::Batch;
use crate::source::Outlet;
use crate::source::text::{
    BOM_BYTES_MAX, ByteStream, Cut, LinePosition, LineSplitter, Lines, is_bad_content,
};
use crate::telemetry::Metric;

/// For a writer that opens the file anew for each write.
const ROTATED_SETTLES_IN: Duration = Duration::from_secs(1);

pub struct Turn<'a> {
    pub options: &'a Taildir,
    pub outlet: &'a Outlet,
    pub splitter: &'a mut LineSplitter,
}

#[derive(Default)]
pub struct Taken {
    pub batch: Batch,
    pub has_more: bool,
    /// What is left will be taken shortly, unless more is written.
    pub is_settling: bool,
}

enum Reached {
    More,
    End,
    Damage(io::Error),
}

impl Turn<'_> {
    /// `stat` is the file as it was synced.
    pub fn take(&mut self, tail: &mut Tail, content: &Content, stat: Stat) -> io::Result<Taken> {
        let is_compressed = content.compression.is_some();
        if tail.record.spent_at == Some(stat.size) {
            tail.verify(content)?;
            tail.drained = Some(stat);
            return Ok(Taken::default());
        }
        let (cut, is_settling) = self.cut_at_end(tail, content, stat);
        let (lines, reached, signature) = self.read(tail, content, stat, cut)?;
        let splitter = tail.unpacking.as_ref().map_or(&*self.splitter, |unpacking| &unpacking.1);
        let (place, passed, read) =
            (splitter.position(), splitter.passed(), splitter.read_offset());
        let Some(signature) = signature else {
            return tail.verify(content).map(|_| Taken::default());
        };
        if !tail.verify(content)? {
            return Ok(Taken::default());
        }
        self.report(tail, &lines, &reached, place);
        tail.passed = passed;
        if place.offset > tail.position {
            let record = &mut tail.record;
            (record.signature, record.lines, record.spent_at) = (signature, place.lines, None);
            (record.modified_ns, tail.position) = (stat.modified_ns, place.offset);
            tail.is_unsaved = true;
        }
        tail.ahead.take_if(|(stops, _)| stops.last() <= Some(&place.offset));
        let has_more = matches!(reached, Reached::More);
        if !has_more {
            tail.unpacking = None;
            if lines.batch.events > 0 && tail.ahead.is_some() {
                return Ok(Taken { batch: lines.batch, has_more: true, is_settling: false });
            }
            if let Some((stops, signature)) = tail.ahead.take() {
                // The copy ends before another channel's cursor, and the rest is nowhere.
                tail.position = stops.last().copied().unwrap_or(tail.position);
                (tail.record.signature, tail.record.spent_at) = (signature, Some(stat.size));
                tail.is_unsaved = true;
            } else if is_compressed {
                tail.record.signature.keep_only_head();
                (tail.record.spent_at, tail.is_unsaved) = (Some(stat.size), true);
            }
            let is_waiting = read > place.offset && cut != Cut::End && !is_compressed;
            // Time alone can finish what is left of a rotated file or of a joined event.
            if !(is_waiting && (is_settling || tail.missed > 0 || tail.is_rotated())) {
                tail.drained = Some(stat);
            }
        }
        let is_settling = is_settling && !has_more && tail.drained != Some(stat);
        Ok(Taken { batch: lines.batch, has_more, is_settling })
    }

    /// How much of the file's end counts as whole, and whether that will soon be more.
    fn cut_at_end(&self, tail: &Tail, content: &Content, stat: Stat) -> (Cut, bool) {
        let (options, is_current) = (self.options, tail.stat() == Some(stat));
        let quiet = if is_current { tail.quiet(&*self.outlet.clock) } else { Duration::ZERO };
        let is_idle = quiet >= options.idle_timeout.0;
        let is_closed = tail.is_rotated().then(|| content.file.has_writer().map(|has| !has));
        let is_final = match is_closed {
            None => false,
            Some(Some(true)) => quiet >= ROTATED_SETTLES_IN,
            Some(Some(false)) => is_idle && tail.missed > 1,
            Some(None) => is_idle,
        };
        let is_joining = options.lines.multiline.is_some() && quiet < options.multiline_timeout.0;
        match (is_final || content.compression.is_some(), is_joining) {
            (true, _) if tail.ahead.is_none() => (Cut::End, false),
            (_, true) => (Cut::Flowing, true),
            (_, false) => (Cut::Paused, is_closed == Some(Some(true))),
        }
    }

    /// Also gives the signature at the new place, unless the file has been cut short of it.
    fn read(
        &mut self,
        tail: &mut Tail,
        content: &Content,
        stat: Stat,
        cut: Cut,
    ) -> io::Result<(Lines, Reached, Option<Signature>)> {
        let (mut stream, mut own) = match tail.unpacking.take() {
            Some(unpacking) => (unpacking.0, Some(unpacking.1)),
            None => {
                let mut own =
                    content.compression.map(|_| LineSplitter::new(self.options.lines.clone()));
                let splitter = own.as_mut().unwrap_or(self.splitter);
                let (offset, lines) = (tail.position, tail.record.lines);
                let head = content.bytes(0, offset.min(BOM_BYTES_MAX))?;
                let encoding = self.options.lines.encoding.with_bom_of(&head).0;
                splitter.resume(encoding, LinePosition { offset, lines, crc: 0 }, tail.passed);
                match content.stream(splitter.read_offset(), stat.size) {
                    Err(error) if is_bad_content(&error) => {
                        let lines = splitter.cut(Cut::Paused);
                        tail.unpacking =
                            own.map(|splitter| Box::new((Box::new(io::empty()) as _, splitter)));
                        return Ok((
                            lines,
                            Reached::Damage(error),
                            Some(tail.record.signature.clone()),
                        ));
                    }
                    stream => (stream?, own),
                }
            }
        };
        let (size, stops) = (own.is_none().then_some(stat.size), tail.ahead.as_ref());
        let stops = stops.map_or(&[][..], |(stops, _)| stops);
        let splitter = own.as_mut().unwrap_or(self.splitter);
        let (lines, reached) =
            next_lines(splitter, &mut stream, size, stops, cut, self.outlet.batch_bytes())?;
        let signature = match splitter.position().offset {
            end if end > tail.position => Signature::take(content, end)?,
            _ => Some(Signature::default()),
        };
        tail.unpacking = own.map(|splitter| Box::new((stream, splitter)));
        Ok((lines, reached, signature))
    }

    fn report(&self, tail: &Tail, lines: &Lines, reached: &Reached, place: LinePosition) {
        let (stats, path) = (&self.outlet.stats, tail.record.path());
        if let [(_, why), ..] = lines.refused[..] {
            let (count, from, to) = (lines.refused.len(), tail.position, place.offset);
            stats.reject(why.reason(), count as u64);
            stats.note_error(format!(
                "{path:?}: left out {count} of the lines in bytes {from} to {to}, as {}",
                why.explanation()
            ));
        }
        if let Reached::Damage(cause) = reached {
            stats.add(Metric::SourceFilesFailed, 1);
            stats.note_error(format!(
                "{path:?} cannot be unpacked past byte {} of its content: {cause}",
                place.offset
            ));
        }
    }
}

/// Reads until there is progress or no more. A batch ends at each of `stops`.
fn next_lines(
    splitter: &mut LineSplitter,
    stream: &mut ByteStream,
    size: Option<u64>,
    stops: &[u64],
    cut_at_end: Cut,
    batch_bytes: usize,
) -> io::Result<(Lines, Reached)> {
    let start = splitter.position();
    loop {
        let offset = splitter.read_offset();
        let stop = stops.iter().copied().find(|&stop| stop > offset);
        let wanted = bytes_wanted(offset, [stop, size.map(|size| size + 1)], batch_bytes);
        let (cut, reached) = match splitter.fill(stream, wanted) {
            Ok(_) if stop == Some(splitter.read_offset()) => (Cut::End, Reached::More),
            Ok(len) if len < wanted => (cut_at_end, Reached::End),
            Ok(_) => (Cut::Flowing, Reached::More),
            Err(error) if is_bad_content(&error) => (Cut::Paused, Reached::Damage(error)),
            Err(error) => return Err(error),
        };
        let lines = splitter.cut(cut);
        let has_progress = splitter.position() != start || splitter.passed().is_some();
        if has_progress || !matches!(reached, Reached::More) {
            return Ok((lines, reached));
        }
    }
}

fn bytes_wanted(offset: u64, limits: [Option<u64>; 2], batch_bytes: usize) -> usize {
    let rooms = limits.into_iter().flatten().map(|limit| limit.saturating_sub(offset).max(1));
    rooms.fold(batch_bytes as u64, u64::min) as usize
}
