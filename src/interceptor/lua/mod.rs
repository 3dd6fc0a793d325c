//! `lua`: runs a script's function on each event, which may return any number of events.
//!
//! A script can reach nothing outside its Lua state. Its steps, time, memory and output are limited,
//! and a stop or a reload interrupts it. Every event that it returns is kept, or else the original
//! is rejected. Read `script` first, then `returned` for its results, and `sandbox` and `meter` for
//! the limits. `json`, `number` and `helpers` have the functions that a script can call.

mod helpers;
mod json;
mod meter;
mod number;
mod options;
mod returned;
mod sandbox;
mod script;
mod stack;

pub use options::LuaOptions;
