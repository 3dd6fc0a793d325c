//! Runs Flume's Java plugins, each in a child JVM of its own, with the user's Java and Flume.
//!
//! `host/` has the program that the JVM runs. It holds no state that matters: a part whose JVM ends
//! starts another, and goes on from its cursor or its position.

mod keeper;
mod options;
mod output;
mod plugin;
mod process;
mod unfit;
pub mod wire;

pub use keeper::Keeper;
pub use options::{JavaOptions, Setup, find_flume};
pub use output::Owner;
pub use plugin::{Contract, Plugin, PluginOptions};
pub use process::Jvm;
pub use unfit::Unfit;

/// Why an event is rejected if a plugin throws on it.
pub const JAVA_EXCEPTION: &str = "java_exception";
