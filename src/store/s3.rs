//! The client for `s3://`.

use std::sync::Arc;

use anyhow::Result;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredential};
use object_store::{ClientConfigKey, ObjectStore, StaticCredentialProvider};

use super::options::StoreOptions;
use super::remote::{CLIENT_TIMEOUT, no_retries};

pub fn client(
    bucket: &str,
    endpoint: Option<&str>,
    options: &StoreOptions,
) -> Result<Arc<dyn ObjectStore>> {
    let mut builder = AmazonS3Builder::from_env()
        .with_bucket_name(bucket)
        .with_retry(no_retries())
        .with_disable_bulk_delete(true)
        .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), CLIENT_TIMEOUT);
    if let Some(endpoint) = endpoint {
        builder =
            builder.with_endpoint(endpoint).with_config(AmazonS3ConfigKey::S3Endpoint, endpoint);
    }
    if let Some(region) = &options.region {
        builder = builder.with_region(region);
    }
    if let (Some(id), Some(key)) = (&options.access_key_id, &options.secret_access_key) {
        builder =
            builder.with_credentials(Arc::new(StaticCredentialProvider::new(AwsCredential {
                key_id: id.expose().trim().to_owned(),
                secret_key: key.expose().trim().to_owned(),
                token: options.session_token.as_ref().map(|token| token.expose().trim().to_owned()),
            })));
    }
    if let Some(allow) = options.allow_http {
        builder = builder.with_allow_http(allow);
    }
    if let Some(hosted) = options.virtual_hosted {
        builder = builder.with_virtual_hosted_style_request(hosted);
    }
    if let Some(unsigned) = options.unsigned_payload {
        builder = builder.with_unsigned_payload(unsigned);
    }
    Ok(Arc::new(builder.build()?))
}

/// The endpoint that the environment names, if any.
pub fn default_endpoint() -> Option<String> {
    let builder = AmazonS3Builder::from_env();
    [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint]
        .iter()
        .find_map(|key| builder.get_config_value(key))
}
