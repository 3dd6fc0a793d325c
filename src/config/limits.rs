//! The limits on a part's name and on a channel's capacity.

use crate::options::{Problem, Section, Size};

const SMALLEST_CAPACITY: u64 = 64 << 10;
const NAME_BYTES_MAX: usize = 100;

pub fn check_capacity(section: &Section<'_>, key: &str, capacity: Size) -> Result<(), Problem> {
    if capacity.0 >= SMALLEST_CAPACITY {
        return Ok(());
    }
    let message = format!("`{key}` counts bytes, not events, and must be at least \"64KiB\"");
    Err(section.problem(key, message))
}

/// Names become folders.
pub fn check_name(section: &Section<'_>, key: &str, name: &str) -> Result<(), Problem> {
    if (1..=NAME_BYTES_MAX).contains(&name.len())
        && !name.starts_with('.')
        && !name.contains(|c: char| c == '/' || c.is_control())
    {
        return Ok(());
    }
    Err(section.problem(key, "a name has 1 to 100 bytes, no `/` and no leading `.`"))
}
