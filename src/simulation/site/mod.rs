//! What outlasts a simulated agent's lives: its machine, its disk and the cloud store.
//!
//! Read `machine` first, which has the clock and decides when a process dies. `medium` keeps files
//! as a page cache over a disk, `disk` shows them to the product, and `cloud` is the remote store.

pub mod cloud;
pub mod disk;
pub mod machine;
pub mod medium;

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use bytes::Bytes;
use parking_lot::Mutex;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::RowAccessor;

use super::{Shared, chance};
use crate::agent::DataDir;
use crate::interceptor::Chain;
use crate::sink::object::OpenStore;
use crate::source::outlet::{Outlet, Routing, Rules};
use crate::store::LocalStore;
use crate::telemetry::{Role, Stats};
use cloud::{Cloud, FOREIGN, SimStore};
use disk::SimDisk;
use machine::{Machine, SyncSite};
use medium::Medium;

pub const SPOOL: &str = "/spool";

#[derive(Clone)]
pub struct Site {
    pub disk: SimDisk,
    pub cloud: Shared<Cloud>,
}

/// A file, or an object in the cloud.
pub struct Object {
    pub url: String,
    pub bytes: Vec<u8>,
}

impl Site {
    /// Makes a machine with three empty file systems, on which the `omitted` sync does nothing.
    pub fn new(omitted: Option<SyncSite>) -> Self {
        let mut medium = Medium::new();
        for volume in [SPOOL, "/data", "/out"] {
            medium.make_folders(Path::new(volume));
        }
        medium.nodes[0].sync();
        let disk = SimDisk {
            machine: Machine::new(omitted),
            medium: Arc::new(Mutex::new(medium)),
            has_unnamed_files: chance(0.8),
        };
        Self { disk, cloud: Arc::default() }
    }

    pub fn data_dir(&self) -> DataDir {
        DataDir {
            disk: Arc::new(self.disk.clone()),
            clock: self.disk.machine.clone(),
            root: "/data/state".into(),
            ledger_size_step: 2 << 10,
        }
    }

    /// Opens one channel that no sink reads, and returns an outlet to it, for a test of one source.
    pub fn bare_outlet(&self, capacity: u64) -> Arc<Outlet> {
        let (channel, _) = self.data_dir().open("main", capacity, &["out"]).unwrap();
        let interceptors = Chain::new(Vec::new()).unwrap();
        Arc::new(Outlet {
            stats: Stats::new(Role::Source, "in"),
            clock: self.disk.machine.clone(),
            rules: Rules::new(interceptors, Routing::default()).into(),
            channels: vec![channel],
            counter: Default::default(),
        })
    }

    /// Returns a function that opens the real local store for a folder, and the cloud for a URL.
    pub fn store_opener(&self, writer_id: u64) -> OpenStore {
        let Self { disk, cloud } = self.clone();
        Box::new(move |destination| {
            let url = destination.url.clone();
            if url.starts_with('/') {
                let files_at_once = 2;
                let disk = Arc::new(disk.clone());
                return Ok(Arc::new(LocalStore::new(disk, url.into(), writer_id, files_at_once)));
            }
            let machine = disk.machine.clone();
            Ok(Arc::new(SimStore { machine, cloud: cloud.clone(), url, writer_id }))
        })
    }

    /// Returns everything below a folder, which is given by its path or its URL.
    pub fn objects_below(&self, folder: &str) -> Vec<Object> {
        let prefix = format!("{folder}/");
        if folder.starts_with('/') {
            let medium = self.disk.medium.lock();
            let files = medium.find(folder.as_ref()).map(|id| medium.files_below(id));
            let files = files.unwrap_or_default().into_iter();
            return files
                .map(|(name, bytes)| Object { url: prefix.clone() + &name, bytes: bytes.to_vec() })
                .collect();
        }
        let cloud = self.cloud.lock();
        let objects = cloud.objects.range(prefix.clone()..);
        (objects.take_while(|(url, _)| url.starts_with(&prefix)))
            .map(|(url, (_, bytes))| Object { url: url.clone(), bytes: bytes.clone() })
            .collect()
    }

    /// Returns the size of the file or object at this path or URL, if there is one.
    pub fn size_of(&self, url: &str) -> Option<usize> {
        if url.starts_with('/') {
            let medium = self.disk.medium.lock();
            return medium.find(url.as_ref()).ok().map(|id| medium.nodes[id].bytes.len());
        }
        self.cloud.lock().objects.get(url).map(|(_, bytes)| bytes.len())
    }
}

impl Object {
    /// Tells whether the object is the agent's, and a query engine would read it.
    pub fn holds_events(&self) -> bool {
        !self.url.contains("/_") && self.bytes != FOREIGN
    }

    /// Returns the object's lines, each with its newline.
    pub fn text(&self) -> Result<String> {
        let mut text = String::new();
        let mut bytes = &self.bytes[..];
        if self.url.ends_with(".parquet") {
            let file = SerializedFileReader::new(Bytes::copy_from_slice(bytes))?;
            for row in file.get_row_iter(None)? {
                text.extend([row?.get_string(0)?, "\n"]);
            }
        } else if self.url.ends_with(".gz") {
            flate2::read::MultiGzDecoder::new(bytes).read_to_string(&mut text)?;
        } else {
            bytes.read_to_string(&mut text)?;
        }
        ensure!(text.ends_with('\n'), "{} is empty or ends in mid-line", self.url);
        Ok(text)
    }
}
