//! Keeps the memory that messages really take close to their bytes, which is what a budget counts.

/// Ordinary batches are smaller, so their memory is still reused.
#[cfg(target_env = "gnu")]
const MAPPED_FROM_BYTES: libc::c_int = 4 << 20;
const GROWTH_BYTES_MAX: usize = 1 << 20;

/// Makes room for `more` bytes. It grows by half, or by a step, where a `Vec` would double.
pub fn make_room(buffer: &mut Vec<u8>, more: usize) {
    if buffer.capacity() - buffer.len() < more {
        buffer.reserve_exact(more.max((buffer.len() / 2).min(GROWTH_BYTES_MAX)));
    }
}

/// Has large blocks go back to the kernel when they are freed. Left alone, glibc comes to keep
/// blocks of up to 32 MiB in its heap, where growing requests leave as much again in holes.
pub(super) fn map_large_blocks() {
    // SAFETY: the calls take no pointer, and lock what they touch.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, MAPPED_FROM_BYTES);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 * MAPPED_FROM_BYTES);
    }
}
