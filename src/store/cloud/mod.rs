//! A store in S3, Azure Blob Storage or Google Cloud Storage. Each object is sent as one
//! conditional PUT, because a multipart upload would overwrite an object of the same name.
//!
//! The client's own retries are off, since a repeated PUT would meet the object of the first PUT
//! and report a conflict.
//!
//! Read this file first. `s3.rs`, `azure.rs` and `gcs.rs` build the clients, which all send their
//! requests through `http.rs`.

pub mod azure;
pub mod gcs;
mod http;
mod odd_keys;
mod refusal;
pub mod s3;
pub mod s3_address;

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use futures::StreamExt;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{
    Attribute, Attributes, Error, GetOptions, GetRange, ObjectStore, ObjectStoreExt, PutMode,
    PutOptions, RetryConfig,
};
use reqwest::StatusCode;

use super::interface::{
    BundleLimit, Created, Found, Listed, PAGE_OBJECTS, Page, Store, Unreadable,
};
use super::network::{self, BUNDLE_LIMIT, Link, REPLY_WITHIN};
use super::setup::Setup;
use super::staged::{Fingerprint, Staged};
use http::Exchange;
use refusal::Refusal;

/// The key of the metadata that holds the writer's id and the object's checksum.
const OWNER_METADATA: &str = "spoolway";
/// The statuses with which servers refuse a PUT whose name is taken. They use them for other
/// refusals too.
const MAYBE_TAKEN: [StatusCode; 3] =
    [StatusCode::PRECONDITION_FAILED, StatusCode::CONFLICT, StatusCode::NOT_MODIFIED];

/// What a `CloudStore` needs of a provider's client.
pub trait Client: ObjectStore + PaginatedListStore {}

impl<T: ObjectStore + PaginatedListStore> Client for T {}

fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

#[derive(Clone)]
pub struct CloudStore {
    pub client: Arc<dyn Client>,
    /// The prefix of the objects' keys, without a `/` at either end.
    pub prefix: String,
    /// Whether to look before each PUT, in place of a create-only PUT that the endpoint would
    /// ignore.
    pub allow_unconditional_put: bool,
    pub storage_class: Option<String>,
    /// The least time between two writes to one name.
    pub rewrite_pause: Duration,
    pub link: Arc<Link>,
    pub setup: Setup,
}

impl CloudStore {
    fn path(&self, name: &str) -> Result<Path> {
        Ok(Path::parse(format!("{}/{name}", self.prefix))?)
    }

    /// Returns the part of `OWNER_METADATA` that is the same for all of this writer's objects.
    fn owner_prefix(&self) -> String {
        format!("{:016x}-", self.setup.writer_id)
    }

    async fn put(&self, name: &str, staged: Staged) -> Result<Created> {
        let Fingerprint { len, crc } = staged.fingerprint();
        let owner = format!("{}{crc:08x}", self.owner_prefix());
        let mut attributes =
            Attributes::from_iter([(Attribute::Metadata(OWNER_METADATA.into()), owner)]);
        if let Some(class) = &self.storage_class {
            attributes.insert(Attribute::StorageClass, class.clone().into());
        }
        let exchange = Exchange::default();
        let options = PutOptions {
            mode: if self.allow_unconditional_put { PutMode::Overwrite } else { PutMode::Create },
            attributes,
            extensions: exchange.extensions(),
            ..PutOptions::default()
        };
        let path = self.path(name)?;
        let bytes = staged.into_bytes()?;
        let put = async {
            if self.allow_unconditional_put && self.head(name).await?.is_present() {
                return Ok(Created::Conflict);
            }
            let reply = self.client.put_opts(&path, bytes.into(), options).await;
            reply.map(|_| Created::Yes).map_err(|error| explain_exchange(&error, &exchange))
        };
        let sent = self.setup.unless_halted(self.link.send(len, &exchange.progress, put)).await;
        let error = match sent {
            Err(error) if is_refused_with(&error, &MAYBE_TAKEN) => error,
            outcome => return outcome,
        };
        match self.head(name).await {
            Ok(found) if found.is_present() => Ok(Created::Conflict),
            Ok(_) => Err(error),
            Err(look) => Err(anyhow!("{error}, and then {look}")),
        }
    }

