//! Keeps the memory that messages really take close to their bytes, which is what a budget counts.

const GROWTH_BYTES_MAX: usize = 1 << 20;

/// Makes room for `more` bytes. It grows by half, or by a step, where a `Vec` would double.
pub fn make_room(buffer: &mut Vec<u8>, more: usize) {
    if buffer.capacity() - buffer.len() < more {
        buffer.reserve_exact(more.max((buffer.len() / 2).min(GROWTH_BYTES_MAX)));
    }
}
