//! Renders the names of objects from templates, and reads folders as a table's partitions.
//!
//! A name is the same as Flume would give, except that an event's text is escaped: it can neither
//! leave its segment nor make a name that readers skip. Read `template.rs` first.

mod calendar;
mod hive_columns;
mod layout;
mod partitions;
mod template;

pub use calendar::{Calendar, Rounding, Unit};
pub use hive_columns::HiveColumns;
pub use layout::{Layout, Level, NULL_PARTITION, hadoop_url, locate};
pub use template::{HostWord, Template};
