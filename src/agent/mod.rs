//! A running agent: its data folder, its parts, and its life from start through reloads to stop.
//!
//! | Module | Job |
//! |---|---|
//! | `data` | Opens the channels and ledgers in the data folder, and fits them to the config |
//! | `assembly` | Builds the sources, channels and sinks of a config |
//! | `supervisor` | Starts those parts, and stops them in order |
//! | `reload` | Takes the running parts from one config to the next |
//! | `replay` | Prepares a replay of rejected events |
//! | `daemon` | Makes a process of all this, with signals, systemd and the admin port |
//!
//! Read `supervisor` first. The simulations run the same code as the daemon, all but `daemon`.
//!
//! - No part starts unless every part of the config has opened.
//! - A config that would leave cursors or undelivered events without an owner is refused.
//! - A stopped part has let go of its state before the part that replaces it opens.

mod assembly;
mod daemon;
mod data;
mod reload;
mod replay;
mod supervisor;

pub use daemon::{
    FlumeAgent, Origin, Watched, load_toml, real_data_dir, replay_once, serve, set_up_process,
    ship_once, undelivered,
};
pub use data::{DataDir, Inventory};
pub use replay::dry_run;
#[cfg(test)]
pub use {
    assembly::{Assembly, Until},
    reload::{Reload, stale},
    supervisor::{Agent, Completion},
};
