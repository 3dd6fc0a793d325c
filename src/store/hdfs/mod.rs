//! A store in HDFS. An object is written under a hidden name and closed, which syncs it on the
//! DataNodes. Then it is renamed, which fails if the name is taken.
//!
//! A rename whose reply was lost could still take effect. So at the start, and after any failure,
//! this writer's hidden files are deleted before any other request is made. After that sweep, no
//! earlier attempt can land.
//!
//! Read this file first. `session.rs` configures the client, and `write.rs` writes one file.

mod session;
mod write;

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use hdfs_native::client::FileStatus;
use hdfs_native::{Client, HdfsError};
use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::interface::{BundleLimit, Created, Found, Listed, Page, Store, Unreadable};
use super::network::{self, BUNDLE_LIMIT, Link, Progress, REPLY_WITHIN};
use super::options::StoreOptions;
use super::setup::Setup;
use super::staged::{Fingerprint, Staged};
use super::tree::{self, Node, STAGING_FOLDER};
use crate::base::checksum;
use session::Session;
use write::FileUpload;
const FOLDER_MODE: u32 = 0o755;
// These constants name the client's boolean arguments.
const NOT_RECURSIVE: bool = false;
const NO_OVERWRITE: bool = false;
const WITH_PARENTS: bool = true;
/// Advice for an error message. The client does not tell which DataNode it tried.
const FIND_DATA_NODE: &str = "`hdfs dfsadmin -report` shows when each DataNode was last heard";

pub struct HdfsStore {
    /// The URL's `host:port` or name service. An empty authority means the default file system.
    authority: String,
    root: String,
    staging_folder: String,
    /// The start of the names of this store's hidden files. Other writers share the staging folder.
    staging_prefix: String,
    options: StoreOptions,
    setup: Setup,
    /// The current client. Each request holds this lock for reading, so that a sweep never deletes
    /// the file of an upload that is under way.
    session: RwLock<Option<Session>>,
    /// Whether a request has failed since the last sweep.
    has_failed: AtomicBool,
    link: Arc<Link>,
    /// Whether the last upload had to go around a DataNode. A run of such uploads is logged once.
    is_detoured: AtomicBool,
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
            session: RwLock::default(),
            link: Arc::default(),
            is_detoured: AtomicBool::default(),
            has_failed: AtomicBool::default(),
        }
    }

    /// Returns a client after whose sweep no request has failed. A client that has failed is
    /// replaced, because it may hold on to a NameNode that has stopped answering.
    fn swept_client(&self) -> Result<MappedRwLockReadGuard<'_, Client>> {
        fn client_of(session: &Option<Session>) -> Option<&Client> {
            session.as_ref().map(|session| &session.client)
        }
        if let Ok(client) = RwLockReadGuard::try_map(self.session.read(), client_of)
            && !self.has_failed.load(SeqCst)
        {
            return Ok(client);
        }
        let mut slot = self.session.write();
        if self.has_failed.swap(false, SeqCst) || slot.is_none() {
            *slot = None;
            let session = Session::open(&self.authority, &self.options)
                .context("check the files in store.conf_dir or HADOOP_CONF_DIR")?;
            let folder = self.staging_folder.clone();
            let prefix = self.staging_prefix.clone();
            self.ask(|progress| sweep(session.client.clone(), folder, prefix, progress))?;
            *slot = Some(session);
        }
        let client = RwLockReadGuard::try_map(RwLockWriteGuard::downgrade(slot), client_of);
        client.ok().context("no client for HDFS")
    }

    /// Runs `request` in a task of its own, because the client panics when one of its tasks fails.
    async fn run<T: Send + 'static>(
        &self,
        request: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let task = self.setup.runtime.spawn(self.setup.unless_halted(request));
        let outcome = task.await.unwrap_or_else(|panic| Err(panic.into()));
        outcome.inspect_err(|_| self.has_failed.store(true, SeqCst))
    }

    /// Runs a request other than an upload, and waits for as long as the request reports progress.
    fn ask<T, F>(&self, request: impl FnOnce(Progress) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = hdfs_native::Result<T>> + Send + 'static,
    {
        let progress = Progress::default();
        let request = request(progress.clone());
        self.setup.runtime.block_on(self.run(async move {
            tokio::select! {
                outcome = request => outcome.map_err(explain),
                waited = progress.until_stalled(|| REPLY_WITHIN) => {
                    Err(anyhow!("no reply within {} s", waited.as_secs()))
                }
            }
        }))
    }

    async fn upload(&self, client: Client, name: &str, bytes: Bytes) -> Result<Created> {
        let link = self.link.clone();
        let hidden = self.hidden_path();
        let path = join(&self.root, name);
        let upload = async move {
            let len = bytes.len() as u64;
            let progress = &Progress::default();
            let publish = async {
                let window_bytes = link.window_bytes();
                let writing =
                    FileUpload { client: &client, path: &hidden, bytes, progress, window_bytes };
                let detour = writing.run().await.map_err(explain)?;
                Ok((rename_into_place(&client, &hidden, &path).await.map_err(explain)?, detour))
            };
            link.send(len, progress, publish).await
        };
        let (created, detour) = self.run(upload).await?;
        let was_detoured = self.is_detoured.swap(detour.is_some(), SeqCst);
        if !was_detoured && let Some(cause) = detour {
            tracing::warn!("went around a DataNode that fails ({cause}); {FIND_DATA_NODE}");
        }
        Ok(created)
    }

    fn status(&self, client: Client, path: String) -> Result<Option<FileStatus>> {
        self.ask(|_| async move { absent_is_none(client.get_file_info(&path).await) })
    }

    /// Returns a fresh path in the staging folder.
    fn hidden_path(&self) -> String {
        join(&self.staging_folder, &format!("{}{:016x}", self.staging_prefix, fastrand::u64(..)))
    }
}

