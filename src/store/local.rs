//! A store in a folder of a mounted file system.
//!
//! An object is written as a file without a name, synced, and then linked into place, which fails
//! if the name is taken. All objects of a bundle share two syncs: one for their bytes and one for
//! their names.

use std::collections::BTreeSet;
use std::io::{self, BufReader, ErrorKind, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use super::interface::{BundleLimit, Created, Found, Listed, Page, Store, Unreadable};
use super::staged::{Fingerprint, Staged};
use super::tree::{self, Node, STAGING_FOLDER};
use crate::base::checksum;
use crate::base::disk::{Access, Disk, File, FileKind, FileReader, Stat, absent_is_none};
use crate::telemetry::BusyPeriods;

const READ_BUFFER_BYTES: u64 = 256 << 10;

/// What a folder's listing tells about a file.
struct Details {
    /// The true path of a file or folder whose name is not UTF-8. Either is listed as an object,
    /// under a name that cannot be read, so that a reader reports it.
    odd_path: Option<PathBuf>,
    /// The path without links, if the file is a link or lies below one.
    real_path: Option<PathBuf>,
}

pub struct LocalStore {
    disk: Arc<dyn Disk>,
    root: PathBuf,
    staging_prefix: String,
    files_at_once: usize,
    sweep: Once,
    /// The calls that are under way. A call to a mount whose server is gone may never return.
    calls: Arc<BusyPeriods>,
}

impl LocalStore {
    pub fn new(disk: Arc<dyn Disk>, root: PathBuf, writer_id: u64, files_at_once: usize) -> Self {
        let staging_prefix = format!(".{writer_id:016x}-");
        Self {
            disk,
            root,
            staging_prefix,
            files_at_once,
            sweep: Once::new(),
            calls: Arc::default(),
        }
    }

    /// Opens a file without a name in `folder`. On a file system that has no such files, as NFS has
    /// not, opens a hidden file in the staging folder.
    fn stage_in(&self, folder: &Path) -> io::Result<Staged> {
        let mut outcome = self.disk.open(folder, Access::Unnamed);
        if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            // The root must exist already. Only `prepare` makes it, because `prepare` also syncs
            // the folders above it.
            self.disk.stat(&self.root)?;
            self.disk.create_folders(folder)?;
            outcome = self.disk.open(folder, Access::Unnamed);
        }
        match outcome {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                let staging = self.root.join(STAGING_FOLDER);
                self.disk.create_folders(folder)?;
                self.disk.create_folders(&staging)?;
                let path =
                    staging.join(format!("{}{:016x}", self.staging_prefix, fastrand::u64(..)));
                let file = self.disk.open(&path, Access::Write)?;
                Ok(Staged::in_file(file, Some((self.disk.clone(), path))))
            }
            outcome => Ok(Staged::in_file(outcome?, None)),
        }
    }

    /// Syncs files that have just been given `names`, and each folder on the way to them.
    #[track_caller]
    fn sync_names<'a>(
        &self,
        files: &[Arc<dyn File>],
        names: impl Iterator<Item = &'a str>,
    ) -> io::Result<()> {
        let folders: BTreeSet<_> =
            names.flat_map(|name| Path::new(name).ancestors().skip(1)).collect();
        let mut together = files.to_vec();
        for folder in folders {
            // The folders are synced in groups, so that deep paths do not use up the file
            // descriptors.
            if together.len() >= self.files_at_once + self.files_at_once / 2 + 4 {
                self.disk.sync_together(&std::mem::take(&mut together))?;
            }
            together.push(self.disk.open(&self.root.join(folder), Access::Read)?);
        }
        self.disk.sync_together(&together)
    }

    fn create_all(&self, objects: &[(String, Staged)]) -> io::Result<Vec<Result<Created>>> {
        let files: Vec<_> = objects
            .iter()
            .map(|(_, staged)| staged.file().expect("it was staged here").clone())
            .collect();
        for (file, (_, staged)) in files.iter().zip(objects) {
            // Setting the size gives back the space that was reserved and not used.
            file.set_size(staged.fingerprint().len)?;
        }
        self.disk.sync_together(&files)?;
        let outcomes = files.iter().zip(objects).map(|(file, (name, _))| {
            let path = self.root.join(name);
            match file.link(&path) {
                Ok(()) => Ok(Created::Yes),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(Created::Conflict),
                Err(error) if has_no_links(&error) => Err(anyhow!(
                    "cannot create {path:?}: {error}; the file system must have hard links"
                )),
                Err(error) => Err(anyhow!("cannot create {path:?}: {error}")),
            }
        });
        let outcomes = outcomes.collect();
        self.sync_names(&files, objects.iter().map(|(name, _)| name.as_str()))?;
        // A shipper should not push the host's own data out of the page cache.
        files.iter().for_each(|file| file.shed_cache());
        Ok(outcomes)
    }

    fn find(&self, name: &str) -> io::Result<Found> {
        let Some(file) = absent_is_none(self.disk.open(&self.root.join(name), Access::Read))?
        else {
            // A missing root may be on a file system that is not mounted yet.
            return Ok(if self.disk.exists(&self.root)? { Found::Absent } else { Found::Unknown });
        };
        if file.stat()?.kind != FileKind::Regular {
            return Ok(Found::Foreign);
        }
        let mut found = Fingerprint::default();
        let mut buffer = vec![0; 256 << 10];
        while let len @ 1.. = file.read_at(&mut buffer, found.len)? {
            found.len += len as u64;
            found.crc = checksum::extend(found.crc, &buffer[..len]);
        }
        // A killed process may have linked the file without syncing its name.
        self.sync_names(&[file], [name].into_iter())?;
        Ok(Found::Object(found))
    }

    /// Returns what is directly in the folder with this name, following links. A missing folder is
    /// empty. `real_root` is the root's path without links.
    fn children(&self, name: &str, real_root: &Path) -> io::Result<Vec<Node<Details>>> {
        let folder = self.root.join(name);
        let mut nodes = Vec::new();
        let Some(real_folder) = absent_is_none(self.disk.real_path(&folder))? else {
            return Ok(nodes);
        };
        let is_below_link = real_folder != real_root.join(name);
        for entry in absent_is_none(self.disk.list(&folder))?.into_iter().flatten() {
            let entry = entry?;
            let mut is_folder = entry.is_folder;
            let mut real_path = is_below_link.then(|| real_folder.join(&entry.name));
            if entry.is_link {
                let link = folder.join(&entry.name);
                let Some(target) = absent_is_none(self.disk.real_path(&link))? else { continue };
                // A link to a folder above it would be listed without end.
                if real_folder.starts_with(&target) {
                    continue;
                }
                let linked = absent_is_none(self.disk.stat(&target))?;
                is_folder = linked.is_some_and(|stat| stat.kind == FileKind::Folder);
                real_path = Some(target);
            }
            nodes.push(match entry.name.into_string() {
                Ok(name) if is_folder => Node::Folder(name),
                Ok(name) => Node::File(name, Details { odd_path: None, real_path }),
                Err(name) => {
                    let details = Details { odd_path: Some(folder.join(&name)), real_path };
                    Node::File(name.to_string_lossy().into_owned(), details)
                }
            });
        }
        Ok(nodes)
    }
}

