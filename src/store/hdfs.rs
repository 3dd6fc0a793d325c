//! HDFS. An object is written under a hidden name, closed, which syncs it on the DataNodes, and
//! renamed without overwriting.
//!
//! A rename whose reply was lost could still take effect. So at the start and after any failure,
//! this writer's hidden files are deleted before anything else is asked: from then on, no earlier
//! attempt can land.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use futures::TryStreamExt;
use hdfs_native::{Client, ClientBuilder, HdfsError, WriteOptions};
use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::fingerprint::Fingerprint;
use super::interface::{BundleLimit, Created, Found, Store};
use super::options::StoreOptions;
use super::setup::Setup;
use super::staged::Staged;
use super::upload::{self, BUNDLE, REPLY_WITHIN, time_for};
use crate::base::checksum;

const DEFAULT_PORT: u16 = 8020;
const STAGING_FOLDER: &str = "_staging";
const FOLDER_MODE: u32 = 0o755;

pub struct HdfsStore {
    /// `host:port`, a name service, or nothing for the default file system.
    authority: String,
    root: String,
    staging_folder: String,
    /// Tells this store's hidden files from all others in the folder.
    staging_prefix: String,
    options: StoreOptions,
    setup: Setup,
    /// Held for reading by each request, so that a sweep meets no upload under way.
    client: RwLock<Option<Client>>,
    has_failed: AtomicBool,
}

impl HdfsStore {
    pub fn new(authority: &str, prefix: &str, options: &StoreOptions, setup: &Setup) -> Self {
        let root = join("", prefix);
        let staging_folder =
            options.staging_dir.clone().unwrap_or_else(|| join(&root, STAGING_FOLDER));
        Self {
            authority: authority.to_owned(),
            staging_prefix: format!(
                ".{:016x}-{:08x}-",
                setup.writer_id,
                checksum::of(root.as_bytes())
            ),
            staging_folder,
            root,
            options: options.clone(),
            setup: setup.clone(),
            client: RwLock::default(),
            has_failed: AtomicBool::default(),
        }
    }

    /// A failed client is replaced, as it may hold on to a NameNode that no longer answers.
    fn swept_client(&self) -> Result<MappedRwLockReadGuard<'_, Client>> {
        if let Ok(client) = RwLockReadGuard::try_map(self.client.read(), Option::as_ref)
            && !self.has_failed.load(SeqCst)
        {
            return Ok(client);
        }
        let mut slot = self.client.write();
        if self.has_failed.swap(false, SeqCst) || slot.is_none() {
            *slot = None;
            let client = self.new_client()?;
            let (folder, prefix) = (self.staging_folder.clone(), self.staging_prefix.clone());
            let sweep = self.start(REPLY_WITHIN, sweep(client.clone(), folder, prefix));
            self.setup.runtime.block_on(sweep)?;
            *slot = Some(client);
        }
        let client = RwLockReadGuard::try_map(RwLockWriteGuard::downgrade(slot), Option::as_ref);
        client.ok().context("no client for HDFS")
    }

    fn new_client(&self) -> Result<Client> {
        let Self { authority, options, .. } = self;
        let build = |url: String| {
            // The sink does the retrying, and reports each cause. A random order gets a new
            // client past a NameNode that hangs.
            let mut builder = ClientBuilder::new().with_url(url).with_config([
                ("dfs.client.failover.max.attempts".to_owned(), "4"),
                ("dfs.client.failover.sleep.max.millis".to_owned(), "100"),
                (format!("dfs.client.failover.random.order.{authority}"), "true"),
            ]);
            if let Some(folder) = &options.conf_dir {
                builder = builder.with_config_dir(folder.to_string_lossy());
            }
            if let Some(user) = &options.user {
                builder = builder.with_user(user.trim());
            }
            if let Some(principal) = &options.kerberos_principal {
                builder = builder.with_kerberos_principal(principal.trim());
            }
            if let Some(keytab) = &options.kerberos_keytab {
                builder = builder.with_kerberos_keytab(keytab.to_string_lossy());
            }
            builder.with_io_runtime(self.setup.runtime.clone()).build()
        };
        let client = match build(format!("hdfs://{authority}/")) {
            // As in Hadoop, a name that is no name service is a host.
            Err(HdfsError::InvalidArgument(_))
                if !authority.is_empty() && !authority.contains(':') =>
            {
                build(format!("hdfs://{authority}:{DEFAULT_PORT}/"))
            }
            client => client,
        };
        client.map_err(explain).context("check the files in store.conf_dir or HADOOP_CONF_DIR")
    }

    /// Gives `request` a task of its own, since the client panics when one of its tasks fails.
    fn start<T: Send + 'static>(
        &self,
        limit: Duration,
        request: impl Future<Output = hdfs_native::Result<T>> + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        let task = self.setup.runtime.spawn(self.setup.within(limit, request));
        async {
            let outcome = async { task.await??.map_err(explain) }.await;
            outcome.inspect_err(|_| self.has_failed.store(true, SeqCst))
        }
    }

    fn hidden_path(&self) -> String {
        join(&self.staging_folder, &format!("{}{:016x}", self.staging_prefix, fastrand::u64(..)))
    }
}

