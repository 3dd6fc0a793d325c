//! The cores, and which are free to help a source. A thread that keeps one busy holds its permit.

use std::sync::LazyLock;

use tokio::sync::{Semaphore, SemaphorePermit};

pub static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

/// All but the one that the source itself is on.
static OTHER_CORES: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(*CORES - 1));

pub fn take_free() -> Option<SemaphorePermit<'static>> {
    OTHER_CORES.try_acquire().ok()
}
