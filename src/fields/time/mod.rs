//! Times as they are written in lines.

mod default_date;
mod format;
mod joda;
mod locale;
mod pattern;
mod reader;
#[cfg(test)]
mod tests;
mod usual;
mod zone_name;

pub use default_date::DefaultDate;
pub use format::{TimeFormat, TimeFormats};
pub use joda::JodaPattern;
pub use locale::Locale;
pub use reader::{Context, TimeReader, TimeRules};
