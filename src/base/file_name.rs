//! Turns a path into text that tells it from every other path.

use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Returns the path with each byte that is not UTF-8 as an escape such as `\xB2`, which a shell
/// understands inside `$'…'`.
pub fn exact(path: &Path) -> String {
    let mut text = String::new();
    for chunk in path.as_os_str().as_bytes().utf8_chunks() {
        text += chunk.valid();
        for byte in chunk.invalid() {
            write!(text, "\\x{byte:02X}").expect("a string takes any text");
        }
    }
    text
}
