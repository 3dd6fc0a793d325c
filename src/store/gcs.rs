//! The client for `gs://`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{ClientConfigKey, ObjectStore};

use super::http::Connector;
use super::options::StoreOptions;
use super::remote::no_retries;

/// Google takes one write a second to a name.
pub const REWRITE_PAUSE: Duration = Duration::from_millis(1100);

pub fn client(
    bucket: &str,
    endpoint: Option<&str>,
    options: &StoreOptions,
) -> Result<Arc<dyn ObjectStore>> {
    let mut builder = match &options.service_account_file {
        // The client refuses a file beside a key from the environment.
        Some(file) => {
            GoogleCloudStorageBuilder::new().with_service_account_path(file.to_string_lossy())
        }
        None => GoogleCloudStorageBuilder::from_env(),
    };
    if let Some(endpoint) = endpoint {
        builder = builder.with_base_url(endpoint);
    }
    if let Some(allow) = options.allow_http {
        let key = GoogleConfigKey::Client(ClientConfigKey::AllowHttp);
        builder = builder.with_config(key, allow.to_string());
    }
    let builder = builder
        .with_bucket_name(bucket)
        .with_retry(no_retries())
        .with_http_connector(Connector::new(options.ca.as_deref())?);
    let usable = "the credentials must be a service account's key or gcloud's login, \
                  and not of the type external_account";
    Ok(Arc::new(builder.build().context(usable)?))
}