impl Store for HdfsStore {
    fn prepare(&self) -> Result<()> {
        let guard = self.swept_client()?;
        let client = guard.clone();
        let hidden = self.hidden_path();
        let window_bytes = self.link.window_bytes();
        self.ask(|progress| async move {
            // The probe has one byte, because writing an empty file would involve no DataNode.
            let bytes = Bytes::from_static(b"\n");
            let progress = &progress;
            FileUpload { client: &client, path: &hidden, bytes, progress, window_bytes }
                .run()
                .await?;
            client.delete(&hidden, NOT_RECURSIVE).await.map(drop)
        })
    }

    fn bundle_limit(&self) -> BundleLimit {
        BUNDLE_LIMIT
    }

    fn stage(&self, _name: &str, size: u64) -> Result<Staged> {
        Ok(network::stage(&self.setup, size))
    }

    fn create(&self, objects: Vec<(String, Staged)>) -> Vec<Result<Created>> {
        let client = match self.swept_client() {
            Ok(client) => client,
            Err(error) => return objects.iter().map(|_| Err(anyhow!("{error:#}"))).collect(),
        };
        let uploads = objects.into_iter().map(|(name, staged)| {
            let client = client.clone();
            async move { self.upload(client, &name, staged.into_bytes()?).await }
        });
        self.setup.runtime.block_on(futures::future::join_all(uploads))
    }

    fn look(&self, name: &str) -> Result<Found> {
        let guard = self.swept_client()?;
        let path = join(&self.root, name);
        match self.status(guard.clone(), path.clone())? {
            None => Ok(Found::Absent),
            Some(status) if status.isdir => Ok(Found::Foreign),
            Some(_) => {
                self.ask(|progress| fingerprint(guard.clone(), path, progress)).map(Found::Object)
            }
        }
    }

    fn list(&self, page_token: Option<&str>, limit: usize) -> Result<Page> {
        let guard = self.swept_client()?;
        let children = |folder: &str| {
            let client = guard.clone();
            let path = join(&self.root, folder);
            let statuses = self.ask(|_| async move {
                absent_is_none(client.list_status(&path, NOT_RECURSIVE).await)
            })?;
            let nodes = statuses.into_iter().flatten().map(|status| {
                let name = status.path.rsplit('/').next().unwrap_or_default().to_owned();
                if status.isdir { Node::Folder(name) } else { Node::File(name, status) }
            });
            Ok(nodes.collect())
        };
        let describe = |name, status: FileStatus| {
            Ok(Some(Listed {
                name,
                size: status.length as u64,
                version: version_of(&status),
                modified_ms: status.modification_time.cast_signed(),
                linked_name: None,
            }))
        };
        tree::list_page(children, describe, page_token, limit)
    }

