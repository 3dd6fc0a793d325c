//! A running agent: its data folder, its parts, and its life from start through reloads to stop.

mod assembly;
mod data_dir;
mod flume_agent;
mod life_cycle;
mod memory;
mod origin;
mod orphans;
mod outlet;
mod plan;
mod process;
mod reconcile;
mod reload;
mod replay;
mod service;
mod signals;
mod stale;
mod supervisor;
mod systemd;

pub use data_dir::{DataDir, Inventory};
pub use flume_agent::FlumeAgent;
pub use life_cycle::{replay_once, serve, ship_once, undelivered};
pub use origin::{Origin, load_toml};
pub use process::{real_data_dir, set_up_process};
pub use replay::dry_run;
// The simulation builds its parts with the agent's own code.
#[cfg(test)]
pub use {
    outlet::{outlet, rules},
    plan::{Names, ReloadPlan},
    reconcile::{InUse, open, open_beside},
};
