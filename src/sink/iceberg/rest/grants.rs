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

/// The newest grant for each folder of a table, by the folder's URL with a slash at its end.
#[derive(Default)]
pub struct Grants(BTreeMap<String, Grant>);

pub struct Grant {
    pub properties: Properties,
    /// The table whose next load renews the grant.
    table: String,
    renew_at: Duration,
}

impl Grants {
    /// Records what a load of `table` has handed out for its `folders`. Each folder gets `config`,
    /// and over that the entry of `credentials` with the longest prefix of its URL.
    ///
    /// A prefix can be as short as "s3", though its key opens only the table's files. So it is not
    /// applied to other folders, such as that of `rejected_url`.
    pub fn note(
        &mut self,
        table: &str,
        folders: &[String],
        config: &Properties,
        credentials: &[StorageCredential],
        clock: &dyn Clock,
    ) {
        for folder in folders {
            let folder = s3_spelling(folder.trim_end_matches('/')) + "/";
            let fitting = credentials.iter().map(|it| (s3_spelling(&it.prefix), &it.config));
            let fitting = fitting.filter(|(prefix, _)| folder.starts_with(prefix));
            let mut properties = config.clone();
            if let Some((_, own)) = fitting.max_by_key(|(prefix, _)| prefix.len()) {
                properties.extend(own.clone());
            }
            let mut life = RENEW_AFTER_MAX;
            if let Some(text) = properties.get("s3.session-token-expires-at-ms")
                && let Ok(expires_ms) = text.parse::<i64>()
            {
                let left_ms = expires_ms.saturating_sub(clock.wall_ms()).max(0);
                life = life.min(Duration::from_millis(left_ms as u64 / 2));
            }
            let grant =
                Grant { properties, table: table.to_owned(), renew_at: clock.elapsed() + life };
            self.0.insert(folder, grant);
        }
    }

    /// Returns the grant for this folder, or else for the nearest one above it.
    pub fn covering(&mut self, folder: &str) -> Option<&mut Grant> {
        let folder = s3_spelling(folder) + "/";
        // Of two prefixes of one text, the longer sorts last.
        let found = self.0.iter_mut().rev().find(|(prefix, _)| folder.starts_with(*prefix));
        found.map(|(_, grant)| grant)
    }
}

impl Grant {
    /// Returns the table to load if the grant is due for renewal. The next callers get `None` for a
    /// while, so that only one of them asks the catalog.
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::clock::SystemClock;

    #[test]
    fn a_grant_serves_only_the_table_s_folders() {
        let credentials = ["s3", "s3a://lake/orders", "s3://lake/orders/data/"].map(|prefix| {
            let config = Properties::from([("key".to_owned(), prefix.to_owned())]);
            StorageCredential { prefix: prefix.to_owned(), config }
        });
        let folders = ["s3://lake/orders", "s3://lake/orders/data", "s3://other/metadata"];
        let mut grants = Grants::default();
        let config = Properties::new();
        grants.note("t", &folders.map(str::to_owned), &config, &credentials, &SystemClock);
        for (folder, expected) in [
            ("s3://lake/orders/_rejected", Some("s3a://lake/orders")),
            ("s3://lake/orders/data", Some("s3://lake/orders/data/")),
            ("s3://other/metadata", Some("s3")),
            ("s3://lake/orders_rejected", None),
            ("s3://rejected", None),
        ] {
            let found = grants.covering(folder).map(|grant| &*grant.properties["key"]);
            assert_eq!(found, expected, "{folder}");
        }
    }
}