    async fn head(&self, name: &str) -> Result<Found> {
        let path = self.path(name)?;
        let ask = |exchange: &Exchange| {
            let extensions = exchange.extensions();
            let options = GetOptions { head: true, extensions, ..GetOptions::default() };
            self.setup.within(REPLY_WITHIN, self.client.get_opts(&path, options))
        };
        let exchange = Exchange::default();
        let mut reply = ask(&exchange).await?;
        // MinIO drops the connection after a refused PUT, which is just when a look is made. So a
        // request that got no answer is sent once more.
        if reply.is_err() && exchange.refusal.get().is_none() {
            reply = ask(&exchange).await?;
        }
        let found = match reply {
            Err(Error::NotFound { .. }) => return Ok(Found::Absent),
            outcome => outcome.map_err(|error| explain_exchange(&error, &exchange))?,
        };
        let owner = found.attributes.get(&Attribute::Metadata(OWNER_METADATA.into()));
        let own_crc = owner.and_then(|owner| owner.strip_prefix(&self.owner_prefix()));
        Ok(match own_crc.and_then(|crc| u32::from_str_radix(crc, 16).ok()) {
            Some(crc) => Found::Object(Fingerprint { len: found.meta.size, crc }),
            None => Found::Foreign,
        })
    }

    async fn remove(&self, name: &str) -> Result<()> {
        match self.setup.within(REPLY_WITHIN, self.client.delete(&self.path(name)?)).await? {
            Ok(()) | Err(Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(explain(&error)),
        }
    }

    /// Blocks until `request` is done, or has had no reply for `REPLY_WITHIN`.
    fn wait<T>(&self, request: impl Future<Output = T>) -> Result<T> {
        self.setup.runtime.block_on(self.setup.within(REPLY_WITHIN, request))
    }

    /// Tests the two things that exactly-once delivery rests on: a second create of a name must
    /// fail, and a look must recognise this writer's object.
    async fn probe(&self) -> Result<()> {
        let name = format!("_spoolway-probe-{:016x}", self.setup.writer_id);
        self.put(&name, Staged::default()).await?;
        tokio::time::sleep(self.rewrite_pause).await;
        let second = self.put(&name, Staged::default()).await?;
        let found = self.head(&name).await?;
        tokio::time::sleep(self.rewrite_pause).await;
        // A failure is ignored, since the sink does not require the right to delete. Readers skip a
        // name that begins with an underscore.
        let _ = self.remove(&name).await;
        if second == Created::Yes {
            bail!(
                "the endpoint ignores create-only writes, so objects could be overwritten; \
                 upgrade it, or set store.allow_unconditional_put = true if no other writer \
                 uses these names"
            );
        }
        if !matches!(found, Found::Object(_)) {
            bail!(
                "the endpoint does not give back an object's metadata, which tells ours from others"
            );
        }
        Ok(())
    }
}

impl Store for CloudStore {
    fn prepare(&self) -> Result<()> {
        self.setup.runtime.block_on(self.probe())
    }

    fn bundle_limit(&self) -> BundleLimit {
        BUNDLE_LIMIT
    }

    fn stage(&self, _name: &str, size: u64) -> Result<Staged> {
        Ok(network::stage(&self.setup, size))
    }

    fn create(&self, objects: Vec<(String, Staged)>) -> Vec<Result<Created>> {
        // The uploads are polled on this thread, so that hashing a payload holds up no async task.
        let puts =
            objects.into_iter().map(|(name, staged)| async move { self.put(&name, staged).await });
        self.setup.runtime.block_on(futures::future::join_all(puts))
    }

    fn look(&self, name: &str) -> Result<Found> {
        match self.setup.runtime.block_on(self.head(name)) {
            // S3 answers 403 for an absent key if the caller may not list the bucket. It also
            // answers 403 for an existing key if, for instance, the credentials have expired.
            Err(error) if is_refused_with(&error, &[StatusCode::FORBIDDEN]) => Ok(Found::Unknown),
            outcome => outcome,
        }
    }

