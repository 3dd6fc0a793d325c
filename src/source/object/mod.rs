//! `object_store` reads the objects of a bucket or a folder, each once, and never changes the store.
//!
//! The source lists all keys again and again, since no order of keys or times can be relied on. One
//! such listing is a *sweep*. These invariants make delivery exact:
//! - Each object has a cursor, which commits with its lines and is kept once the object is read.
//! - Only the newest objects keep their cursors. The *horizon* stands for all the older objects.
//!   The horizon passes no listed object that is unread, and is durable in every channel before a
//!   cursor behind it is forgotten.
//! - An object behind the horizon is never read. The horizon counts the objects behind it, so that a
//!   later arrival among them is reported.
//! - All the bytes that a cursor counts belong to one version of the object, or to a later version
//!   that starts with the same bytes.
//!
//! Read `reader.rs` first, which has the main loop. `sweep.rs` finds the unread objects, `input.rs`
//! reads one of them from a `download`, and `review.rs` moves the `horizon`.

mod download;
mod horizon;
mod input;
mod options;
mod packing;
mod reader;
mod record;
mod review;
mod sweep;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};

use super::SourceOptions;
use super::outlet::{Driver, Outlet};
use super::sample::{self, Sample};
use super::text::{Decoding, LineRules};
use crate::part::{Context, Runner};
use crate::store::{Destination, Setup, Store};
pub use options::{ObjectSource, ObjectSourceOptions};
pub use reader::{Limits, ObjectReader};

/// The number of keys that `check --connect` lists.
const KEYS_TRIED: usize = 1000;
const DAY_MS: i64 = 86_400_000;
/// The number of past days for which a sink's names are compared with the source's globs.
const DAYS_COMPARED: i64 = 3660;

impl SourceOptions for ObjectSource {
    fn describe(&self) -> String {
        format!("objects in {}", self.location)
    }

    fn line_rules_mut(&mut self) -> Option<&mut LineRules> {
        Some(&mut self.lines)
    }

    fn decoding(&self) -> Option<Decoding> {
        Decoding::of(&self.lines)
    }

    fn read_sample(&self, text: &[u8], path: &Path) -> Result<Sample> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        Ok(sample::lines(self.lines.clone(), text, &self.headers(&name)))
    }

    fn open(&self, context: Context, outlet: Arc<Outlet>) -> Result<Runner> {
        let store = self.open_store(&context)?;
        let reader = ObjectReader::new(self, store, Limits::default(), &context, outlet.clone());
        Ok(Driver::new(reader, outlet).into_runner(context))
    }

    fn connect(&self, context: &Context) -> Option<Result<()>> {
        Some(self.try_reading(context).with_context(|| format!("cannot read {}", self.location)))
    }

    fn would_read(
        &self,
        now_ms: i64,
        object_at: &dyn Fn(i64) -> Option<Destination>,
    ) -> Option<Destination> {
        // The URL and the globs may name days, so the sink's names of other days count as well.
        let without_digits = |url: &str| url.replace(|c: char| c.is_ascii_digit(), "");
        let folder = self.location.join("");
        let today = object_at(now_ms)?;
        let is_nearby = without_digits(&today.url).starts_with(&without_digits(&folder.url));
        if today.endpoint != folder.endpoint || !is_nearby {
            return None;
        }
        let mut objects = (0..DAYS_COMPARED).filter_map(|days| object_at(now_ms - days * DAY_MS));
        objects.find(|object| {
            object.url.strip_prefix(&folder.url).is_some_and(|name| self.selects(name))
        })
    }
}

impl ObjectSource {
    fn open_store(&self, context: &Context) -> Result<Arc<dyn Store>> {
        let setup = Setup {
            disk: context.disk.clone(),
            runtime: context.runtime.clone(),
            // A source has nothing to finish, so a stop gives up its requests as a halt does.
            halt: context.stop.clone(),
            // No staging file has this id, so the store's client finds none to sweep.
            writer_id: fastrand::u64(..),
            scratch_folder: Default::default(),
        };
        self.location.open(&self.keys.store, &setup)
    }

    /// Fails for a local folder that is missing, which the store would list as empty.
    fn check_folder(&self, context: &Context) -> Result<()> {
        if self.location.split_scheme().is_none() {
            let exists = context.disk.exists(Path::new(&self.location.url))?;
            ensure!(exists, "there is no such folder");
        }
        Ok(())
    }

    /// Lists some keys, and reads a byte of the first object among them that the source selects.
    fn try_reading(&self, context: &Context) -> Result<()> {
        self.check_folder(context)?;
        let store = self.open_store(context)?;
        let objects = store.list(None, KEYS_TRIED)?.objects;
        let first = objects.iter().find(|object| object.size > 0 && self.selects(&object.name));
        let Some(object) = first else { return Ok(()) };
        let outcome = store.read(&object.name, 0..1, None, &mut std::io::sink());
        outcome.with_context(|| format!("{:?}", object.name))
    }
}
