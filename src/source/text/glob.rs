//! A glob that picks files.

use std::path::Path;
use std::str::FromStr;

use globset::{GlobBuilder, GlobMatcher};

use crate::options::from_string;

#[derive(Clone)]
pub struct Glob(GlobMatcher);

impl Glob {
    pub fn as_str(&self) -> &str {
        self.0.glob().glob()
    }
    /// Returns true if the glob matches. A glob without a `/` is tried on the last part of the
    /// path.
    pub fn matches(&self, path: &Path) -> bool {
        if self.0.glob().glob().contains('/') {
            self.0.is_match(path)
        } else {
            path.file_name().is_some_and(|name| self.0.is_match(name))
        }
    }
}

impl FromStr for Glob {
    type Err = globset::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(GlobBuilder::new(text).literal_separator(true).build()?.compile_matcher()))
    }
}
from_string!(Glob);
