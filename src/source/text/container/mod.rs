//! The logs that container runtimes write: CRI's, and those of Docker's `json-file` driver.

mod join;
mod piece;
mod place;
#[cfg(test)]
mod tests;

pub(super) use join::split;
pub use place::add_container_headers;
