//! Builds the client for `s3://` URLs, which name a bucket in S3 or in a server that imitates S3.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use object_store::StaticCredentialProvider;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};

use super::http::{Connector, is_on};
use super::s3_address::{partition_domain, region_of, with_bucket_in_host};
use super::{Client, no_retries};
use crate::store::options::{Checksum, Encryption, StoreOptions};

pub fn client(
    bucket: &str,
    endpoint: Option<&str>,
    options: &StoreOptions,
) -> Result<Arc<dyn Client>> {
    Ok(Arc::new(build(bucket, endpoint, options)?))
}

/// Returns the credentials that a client for S3 would use in `region`, for another AWS service.
#[cfg(feature = "iceberg")]
pub fn aws_credentials(
    options: &StoreOptions,
    region: &str,
) -> Result<object_store::aws::AwsCredentialProvider> {
    let options = StoreOptions { region: Some(region.to_owned()), ..options.clone() };
    Ok(build("unused", None, &options)?.credentials().clone())
}

fn build(bucket: &str, endpoint: Option<&str>, options: &StoreOptions) -> Result<AmazonS3> {
    let ca = options.ca.clone().or_else(|| variable("AWS_CA_BUNDLE").map(PathBuf::from));
    let mut builder = AmazonS3Builder::from_env()
        .with_bucket_name(bucket)
        .with_retry(no_retries())
        .with_disable_bulk_delete(true)
        .with_http_connector(Connector::new(ca.as_deref())?);
    builder = with_address(builder, bucket, endpoint, options)?;
    builder = with_credentials(builder, options)?;
    builder = with_encryption(builder, options)?;
    if let Some(allow) = options.allow_http {
        builder = builder.with_allow_http(allow);
    }
    if let Some(unsigned) = options.unsigned_payload {
        builder = builder.with_unsigned_payload(unsigned);
    }
    if let Some(checksum) = options.checksum {
        builder = builder.with_checksum_algorithm(match checksum {
            Checksum::Sha256 => object_store::aws::Checksum::SHA256,
            Checksum::Crc64nvme => object_store::aws::Checksum::CRC64NVME,
        });
    }
    Ok(builder.build()?)
}

/// Returns the endpoint that the environment names, if any.
pub fn default_endpoint() -> Option<String> {
    let builder = AmazonS3Builder::from_env();
    [Key::S3Endpoint, Key::Endpoint].iter().find_map(|key| builder.get_config_value(key))
}

/// Returns whether requests name the bucket in the host name, and not in the path.
pub fn is_virtual_hosted(options: &StoreOptions) -> bool {
    let from_environment =
        || is_on(AmazonS3Builder::from_env().get_config_value(&Key::VirtualHostedStyleRequest));
    options.virtual_hosted.unwrap_or_else(from_environment)
}

fn with_address(
    mut builder: AmazonS3Builder,
    bucket: &str,
    endpoint: Option<&str>,
    options: &StoreOptions,
) -> Result<AmazonS3Builder> {
    let region = (options.region.as_ref().map(|region| region.trim().to_owned()))
        .or_else(|| builder.get_config_value(&Key::Region))
        .or_else(|| endpoint.and_then(region_of));
    let mut endpoint = endpoint.map(str::to_owned);
    if let Some(region) = region {
        if let Some(domain) = partition_domain(&region) {
            endpoint.get_or_insert_with(|| format!("https://s3.{region}.{domain}"));
            if builder.get_config_value(&Key::StsEndpoint).is_none() {
                builder =
                    builder.with_config(Key::StsEndpoint, format!("https://sts.{region}.{domain}"));
            }
        }
        builder = builder.with_region(region);
    }
    let is_hosted = is_virtual_hosted(options);
    if let Some(endpoint) = endpoint {
        // With a virtual host, the client takes the endpoint to be the address of the bucket
        // itself.
        let endpoint = if is_hosted { with_bucket_in_host(&endpoint, bucket)? } else { endpoint };
        builder = builder.with_config(Key::S3Endpoint, endpoint);
    }
    Ok(builder.with_virtual_hosted_style_request(is_hosted))
}

fn with_credentials(builder: AmazonS3Builder, options: &StoreOptions) -> Result<AmazonS3Builder> {
    if let Some(source) = &options.s3_credentials {
        return Ok(builder.with_credentials(source.clone()));
    }
    if let (Some(id), Some(key)) = (&options.access_key_id, &options.secret_access_key) {
        let credential = AwsCredential {
            key_id: id.expose().trim().to_owned(),
            secret_key: key.expose().trim().to_owned(),
            token: options.session_token.as_ref().map(|token| token.expose().trim().to_owned()),
        };
        return Ok(builder.with_credentials(Arc::new(StaticCredentialProvider::new(credential))));
    }
    let has = |key| builder.get_config_value(&key).is_some();
    let outranks_profile =
        has(Key::AccessKeyId) || (has(Key::WebIdentityTokenFile) && has(Key::RoleArn));
    if !outranks_profile && let Some(profile) = variable("AWS_PROFILE") {
        bail!(
            "AWS_PROFILE names {profile:?}, but files in ~/.aws are not read; give \
             store.access_key_id and store.secret_access_key, or unset it to use the machine's role"
        );
    }
    Ok(builder)
}

fn with_encryption(builder: AmazonS3Builder, options: &StoreOptions) -> Result<AmazonS3Builder> {
    let kind = match options.encryption {
        None => return Ok(builder),
        Some(Encryption::S3) => "AES256",
        Some(Encryption::Kms) => "aws:kms",
        Some(Encryption::DualKms) => "aws:kms:dsse",
        Some(Encryption::Customer) => {
            let key = options.customer_key.as_ref().context("`customer_key` is missing")?;
            return Ok(builder.with_ssec_encryption(key.expose().trim()));
        }
    };
    // The client exports no constants for these two keys, so they are parsed from their names.
    let builder = builder.with_config("aws_server_side_encryption".parse()?, kind);
    Ok(match &options.kms_key_id {
        Some(id) => builder.with_config("aws_sse_kms_key_id".parse()?, id.trim()),
        None => builder,
    })
}

/// Returns the value of an environment variable, unless it is unset or empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_region_in_china_has_its_own_domain() {
        for (is_hosted, host) in [(false, "s3"), (true, "acme.s3")] {
            let region = Some("cn-north-1".to_owned());
            let virtual_hosted = Some(is_hosted);
            let options = StoreOptions { region, virtual_hosted, ..StoreOptions::default() };
            let builder = with_address(AmazonS3Builder::new(), "acme", None, &options).unwrap();
            for (key, host) in [(Key::S3Endpoint, host), (Key::StsEndpoint, "sts")] {
                let expected = format!("https://{host}.cn-north-1.amazonaws.com.cn");
                assert_eq!(builder.get_config_value(&key), Some(expected));
            }
        }
    }
}
