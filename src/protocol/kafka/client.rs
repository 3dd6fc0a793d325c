//! From the keys to librdkafka's settings, and from its client_errors to ours.

use std::time::Duration;

use anyhow::anyhow;
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext};

use super::{Cluster, Mechanism};

pub const REPLY_WITHIN: Duration = Duration::from_secs(5);

impl Cluster<'_> {
    pub fn protocol(&self) -> &'static str {
        match (self.sasl, self.tls) {
            (None, None) => "plaintext",
            (None, Some(_)) => "ssl",
            (Some(_), None) => "sasl_plaintext",
            (Some(_), Some(_)) => "sasl_ssl",
        }
    }

    /// `properties` override `defaults`.
    pub fn config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.brokers.join(",")).set("client.id", "spoolway");
        config.set("security.protocol", self.protocol());
        if let Some(tls) = self.tls {
            for (name, path) in [("ca", &tls.ca), ("certificate", &tls.cert), ("key", &tls.key)] {
                if let Some(path) = path {
                    config.set(format!("ssl.{name}.location"), path.to_string_lossy());
                }
            }
        }
        if let Some(sasl) = self.sasl {
            let mechanism = match sasl.mechanism {
                Mechanism::Plain => "PLAIN",
                Mechanism::ScramSha256 => "SCRAM-SHA-256",
                Mechanism::ScramSha512 => "SCRAM-SHA-512",
            };
            config.set("sasl.mechanisms", mechanism).set("sasl.username", &sasl.username);
            config.set("sasl.password", sasl.password.expose());
        }
        let own = self.properties.iter().map(|(name, value)| (name.as_str(), value.expose()));
        for (name, value) in defaults.iter().copied().chain(own) {
            config.set(name, value);
        }
        config
    }

    pub(super) fn check_properties(&self) -> anyhow::Result<()> {
        self.config(&[]).create_native_config().map(drop).map_err(without_value)
    }
}

/// The client would show the value of a property that it refuses, which may be a password.
pub fn without_value(error: KafkaError) -> anyhow::Error {
    match error {
        KafkaError::ClientConfig(_, why, name, _) => anyhow!("property `{name}`: {why}"),
        error => anyhow!("{error}"),
    }
}

/// Keeps the client's last complaint, which says more than the error of the call that it spoils.
#[derive(Default)]
pub struct Reporter {
    complaint: Mutex<Option<String>>,
}

impl Reporter {
    pub fn explain(&self, error: impl std::fmt::Display) -> anyhow::Error {
        match &*self.complaint.lock() {
            Some(complaint) => anyhow!("{error}; the client last said: {complaint}"),
            None => anyhow!("{error}"),
        }
    }
}

impl ClientContext for Reporter {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("{facility}: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        // That one only sums up the ones before it.
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            *self.complaint.lock() = Some(reason.to_owned());
        }
    }
}