impl Store for HdfsStore {
    fn prepare(&self) -> Result<()> {
        let guard = self.swept_client()?;
        let (client, hidden) = (guard.clone(), self.hidden_path());
        self.setup.runtime.block_on(self.start(REPLY_WITHIN, async move {
            // Only a file with content needs a DataNode.
            write(&client, &hidden, Bytes::from_static(b"\n")).await?;
            client.delete(&hidden, false).await.map(drop)
        }))
    }

    fn bundle_limit(&self) -> BundleLimit {
        BUNDLE
    }

    fn stage(&self, _name: &str, size: u64) -> Result<Staged> {
        Ok(upload::stage(&self.setup, size))
    }

    fn create(&self, objects: Vec<(String, Staged)>) -> Vec<Result<Created>> {
        let client = match self.swept_client() {
            Ok(client) => client,
            Err(error) => return objects.iter().map(|_| Err(anyhow!("{error:#}"))).collect(),
        };
        let uploads = objects.into_iter().map(|(name, staged)| {
            let (client, hidden, path) =
                (client.clone(), self.hidden_path(), join(&self.root, &name));
            async move {
                let limit = time_for(staged.fingerprint().len);
                self.start(limit, publish(client, hidden, path, staged.into_bytes()?)).await
            }
        });
        self.setup.runtime.block_on(futures::future::join_all(uploads))
    }

    fn look(&self, name: &str) -> Result<Found> {
        let (guard, path) = (self.swept_client()?, join(&self.root, name));
        let (client, asked) = (guard.clone(), path.clone());
        let status = self
            .start(REPLY_WITHIN, async move { absent_is_none(client.get_file_info(&asked).await) });
        match self.setup.runtime.block_on(status)? {
            None => Ok(Found::Nothing),
            Some(status) if status.isdir => Ok(Found::Foreign),
            Some(status) => {
                let read =
                    self.start(time_for(status.length as u64), fingerprint(guard.clone(), path));
                self.setup.runtime.block_on(read).map(Found::Object)
            }
        }
    }

    fn may_land_late(&self) -> bool {
        false
    }
}

/// HDFS allows no `:` in a name. Hive escapes it in the same way.
fn join(folder: &str, name: &str) -> String {
    format!("{}/{}", folder.trim_end_matches('/'), name.replace(':', "%3A"))
}

async fn write(client: &Client, path: &str, bytes: Bytes) -> hdfs_native::Result<()> {
    let mut file = client.create(path, WriteOptions::default()).await?;
    file.write_bytes(bytes).await?;
    file.close().await
}

async fn publish(
    client: Client,
    hidden: String,
    path: String,
    bytes: Bytes,
) -> hdfs_native::Result<Created> {
    write(&client, &hidden, bytes).await?;
    if let Some((folder, _)) = path.rsplit_once('/').filter(|(folder, _)| !folder.is_empty()) {
        client.mkdirs(folder, FOLDER_MODE, true).await?;
    }
    match client.rename(&hidden, &path, false).await {
        Err(HdfsError::AlreadyExists(_)) => {
            // What is left is swept at the next start.
            let _ = client.delete(&hidden, false).await;
            Ok(Created::Conflict)
        }
        renamed => renamed.map(|()| Created::Yes),
    }
}

async fn sweep(client: Client, folder: String, prefix: String) -> hdfs_native::Result<()> {
    let files = absent_is_none(client.list_status(&folder, false).await)?;
    for file in files.unwrap_or_default() {
        if file.path.rsplit('/').next().is_some_and(|name| name.starts_with(&prefix)) {
            client.delete(&file.path, false).await?;
        }
    }
    Ok(())
}

async fn fingerprint(client: Client, path: String) -> hdfs_native::Result<Fingerprint> {
    let file = client.read(&path).await?;
    let chunks = file.read_range_stream(0, file.file_length());
    let extend = |so_far: Fingerprint, chunk: Bytes| async move {
        let len = so_far.len + chunk.len() as u64;
        Ok(Fingerprint { len, crc: checksum::extend(so_far.crc, &chunk) })
    };
    chunks.try_fold(Fingerprint::default(), extend).await
}

fn absent_is_none<T>(outcome: hdfs_native::Result<T>) -> hdfs_native::Result<Option<T>> {
    match outcome {
        Err(HdfsError::FileNotFound(_)) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Leaves out the Java stack trace, and adds a remedy where there is a usual one.
fn explain(error: HdfsError) -> anyhow::Error {
    let remedy = match &error {
        HdfsError::RPCError(class, _) if class.ends_with(".AccessControlException") => {
            "; give this user the right to write there, or set store.user"
        }
        HdfsError::GSSAPIError(..) | HdfsError::SASLError(_) | HdfsError::NoSASLMechanism => {
            "; check store.kerberos_principal, store.kerberos_keytab and krb5.conf"
        }
        HdfsError::IOError(_) => {
            "; check the address, and for a name service, store.conf_dir or HADOOP_CONF_DIR"
        }
        _ => "",
    };
    anyhow!("{}{remedy}", error.to_string().lines().next().unwrap_or_default())
}
