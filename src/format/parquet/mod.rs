//! Writes Parquet files.
//!
//! Screening reads each line into a typed row, which is kept as bytes. Rows are later sorted into
//! columns and encoded one row group at a time. A file's bytes depend on its rows alone. Read
//! `table.rs` first, which has the columns, then `screen.rs`, which makes the rows, and then
//! `file.rs`, which encodes them. `inferred` fills the inferred columns and `_rest`.

mod bloom;
mod chunk;
mod delta;
mod dictionary;
mod dropped_keys;
mod field_map;
mod file;
mod hybrid;
mod inferred;
mod json_fields;
mod kept;
mod page;
mod page_codec;
mod plain;
mod row;
mod row_group;
mod schema;
mod screen;
mod statistics;
mod table;
#[cfg(test)]
mod tests;
mod values;

pub use file::File;
pub use inferred::count_rest_keys;
pub use kept::Kept;
pub use row::{CellSink, distribute_cells, take_row};
pub use schema::decimal_bytes;
pub use screen::Screening;
pub use statistics::BOUND_BYTES_MAX;
pub use table::Table;
