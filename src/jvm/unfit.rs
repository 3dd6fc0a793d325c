//! The error that only a change of config, jars or Java can mend.

use std::fmt;

/// At a start it is a config mistake, with exit status 2.
#[derive(Debug)]
pub struct Unfit(pub String);

impl fmt::Display for Unfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unfit {}