/// A file has no ETag, so its inode, its time of modification and its size stand for its version.
fn version_of(stat: &Stat) -> String {
    format!("{}-{}-{}", stat.inode, stat.modified_ns, stat.size)
}

fn has_no_links(error: &io::Error) -> bool {
    error.kind() == ErrorKind::Unsupported || error.raw_os_error() == Some(libc::EPERM)
}

impl Store for LocalStore {
    fn prepare(&self) -> Result<()> {
        let _call = self.calls.begin();
        let root = &self.root;
        self.disk.create_durable_folders(root).with_context(|| format!("cannot make {root:?}"))?;
        self.sweep.call_once(|| {
            let staging = root.join(STAGING_FOLDER);
            for name in self.disk.names(&staging).unwrap_or_default() {
                if name.starts_with(&self.staging_prefix) {
                    let _ = self.disk.remove(&staging.join(name));
                }
            }
        });
        Ok(())
    }

    fn bundle_limit(&self) -> BundleLimit {
        BundleLimit { objects: self.files_at_once, bytes: 32 << 20 }
    }

    fn stage(&self, name: &str, _size: u64) -> Result<Staged> {
        let _call = self.calls.begin();
        let path = self.root.join(name);
        let folder = path.parent().unwrap_or(&self.root);
        let staged =
            self.stage_in(folder).with_context(|| format!("cannot write in {folder:?}"))?;
        Ok(staged.timed_in(self.calls.clone()))
    }

