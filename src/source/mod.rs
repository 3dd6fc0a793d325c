//! Sources take events in and hand them to their channels through an [`Outlet`].

mod lines;
mod outlet;
mod parcel;
mod routing;
#[allow(dead_code)]
mod sender;
pub mod spooldir;

use crate::options::{Kind, kind};
use crate::part::{Context, Runner};
pub use outlet::Outlet;
pub use routing::{Routing, SelectorOptions};
#[allow(unused_imports)]
pub use sender::{Receipt, Sender, Unsent};

pub const KINDS: &[Kind<dyn SourceOptions>] = &[kind!("spooldir", spooldir::Spooldir)];

pub trait SourceOptions: Send + Sync {
    /// Where the events come from, in a few words.
    fn describe(&self) -> String;

    /// Takes what the source cannot run without, such as a port. An error stops the start.
    fn open(&self, context: Context, outlet: Outlet) -> anyhow::Result<Runner>;

    /// An input that two sources must not share, or each would take part of it.
    fn exclusive_input(&self) -> Option<String> {
        None
    }
}
