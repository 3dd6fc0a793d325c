//! Flume's configs, its command line and its files, from outside.

mod native;
#[path = "../support/mod.rs"]
mod support;