    fn list(&self, page_token: Option<&str>, limit: usize) -> Result<Page> {
        let folder = if self.prefix.is_empty() { None } else { Some(format!("{}/", self.prefix)) };
        let odd_objects = Arc::<std::sync::OnceLock<Vec<Listed>>>::default();
        let exchange =
            Exchange { odd_objects: Some(Arc::clone(&odd_objects)), ..Exchange::default() };
        let options = PaginatedListOptions {
            page_token: page_token.map(str::to_owned),
            max_keys: Some(limit.min(PAGE_OBJECTS)),
            extensions: exchange.extensions(),
            ..PaginatedListOptions::default()
        };
        let reply = self.wait(self.client.list_paginated(folder.as_deref(), options))?;
        let reply = reply.map_err(|error| explain_exchange(&error, &exchange))?;
        let folder = folder.unwrap_or_default();
        let plain = reply.result.objects.into_iter().map(|object| Listed {
            name: object.location.into(),
            size: object.size,
            version: object.e_tag.unwrap_or_default(),
            modified_ms: object.last_modified.timestamp_millis(),
            linked_name: None,
        });
        let odd = odd_objects.get().cloned().unwrap_or_default();
        let objects = plain.chain(odd).filter_map(|object| {
            Some(Listed { name: object.name.strip_prefix(&folder)?.to_owned(), ..object })
        });
        // An empty token marks the last page. Sent back, it could start the listing over.
        let next_token = reply.page_token.filter(|token| !token.is_empty());
        Ok(Page { objects: objects.collect(), next_token })
    }

    fn read(
        &self,
        name: &str,
        range: Range<u64>,
        version: Option<&str>,
        out: &mut dyn Write,
    ) -> Result<()> {
        ensure!(odd_keys::can_be_asked_for(name), Unreadable::OddName);
        let path = self.path(name)?;
        let start = range.start;
        let starts_past_end =
            || matches!(self.wait(self.client.head(&path)), Ok(Ok(object)) if object.size <= start);
        let exchange = Exchange::default();
        let options = GetOptions {
            // HTTP cannot ask for an empty range, but the object and its version are still checked.
            head: range.is_empty(),
            range: match range {
                _ if range.is_empty() => None,
                Range { start: 0, end: u64::MAX } => None,
                Range { start, end: u64::MAX } => Some(GetRange::Offset(start)),
                _ => Some(GetRange::Bounded(range)),
            },
            // The version is empty if the server's listing had no ETag.
            if_match: version.filter(|version| !version.is_empty()).map(str::to_owned),
            extensions: exchange.extensions(),
            ..GetOptions::default()
        };
        let reply = self.wait(self.client.get_opts(&path, options))?;
        let status = exchange.refusal.get().map(|refusal| refusal.status);
        let mut chunks = match (reply, status) {
            (Ok(object), _) => object.into_stream(),
            (Err(_), Some(StatusCode::RANGE_NOT_SATISFIABLE)) => return Ok(()),
            // Azurite accepts a range that starts at the object's end, and the client then fails.
            (Err(_), None) if start > 0 && starts_past_end() => return Ok(()),
            (Err(_), Some(StatusCode::PRECONDITION_FAILED)) => bail!(Unreadable::Replaced),
            (Err(_), Some(StatusCode::NOT_FOUND)) => bail!("the object or its bucket is missing"),
            (Err(error), _) => return Err(explain_exchange(&error, &exchange)),
        };
        while let Some(chunk) = self.wait(chunks.next())? {
            out.write_all(&chunk.map_err(|error| explain(&error))?)?;
        }
        Ok(())
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.setup.runtime.block_on(self.remove(name))
    }

    fn may_land_late(&self) -> bool {
        true
    }
}

fn is_refused_with(error: &anyhow::Error, statuses: &[StatusCode]) -> bool {
    error.downcast_ref::<Refusal>().is_some_and(|refusal| statuses.contains(&refusal.status))
}

/// Returns the server's refusal if there was one, and otherwise explains the client's error.
fn explain_exchange(error: &Error, exchange: &Exchange) -> anyhow::Error {
    exchange.refusal.get().map_or_else(|| explain(error), |refusal| refusal.clone().into())
}

/// Turns the client's error into a message with the usual remedy. The client's message already
/// quotes each of its causes, except sometimes the innermost.
fn explain(error: &Error) -> anyhow::Error {
    let root = anyhow::Chain::new(error).last().map(ToString::to_string).unwrap_or_default();
    let text = error.to_string();
    let remedy = match error {
        Error::PermissionDenied { .. } | Error::Unauthenticated { .. } => "; check the credentials",
        Error::NotFound { .. } => "; check that the bucket exists",
        _ if root.contains("UnknownIssuer") => "; name its certificate authority in store.ca",
        _ => "",
    };
    if text.contains(&root) { anyhow!("{text}{remedy}") } else { anyhow!("{text}: {root}{remedy}") }
}
