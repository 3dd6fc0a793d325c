//! The real binary, from a spool folder to a local store.

mod audit;
mod config;
mod content;
mod crashes;
mod daemon;
mod damage;
mod edits;
mod fields;
mod files;
mod fixtures;
mod includes;
mod markers;
mod mending;
mod poison;
mod receipts;
mod rejected;
mod replay;
mod rolling;
mod state;
mod typing;
mod upgrade;
