//! Chooses the log's format: from `--log-format`, or else from the environment.

use std::ffi::OsString;

use clap::ValueEnum;

use crate::config::Invalid;
use crate::telemetry::logs::LogFormat;

const VARIABLE: &str = "SPOOLWAY_LOG_FORMAT";

pub fn choose(flag: Option<LogFormat>) -> Result<LogFormat, Invalid> {
    if let Some(format) = flag {
        return Ok(format);
    }
    let value = std::env::var_os(VARIABLE).unwrap_or_default();
    match value.to_string_lossy().trim() {
        "" => Ok(LogFormat::Text),
        word => LogFormat::from_str(word, true)
            .map_err(|_| Invalid(format!("error: {VARIABLE} is {word:?}; set it to text or json"))),
    }
}

/// Finds the flag in a command line that does not parse, so that the error has the right format.
pub fn find_flag(arguments: &[OsString]) -> Option<LogFormat> {
    let words = arguments.iter().filter_map(|word| word.to_str());
    let mut words = words.flat_map(|word| word.splitn(2, '='));
    words.find(|word| *word == "--log-format")?;
    LogFormat::from_str(words.next()?, true).ok()
}