    fn read(
        &self,
        name: &str,
        range: Range<u64>,
        version: Option<&str>,
        out: &mut dyn Write,
    ) -> Result<()> {
        let guard = self.swept_client()?;
        let path = join(&self.root, name);
        let client = guard.clone();
        // The status is asked for last, so that it shows any replacement before the opening.
        let (file, status) = self.ask(|_| async move {
            Ok((client.read(&path).await?, client.get_file_info(&path).await?))
        })?;
        ensure!(version.is_none_or(|wanted| wanted == version_of(&status)), Unreadable::Replaced);
        let end = range.end.min(file.file_length() as u64);
        if range.start >= end {
            return Ok(());
        }
        // The client starts its tasks as soon as the stream is made.
        let runtime = &self.setup.runtime;
        let _in_runtime = runtime.enter();
        let len = (end - range.start) as usize;
        let mut chunks = Box::pin(file.read_range_stream(range.start as usize, len));
        while let Some(chunk) = runtime.block_on(self.setup.within(REPLY_WITHIN, chunks.next()))? {
            out.write_all(&chunk.map_err(explain)?)?;
        }
        Ok(())
    }

    fn delete(&self, name: &str) -> Result<()> {
        let guard = self.swept_client()?;
        let client = guard.clone();
        let path = join(&self.root, name);
        self.ask(|_| async move { client.delete(&path, NOT_RECURSIVE).await.map(drop) })
    }

    fn may_land_late(&self) -> bool {
        false
    }
}

/// HDFS has no ETag, so a file's time of modification and its length stand for its version.
fn version_of(status: &FileStatus) -> String {
    format!("{}-{}", status.modification_time, status.length)
}

/// Joins a folder and a name. HDFS allows no `:` in a name, so it is escaped as Hive escapes it.
fn join(folder: &str, name: &str) -> String {
    format!("{}/{}", folder.trim_end_matches('/'), name.replace(':', "%3A"))
}

/// Renames the hidden file to `path`, unless `path` exists.
async fn rename_into_place(
    client: &Client,
    hidden: &str,
    path: &str,
) -> hdfs_native::Result<Created> {
    if let Some((folder, _)) = path.rsplit_once('/').filter(|(folder, _)| !folder.is_empty()) {
        client.mkdirs(folder, FOLDER_MODE, WITH_PARENTS).await?;
    }
    match client.rename(hidden, path, NO_OVERWRITE).await {
        Err(HdfsError::AlreadyExists(_)) => {
            // If the file cannot be deleted, the next sweep removes it.
            let _ = client.delete(hidden, NOT_RECURSIVE).await;
            Ok(Created::Conflict)
        }
        renamed => renamed.map(|()| Created::Yes),
    }
}

/// Deletes the files in `folder` whose names begin with `prefix`.
async fn sweep(
    client: Client,
    folder: String,
    prefix: String,
    progress: Progress,
) -> hdfs_native::Result<()> {
    let files = absent_is_none(client.list_status(&folder, NOT_RECURSIVE).await)?;
    for file in files.unwrap_or_default() {
        if file.path.rsplit('/').next().is_some_and(|name| name.starts_with(&prefix)) {
            client.delete(&file.path, NOT_RECURSIVE).await?;
            progress.step();
        }
    }
    Ok(())
}

async fn fingerprint(
    client: Client,
    path: String,
    progress: Progress,
) -> hdfs_native::Result<Fingerprint> {
    let file = client.read(&path).await?;
    let chunks = file.read_range_stream(0, file.file_length());
    let extend = |so_far: Fingerprint, chunk: Bytes| async move {
        let len = so_far.len + chunk.len() as u64;
        Ok(Fingerprint { len, crc: checksum::extend(so_far.crc, &chunk) })
    };
    chunks.inspect_ok(|_| progress.step()).try_fold(Fingerprint::default(), extend).await
}

fn absent_is_none<T>(outcome: hdfs_native::Result<T>) -> hdfs_native::Result<Option<T>> {
    match outcome {
        Err(HdfsError::FileNotFound(_)) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Turns the client's error into a message without the Java stack trace, and adds the usual remedy.
fn explain(error: HdfsError) -> anyhow::Error {
    let remedy = match &error {
        HdfsError::RPCError(class, _) if class.ends_with(".AccessControlException") => {
            "; give this user the right to write there, or set store.user"
        }
        HdfsError::GSSAPIError(..) | HdfsError::SASLError(_) | HdfsError::NoSASLMechanism => {
            "; check store.kerberos_principal, store.kerberos_keytab and krb5.conf"
        }
        HdfsError::DataTransferError(_) => &format!("; {FIND_DATA_NODE}"),
        HdfsError::IOError(_) => {
            "; check the address, and for a name service, store.conf_dir or HADOOP_CONF_DIR"
        }
        _ => "",
    };
    anyhow!("{}{remedy}", error.to_string().lines().next().unwrap_or_default())
}
