//! Cuts a TCP stream into messages, each after its length or before a newline (RFC 6587).

use bytes::{Buf, BytesMut};
use memchr::memchr;

const LENGTH_DIGITS_MAX: usize = 9;

pub struct MessageSplitter {
    pub buffer: BytesMut,
    max_len: usize,
    skipping: Option<Skip>,
    /// So much of the buffer is known to have no newline.
    searched: usize,
}

#[derive(Clone, Copy)]
enum Skip {
    Bytes(usize),
    Line,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Received {
    Message(BytesMut),
    /// Given as soon as that is known. The message is then passed over.
    TooLong,
}

impl MessageSplitter {
    pub fn new(max_len: usize) -> Self {
        Self { buffer: BytesMut::new(), max_len, skipping: None, searched: 0 }
    }

    /// With `is_end`, a last line needs no newline. Half a counted message stays in the buffer.
    pub fn next(&mut self, is_end: bool) -> Option<Received> {
        self.skip()?;
        if let Some((prefix, len)) = counted(&self.buffer) {
            if len > self.max_len {
                self.skipping = Some(Skip::Bytes(prefix + len));
                return Some(Received::TooLong);
            }
            return (self.buffer.len() >= prefix + len).then(|| {
                self.searched = 0;
                Received::Message(self.buffer.split_to(prefix + len).split_off(prefix))
            });
        }
        let found = memchr(b'\n', &self.buffer[self.searched..]).map(|at| self.searched + at + 1);
        let Some(end) = found.or((is_end && !self.buffer.is_empty()).then_some(self.buffer.len()))
        else {
            self.searched = self.buffer.len();
            // The margin lets a CRLF, or the length of a counted message, arrive.
            let is_too_long = self.buffer.len() > self.max_len + LENGTH_DIGITS_MAX + 2;
            self.skipping = is_too_long.then_some(Skip::Line);
            return is_too_long.then_some(Received::TooLong);
        };
        self.searched = 0;
        let mut line = self.buffer.split_to(end);
        line.truncate(without_line_end(&line).len());
        Some(if line.len() > self.max_len { Received::TooLong } else { Received::Message(line) })
    }

    /// `None` if there is more to pass over than has come.
    fn skip(&mut self) -> Option<()> {
        let Some(skip) = self.skipping else { return Some(()) };
        let held = self.buffer.len();
        let (len, left) = match skip {
            Skip::Bytes(len) if len <= held => (len, None),
            Skip::Bytes(len) => (held, Some(Skip::Bytes(len - held))),
            Skip::Line => {
                memchr(b'\n', &self.buffer).map_or((held, Some(skip)), |at| (at + 1, None))
            }
        };
        self.buffer.advance(len);
        (self.skipping, self.searched) = (left, 0);
        left.is_none().then_some(())
    }
}

pub fn without_line_end(message: &[u8]) -> &[u8] {
    let message = message.strip_suffix(b"\n").unwrap_or(message);
    message.strip_suffix(b"\r").unwrap_or(message)
}

/// The length of `123 ` and its number. The `<` after it tells it from a line that starts so.
fn counted(bytes: &[u8]) -> Option<(usize, usize)> {
    let digits = bytes.iter().take(LENGTH_DIGITS_MAX).take_while(|b| b.is_ascii_digit()).count();
    let (number, rest) = bytes.split_at(digits);
    rest.starts_with(b" <").then_some(())?;
    Some((digits + 1, str::from_utf8(number).ok()?.parse().ok()?))
}
