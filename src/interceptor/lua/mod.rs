//! `lua`: a script's function from one event to none or several.

mod helpers;
mod json;
mod options;
mod sandbox;
mod script;

pub use options::LuaOptions;
