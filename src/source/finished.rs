//! Reads a finished input, such as a spool file or an object, in batches of lines.

use std::io::{self, Read};

use super::outlet::Outlet;
use super::text::{Cut, LineSplitter, Lines, is_bad_content};
use crate::base::checksum;

/// The next lines of a finished input.
pub struct NextLines {
    pub lines: Lines,
    /// Whether these lines are the last.
    pub is_finished: bool,
    /// The reason why the input cannot be read past these lines.
    pub broken: Option<String>,
}

/// Reads one batch from the `stream` of the input whose cursor has this `key`. The batch ends no
/// later than the next position at which a channel stands. `plain_len` is the stream's length, if
/// that is known without reading it.
pub fn next_lines(
    splitter: &mut LineSplitter,
    stream: &mut dyn Read,
    plain_len: Option<u64>,
    key: &[u8],
    outlet: &Outlet,
) -> io::Result<NextLines> {
    let offset = splitter.read_offset();
    let event_end = outlet.next_event_end(key, offset);
    // Asking for one byte more than a plain input has finds its end in the same read.
    let limits = [event_end, plain_len.map(|len| len + 1)].into_iter().flatten();
    let wanted = limits.fold(outlet.batch_bytes() as u64, |wanted, limit| {
        wanted.min(limit.saturating_sub(offset).max(1))
    }) as usize;
    let mut broken = None;
    let is_end = match splitter.fill(stream, wanted) {
        Ok(len) => len < wanted,
        Err(error) if is_bad_content(&error) => {
            broken = Some(error.to_string());
            false
        }
        Err(error) => return Err(error),
    };
    let cut = if is_end || event_end == Some(splitter.read_offset()) {
        Cut::End
    } else if broken.is_some() {
        // The archive is broken here, so its last line may be cut short.
        Cut::Paused
    } else {
        Cut::Flowing
    };
    let lines = splitter.cut(cut);
    if is_end && splitter.state().is_cut_short() {
        broken = Some("its JSON is cut short".to_owned());
    }
    Ok(NextLines { lines, is_finished: is_end || broken.is_some(), broken })
}

/// Returns true if the stream starts with `len` bytes that have this checksum.
pub fn starts_with(stream: impl Read, len: u64, crc: u32) -> io::Result<bool> {
    let mut stream = stream.take(len);
    let mut buffer = vec![0; len.min(256 << 10) as usize];
    let mut found = 0;
    loop {
        match stream.read(&mut buffer) {
            Ok(0) => return Ok(stream.limit() == 0 && found == crc),
            Ok(len) => found = checksum::extend(found, &buffer[..len]),
            Err(error) if is_bad_content(&error) => return Ok(false),
            Err(error) => return Err(error),
        }
    }
}
