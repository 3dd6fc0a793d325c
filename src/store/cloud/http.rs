//! The HTTP client that the cloud stores use. It replaces the client of the object_store crate,
//! which shows no progress of an upload and hides the status and text of a refusal.

use std::path::Path;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body, Frame, SizeHint};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody,
    HttpResponse, HttpResponseBody, HttpService,
};
use object_store::{ClientConfigKey, ClientOptions};
use reqwest::{Certificate, NoProxy, Proxy};

use super::odd_keys;
use super::refusal::Refusal;
use crate::store::interface::Listed;
use crate::store::network::Progress;

const STEP_BYTES: usize = 32 << 10;
const REFUSAL_MAX_BYTES: usize = 64 << 10;

/// The progress and the refusal of one request. A caller puts an `Exchange` among the request's
/// extensions, and the client fills it in.
#[derive(Clone, Debug, Default)]
pub struct Exchange {
    pub progress: Progress,
    pub refusal: Arc<OnceLock<Refusal>>,
    /// For a listing, the objects that the client has taken out of the page for their odd keys.
    pub odd_objects: Option<Arc<OnceLock<Vec<Listed>>>>,
}

/// A factory that object_store asks for its HTTP clients.
#[derive(Debug)]
pub struct Connector {
    /// The certificate authorities to trust beside the system's.
    authorities: Vec<Certificate>,
}

#[derive(Debug)]
struct Service(reqwest::Client);

/// A request body that is handed over in small pieces, each of which counts as progress.
struct WatchedBody {
    body: HttpRequestBody,
    /// The bytes that have been taken from `body` and not yet handed over.
    taken: Bytes,
    progress: Progress,
}

impl Exchange {
    pub fn extensions(&self) -> hyper::http::Extensions {
        let mut extensions = hyper::http::Extensions::new();
        extensions.insert(self.clone());
        extensions
    }
}

/// Returns whether a setting from the environment means "on", by object_store's rules.
pub fn is_on(value: Option<String>) -> bool {
    value.is_some_and(|value| ["1", "true", "on", "yes", "y"].contains(&&*value.to_lowercase()))
}

impl Connector {
    pub fn new(ca: Option<&Path>) -> Result<Self> {
        let Some(ca) = ca else { return Ok(Self { authorities: Vec::new() }) };
        let pem = std::fs::read(ca).with_context(|| format!("cannot read {ca:?}"))?;
        let authorities = Certificate::from_pem_bundle(&pem).unwrap_or_default();
        ensure!(!authorities.is_empty(), "{ca:?} holds no certificate in PEM form");
        Ok(Self { authorities })
    }

    /// Builds a client. `options` holds the settings from the environment, such as `AWS_PROXY_URL`.
    fn client(&self, options: &ClientOptions) -> Result<reqwest::Client> {
        let setting = |key| options.get_config_value(&key);
        let mut authorities = self.authorities.clone();
        let mut builder = reqwest::Client::builder()
            .user_agent(setting(ClientConfigKey::UserAgent).unwrap_or_else(|| "spoolway".into()))
            .http1_only()
            .https_only(!is_on(setting(ClientConfigKey::AllowHttp)))
            .tls_danger_accept_invalid_certs(is_on(setting(
                ClientConfigKey::AllowInvalidCertificates,
            )))
            // Redirects are not followed, so that another page's answer never passes for the
            // store's.
            .redirect(reqwest::redirect::Policy::none())
            // The socket needs no timeout, because each request has a time limit of its own.
            .tcp_user_timeout(None);
        if let Some(limit) = setting(ClientConfigKey::ConnectTimeout) {
            let limit: jiff::SignedDuration = limit.parse()?;
            builder = builder.connect_timeout(Duration::try_from(limit)?);
        }
        if let Some(url) = setting(ClientConfigKey::ProxyUrl) {
            let excluded = setting(ClientConfigKey::ProxyExcludes);
            let excluded = excluded.as_deref().and_then(NoProxy::from_string);
            builder = builder.proxy(Proxy::all(url)?.no_proxy(excluded));
            if let Some(pem) = setting(ClientConfigKey::ProxyCaCertificate) {
                authorities.push(Certificate::from_pem(pem.as_bytes())?);
            }
        }
        Ok(builder.tls_certs_merge(authorities).build()?)
    }
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = self.client(options).map_err(|error| object_store::Error::Generic {
            store: "HTTP client",
            source: error.into(),
        })?;
        Ok(HttpClient::new(Service(client)))
    }
}

#[async_trait::async_trait]
impl HttpService for Service {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, body) = request.into_parts();
        let exchange = head.extensions.get::<Exchange>().cloned().unwrap_or_default();
        let body = match body.content_length() {
            0 => reqwest::Body::from(Bytes::new()),
            _ => {
                let taken = Bytes::new();
                let progress = exchange.progress.clone();
                reqwest::Body::wrap(WatchedBody { body, taken, progress })
            }
        };
        let request = self.0.request(head.method.clone(), head.uri.to_string());
        let reply = request.headers(head.headers).body(body).send().await.map_err(to_http_error)?;
        let (reply, body) = hyper::Response::<reqwest::Body>::from(reply).into_parts();
        if reply.status.is_success() {
            if let Some(odd_objects) = &exchange.odd_objects {
                let page = body.collect().await.map_err(to_http_error)?.to_bytes();
                let (page, odd) = odd_keys::take_out(&String::from_utf8_lossy(&page));
                let _ = odd_objects.set(odd);
                return Ok(HttpResponse::from_parts(reply, Bytes::from(page).into()));
            }
            let body = HttpResponseBody::new(body.map_err(to_http_error));
            return Ok(HttpResponse::from_parts(reply, body));
        }
        // The refusal is recorded with its status even if its body cannot be read.
        let text = Limited::new(body, REFUSAL_MAX_BYTES).collect().await;
        let text = text.map(|text| text.to_bytes()).unwrap_or_default();
        let _ =
            exchange.refusal.set(Refusal::new(head.method, reply.status, &reply.headers, &text));
        Ok(HttpResponse::from_parts(reply, text.into()))
    }
}

/// Converts an error, and leaves out its URL, which may hold a signature. The error's kind does not
/// matter, since it only steers object_store's retries, which are off.
fn to_http_error(error: reqwest::Error) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, error.without_url())
}

impl Body for WatchedBody {
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpError>>> {
        while self.taken.is_empty() {
            match ready!(Pin::new(&mut self.body).poll_frame(context)) {
                Some(Ok(frame)) => self.taken = frame.into_data().unwrap_or_default(),
                end => return Poll::Ready(end),
            }
        }
        self.progress.step();
        let len = self.taken.len().min(STEP_BYTES);
        Poll::Ready(Some(Ok(Frame::data(self.taken.split_to(len)))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.body.size_hint().lower() + self.taken.len() as u64)
    }
}
