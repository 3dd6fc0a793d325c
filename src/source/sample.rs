//! Reads a sample as a source would, for `spoolway try`.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::text::{Cut, LineRules, LineSplitter, MAX_LINE, Refusal};
use crate::event::{Batch, BatchBuilder, Event, HeaderBuf};

/// A header that carries each event's line number out of the splitter. No config can use this name.
const LINE_HEADER: &str = "\0line";

/// What becomes of each line, in order and with its number from 1. An event of several lines is
/// under its first, and a line with several JSON elements is listed for each.
pub type Sample = Vec<(u64, SampleLine)>;

pub enum SampleLine {
    /// The line's event, in a batch of its own.
    Event(Batch),
    Refused(Refusal),
    Skipped,
}

impl SampleLine {
    pub fn event(event: Event<'_>, common: &HeaderBuf) -> Self {
        let mut batch = BatchBuilder::default();
        batch.push(event);
        Self::Event(batch.finish(common.clone()))
    }
}

/// Reads a sample for a source whose events come ready made, by taking each line as one body.
pub fn bodies(text: &[u8]) -> Sample {
    let rules = LineRules { max_line: MAX_LINE.0 as usize, ..LineRules::default() };
    lines(rules, text, &HeaderBuf::default())
}

/// Cuts the text into events as the source does, and gives `headers` to every event.
pub fn lines(mut rules: LineRules, text: &[u8], headers: &HeaderBuf) -> Sample {
    let line_header = rules.line_header.get_or_insert(LINE_HEADER.to_owned()).clone();
    // Where events hide their line ends, a line that starts no event may still be part of one.
    let skipped_until = if rules.hides_line_ends() { rules.skip_lines } else { u64::MAX };
    let mut splitter = LineSplitter::holding(rules, text);
    let split = splitter.cut(Cut::End);
    let line_count = splitter.position().lines;
    let mut common = split.batch.common.clone();
    common.set_all(headers);

    let mut skipped: BTreeSet<u64> = (1..=line_count.min(skipped_until)).collect();
    let mut sample = Sample::new();
    for event in split.batch.iter() {
        let number = event.header(&line_header).and_then(|text| str::from_utf8(text).ok());
        let first: u64 = number.and_then(|text| text.parse().ok()).expect("it was asked for");
        let further_lines = memchr::memchr_iter(b'\n', event.body).count() as u64;
        for line in first..=first + further_lines {
            skipped.remove(&line);
        }
        let mut own = HeaderBuf::from(event.own);
        own.remove(LINE_HEADER);
        // The start of a long line is kept as an event, and the refusal below stands for it.
        if event.rejected != Some(Refusal::TooLong.reason()) {
            sample.push((first, SampleLine::event(Event { own: own.view(), ..event }, &common)));
        }
    }
    for &(line, why) in &split.refused {
        skipped.remove(&line);
        sample.push((line, SampleLine::Refused(why)));
    }
    sample.extend(skipped.into_iter().map(|line| (line, SampleLine::Skipped)));
    sample.sort_by_key(|(line, _)| *line);
    sample
}

/// Adds `file_header` and `basename_header`, where they are set.
pub fn add_file_headers(
    headers: &mut HeaderBuf,
    path: &Path,
    file_header: Option<&str>,
    basename_header: Option<&str>,
) {
    if let Some(name) = file_header {
        headers.set(name, path.as_os_str().as_bytes());
    }
    if let Some(name) = basename_header {
        headers.set(name, path.file_name().unwrap_or_default().as_bytes());
    }
}
