//! The settings and credentials that a catalog hands out for a table's store.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use crate::base::clock::Clock;

/// Credentials are renewed after this long at the latest, since a catalog need not say when they
/// expire. AWS issues none for less than 15 minutes.
const RENEW_AFTER_MAX: Duration = Duration::from_secs(300);
/// While a renewal is under way, and after it has failed, the old credentials serve this long.
const RENEWAL_PAUSE: Duration = Duration::from_secs(10);

/// Settings under Iceberg's names, such as `s3.access-key-id`.
pub type Properties = BTreeMap<String, String>;

/// An entry of `storage-credentials` in the answer to a load.
#[derive(Deserialize)]
pub struct StorageCredential {
    prefix: String,
    config: Properties,
}

/// The newest grant for each prefix of a URL.
#[derive(Default)]
pub struct Grants(BTreeMap<String, Grant>);

pub struct Grant {
    pub properties: Properties,
    /// The table whose next load renews the grant.
    table: String,
    renew_at: Duration,
}

impl Grants {
    /// Takes in what a load of `table` has handed out. `config` serves the table's `folders` unless
    /// there are `credentials`, which name their own prefixes.
    pub fn note(
        &mut self,
        table: &str,
        folders: &[String],
        config: &Properties,
        mut credentials: Vec<StorageCredential>,
        clock: &dyn Clock,
    ) {
        if credentials.is_empty() {
            let bare = |folder: &String| StorageCredential {
                prefix: format!("{}/", folder.trim_end_matches('/')),
                config: Properties::new(),
            };
            credentials.extend(folders.iter().map(bare));
        }
        for credential in credentials {
            let mut properties = config.clone();
            properties.extend(credential.config);
            let mut life = RENEW_AFTER_MAX;
            if let Some(text) = properties.get("s3.session-token-expires-at-ms")
                && let Ok(expires_ms) = text.parse::<i64>()
            {
                let left_ms = expires_ms.saturating_sub(clock.wall_ms()).max(0);
                life = life.min(Duration::from_millis(left_ms as u64 / 2));
            }
            let grant =
                Grant { properties, table: table.to_owned(), renew_at: clock.elapsed() + life };
            self.0.insert(s3_spelling(&credential.prefix), grant);
        }
    }

    /// Returns the grant with the longest prefix of a folder's URL.
    pub fn covering(&mut self, folder: &str) -> Option<&mut Grant> {
        let folder = s3_spelling(folder) + "/";
        // Of two prefixes of one text, the longer sorts last.
        let found = self.0.iter_mut().rev().find(|(prefix, _)| folder.starts_with(*prefix));
        found.map(|(_, grant)| grant)
    }
}

impl Grant {
    /// Returns the table to load, if the grant is due and nobody else has just set about it.
    pub fn begin_renewal(&mut self, now: Duration) -> Option<String> {
        if now < self.renew_at {
            return None;
        }
        self.renew_at = now + RENEWAL_PAUSE;
        Some(self.table.clone())
    }
}

fn s3_spelling(url: &str) -> String {
    match url.split_once(':') {
        Some(("s3a" | "s3n", rest)) => format!("s3:{rest}"),
        _ => url.to_owned(),
    }
}
