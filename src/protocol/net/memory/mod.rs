//! Bounds the memory that the messages of a listener's clients take together. Read `budget.rs`
//! first. Every byte that a client sends is counted until its message is in the channel.

mod budget;
mod metered;

pub use budget::{Account, Budget, Turn, is_crowded_out};
pub use metered::Metered;

const GROWTH_BYTES_MAX: usize = 1 << 20;

/// Makes room for `more` bytes. A budget counts only a buffer's length, so the buffer grows by half
/// its length, and by a bounded step, where a `Vec` would double.
pub fn make_room(buffer: &mut Vec<u8>, more: usize) {
    if buffer.capacity() - buffer.len() < more {
        buffer.reserve_exact(more.max((buffer.len() / 2).min(GROWTH_BYTES_MAX)));
    }
}
