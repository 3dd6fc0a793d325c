//! From bytes to events.

pub mod charset;
pub mod compression;
pub mod glob;
pub mod lines;
