//! Which cores are free to help a source. A thread that keeps one busy holds its permit.

use std::sync::LazyLock;

use tokio::sync::{Semaphore, SemaphorePermit};

/// All but the one that the source itself is on.
static OTHER_CORES: LazyLock<Semaphore> = LazyLock::new(|| {
    Semaphore::new(std::thread::available_parallelism().map_or(0, |cores| cores.get() - 1))
});

pub fn take_free() -> Option<SemaphorePermit<'static>> {
    OTHER_CORES.try_acquire().ok()
}
