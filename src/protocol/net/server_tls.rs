//! The `tls` table of a listener.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::server::WebPkiClientVerifier;

use super::pem;
use crate::options::{Options, Problem, Section};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServerTls {
    /// A PEM file with this server's certificate, then any intermediates.
    pub cert: PathBuf,
    /// A PEM file with its private key.
    pub key: PathBuf,
    /// A PEM file of authorities. With it, a client must show a certificate that one has signed.
    pub client_ca: Option<PathBuf>,
}

impl Options for ServerTls {
    type Resolved = Self;

    fn resolve(mut self, section: &Section<'_>) -> Result<Self, Problem> {
        for path in [&mut self.cert, &mut self.key].into_iter().chain(&mut self.client_ca) {
            *path = section.path_to_load(path);
        }
        self.acceptor().map_err(|error| section.problem("tls", format!("{error:#}")))?;
        Ok(self)
    }
}

impl ServerTls {
    pub(super) fn acceptor(&self) -> Result<TlsAcceptor> {
        let clients = match &self.client_ca {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(path) => {
                let roots = Arc::new(pem::roots(path)?);
                WebPkiClientVerifier::builder_with_provider(roots, pem::provider()).build()?
            }
        };
        let mut config = ServerConfig::builder_with_provider(pem::provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(clients)
            .with_single_cert(pem::certificates(&self.cert)?, pem::private_key(&self.key)?)
            .with_context(|| format!("cannot use {:?} with {:?}", self.cert, self.key))?;
        // A sender that closes without reading a ticket resets the connection, and loses its tail.
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config).into())
    }
}
