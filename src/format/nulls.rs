//! The nulls that an object has because a value was not found or could not be read.

use crate::telemetry::{Metric, Stats};

/// A notice names no more columns than this.
const NAMED_MAX: usize = 10;

#[derive(Debug, Default)]
pub struct Nulls {
    pub rows: u64,
    pub columns: Vec<ColumnNulls>,
}

#[derive(Clone, Debug, Default)]
pub struct ColumnNulls {
    /// Where its values are looked for, in words. `None` if the config says that it may be absent.
    pub place: Option<String>,
    pub absent: u64,
    pub unreadable: u64,
}

impl Nulls {
    /// Counts them, and says which columns had no value in any row.
    pub fn report(&self, stats: &Stats) {
        let columns = || self.columns.iter();
        stats.add(Metric::SinkValuesAbsent, columns().map(|column| column.absent).sum());
        stats.add(Metric::SinkValuesUnreadable, columns().map(|column| column.unreadable).sum());
        if self.rows == 0 {
            return;
        }
        let empty = columns().filter(|column| column.absent == self.rows);
        let empty: Vec<_> =
            empty.filter_map(|column| column.place.as_deref()).take(NAMED_MAX).collect();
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
