//! A cloud store that refuses requests, answers 403, loses replies, and lets a PUT land long after
//! it was given up.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;

use super::machine::Machine;
use crate::base::checksum;
use crate::simulation::chance;
use crate::store::{BundleLimit, Created, Fingerprint, Found, Listed, Page, Staged, Store};

/// The content that another writer puts under a name which the agent was about to use.
pub const FOREIGN: &[u8] = b"foreign\n";

#[derive(Default)]
pub struct Cloud {
    /// Each object by its URL, with its writer's id.
    pub objects: BTreeMap<String, (u64, Vec<u8>)>,
    /// The PUTs that were given up, and may still land.
    pub in_flight: Vec<(String, (u64, Vec<u8>))>,
    /// Without the right to list, a look at an absent object is answered with 403, as on S3.
    pub forbids_listing: bool,
    /// For a sabotage, the answer that the store's client wrongly makes of a 403.
    pub misreads_403_as: Option<Found>,
}

#[derive(Clone)]
pub struct SimStore {
    pub machine: Arc<Machine>,
    pub cloud: Arc<Mutex<Cloud>>,
    pub url: String,
    pub writer_id: u64,
}

impl Cloud {
    pub fn land_one(&mut self) {
        if !self.in_flight.is_empty() {
            let (url, object) = self.in_flight.swap_remove(fastrand::usize(..self.in_flight.len()));
            self.objects.entry(url).or_insert(object);
        }
    }
}

impl SimStore {
    fn has_fault(&self) -> bool {
        chance(self.machine.conditions.lock().store_faults)
    }

    fn request(&self) -> Result<()> {
        self.machine.call()?;
        if self.has_fault() {
            bail!("refused");
        }
        Ok(())
    }

    fn put(&self, name: &str, staged: Staged) -> Result<Created> {
        self.request()?;
        let url = format!("{}/{name}", self.url);
        let object = (self.writer_id, staged.into_bytes()?.to_vec());
        let mut cloud = self.cloud.lock();
        if self.has_fault() || self.machine.is_dead() {
            cloud.in_flight.push((url, object));
            bail!("timed out");
        }
        if cloud.objects.contains_key(&url) || self.has_fault() {
            return Ok(Created::Conflict);
        }
        cloud.objects.insert(url, object);
        self.request().map(|()| Created::Yes)
    }
}

fn version_of(bytes: &[u8]) -> String {
    checksum::of(bytes).to_string()
}

impl Store for SimStore {
    fn prepare(&self) -> Result<()> {
        self.request()
    }

    fn bundle_limit(&self) -> BundleLimit {
        BundleLimit { objects: 3, bytes: 4096 }
    }

    fn stage(&self, _name: &str, _size: u64) -> Result<Staged> {
        Ok(Staged::default())
    }

    fn create(&self, objects: Vec<(String, Staged)>) -> Vec<Result<Created>> {
        objects.into_iter().map(|(name, staged)| self.put(&name, staged)).collect()
    }

    fn look(&self, name: &str) -> Result<Found> {
        self.request()?;
        let mut cloud = self.cloud.lock();
        let forbidden = cloud.misreads_403_as.unwrap_or(Found::Unknown);
        let found = match cloud.objects.get(&format!("{}/{name}", self.url)) {
            // Credentials that have lapsed get a 403 for an object that is there, too.
            _ if self.has_fault() => forbidden,
            None if cloud.forbids_listing => forbidden,
            None => Found::Absent,
            Some((writer, _)) if *writer != self.writer_id => Found::Foreign,
            Some((_, bytes)) => {
                Found::Object(Fingerprint { len: bytes.len() as u64, crc: checksum::of(bytes) })
            }
        };
        // Just after a look is the worst moment for an old PUT to land.
        if chance(0.3) {
            cloud.land_one();
        }
        Ok(found)
    }

    fn list(&self, page_token: Option<&str>, limit: usize) -> Result<Page> {
        self.request()?;
        let cloud = self.cloud.lock();
        let root = format!("{}/", self.url);
        let mut unlisted = cloud.objects.iter().filter_map(|(url, (_, bytes))| {
            let name = url.strip_prefix(&root).filter(|name| Some(*name) > page_token)?.to_owned();
            Some(Listed {
                name,
                size: bytes.len() as u64,
                version: version_of(bytes),
                modified_ms: 0,
                linked_name: None,
            })
        });
        // Short pages make the callers follow the tokens.
        let objects: Vec<_> = unlisted.by_ref().take(limit.min(3)).collect();
        let next_token = unlisted.next().and(objects.last()).map(|last| last.name.clone());
        Ok(Page { objects, next_token })
    }

    fn read(
        &self,
        name: &str,
        range: Range<u64>,
        version: Option<&str>,
        out: &mut dyn Write,
    ) -> Result<()> {
        self.request()?;
        let cloud = self.cloud.lock();
        let (_, bytes) = cloud.objects.get(&format!("{}/{name}", self.url)).context("not found")?;
        ensure!(version.is_none_or(|wanted| wanted == version_of(bytes)), "replaced");
        let end = range.end.min(bytes.len() as u64) as usize;
        Ok(out.write_all(bytes.get(range.start as usize..end).unwrap_or_default())?)
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.request()?;
        self.cloud.lock().objects.remove(&format!("{}/{name}", self.url));
        self.request()
    }

    fn may_land_late(&self) -> bool {
        true
    }
}
