//! Typed columns: how a config describes them, and how text becomes their values.
//!
//! A value that does not fit its column exactly is rejected or, if the config says so, counted as
//! a null. Read `column.rs` first, and then `kind.rs` for the types.

pub mod column;
pub mod domain;
pub mod kind;
pub mod nested;
pub mod type_name;
