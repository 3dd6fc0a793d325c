//! Which records of an object a channel has had. It is a cursor, so it commits with the events.

use std::io;

use serde::{Deserialize, Serialize};

use crate::channel::{Change, Cursor, CursorState, Cursors, Key};

/// Stands where a source's name would. No source can have this one.
pub const CURSOR_OWNER: &str = ".replay";
/// Each block of so many lines has a cursor, which keeps the one in each frame small.
const BLOCK_LINES: u64 = 2048;

/// One block of an object's lines.
#[derive(Clone, PartialEq, Eq)]
pub struct Block {
    /// The object, as [`object_key`] gives it.
    object: String,
    object_lines: u64,
    number: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Spent {
    /// Records are known by their line, so the object must keep its number of lines.
    object_lines: u64,
    /// One for each line of the block.
    #[serde(with = "serde_bytes")]
    bits: Vec<u8>,
}

impl CursorState for Spent {
    const KIND: &'static str = "replay";

    fn from_format_1(_: &[u8]) -> Option<Self> {
        None
    }
}

/// Two sinks of a channel may have objects of one name. A move of the folder changes nothing.
pub fn object_key(writer_id: u64, name: &str) -> String {
    format!("{writer_id:016x}/{name}/")
}

/// The cursors of an object's blocks.
pub fn cursors_of<'c>(
    cursors: &'c Cursors,
    object: &'c str,
) -> impl Iterator<Item = (&'c Key, &'c Cursor)> {
    let own = cursors.get(CURSOR_OWNER).into_iter();
    let later = own.flat_map(|own| own.range(object.as_bytes().to_vec()..));
    later.take_while(|(key, _)| key.starts_with(object.as_bytes()))
}

/// Whether every earlier replay found this many lines in the object.
pub fn had_lines(cursors: &Cursors, object: &str, lines: u64) -> bool {
    cursors_of(cursors, object)
        .all(|(_, cursor)| cursor.state::<Spent>().is_some_and(|spent| spent.object_lines == lines))
}

impl Block {
    /// The block that holds the line with this index.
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
        let (byte, bit) = place_of(line);
        self.bits.get(byte).is_some_and(|bits| bits & bit != 0)
    }

    pub fn insert(&mut self, line: u64) {
        let (byte, bit) = place_of(line);
        self.bits.resize(self.bits.len().max(byte + 1), 0);
        self.bits[byte] |= bit;
    }
}

fn place_of(line: u64) -> (usize, u8) {
    ((line % BLOCK_LINES / 8) as usize, 1 << (line % 8))
}
