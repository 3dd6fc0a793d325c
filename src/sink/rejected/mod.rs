//! What every sink shares in keeping rejected events: their record, and the choice of its format.

mod options;
mod record;
mod text_or_bytes;

pub use options::{RejectedFormat, RejectedOptions};
pub use record::{Keeper, Record, Refused, Stage};
