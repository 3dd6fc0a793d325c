//! A cloud store. Each object is one conditional PUT, since multipart uploads always overwrite.
//!
//! The client's own retries are off: a repeated PUT would meet its first and report a conflict.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use object_store::path::Path;
use object_store::{
    Attribute, Attributes, Error, GetOptions, ObjectStore, ObjectStoreExt, PutMode, PutOptions,
    RetryConfig,
};

use super::fingerprint::Fingerprint;
use super::interface::{BundleLimit, Created, Found, Store};
use super::setup::Setup;
use super::staged::Staged;
use super::upload::{self, BUNDLE, REPLY_WITHIN, time_for};

/// Holds the writer's id and the object's checksum.
const MARK: &str = "spoolway";
/// Out of the way: each request has a limit of its own, which grows with its size.
pub const CLIENT_TIMEOUT: &str = "24h";

pub fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

#[derive(Clone)]
pub struct RemoteStore {
    pub client: Arc<dyn ObjectStore>,
    /// Without a `/` at either end.
    pub prefix: String,
    /// Go on, looking before each PUT, where the endpoint ignores create-only.
    pub allow_unconditional_put: bool,
    pub setup: Setup,
}

impl RemoteStore {
    fn path(&self, name: &str) -> Result<Path> {
        Ok(Path::parse(format!("{}/{name}", self.prefix))?)
    }

    fn writer_mark(&self) -> String {
        format!("{:016x}-", self.setup.writer_id)
    }

    async fn put(&self, name: &str, staged: Staged) -> Result<Created> {
        if self.allow_unconditional_put && self.head(name).await? != Found::Nothing {
            return Ok(Created::Conflict);
        }
        let Fingerprint { len, crc } = staged.fingerprint();
        let mark = format!("{}{crc:08x}", self.writer_mark());
        let options = PutOptions {
            mode: if self.allow_unconditional_put { PutMode::Overwrite } else { PutMode::Create },
            attributes: Attributes::from_iter([(Attribute::Metadata(MARK.into()), mark)]),
            ..PutOptions::default()
        };
        let path = self.path(name)?;
        let put = self.client.put_opts(&path, staged.into_bytes()?.into(), options);
        match self.setup.within(time_for(len), put).await? {
            Ok(_) => Ok(Created::Yes),
            Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => Ok(Created::Conflict),
            Err(error) => Err(explain(&error)),
        }
    }

    async fn head(&self, name: &str) -> Result<Found> {
        let path = self.path(name)?;
        let ask = || {
            let options = GetOptions { head: true, ..GetOptions::default() };
            self.setup.within(REPLY_WITHIN, self.client.get_opts(&path, options))
        };
        let mut reply = ask().await?;
        // MinIO drops the connection after a refused PUT, which is just when we look.
        if matches!(reply, Err(Error::Generic { .. })) {
            reply = ask().await?;
        }
        let found = match reply {
            Err(Error::NotFound { .. }) => return Ok(Found::Nothing),
            outcome => outcome.map_err(|error| explain(&error))?,
        };
        let crc = (found.attributes.get(&Attribute::Metadata(MARK.into())))
            .and_then(|mark| mark.strip_prefix(&self.writer_mark()))
            .and_then(|crc| u32::from_str_radix(crc, 16).ok());
        Ok(crc
            .map_or(Found::Foreign, |crc| Found::Object(Fingerprint { len: found.meta.size, crc })))
    }

    /// Tries what exactly-once rests on: a second create must fail, and a look must know ours.
    async fn probe(&self) -> Result<()> {
        let name = format!("_spoolway-probe-{:016x}", self.setup.writer_id);
        self.put(&name, Staged::default()).await?;
        let second = self.put(&name, Staged::default()).await;
        let found = self.head(&name).await;
        // The right to delete is not required, and readers skip a leading underscore.
        let _ = self.setup.within(REPLY_WITHIN, self.client.delete(&self.path(&name)?)).await;
        if second? == Created::Yes {
            bail!(
                "the endpoint ignores create-only writes, so objects could be overwritten; \
                 upgrade it, or set store.allow_unconditional_put = true if no other writer \
                 uses these names"
            );
        }
        if !matches!(found?, Found::Object(_)) {
            bail!(
                "the endpoint does not give back an object's metadata, which tells ours from others"
            );
        }
        Ok(())
    }
}

impl Store for RemoteStore {
    fn prepare(&self) -> Result<()> {
        self.setup.runtime.block_on(self.probe())
    }

    fn bundle_limit(&self) -> BundleLimit {
        BUNDLE
    }

    fn stage(&self, _name: &str, size: u64) -> Result<Staged> {
        Ok(upload::stage(&self.setup, size))
    }

    fn create(&self, objects: Vec<(String, Staged)>) -> Vec<Result<Created>> {
        // Polled on this thread, so that hashing a payload holds up no async task.
        let puts =
            objects.into_iter().map(|(name, staged)| async move { self.put(&name, staged).await });
        self.setup.runtime.block_on(futures::future::join_all(puts))
    }

    fn look(&self, name: &str) -> Result<Found> {
        self.setup.runtime.block_on(self.head(name))
    }

    fn may_land_late(&self) -> bool {
        true
    }
}

/// The client's messages repeat their causes at each level, except for the last.
fn explain(error: &Error) -> anyhow::Error {
    let root = anyhow::Chain::new(error).last().map(ToString::to_string).unwrap_or_default();
    let text = error.to_string();
    let remedy = match error {
        Error::PermissionDenied { .. } | Error::Unauthenticated { .. } => "; check the credentials",
        Error::NotFound { .. } => "; check that the bucket exists",
        _ => "",
    };
    match text.contains(&root) {
        true => anyhow!("{text}{remedy}"),
        false => anyhow!("{text}: {root}{remedy}"),
    }
}
