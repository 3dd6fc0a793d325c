//! The `tls` table of a listener.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use aws_lc_rs::digest::{SHA256, digest};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{ServerConfig, ServerConnection};

use super::pem;
use crate::base::varint;
use crate::options::{Options, Problem, Section};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServerTls {
    /// A PEM file with this server's certificate, then any intermediates.
    pub cert: PathBuf,
    /// A PEM file with the certificate's private key.
    pub key: PathBuf,
    /// A PEM file of authorities. If it is set, a client must show a certificate that one of them
    /// has signed.
    pub client_ca: Option<PathBuf>,
}

impl Options for ServerTls {
    type Resolved = Self;

    fn resolve(mut self, section: &Section<'_>) -> Result<Self, Problem> {
        for path in [&mut self.cert, &mut self.key].into_iter().chain(&mut self.client_ca) {
            *path = section.path_to_load(path);
        }
        self.acceptor(&[]).map_err(|error| section.problem("tls", format!("{error:#}")))?;
        Ok(self)
    }
}

impl ServerTls {
    /// `alpn` lists the protocols that a client may choose from, and may be empty.
    pub fn acceptor(&self, alpn: &[&str]) -> Result<TlsAcceptor> {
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
        config.alpn_protocols = alpn.iter().map(|name| name.as_bytes().to_vec()).collect();
        Ok(Arc::new(config).into())
    }
}

/// Returns a digest of the names in the client's certificate. Renewing the certificate does not
/// change it.
pub fn owner_of(connection: &ServerConnection) -> io::Result<Vec<u8>> {
    let Some([certificate, ..]) = connection.peer_certificates() else { return Ok(Vec::new()) };
    let certificate = webpki::EndEntityCert::try_from(certificate).map_err(io::Error::other)?;
    let others = certificate.valid_dns_names().chain(certificate.valid_uri_names());
    let mut names = Vec::new();
    for name in [certificate.subject()].into_iter().chain(others.map(str::as_bytes)) {
        varint::put_bytes(&mut names, name);
    }
    Ok(digest(&SHA256, &names).as_ref().to_vec())
}
