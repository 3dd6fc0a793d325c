//! What every store offers.

use std::time::Duration;

use anyhow::Result;

use super::browse::Browse;
use super::fingerprint::Fingerprint;
use super::staged::Staged;

/// What stands under a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    /// Where attempts may land late, also a name that we may not ask about.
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

/// The largest bundle: the objects that one thread stages and then creates together. A bundle
/// always has one object, whatever its size.
#[derive(Clone, Copy, Debug)]
pub struct BundleLimit {
    pub objects: usize,
    pub bytes: u64,
}

/// Every call may block. Names are relative, with `/` between their segments.
pub trait Store: Send + Sync {
    /// Checks that objects can be created safely. Called first, and again after any failure.
    fn prepare(&self) -> Result<()>;
    /// For a replay, which lists and reads objects.
    fn browse(&self) -> Result<Box<dyn Browse>> {
        anyhow::bail!("this store cannot be read")
    }
    fn bundle_limit(&self) -> BundleLimit;
    /// Somewhere unseen to write an object of about `size` bytes.
    fn stage(&self, name: &str, size: u64) -> Result<Staged>;
    /// One outcome for each object. After an error, the object may or may not be there.
    fn create(&self, objects: Vec<(String, Staged)>) -> Vec<Result<Created>>;
    fn look(&self, name: &str) -> Result<Found>;
    /// Whether an attempt can still land after a look has found nothing.
    fn may_land_late(&self) -> bool;
    /// For a store whose calls cannot be given up: how long the oldest has been under way.
    fn unanswered_for(&self) -> Duration {
        Duration::ZERO
    }
}
