//! The real binary, from a spool folder to a local store.

#[path = "../support/mod.rs"]
mod support;

mod crashes;
