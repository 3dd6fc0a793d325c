//! What every store across a network shares: where bytes wait, and how long a request may take.

use std::time::Duration;

use super::interface::BundleLimit;
use super::setup::Setup;
use super::staged::Staged;
use crate::base::disk::Access;

pub const BUNDLE: BundleLimit = BundleLimit { objects: 32, bytes: 4 << 20 };
pub const REPLY_WITHIN: Duration = Duration::from_secs(30);

pub fn stage(setup: &Setup, size: u64) -> Staged {
    if size <= BUNDLE.bytes {
        return Staged::in_memory(size as usize);
    }
    // Without a scratch file the object still goes, from the heap.
    let scratch = setup.disk.open(&setup.scratch_folder, Access::Unnamed);
    scratch.map(Staged::in_scratch).unwrap_or_default()
}
