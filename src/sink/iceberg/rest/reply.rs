//! A catalog's answer, and the words in which it explains a refusal.

use anyhow::{Context as _, Result, bail};
use reqwest::StatusCode;
use serde_json::Value as Json;

use crate::protocol::http::Endpoint;

/// Some catalogs answer an expired token with this status, and not with 401.
const EXPIRED: u16 = 419;

pub struct Reply {
    pub status: StatusCode,
    pub body: Vec<u8>,
    /// Masks the secrets that the request held. A server may quote them, as AWS does a session token.
    pub endpoint: Endpoint,
    /// What to check if the login is refused.
    pub login_keys: &'static str,
}

impl Reply {
    /// Fails with the server's own words, unless the server has done what was asked.
    pub fn check(&self) -> Result<()> {
        if self.status.is_success() {
            return Ok(());
        } else if self.is_unauthorized() || self.status == StatusCode::FORBIDDEN {
            bail!("{}; check {}, and its rights", self.describe(), self.login_keys);
        }
        bail!(self.describe())
    }

    pub fn json<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        self.check()?;
        // The parser's own message could quote a credential.
        serde_json::from_slice(&self.body).ok().context("its answer is not a catalog's")
    }

    /// Returns the status, with the start of the server's reason and no secret.
    pub fn describe(&self) -> String {
        let body = self.error_body();
        let error = &body["error"];
        let fields = [
            &error["message"],
            &body["error_description"],
            error,
            &body["message"],
            &body["Message"],
        ];
        let words = fields.into_iter().find_map(Json::as_str).map_or(&self.body[..], str::as_bytes);
        format!("it answered {} {:?}", self.status, self.endpoint.quote(words))
    }

    pub fn error_body(&self) -> Json {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn is_unauthorized(&self) -> bool {
        matches!(self.status.as_u16(), 401 | EXPIRED)
    }

    /// Returns whether the catalog itself says that there is no such thing. A proxy's 404 says
    /// nothing about a table.
    pub fn is_missing(&self) -> bool {
        self.status == StatusCode::NOT_FOUND && self.error_body()["error"].is_object()
    }
}
