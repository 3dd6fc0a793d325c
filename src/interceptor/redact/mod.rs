//! `redact`: hides private data wherever it stands in a line, and leaves JSON and CSV valid.
//!
//! A mask fails closed: where it cannot tell where a value ends, it hides to the end of the text.
//! The time that it takes is linear in the length of the line.
//!
//! Read `hider` first, which takes a body apart as JSON, as `columns` or as text. `search` looks
//! through each piece in all its `layers` of `escapes`. It uses `detect` to recognise values by
//! their form, unless the `census` rules them out, and `keys` and `names` to recognise names. `value`
//! and `pairs` find the value of a name, and `value_end` delimits it. `headers` hides the copies
//! outside the body, and `rules` makes an interceptor of all this.

mod census;
mod columns;
mod detect;
mod escapes;
mod headers;
mod hider;
mod keys;
mod layers;
mod names;
mod options;
mod pairs;
mod rules;
mod search;
mod value;
mod value_end;

pub use options::RedactOptions;
