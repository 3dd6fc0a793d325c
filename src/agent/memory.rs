//! Gives the heap that a burst has freed back to the host.

use std::time::Duration;

use crate::admin::Overview;

const QUIET_FOR: Duration = Duration::from_secs(4);

/// Call before any thread starts. glibc cannot shrink the top of a thread's own arena, and would
/// make one for each thread. Work is done by the batch, so two see little contention.
pub fn limit_arenas() {
    // SAFETY: the call takes no pointer.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 2);
    }
}

/// Trims the heap once in each pause. Under load it does not, as reusing buffers saves page faults.
pub async fn release_when_quiet(overview: Overview) {
    let (mut earlier, mut released_at) = (None, None);
    loop {
        tokio::time::sleep(QUIET_FOR).await;
        let events = Some(overview.parts().iter().map(|part| part.events()).sum::<u64>());
        if events == earlier && events != released_at {
            release();
            released_at = events;
        }
        earlier = events;
    }
}

fn release() {
    // SAFETY: the call takes no pointer, and locks what it touches.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}
