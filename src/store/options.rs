//! The keys of a sink's `store` table, and their checks.

use std::path::PathBuf;

use anyhow::Context;
use object_store::aws::AwsCredentialProvider;
use object_store::azure::{AzureAccessKey, AzureCredential, split_sas};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::options::{Options, Problem, Secret, Section};

/// The address of a store and the credentials for it. A key that is left out is read from the
/// environment.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StoreOptions {
    /// The URL of a server other than the provider's own, such as MinIO.
    pub endpoint: Option<String>,
    /// The bucket's region.
    pub region: Option<String>,
    /// With `secret_access_key`, static S3 credentials.
    pub access_key_id: Option<Secret>,
    /// The secret of `access_key_id`.
    pub secret_access_key: Option<Secret>,
    /// For temporary S3 credentials.
    pub session_token: Option<Secret>,
    /// Accept an `http://` endpoint.
    pub allow_http: Option<bool>,
    /// Put the bucket in the host name, not in the path.
    pub virtual_hosted: Option<bool>,
    /// Do not hash each object for its signature. Meant for TLS endpoints.
    pub unsigned_payload: Option<bool>,
    /// A PEM file of certificate authorities to trust beside the system's.
    pub ca: Option<PathBuf>,
    /// The checksum that S3 verifies and keeps. A bucket with Object Lock needs one.
    pub checksum: Option<Checksum>,
    /// How S3 encrypts each object, if not as the bucket's default says.
    pub encryption: Option<Encryption>,
    /// The KMS key for `sse-kms` or `dsse-kms`.
    pub kms_key_id: Option<String>,
    /// The key for `sse-c`: 32 bytes, in Base64.
    pub customer_key: Option<Secret>,
    /// The storage class, or Azure's access tier, as the provider spells it.
    pub storage_class: Option<String>,
    /// Publish to an endpoint that lacks create-only writes, looking before each write.
    pub allow_unconditional_put: bool,
    /// The Azure storage account.
    pub account: Option<String>,
    /// One of that account's access keys.
    pub account_key: Option<Secret>,
    /// An Azure shared access signature, instead of `account_key`.
    pub sas_token: Option<Secret>,
    /// The JSON key file of a Google service account.
    pub service_account_file: Option<PathBuf>,
    /// The folder with Hadoop's core-site.xml and hdfs-site.xml.
    pub conf_dir: Option<PathBuf>,
    /// The HDFS user to write as. With Kerberos, the principal acts as its proxy.
    pub user: Option<String>,
    /// The Kerberos principal for HDFS.
    pub kerberos_principal: Option<String>,
    /// The keytab of `kerberos_principal`.
    pub kerberos_keytab: Option<PathBuf>,
    /// The folder in HDFS where objects are written before they get their names.
    pub staging_dir: Option<String>,
    /// A source of S3 credentials that outranks all others, such as a table's catalog.
    #[serde(skip)]
    pub s3_credentials: Option<AwsCredentialProvider>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Checksum {
    Sha256,
    Crc64nvme,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Encryption {
    #[serde(rename = "sse-s3")]
    S3,
    #[serde(rename = "sse-kms")]
    Kms,
    #[serde(rename = "dsse-kms")]
    DualKms,
    #[serde(rename = "sse-c")]
    Customer,
}

impl Options for StoreOptions {
    type Resolved = Self;

    fn resolve(mut self, section: &Section<'_>) -> Result<Self, Problem> {
        let paths = [
            &mut self.service_account_file,
            &mut self.conf_dir,
            &mut self.kerberos_keytab,
            &mut self.ca,
        ];
        for path in paths.into_iter().flatten() {
            *path = section.path_to_load(path);
        }
        self.check_hdfs(section)?;
        self.check_credentials(section)?;
        self.check_endpoint(section)?;
        self.check_encryption(section)?;
        Ok(self)
    }
}

impl StoreOptions {
    fn check_hdfs(&self, section: &Section<'_>) -> Result<(), Problem> {
        if self.kerberos_keytab.is_some() && self.kerberos_principal.is_none() {
            let message = "a keytab needs `kerberos_principal` too";
            return Err(section.problem("store.kerberos_keytab", message));
        }
        if self.staging_dir.as_ref().is_some_and(|folder| !folder.starts_with('/')) {
            let message = "`staging_dir` is a path in HDFS, such as \"/tmp/spoolway\"";
            return Err(section.problem("store.staging_dir", message));
        }
        if let Some(folder) = self.conf_dir.as_ref().filter(|folder| !folder.is_dir()) {
            section.warn("store.conf_dir", format!("there is no folder {folder:?}"));
        }
        Ok(())
    }

    fn check_credentials(&self, section: &Section<'_>) -> Result<(), Problem> {
        if self.account_key.is_some() && self.sas_token.is_some() {
            return Err(section.problem("store", "give `account_key` or `sas_token`, not both"));
        }
        azure_credential(self).map_err(|error| section.problem("store", error))?;
        if self.access_key_id.is_some() != self.secret_access_key.is_some() {
            let message =
                "`access_key_id` and `secret_access_key` go together; give both or neither";
            return Err(section.problem("store", message));
        }
        if self.session_token.is_some() && self.access_key_id.is_none() {
            section.warn("store.session_token", "this has no effect without `access_key_id`");
        }
        let in_headers = [&self.access_key_id, &self.session_token].into_iter().flatten();
        let plain = [&self.region, &self.kms_key_id, &self.storage_class].into_iter().flatten();
        let mut in_headers = in_headers.map(Secret::expose).chain(plain.map(String::as_str));
        if in_headers.any(|text| !text.trim().bytes().all(|byte| byte.is_ascii_graphic())) {
            let message = "a key id, token, region or class may hold only visible ASCII characters";
            return Err(section.problem("store", message));
        }
        Ok(())
    }

    fn check_encryption(&self, section: &Section<'_>) -> Result<(), Problem> {
        let uses_kms = matches!(self.encryption, Some(Encryption::Kms | Encryption::DualKms));
        if self.kms_key_id.is_some() && !uses_kms {
            let message = "this key needs encryption = \"sse-kms\" or \"dsse-kms\"";
            return Err(section.problem("store.kms_key_id", message));
        }
        if self.customer_key.is_some() != (self.encryption == Some(Encryption::Customer)) {
            let message = "encryption = \"sse-c\" and `customer_key` go together";
            return Err(section.problem("store", message));
        }
        let is_32_bytes = |key: &str| {
            let is_digit = |byte: u8| byte.is_ascii_alphanumeric() || b"+/".contains(&byte);
            key.strip_suffix('=').is_some_and(|key| key.len() == 43 && key.bytes().all(is_digit))
        };
        if self.customer_key.as_ref().is_some_and(|key| !is_32_bytes(key.expose().trim())) {
            let message =
                "`customer_key` must be 32 bytes in Base64, as from `openssl rand -base64 32`";
            return Err(section.problem("store", message));
        }
        Ok(())
    }

    /// Returns whether `allow_http`, or else this variable, accepts an `http://` endpoint.
    pub(super) fn allows_http(&self, variable: &str) -> bool {
        let is_set = || std::env::var(variable).is_ok_and(|value| value != "false");
        self.allow_http.unwrap_or_else(is_set)
    }

    fn check_endpoint(&self, section: &Section<'_>) -> Result<(), Problem> {
        let Some(endpoint) = &self.endpoint else { return Ok(()) };
        let message = match url::Url::parse(endpoint) {
            Ok(url) if !url.username().is_empty() || url.password().is_some() => {
                "credentials go in their own keys, not in the endpoint"
            }
            Ok(url) if url.scheme() == "https" => return Ok(()),
            Ok(url) if url.scheme() == "http" => {
                if self.allows_http("AWS_ALLOW_HTTP") {
                    return Ok(());
                }
                "this endpoint is not encrypted; use https, or add allow_http = true"
            }
            _ => "the endpoint must be a URL such as \"https://minio.example.com:9000\"",
        };
        Err(section.problem("store.endpoint", message))
    }
}

/// Returns the Azure credential that the options give, if any. The errors are our own, because the
/// client's errors could quote a part of the secret.
pub fn azure_credential(options: &StoreOptions) -> anyhow::Result<Option<AzureCredential>> {
    if let Some(key) = &options.account_key {
        let key = AzureAccessKey::try_new(key.expose().trim()).ok();
        return Ok(Some(AzureCredential::AccessKey(key.context("`account_key` is not Base64")?)));
    }
    let Some(token) = &options.sas_token else { return Ok(None) };
    let pairs = split_sas(token.expose().trim()).ok();
    Ok(Some(AzureCredential::SASToken(pairs.context("`sas_token` is not a URL's query")?)))
}