    fn create(&self, objects: Vec<(String, Staged)>) -> Vec<Result<Created>> {
        let _call = self.calls.begin();
        let outcomes = self.create_all(&objects).unwrap_or_else(|error| {
            objects.iter().map(|_| Err(anyhow!("cannot sync {:?}: {error}", self.root))).collect()
        });
        // Closing a file can hang too, so the files are closed while the call is still timed.
        drop(objects);
        outcomes
    }

    fn look(&self, name: &str) -> Result<Found> {
        let _call = self.calls.begin();
        self.find(name).with_context(|| format!("cannot read {:?}", self.root.join(name)))
    }

    fn list(&self, page_token: Option<&str>, limit: usize) -> Result<Page> {
        let _call = self.calls.begin();
        let failed = |folder: &str| format!("cannot read {:?}", self.root.join(folder));
        let real_root = absent_is_none(self.disk.real_path(&self.root));
        let real_root = real_root.with_context(|| failed(""))?.unwrap_or_else(|| self.root.clone());
        let children =
            |folder: &str| self.children(folder, &real_root).with_context(|| failed(folder));
        let describe = |name: String, Details { odd_path, real_path }| {
            let is_odd = odd_path.is_some();
            let path = odd_path.unwrap_or_else(|| self.root.join(&name));
            let linked_name = real_path
                .and_then(|path| Some(path.strip_prefix(&real_root).ok()?.to_str()?.into()));
            let stat = absent_is_none(self.disk.stat(&path))?;
            let file = stat.filter(|stat| stat.kind == FileKind::Regular || is_odd);
            Ok(file.map(|stat| Listed {
                name,
                size: stat.size,
                version: version_of(&stat),
                modified_ms: stat.modified_ns.div_euclid(1_000_000),
                linked_name,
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
        let _call = self.calls.begin();
        let file = self.disk.open(&self.root.join(name), Access::Read)?;
        let check_version = || {
            let stat = file.stat()?;
            ensure!(version.is_none_or(|wanted| wanted == version_of(&stat)), Unreadable::Replaced);
            Ok(stat)
        };
        let range = range.start..range.end.min(check_version()?.size);
        let capacity = range.end.saturating_sub(range.start).clamp(1, READ_BUFFER_BYTES);
        let reader = FileReader { file: file.clone(), range };
        io::copy(&mut BufReader::with_capacity(capacity as usize, reader), out)?;
        // Unlike an object in a bucket, a file can be rewritten while it is read.
        check_version().map(drop)
    }

    fn make_durable(&self, name: &str) -> Result<()> {
        let _call = self.calls.begin();
        let is_lossy = name.contains(char::REPLACEMENT_CHARACTER);
        let file = match self.disk.open(&self.root.join(name), Access::Read) {
            Err(error) if is_lossy && error.kind() == ErrorKind::NotFound => {
                return Err(Unreadable::OddName.into());
            }
            outcome => outcome?,
        };
        ensure!(file.has_writer() != Some(true), Unreadable::BeingWritten);
        Ok(self.disk.sync_together(&[file])?)
    }

    fn delete(&self, name: &str) -> Result<()> {
        let _call = self.calls.begin();
        let path = self.root.join(name);
        absent_is_none(self.disk.remove(&path))?;
        absent_is_none(self.disk.sync_folder(path.parent().unwrap_or(&self.root)))?;
        Ok(())
    }

    fn may_land_late(&self) -> bool {
        false
    }

    fn unanswered_for(&self) -> Duration {
        self.calls.longest()
    }
}
