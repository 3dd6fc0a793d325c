//! What every type of source offers once its keys are read.

use std::sync::Arc;

use super::outlet::Outlet;
use crate::part::{Context, Runner};

pub trait SourceOptions: Send + Sync {
    /// Where the events come from, in a few words.
    fn describe(&self) -> String;

    /// Takes what the source cannot run without, such as a port. An error stops the start.
    fn open(&self, context: Context, outlet: Arc<Outlet>) -> anyhow::Result<Runner>;

    /// An input that two sources must not share, or each would take part of it.
    fn exclusive_input(&self) -> Option<String> {
        None
    }
}
