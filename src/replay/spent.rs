//! Tracks which records of an object have been sent to a channel or dropped for good. That list is
//! kept in cursors, so it commits together with the events.

use std::io;

use serde::{Deserialize, Serialize};

use crate::channel::{Change, Cursor, CursorState, Cursors, Key};
pub use crate::sink::rejected::REPLAY_CURSOR_OWNER as CURSOR_OWNER;

/// The number of lines that one cursor covers. Each frame carries a cursor, so blocks keep that
/// small.
const BLOCK_LINES: u64 = 2048;

/// One block of an object's lines.
#[derive(Clone, PartialEq, Eq)]
pub struct Block {
    /// The object's key, as [`object_key`] returns it.
    object: String,
    object_lines: u64,
    number: u64,
}

/// The lines of one block that are spent.
#[derive(Serialize, Deserialize)]
pub struct Spent {
    /// The number of lines in the whole object. Records are identified by their line, so this
    /// number must not change.
    object_lines: u64,
    /// One bit for each line of the block.
    #[serde(with = "serde_bytes")]
    bits: Vec<u8>,
}

impl CursorState for Spent {
    const KIND: &'static str = "replay";

    fn from_format_1(_: &[u8]) -> Option<Self> {
        None
    }
}

/// Returns the prefix of an object's cursor keys. It has the writer id, because two sinks of a
/// channel may have objects of the same name. It lacks the folder, so that the folder can be moved.
pub fn object_key(writer_id: u64, name: &str) -> String {
    format!("{writer_id:016x}/{name}/")
}

/// Returns the cursors of an object's blocks.
pub fn cursors_of<'c>(
    cursors: &'c Cursors,
    object: &'c str,
) -> impl Iterator<Item = (&'c Key, &'c Cursor)> {
    let own = cursors.get(CURSOR_OWNER).into_iter();
    let later = own.flat_map(|own| own.range(object.as_bytes().to_vec()..));
    later.take_while(|(key, _)| key.starts_with(object.as_bytes()))
}

/// Returns whether every earlier replay found this many lines in the object.
pub fn is_line_count_unchanged(cursors: &Cursors, object: &str, lines: u64) -> bool {
    cursors_of(cursors, object)
        .all(|(_, cursor)| cursor.state::<Spent>().is_some_and(|spent| spent.object_lines == lines))
}

impl Block {
    /// Returns the block that holds the line with this index.
    pub fn of(object: &str, object_lines: u64, line: u64) -> Self {
        Self { object: object.to_owned(), object_lines, number: line / BLOCK_LINES }
    }

    pub fn spent_in(&self, cursors: &Cursors) -> Spent {
        let cursor = cursors.get(CURSOR_OWNER).and_then(|own| own.get(&self.key()));
        let none = || Spent { object_lines: self.object_lines, bits: Vec::new() };
        cursor.and_then(Cursor::state).unwrap_or_else(none)
    }

    pub fn change(&self, spent: &Spent) -> io::Result<Change> {
        let count = spent.bits.iter().map(|byte| u64::from(byte.count_ones())).sum();
        Ok((self.key(), Some(Cursor::new(count, spent)?)))
    }

    fn key(&self) -> Key {
        format!("{}{}", self.object, self.number).into_bytes()
    }
}

impl Spent {
    pub fn contains(&self, line: u64) -> bool {
        let (byte, bit) = bit_of(line);
        self.bits.get(byte).is_some_and(|bits| bits & bit != 0)
    }

    pub fn insert(&mut self, line: u64) {
        let (byte, bit) = bit_of(line);
        self.bits.resize(self.bits.len().max(byte + 1), 0);
        self.bits[byte] |= bit;
    }
}

/// Returns the index of the byte that holds a line's bit, and the mask of that bit.
fn bit_of(line: u64) -> (usize, u8) {
    ((line % BLOCK_LINES / 8) as usize, 1 << (line % 8))
}
