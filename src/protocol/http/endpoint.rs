//! An HTTP server that a sink calls: its URL, its TLS settings and its credentials.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use percent_encoding::percent_decode_str;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, RequestBuilder, Response, StatusCode};
use url::Url;

use super::reason::{REASON_BYTES_MAX, SentSecrets};
use crate::options::{Problem, Secret, Section};
use crate::protocol::net::{Address, ClientTls, Connector};

#[derive(Clone)]
pub struct Endpoint {
    pub url: Url,
    /// The headers that the config asks for, with the credentials.
    headers: HeaderMap,
    secrets: SentSecrets,
    tls: ClientTls,
}

impl Endpoint {
    /// Checks the keys `url`, `token` and `tls` of one table. `prefix` is that table's path within
    /// the section, such as `"webhook."`.
    pub fn resolve(
        section: &Section<'_>,
        prefix: &str,
        url: &Secret,
        token: Option<&Secret>,
        tls: Option<ClientTls>,
    ) -> Result<Self, Problem> {
        let problem =
            |key: &str, message: &str| section.problem(&format!("{prefix}{key}"), message);
        let url = parse_url(url.expose()).ok_or_else(|| {
            problem("url", "expected a URL such as \"https://logs.example.com/ingest\"")
        })?;
        if tls.is_some() && url.scheme() == "http" {
            return Err(problem("tls", "`tls` needs a URL that begins with https://"));
        }
        let tls = resolve_tls(section, prefix, tls)?;
        Self::new(url, token, tls).map_err(|error| problem("token", &error.to_string()))
    }

    pub fn new(url: Url, token: Option<&Secret>, tls: Option<ClientTls>) -> Result<Self> {
        let mut secrets = SentSecrets::default();
        secrets.add_url(&url);
        if let Some(password) = url.password() {
            // The client sends a URL's user and password as a basic login.
            let login = format!("{}:{password}", url.username());
            secrets.add(&BASE64_STANDARD.encode(percent_decode_str(&login).collect::<Vec<_>>()));
        }
        let tls = tls.unwrap_or_default();
        let mut endpoint = Self { url, headers: HeaderMap::new(), secrets, tls };
        if let Some(token) = token {
            (endpoint.authorize("Bearer", token.expose()))
                .context("`token` holds a character that HTTP does not allow")?;
        }
        Ok(endpoint)
    }

    /// Sends `Authorization: SCHEME CREDENTIAL` with each request.
    pub fn authorize(&mut self, scheme: &str, credential: &str) -> Result<()> {
        self.hide(credential);
        self.add_header(AUTHORIZATION.as_str(), &format!("{scheme} {}", credential.trim()))
    }

    /// Sends a basic login with each request.
    pub fn log_in(&mut self, username: &str, password: &str) {
        self.hide(password);
        let login = BASE64_STANDARD.encode(format!("{username}:{password}"));
        self.authorize("Basic", &login).expect("HTTP allows base64 in a header");
    }

    /// Sends the headers of a config's `headers` table with each request. A header that is already
    /// set, such as that of the token, stays.
    pub fn add_headers(&mut self, headers: &BTreeMap<String, Secret>) -> Result<()> {
        let earlier = self.headers.clone();
        headers.iter().try_for_each(|(name, value)| self.add_header(name, value.expose()))?;
        self.headers.extend(earlier);
        Ok(())
    }

    fn add_header(&mut self, name: &str, value: &str) -> Result<()> {
        let unfit = || format!("the header {name:?} holds a character that HTTP does not allow");
        let name = HeaderName::try_from(name.trim()).with_context(unfit)?;
        if name != CONTENT_TYPE {
            self.secrets.add_header(value);
        }
        self.headers.insert(name, secret_header(value).with_context(unfit)?);
        Ok(())
    }

    /// Masks a further secret wherever the server repeats it, such as a token that a login gave.
    pub fn hide(&mut self, secret: &str) {
        self.secrets.add(secret);
    }

    /// Returns the start of a server's words, on one line and with secrets masked.
    pub fn quote(&self, words: &[u8]) -> String {
        self.secrets.quote(words)
    }

    /// Returns a status with the start of the server's words, to follow "it answered".
    pub fn describe_answer(&self, status: StatusCode, words: &[u8]) -> String {
        let quoted = self.quote(words);
        if quoted.is_empty() { status.to_string() } else { format!("{status} ({quoted})") }
    }

    /// Reads the start of a response that is not a success, and describes it as `describe_answer`
    /// does. If the body breaks off, what has come is shown.
    pub async fn read_refusal(&self, mut response: Response) -> String {
        let mut words = Vec::new();
        while words.len() < REASON_BYTES_MAX
            && let Ok(Some(chunk)) = response.chunk().await
        {
            words.extend_from_slice(&chunk);
        }
        self.describe_answer(response.status(), &words)
    }

    /// Returns the scheme, host and port, which are the only parts of the URL that may be shown.
    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// Builds a client that sends `headers` with each request, and in their place or beside them
    /// the endpoint's own. It opens no socket.
    pub fn client(&self, mut headers: HeaderMap) -> Result<Client> {
        headers.extend(self.headers.clone());
        let builder = Client::builder()
            .tls_backend_preconfigured(self.tls.config()?)
            .default_headers(headers)
            .user_agent(concat!("spoolway/", env!("CARGO_PKG_VERSION")))
            // A redirect would turn a POST into a GET, whose 200 would pass for delivery.
            .redirect(reqwest::redirect::Policy::none());
        Ok(builder.build()?)
    }

    /// Connects and shakes hands, but sends no request, since the server might act on any request.
    pub async fn probe(&self) -> Result<()> {
        let host = self.url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let address = Address { host, port: self.url.port_or_known_default().unwrap_or_default() };
        let tls = (self.url.scheme() == "https").then_some(&self.tls);
        Connector::new(address, tls)?.connect().await?;
        Ok(())
    }
}

/// Returns `None` unless the text is an `http` or `https` URL.
pub fn parse_url(text: &str) -> Option<Url> {
    Url::parse(text.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()))
}

/// Resolves the `tls` table beside a URL. `prefix` is as for [`Endpoint::resolve`].
pub fn resolve_tls(
    section: &Section<'_>,
    prefix: &str,
    tls: Option<ClientTls>,
) -> Result<Option<ClientTls>, Problem> {
    if tls.as_ref().is_some_and(|tls| tls.server_name.is_some()) {
        let key = format!("{prefix}tls.server_name");
        return Err(section.problem(&key, "here the server's name comes from `url`"));
    }
    section.nested(tls)
}

/// Makes a header value that debug output hides. Returns `None` if HTTP does not allow the text.
pub fn secret_header(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(text.trim()).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// Sends a request, and keeps its URL out of any error.
pub async fn send(request: RequestBuilder) -> Result<Response> {
    Ok(request.send().await.map_err(reqwest::Error::without_url)?)
}

/// Reads a response's body. Returns `None` as soon as the body is longer than `bytes_max`.
pub async fn read_body(mut response: Response, bytes_max: usize) -> Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        body.extend_from_slice(&chunk);
        if body.len() > bytes_max {
            return Ok(None);
        }
    }
    Ok(Some(body))
}
