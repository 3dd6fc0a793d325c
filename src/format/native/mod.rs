//! Encodes typed rows as blocks in ClickHouse's Native format.
//!
//! A block names its columns and their types, and holds each column's values together. It uses one
//! type for each of Spoolway's, such as `Int32` for a table's `UInt8`. Screening has checked each
//! value against the table's type, so the server's conversion changes none.
//!
//! Read `encoder.rs` first. `column.rs` lays out a column's type and data, and `leaf.rs` gathers the
//! values of one scalar.

mod column;
mod encoder;
mod leaf;

pub use column::{quote_name, quote_text, type_name};
pub use encoder::{BATCH_COLUMN, Block, ColumnNames, NativeEncoder, ROW_COLUMN};
