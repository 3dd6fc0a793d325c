//! Create-only publishing. An object appears whole or not at all, and nothing is overwritten.

mod azure;
mod destination;
mod gcs;
mod hdfs;
mod local;
mod options;
mod remote;
mod s3;
mod staged;
mod upload;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::base::disk::Disk;
pub use destination::Destination;
pub use local::LocalStore;
pub use options::StoreOptions;
pub use staged::Staged;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub len: u64,
    pub crc: u32,
}

/// What stands under a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    Nothing,
    /// Durable, and as far as the store can tell, this writer's.
    Object(Fingerprint),
    /// Marked as another writer's, or not marked where ours would be.
    Foreign,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Created {
    /// And it is durable.
    Yes,
    /// The store says that the name is taken. Only a look tells whether, and by whom.
    Conflict,
}

/// How much one thread should stage before it publishes. One object always goes.
#[derive(Clone, Copy, Debug)]
pub struct GroupLimit {
    pub objects: usize,
    pub bytes: u64,
}

/// Every call may block. Names are relative, with `/` between their segments.
pub trait Store: Send + Sync {
    /// Checks that objects can be created safely. Called first, and again after any failure.
    fn prepare(&self) -> Result<()>;
    fn group_limit(&self) -> GroupLimit;
    /// Somewhere unseen to write an object of about `size` bytes.
    fn stage(&self, name: &str, size: u64) -> Result<Staged>;
    /// One outcome for each object. After an error, the object may or may not be there.
    fn create(&self, objects: Vec<(String, Staged)>) -> Vec<Result<Created>>;
    fn look(&self, name: &str) -> Result<Found>;
    /// Whether an attempt can still land after a look has found nothing.
    fn may_land_late(&self) -> bool;
}

/// What a store needs from the sink that uses it.
#[derive(Clone)]
pub struct Setup {
    pub disk: Arc<dyn Disk>,
    pub runtime: tokio::runtime::Handle,
    /// Soon after this, requests under way are given up as if they had timed out.
    pub halt: tokio_util::sync::CancellationToken,
    /// Tells this sink's objects and staging files from those of other writers.
    pub writer_id: u64,
    /// For objects too large for the heap.
    pub scratch_folder: PathBuf,
}
