//! Sends requests to a catalog, with a token, with OAuth's client credentials, or signed for AWS.

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use bytes::Bytes;
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::client::HttpRequest;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, RequestBuilder};
use serde_json::Value as Json;
use url::{Url, form_urlencoded};

use super::options::CatalogOptions;
use super::reply::Reply;
use crate::options::Interval;
use crate::part::Context;
use crate::protocol::http::{self, Endpoint};
use crate::sink::transport::within;
use crate::store::{StoreOptions, aws_credentials};

/// The answer to a commit holds every snapshot, at about 600 bytes each.
const REPLY_BYTES_MAX: usize = 256 << 20;
/// The only scope that Polaris grants without knowing the name of a role.
const POLARIS_SCOPE: &str = "PRINCIPAL_ROLE:ALL";
/// A header's value is taken for a secret from this length on. Hiding a shorter one, such as the
/// name of a realm, would garble the server's words.
const SECRET_HEADER_BYTES_MIN: usize = 8;

#[derive(Clone)]
pub struct Session {
    pub options: CatalogOptions,
    pub context: Context,
    endpoint: Endpoint,
    client: reqwest::Client,
    headers: HeaderMap,
    /// The source of the keys that sign each request, if the config asks for signing.
    aws_keys: Option<AwsCredentialProvider>,
    /// The token from OAuth, and the time at which to renew it.
    token: Option<(String, Duration)>,
}

impl Session {
    /// Opens no socket. Requests are signed with the same AWS credentials as `store` has.
    pub fn new(options: &CatalogOptions, store: &StoreOptions, context: &Context) -> Result<Self> {
        let url = http::parse_url(&options.url).context("`catalog.url` is not a URL")?;
        let mut endpoint = Endpoint::new(url, options.token.as_ref(), options.tls.clone())?;
        let values = options.headers.values();
        let values = values.filter(|value| value.expose().len() >= SECRET_HEADER_BYTES_MIN);
        values
            .chain(&options.client_secret)
            .for_each(|secret| endpoint.hide(secret.expose().trim()));
        let headers = options.request_headers()?;
        let aws_keys = options.signing_region.as_ref().map(|region| aws_credentials(store, region));
        Ok(Self {
            options: options.clone(),
            context: context.clone(),
            client: endpoint.client(headers.clone())?,
            endpoint,
            headers,
            aws_keys: aws_keys.transpose()?,
            token: None,
        })
    }

    pub fn call(&mut self, method: Method, url: &str, body: Option<&Json>) -> Result<Reply> {
        let now = self.context.clock.elapsed();
        self.token.take_if(|(_, renew_at)| now >= *renew_at);
        let may_be_stale = self.token.is_some();
        if !may_be_stale {
            self.log_in().context("the OAuth login failed")?;
        }

        let parsed = Url::parse(url)?;
        let bytes = Bytes::from(body.map(Json::to_string).unwrap_or_default());
        let mut headers = self.headers.clone();
        if body.is_some() {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        let session_token = self.sign(&method, &parsed, &mut headers, &bytes)?;
        let mut request = self.client.request(method.clone(), parsed).headers(headers);
        if body.is_some() {
            request = request.body(bytes);
        }
        // Without OAuth, the client itself sends the config's `token`, if there is one.
        if let Some((token, _)) = &self.token {
            request = request.bearer_auth(token);
        }
        let mut reply = self.send(request)?;
        session_token.iter().for_each(|token| reply.endpoint.hide(token));
        if reply.is_unauthorized() {
            self.token = None;
            if may_be_stale {
                return self.call(method, url, body);
            }
        }
        Ok(reply)
    }

    /// Adds a signature to `headers` if the config asks for one, and returns its session token.
    fn sign(
        &self,
        method: &Method,
        url: &Url,
        headers: &mut HeaderMap,
        body: &Bytes,
    ) -> Result<Option<String>> {
        let (Some(keys), Some(name), Some(region)) =
            (&self.aws_keys, &self.options.signing_name, &self.options.signing_region)
        else {
            return Ok(None);
        };
        let key = within(&self.context, self.timeout(), async { Ok(keys.get_credential().await?) });
        let key = key.context("cannot get AWS credentials to sign with")?;
        // The signer panics on a text that no header can hold.
        let mut texts = key.token.iter().chain([&key.key_id]);
        let are_plain = texts.all(|text| HeaderValue::from_str(text).is_ok());
        ensure!(are_plain, "the AWS credentials hold a character that HTTP does not allow");
        let mut request = HttpRequest::new(body.clone().into());
        *request.method_mut() = method.clone();
        *request.uri_mut() = url.as_str().parse()?;
        *request.headers_mut() = std::mem::take(headers);
        AwsAuthorizer::new(&key, name, region).try_authorize(&mut request, None)?;
        *headers = request.into_parts().0.headers;
        Ok(key.token.clone())
    }

    /// Gets a token, if the config asks for OAuth.
    fn log_in(&mut self) -> Result<()> {
        let CatalogOptions { url, client_id, client_secret, oauth_url, scope, .. } = &self.options;
        let (Some(id), Some(secret)) = (client_id, client_secret) else { return Ok(()) };
        let ask = |scope: &str| {
            let form = form_urlencoded::Serializer::new(String::new())
                .extend_pairs([("grant_type", "client_credentials"), ("client_id", id)])
                .append_pair("client_secret", secret.expose().trim())
                .append_pair("scope", scope)
                .finish();
            let url = oauth_url.clone().unwrap_or(format!("{url}/v1/oauth/tokens"));
            let request = self.client.post(url).body(form);
            self.send(request.header(CONTENT_TYPE, "application/x-www-form-urlencoded"))
        };
        let mut reply = ask(scope.as_deref().unwrap_or("catalog"))?;
        let is_scope_refused = |reply: &Reply| reply.error_body()["error"] == "invalid_scope";
        if scope.is_none() && is_scope_refused(&reply) {
            reply = ask(POLARIS_SCOPE)?;
        }
        ensure!(!is_scope_refused(&reply), "{}; set `catalog.scope`", reply.describe());
        let granted: Json = reply.json()?;
        let token = granted["access_token"].as_str().context("its answer has no token")?;
        let life = Duration::from_secs(granted["expires_in"].as_u64().unwrap_or(3600).min(86_400));
        self.token = Some((token.to_owned(), self.context.clock.elapsed() + life * 3 / 4));
        Ok(())
    }

    fn send(&self, request: RequestBuilder) -> Result<Reply> {
        let (status, body) = within(&self.context, self.timeout(), async {
            let response = http::send(request).await?;
            Ok((response.status(), http::read_body(response, REPLY_BYTES_MAX).await?))
        })?;
        let body = body.context("its answer is over 256 MiB; expire snapshots")?;
        let login_keys = if self.aws_keys.is_some() {
            "the AWS key, `catalog.signing_name`, `catalog.signing_region`"
        } else {
            "`catalog.token` or `catalog.client_secret`"
        };
        let mut endpoint = self.endpoint.clone();
        self.token.iter().for_each(|(token, _)| endpoint.hide(token));
        Ok(Reply { status, body, endpoint, login_keys })
    }

    fn timeout(&self) -> Interval {
        self.options.timeout.unwrap_or(Interval::seconds(30))
    }
}
