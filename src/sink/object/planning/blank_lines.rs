//! Counts the blank lines that a sink of JSON passes over, for receipts and for the audit.
//!
//! No intent records such a line, and after a crash the sink reads it again if it lies at or after
//! the ledger's position. So a line is counted in the commit that moves the position past it.

use std::collections::VecDeque;
use std::io;

use crate::audit::Share;
use crate::channel::totals::Stamp;
use crate::event::InputId;
use crate::sink::ledger::{EventPosition, Ledger};
use crate::sink::object::state::{BookEntry, Entry};

/// The blank lines that the ledger has not yet counted, in the order of the log.
#[derive(Default)]
pub struct BlankLines(VecDeque<BlankRun>);

/// Blank lines of one input, between which no object begins. The ledger's position is never between
/// them, because it is the start of an open object, or else the end of what has been read.
pub struct BlankRun {
    pub start: EventPosition,
    pub input: Option<InputId>,
    /// Whose lines they are, if the sink keeps books.
    pub stamp: Option<Stamp>,
    pub events: u64,
    /// The number of objects that the roller had opened before these lines.
    pub objects_before: u64,
}

impl BlankLines {
    pub fn add(&mut self, run: BlankRun) {
        match self.0.back_mut() {
            Some(last)
                if last.input == run.input
                    && last.stamp == run.stamp
                    && last.objects_before == run.objects_before =>
            {
                last.events += run.events;
            }
            _ => self.0.push_back(run),
        }
    }

    /// Counts the lines before `resume`, which the caller must record before the next commit.
    pub fn tally_before(&mut self, resume: EventPosition, ledger: &mut Ledger) -> io::Result<()> {
        while self.0.front().is_some_and(|run| run.start < resume)
            && let Some(BlankRun { input, stamp, events, .. }) = self.0.pop_front()
        {
            if let Some(input) = input {
                let is_rejected = false;
                ledger.tally(input, events, is_rejected)?;
            }
            if let Some(Stamp { origin, period_ms, start, end }) = stamp {
                let share = Share { origin, period_ms, events, start, end };
                ledger.record(Entry::Books(BookEntry::Skipped(share)))?;
            }
        }
        Ok(())
    }
}
