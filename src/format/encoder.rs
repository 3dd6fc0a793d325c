//! The interface that every format's writer implements, and what a writer reports at the end.

use std::io::{self, Write};

use super::layout::FileSummary;
use crate::event::Batch;
use crate::telemetry::{Metric, RestKeys, Stats};

pub type Output<'a> = &'a mut (dyn Write + Send);

/// What is known of an object once it is whole.
#[derive(Default)]
pub struct Finished {
    pub nulls: Nulls,
    /// The description of the file, if it belongs to a table.
    pub summary: Option<FileSummary>,
}

pub trait Encoder {
    /// Encodes a batch, every event of which must have passed `screen`.
    fn write(&mut self, batch: &Batch, arrival_ms: i64) -> io::Result<()>;
    fn finish(self: Box<Self>) -> io::Result<Finished>;
}

/// A notice names at most this many columns.
const NAMED_MAX: usize = 10;

/// The nulls that an object has because a value was not found or could not be read.
#[derive(Debug, Default)]
pub struct Nulls {
    pub rows: u64,
    pub columns: Vec<ColumnNulls>,
    /// The values that are in `_rest`.
    pub rest_keys: RestKeys,
}

#[derive(Clone, Debug, Default)]
pub struct ColumnNulls {
    /// Where the column's values come from, in words. It is `None` if the config says that they may
    /// be absent.
    pub origin: Option<String>,
    pub absent: u64,
    pub unreadable: u64,
}

impl Nulls {
    /// Adds the nulls to the metrics, and says which columns had no value in any row.
    pub fn report(&self, stats: &Stats) {
        let columns = || self.columns.iter();
        stats.add(Metric::SinkValuesAbsent, columns().map(|column| column.absent).sum());
        stats.add(Metric::SinkValuesUnreadable, columns().map(|column| column.unreadable).sum());
        stats.note_rest_keys(&self.rest_keys);
        if self.rows == 0 {
            return;
        }
        let empty = columns().filter(|column| column.absent == self.rows);
        let empty: Vec<_> =
            empty.filter_map(|column| column.origin.as_deref()).take(NAMED_MAX).collect();
        let notice = (!empty.is_empty()).then(|| {
            format!(
                "none of the {} rows of its last object has a value for {}; correct the name, or \
                 set the column's `required` to true (reject such lines) or false (expect them)",
                self.rows,
                empty.join(", ")
            )
        });
        if stats.set_notice("columns without values", notice.clone()) {
            tracing::warn!("{stats}: {}", notice.unwrap_or_default());
        }
    }
}
