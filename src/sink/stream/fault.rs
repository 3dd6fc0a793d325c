//! What can go wrong on the sink's own machine.

use std::io;

pub const READING: &str = "reading its channel";
pub const KEEPING: &str = "keeping rejected events";

pub enum Fault {
    /// The task is tried again.
    Passing(&'static str, anyhow::Error),
    /// The ledger's.
    Final(io::Error),
}

impl Fault {
    pub fn reading(error: io::Error) -> Self {
        Self::Passing(READING, anyhow::Error::new(error).context("cannot read its channel"))
    }

    pub fn keeping(error: anyhow::Error) -> Self {
        Self::Passing(KEEPING, error)
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Final(error)
    }
}
