//! Describes a sink's unreplayed events for the status, with the command that replays them.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::telemetry::{RejectedOrigin, Stats};

/// This is part of the status, so its field names are a public contract.
#[derive(Default, Serialize, Deserialize)]
pub struct UnreplayedStatus {
    pub events: u64,
    /// How many of the events still wait in the channel for their object.
    pub unstored_events: u64,
    pub locations: Vec<String>,
    /// What the operator should do before `command`, in words.
    pub advice: String,
    pub command: String,
    /// The number of events for each reason.
    #[serde(default)]
    pub reasons: BTreeMap<String, u64>,
    /// The events by reason, host and file, the most first.
    pub origins: Vec<RejectedOrigin>,
}

impl UnreplayedStatus {
    pub(super) fn of(stats: &Stats, config_file: Option<&Path>) -> Self {
        stats.with_unreplayed(|unreplayed| {
            if unreplayed.events() == 0 {
                return Self::default();
            }
            let origins = unreplayed.tally().into_origins();
            let mut reasons = BTreeMap::new();
            for origin in &origins {
                let reason = if origin.reason.is_empty() { "other" } else { &origin.reason };
                *reasons.entry(reason.to_owned()).or_default() += origin.events;
            }
            let mut command = "spoolway replay".to_owned();
            if let Some(file) = config_file {
                command += &option("config", &file.to_string_lossy());
            }
            command += &option("sink", &stats.name);
            let advice = if unreplayed.is_text {
                "They are kept as text, which cannot be replayed. Ship and remove their files, \
                 and clear this count with"
            } else if origins.iter().any(|origin| origin.example.upstream) {
                command += &option("edge-config", "EDGE.toml");
                "Copy the fixed config of the edge that rejected them to EDGE.toml, and run"
            } else {
                "Fix the cause, reload, and run"
            };
            Self {
                events: unreplayed.events(),
                unstored_events: unreplayed.unstored.events(),
                locations: unreplayed.locations(),
                advice: advice.to_owned(),
                command,
                reasons,
                origins,
            }
        })
    }
}

/// Returns an option of a command line, after a space, with its value quoted for a shell.
fn option(name: &str, value: &str) -> String {
    let separator = if value.starts_with('-') { '=' } else { ' ' };
    if value.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) {
        format!(" --{name}{separator}{value}")
    } else {
        format!(" --{name}{separator}'{}'", value.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::option;

    #[test]
    fn a_name_stays_one_word_of_the_command() {
        assert_eq!(option("sink", "lake"), " --sink lake");
        assert_eq!(option("sink", "-a"), " --sink=-a");
        assert_eq!(option("sink", "it's $HOME"), r" --sink 'it'\''s $HOME'");
    }
}
