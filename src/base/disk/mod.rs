//! The file system, behind traits so that the simulation can lose power under the real code.
//!
//! Every sync is `#[track_caller]`: the simulation tells them apart by call site, and shows that
//! each is needed by leaving it out.

mod errors;
mod linux;
mod traits;

pub use errors::{absent_is_none, had_room, is_full};
pub use linux::{LinuxDisk, descriptor_share, files_at_once, raise_descriptor_limit};
pub use traits::*;
