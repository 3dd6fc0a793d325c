//! Reaches a table's store, with the config's settings or with those that the catalog hands out.

use std::cell::RefCell;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, ensure};
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;

use super::catalog::{Catalog, Snapshots};
use super::rest::RestCatalog;
use crate::options::Section;
use crate::sink::object::OpenStore;
use crate::store::{Destination, Setup, StoreOptions};

#[derive(Clone, Default)]
pub struct Storage {
    /// The config's `store`.
    pub own: StoreOptions,
    /// The catalog, whose grants apply to the folders that they cover.
    pub catalog: Option<RestCatalog>,
}

/// The credentials for one folder, which are renewed when they are due.
struct VendedCredentials {
    catalog: RestCatalog,
    folder: String,
}

impl Storage {
    /// Parses a folder's URL as Hadoop or Iceberg spell it.
    pub fn destination(&self, url: &str) -> Result<Destination> {
        let own = match url.split_once(':') {
            Some(("file", path)) => format!("/{}", path.trim_start_matches('/')),
            Some(("s3a" | "s3n", rest)) => format!("s3:{rest}"),
            Some(("abfs" | "abfss" | "wasb" | "wasbs", rest)) => {
                let (container, rest) = rest.split_once('@').unwrap_or((rest, ""));
                format!("az:{container}{}", &rest[rest.find('/').unwrap_or(rest.len())..])
            }
            _ => url.to_owned(),
        };
        let warnings = RefCell::default();
        let section = Section::root(Default::default(), Path::new("/"), &warnings);
        Destination::parse(&section, "url", &own, &self.options_for(&own))
            .map_err(|problem| anyhow!("cannot use {url:?}: {}", problem.message))
    }

    /// Returns the settings for a folder. The catalog's credentials outrank the config's, and its
    /// other settings fill in what the config leaves out.
    pub fn options_for(&self, folder: &str) -> StoreOptions {
        let mut options = self.own.clone();
        let Some(catalog) = &self.catalog else { return options };
        if !folder.starts_with("s3://") {
            return options;
        }
        let mut grants = catalog.grants.lock();
        let Some(grant) = grants.covering(folder) else { return options };
        let get = |key: &str| grant.properties.get(key).cloned();
        options.endpoint = options.endpoint.or(get("s3.endpoint"));
        let region = get("client.region").or(get("s3.region")).filter(|name| is_plain(name));
        options.region = options.region.or(region);
        // A plain connection to the catalog has shown the credentials already.
        if !catalog.is_https() {
            options.allow_http.get_or_insert(true);
        }
        let vended = VendedCredentials { catalog: catalog.clone(), folder: folder.to_owned() };
        options.s3_credentials = Some(Arc::new(vended));
        options
    }

    /// Fails if the config asks for the catalog's credentials, and there are none for this folder.
    pub fn check_granted(&self, folder: &Destination) -> Result<()> {
        let Some(catalog) = &self.catalog else { return Ok(()) };
        if !catalog.session.options.vended_credentials {
            return Ok(());
        }
        granted_key(catalog, &folder.url).map(drop)
    }

    pub fn opener(&self, setup: Setup) -> OpenStore {
        let storage = self.clone();
        Box::new(move |folder| folder.open(&storage.options_for(&folder.url), &setup))
    }
}

/// Returns whether a text may stand in a header. The signer of requests panics on any other.
fn is_plain(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_graphic())
}

fn granted_key(catalog: &RestCatalog, folder: &str) -> Result<AwsCredential> {
    let key = catalog.grants.lock().covering(folder).and_then(|grant| {
        let get = |key: &str| grant.properties.get(key).cloned();
        Some(AwsCredential {
            key_id: get("s3.access-key-id")?,
            secret_key: get("s3.secret-access-key")?,
            token: get("s3.session-token"),
        })
    });
    let key = key.with_context(|| {
        format!(
            "the catalog hands out no S3 credentials for {folder:?}; have it do so, or take out \
             `catalog.vended_credentials`"
        )
    })?;
    let are_plain = key.token.iter().chain([&key.key_id]).all(|text| is_plain(text));
    ensure!(are_plain, "the catalog's credentials hold a character that HTTP does not allow");
    Ok(key)
}

#[async_trait::async_trait]
impl CredentialProvider for VendedCredentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let now = self.catalog.session.context.clock.elapsed();
        let due =
            self.catalog.grants.lock().covering(&self.folder).and_then(|it| it.begin_renewal(now));
        if let Some(table) = due {
            let mut catalog = self.catalog.clone();
            // If the catalog is down, the old credentials may still be good. The store will say.
            let _ =
                tokio::task::spawn_blocking(move || catalog.load(&table, Snapshots::Heads)).await;
        }
        let key = granted_key(&self.catalog, &self.folder).map(Arc::new);
        key.map_err(|error| object_store::Error::Generic { store: "S3", source: error.into() })
    }
}

impl fmt::Debug for VendedCredentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the catalog's credentials for {:?}", self.folder)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sink::object::hadoop_url;

    #[test]
    fn a_url_is_read_and_written_as_hadoop_spells_it() {
        let storage = Storage { own: toml::from_str("account = 'acme'").unwrap(), catalog: None };
        for (hadoop, own) in [
            ("file:///srv/a%20b", "/srv/a%20b"),
            ("s3a://lake/t", "s3://lake/t"),
            ("abfss://lake@acme.dfs.core.windows.net/t", "az://lake/t"),
            ("hdfs://names:8020/t", "hdfs://names:8020/t"),
        ] {
            let read = storage.destination(hadoop).unwrap();
            assert_eq!((&*read.url, &*hadoop_url(&read).unwrap()), (own, hadoop));
        }
    }
}
