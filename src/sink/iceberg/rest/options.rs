//! The `catalog` table.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use reqwest::header::{HeaderMap, HeaderName};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::options::{Interval, Options, Problem, Secret, Section};
use crate::protocol::http;
use crate::protocol::net::ClientTls;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CatalogOptions {
    /// The catalog's URL, without `/v1`.
    pub url: String,
    /// Which of the catalog's warehouses.
    pub warehouse: Option<String>,
    /// Sent as `Authorization: Bearer`.
    pub token: Option<Secret>,
    /// With `client_secret`, gets tokens by OAuth.
    pub client_id: Option<String>,
    /// The secret of `client_id`.
    pub client_secret: Option<Secret>,
    /// Where to ask for OAuth tokens. Unless set, the catalog's `/v1/oauth/tokens`.
    pub oauth_url: Option<String>,
    /// The scope of OAuth tokens. Unless set, "catalog", or else Polaris's "PRINCIPAL_ROLE:ALL".
    pub scope: Option<String>,
    /// The AWS service to sign requests for, such as "glue". Unless set, the one that `url` names.
    pub signing_name: Option<String>,
    /// The AWS region to sign requests for. Unless set, the one that `url` names.
    pub signing_region: Option<String>,
    /// Use the S3 credentials that the catalog hands out for the table's files.
    #[serde(default)]
    pub vended_credentials: bool,
    /// Further request headers.
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    /// How long one request may take. 30 s unless set; zero is no limit.
    pub timeout: Option<Interval>,
    /// The TLS settings for an https URL.
    pub tls: Option<ClientTls>,
}

impl Options for CatalogOptions {
    type Resolved = Self;

    fn resolve(mut self, section: &Section<'_>) -> Result<Self, Problem> {
        self.url = root_url(&self.url);
        for (key, url) in [("url", Some(&self.url)), ("oauth_url", self.oauth_url.as_ref())] {
            let Some(url) = url else { continue };
            if http::parse_url(url).is_none_or(|url| url.password().is_some()) {
                let message =
                    "expected a URL without a password, such as \"http://127.0.0.1:8181\"";
                return Err(section.problem(&format!("catalog.{key}"), message));
            }
        }
        let uses_oauth = self.client_id.is_some();
        if uses_oauth != self.client_secret.is_some()
            || (uses_oauth && self.token.is_some())
            || (!uses_oauth && (self.oauth_url.is_some() || self.scope.is_some()))
        {
            let message = "give a `token`, or for OAuth both `client_id` and `client_secret`";
            return Err(section.problem("catalog", message));
        }
        self.resolve_signing().map_err(|message| section.problem("catalog", message))?;
        self.request_headers().map_err(|error| section.problem("catalog.headers", error))?;
        self.tls = http::resolve_tls(section, "catalog.", self.tls)?;
        Ok(self)
    }
}

impl CatalogOptions {
    /// Fills in what the URL says about signing. Afterwards both signing keys are set, or neither.
    fn resolve_signing(&mut self) -> Result<(), &'static str> {
        let has_token = self.token.is_some() || self.client_id.is_some();
        if !has_token && let Some((service, region)) = aws_service(&self.url) {
            self.signing_name.get_or_insert(service);
            self.signing_region.get_or_insert(region);
        }
        let is_word = |text: &str| {
            !text.is_empty() && text.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-')
        };
        match (&self.signing_name, &self.signing_region) {
            (None, None) => Ok(()),
            _ if has_token => Err("signed requests take no `token` and no `client_id`"),
            (Some(name), Some(region)) if is_word(name) && is_word(region) => Ok(()),
            _ => Err("signing needs both a `signing_name`, such as \"glue\", and a \
                      `signing_region`, such as \"eu-west-1\""),
        }
    }

    /// Returns the headers that go with every request, apart from those of the login.
    pub fn request_headers(&self) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        if self.vended_credentials {
            headers.insert("x-iceberg-access-delegation", "vended-credentials".try_into()?);
        }
        for (name, value) in &self.headers {
            let unfit =
                || format!("the header {name:?} holds a character that HTTP does not allow");
            let value = http::secret_header(value.expose()).with_context(unfit)?;
            headers.insert(HeaderName::try_from(name.trim()).with_context(unfit)?, value);
        }
        Ok(headers)
    }
}

/// Returns a catalog's URL without `/v1` and without a slash at its end.
pub fn root_url(written: &str) -> String {
    written.trim().trim_end_matches('/').trim_end_matches("/v1").to_owned()
}

/// Returns the service and the region, if the URL is that of Glue or of S3 Tables.
fn aws_service(url: &str) -> Option<(String, String)> {
    let host = r"(?:^|\.)(glue|s3tables)(?:-fips)?\.([a-z0-9-]+)\.(?:vpce\.)?(?:amazonaws\.com(?:\.cn)?|api\.aws)$";
    let url = http::parse_url(url)?;
    let found = regex::Regex::new(host).ok()?.captures(url.host_str()?)?;
    Some((found[1].to_owned(), found[2].to_owned()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_url_of_an_aws_catalog_says_how_to_sign() {
        for (host, expected) in [
            ("glue.eu-west-1.amazonaws.com", Some("glue eu-west-1")),
            ("s3tables.us-east-2.amazonaws.com", Some("s3tables us-east-2")),
            ("vpce-1a.glue.cn-north-1.vpce.amazonaws.com.cn", Some("glue cn-north-1")),
            ("glue.eu-west-1.amazonaws.com.example.com", None),
            ("catalog-1.eu-west-1.elb.amazonaws.com", None),
        ] {
            let found = super::aws_service(&format!("https://{host}/iceberg"));
            assert_eq!(found.map(|(name, region)| format!("{name} {region}")).as_deref(), expected);
        }
    }
}
