//! The client for `gs://`.

use std::sync::Arc;

use anyhow::Result;
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{ClientConfigKey, ObjectStore};

use super::options::StoreOptions;
use super::remote::{CLIENT_TIMEOUT, no_retries};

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
        .with_config(GoogleConfigKey::Client(ClientConfigKey::Timeout), CLIENT_TIMEOUT);
    Ok(Arc::new(builder.build()?))
}
