//! The one path from bytes to events: decompress, cut into lines, decode each, join some.
//!
//! Lines are cut before they are decoded, so a cursor counts the input's own bytes, and a line
//! that cannot be decoded spoils no other.

mod compression;
mod container;
mod csv;
mod decoding;
mod encoding;
mod glob;
mod line_by_line;
mod line_ends;
mod lines;
mod origin;
mod receive;
mod rules;
mod state;

pub use compression::{ByteStream, Compression, decompress, is_bad_content};
pub use container::add_container_headers;
pub use decoding::Decoding;
pub use encoding::{BOM_BYTES_MAX, Encoding, OnUndecodable, UNDECODABLE};
pub use glob::Glob;
pub use line_ends::Cut;
pub use lines::{LinePosition, LineSplitter, Lines};
pub use origin::note_origin;
pub use receive::{compact, receive};
pub use rules::{LineRules, MAX_LINE, Refusal, TextOptions, check_max_line};
pub use state::TextState;
