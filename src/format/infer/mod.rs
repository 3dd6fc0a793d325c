//! Infers columns: values go in, and a schema that only grows comes out.
//!
//! This folder does no I/O, and knows nothing of where a schema is stored or of Parquet.
//!
//! - A schema is only extended. A field keeps its name and its type for good.
//! - Any line can be written under any schema, because what finds no column goes to `_rest`. So a
//!   poor guess costs convenience, and never a value.
//!
//! Read `schema.rs` first. `scalar.rs` says which values a type holds, `observations.rs` tallies
//! the values of lines and proposes a schema, and `names.rs` says which keys may name a column.
//! `paths.rs` adds a table format's rule for names.

mod leaves;
mod names;
mod observations;
mod paths;
mod scalar;
mod schema;

pub use leaves::LeafPath;
pub use names::{is_usable_name, looks_like_data};
pub use observations::Observations;
pub use scalar::{Fit, Origin, Scalar, has_digits_of};
pub use schema::{DEPTH_MAX, Field, FieldType, InferredSchema, Limits, REST};
