//! A fault in a format's options.

/// A key, and what is wrong with its value.
#[derive(Debug)]
pub struct Mistake(pub &'static str, pub String);

impl std::fmt::Display for Mistake {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "`{}`: {}", self.0, self.1)
    }
}
