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
/// A notice needs this many rows without a value for each rejected event.
const ROWS_PER_REJECTED_MIN: u64 = 100;
/// The ends of the folders in which Hive and Iceberg keep the rows whose partition value is null.
const NULL_FOLDERS: [&str; 2] = ["=__HIVE_DEFAULT_PARTITION__/", "=null/"];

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
    /// Adds the nulls to the metrics, and names the columns that have had no value in any object.
    /// The object of a null partition is no evidence, since it gets just the rows without a value.
    pub fn report(&self, stats: &Stats, object_name: &str) {
        let columns = || self.columns.iter();
        stats.add(Metric::SinkValuesAbsent, columns().map(|column| column.absent).sum());
        stats.add(Metric::SinkValuesUnreadable, columns().map(|column| column.unreadable).sum());
        stats.note_rest_keys(&self.rest_keys);
        if self.rows == 0 {
            return;
        }
        let mut filled = stats.filled_columns.lock();
        let mut empty = Vec::new();
        for column in columns() {
            let Some(origin) = &column.origin else { continue };
            if filled.contains(origin) {
                continue;
            }
            if column.absent < self.rows {
                filled.insert(origin.clone());
            } else if empty.len() < NAMED_MAX {
                empty.push(origin.as_str());
            }
        }
        let is_null_partition = NULL_FOLDERS.iter().any(|folder| object_name.contains(folder));
        if is_null_partition && !empty.is_empty() {
            return;
        }
        // The lines that have a value may be those that were rejected.
        if stats.get(Metric::SinkUnreplayedEvents) * ROWS_PER_REJECTED_MIN > self.rows {
            empty.clear();
        }
        let notice = (!empty.is_empty()).then(|| {
            format!(
                "none of the {} rows of its last object has a value for {}; nor had any earlier \
                 row. If the name is wrong, correct it; or set the column's `required` to true \
                 (reject such lines) or false (expect them)",
                self.rows,
                empty.join(", ")
            )
        });
        stats.warn_with_notice("columns without values", notice);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::telemetry::Role;

    /// Reports an object of ten rows, and returns whether the sink then says that a column is empty.
    fn is_named(stats: &Stats, object_name: &str, absent: u64) -> bool {
        let column = ColumnNulls { origin: Some("field \"a\"".to_owned()), absent, unreadable: 0 };
        Nulls { rows: 10, columns: vec![column], ..Nulls::default() }.report(stats, object_name);
        !stats.notices().is_empty()
    }

    #[test]
    fn a_column_is_named_only_while_no_line_can_have_had_a_value() {
        let stats = Stats::new(Role::Sink, "lake");
        assert!(!is_named(&stats, "a=__HIVE_DEFAULT_PARTITION__/events", 10));
        assert!(is_named(&stats, "events", 10));
        stats.set(Metric::SinkUnreplayedEvents, 1);
        assert!(!is_named(&stats, "events", 10));
        stats.set(Metric::SinkUnreplayedEvents, 0);
        assert!(!is_named(&stats, "events", 9));
        assert!(!is_named(&stats, "events", 10));
    }
}
