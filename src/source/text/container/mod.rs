//! The logs that container runtimes write: CRI's, and those of Docker's `json-file` driver.

mod headers;
mod join;
mod piece;
#[cfg(test)]
mod tests;

pub use headers::add_container_headers;
pub(super) use join::split;
