//! The versions of the stored format. Each is read, and only the current one is written.

use std::io;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Version {
    /// Structures are positional, in postcard's encoding.
    One = 1,
    /// Structures are tagged, so they can gain fields.
    #[default]
    Two = 2,
}

impl Version {
    pub const CURRENT: Self = Self::Two;
    /// Newest first.
    pub const ALL: [Self; 2] = [Self::Two, Self::One];

    /// What file names and magic numbers end in.
    pub fn number(self) -> u8 {
        self as u8
    }

    /// The refusal of a file whose name ends in no known version.
    pub fn unknown(file_name: &str) -> io::Error {
        io::Error::other(format!(
            "{file_name} is in a format that this release does not know; \
             run the release that wrote it"
        ))
    }
}
