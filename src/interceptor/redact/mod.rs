//! `redact`: hides private data wherever it stands in a line, and leaves JSON valid.

mod detect;
mod escapes;
mod hider;
mod options;

pub use options::RedactOptions;
