//! What every store across a network shares: where bytes wait, and how long a request may take.

use std::time::Duration;

use anyhow::{Result, anyhow};

use super::{GroupLimit, Setup, Staged};
use crate::base::disk::Access;

pub const GROUP: GroupLimit = GroupLimit { objects: 32, bytes: 4 << 20 };
pub const REPLY_WITHIN: Duration = Duration::from_secs(30);
const HALT_GRACE: Duration = Duration::from_secs(2);
/// A transfer is given up when it is slower than this.
const SLOWEST_BYTES_PER_SECOND: u64 = 64 << 10;

pub fn stage(setup: &Setup, size: u64) -> Staged {
    if size <= GROUP.bytes {
        return Staged::in_memory(size as usize);
    }
    // Without a scratch file the object still goes, from the heap.
    let scratch = setup.disk.open(&setup.scratch_folder, Access::Unnamed);
    scratch.map(Staged::in_scratch).unwrap_or_default()
}

pub fn time_for(bytes: u64) -> Duration {
    REPLY_WITHIN + Duration::from_secs(bytes / SLOWEST_BYTES_PER_SECOND)
}

impl Setup {
    /// Gives up on `request` after `limit`, or when a reload has waited long enough for it.
    pub(super) fn within<F: Future>(
        &self,
        limit: Duration,
        request: F,
    ) -> impl Future<Output = Result<F::Output>> + use<F> {
        let halt = self.halt.clone();
        async move {
            let overdue = async {
                halt.cancelled().await;
                tokio::time::sleep(HALT_GRACE).await;
            };
            tokio::select! {
                reply = tokio::time::timeout(limit, request) => {
                    reply.map_err(|_| anyhow!("no reply within {} s", limit.as_secs()))
                }
                () = overdue => Err(anyhow!("given up for a reload")),
            }
        }
    }
}
