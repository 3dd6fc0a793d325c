//! Inspects batches that are objects in a store.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::sync::Arc;

use anyhow::{Context, Result};
use parquet::file::metadata::ParquetMetaDataReader;

use super::in_parallel;
use super::inspection::{Contents, Inspection, Recorded, Unrecorded};
use super::record::StoredBatch;
use super::record_store::OpenStore;
use crate::base::checksum;
use crate::store::{Destination, Listed, Store};

/// The number in an object's name is a time in epoch milliseconds, and so has this many digits.
const NUMBER_DIGITS: usize = 13;
/// The most unrecorded objects that are read in order to recognise a copy.
const COPIES_READ_MAX: usize = 1000;
/// A Parquet file ends with the length of its metadata and these bytes.
const PARQUET_MAGIC: &[u8] = b"PAR1";
const PARQUET_TAIL_BYTES: usize = 8;

/// The two folders of an object sink.
pub struct ObjectFolders {
    pub accepted: Destination,
    pub rejected: Destination,
    /// A pattern for the names of the sink's objects on any host, in which `*` is any text.
    pub name_pattern: String,
    pub marker_name: Option<String>,
    pub open_store: OpenStore,
}

/// The objects below one destination, by their name.
pub struct Listing {
    destination: Destination,
    store: Arc<dyn Store>,
    /// The folders that were listed, each with its last slash. An empty name is the destination.
    folders: Vec<String>,
    objects: BTreeMap<String, Listed>,
}

/// The checksum and the last bytes of what is written to it.
#[derive(Default)]
struct Digest {
    crc: u32,
    tail: Vec<u8>,
}

impl Contents for ObjectFolders {
    fn inspect(&self, inspection: &mut Inspection<'_>) -> Result<()> {
        self.inspect_rejected(inspection)?;
        let mut batches = inspection.batches();
        batches.retain(|recorded| recorded.batch.rejected.is_none());
        let listing = self.list(&self.accepted, &batches, inspection)?;
        for recorded in listing.compare(&batches, inspection)? {
            inspection.note_absent(recorded, self.accepted.join(&recorded.batch.name).url);
        }
        if let Some(marker_name) = &self.marker_name {
            let markers = listing.objects.keys().filter_map(|name| name.rsplit_once('/'));
            let markers = markers.filter(|(_, file_name)| file_name == marker_name);
            inspection.marked_folders =
                Some(markers.map(|(folder, _)| folder.to_owned()).collect());
        }
        let known: Vec<_> = inspection.known_batches().filter(|it| it.rejected.is_none()).collect();
        let inner = self.rejected.url.strip_prefix(&self.accepted.join("").url);
        let inner = inner.map(|folder| format!("{folder}/"));
        let mut unknown = listing.unknown(&known);
        unknown.retain(|(name, _)| inner.as_ref().is_none_or(|inner| !name.starts_with(inner)));
        let shapes = Shapes::of(&batches, &self.name_pattern);
        if inspection.expects_expiry() && !inspection.is_of_everything() {
            self.find_oldest(&listing, &shapes, inspection)?;
        }
        let copies = listing.find_copies(&unknown, &batches, &shapes, inspection)?;
        for (name, _) in unknown {
            let url = self.accepted.join(name).url;
            if let Some(StoredBatch { name: original, events, .. }) = copies.get(name) {
                inspection.add_problem(format!(
                    "there twice: {url} is a copy of {original}, with {events} events"
                ));
            } else if let Some(number) = shapes.number_in(name) {
                inspection.note_unrecorded(number, &url);
            } else {
                inspection.counts().foreign += 1;
            }
        }
        Ok(())
    }
}

impl ObjectFolders {
    /// Looks for the objects of rejected events. Users mend such objects by hand, so their content
    /// is not compared.
    pub fn inspect_rejected(&self, inspection: &mut Inspection<'_>) -> Result<()> {
        let mut batches = inspection.batches();
        batches.retain(|recorded| recorded.batch.rejected.is_some());
        if batches.is_empty() {
            return Ok(());
        }
        let listing = self.list(&self.rejected, &batches, inspection)?;
        for recorded in batches {
            let name = &recorded.batch.name;
            if listing.objects.contains_key(&plain(name)) {
                inspection.note_found(recorded);
            } else {
                inspection.note_absent(recorded, self.rejected.join(name).url);
            }
        }
        Ok(())
    }

    /// Tells the inspection of the objects of all times and hosts. An absent object has not expired
    /// if older objects are still there, and those may lie in any folder.
    fn find_oldest(
        &self,
        listing: &Listing,
        shapes: &Shapes<'_>,
        inspection: &mut Inspection<'_>,
    ) -> Result<()> {
        let note = |object: Listed| {
            let name = plain(&object.name);
            if let Some(number) = shapes.number_in(&name)
                && is_visible(&name)
            {
                inspection.note_present_since(number.cast_signed());
            }
        };
        listing
            .store
            .for_each_object(note)
            .with_context(|| format!("cannot list {}", self.accepted))
    }

    /// Lists a destination, or only the folders of `batches` if the audit is of a limited time.
    pub fn list(
        &self,
        destination: &Destination,
        batches: &[Recorded<'_>],
        inspection: &Inspection<'_>,
    ) -> Result<Listing> {
        let folder_of = |recorded: &Recorded<'_>| {
            let name = &recorded.batch.name;
            name[..name.rfind('/').map_or(0, |slash| slash + 1)].to_owned()
        };
        let mut folders: BTreeSet<_> = batches.iter().map(folder_of).collect();
        if inspection.is_of_all_time() || folders.contains("") {
            folders = BTreeSet::from([String::new()]);
        }
        let folders = Vec::from_iter(folders);
        let open_store = &self.open_store;
        let pages = in_parallel(&folders, |folder| {
            let mut place = destination.join(folder);
            place.url.pop();
            let mut objects = Vec::new();
            let keep = |object: Listed| {
                objects.push(Listed { name: format!("{folder}{}", object.name), ..object });
            };
            let store = open_store(&place)?;
            store.for_each_object(keep).with_context(|| format!("cannot list {place}"))?;
            Ok(objects)
        })?;
        let objects = pages.into_iter().flatten().map(|object| (plain(&object.name), object));
        let store = open_store(destination)?;
        Ok(Listing { destination: destination.clone(), store, folders, objects: objects.collect() })
    }
}

impl Listing {
    /// Returns true if the object's folder was listed, and has no such object of this size.
    pub fn lacks(&self, name: &str, size: u64) -> bool {
        self.objects.get(&plain(name)).is_none_or(|object| object.size != size)
            && self.folders.iter().any(|folder| name.starts_with(folder))
    }

    /// Checks the size of each batch that is there, and in a deep audit its content. Returns the
    /// batches that are not there.
    pub fn compare<'a>(
        &self,
        batches: &[Recorded<'a>],
        inspection: &mut Inspection<'a>,
    ) -> Result<Vec<Recorded<'a>>> {
        let mut found = Vec::new();
        let mut absent = Vec::new();
        for &recorded in batches {
            let StoredBatch { name, size, .. } = recorded.batch;
            match self.objects.get(&plain(name)) {
                None => absent.push(recorded),
                Some(Listed { size: found_size, .. }) if found_size != size => {
                    let url = self.destination.join(name).url;
                    let problem = format!(
                        "changed: {url} has {found_size} bytes, and was written with {size}"
                    );
                    inspection.note_changed(recorded.batch, problem);
                }
                Some(object) => {
                    inspection.note_found(recorded);
                    found.push((recorded.batch, object));
                }
            }
        }
        if inspection.is_deep() {
            let problems = in_parallel(&found, |(batch, object)| self.verify(batch, object))?;
            for ((batch, _), problem) in found.iter().zip(problems) {
                match problem {
                    Some(problem) => inspection.note_changed(batch, problem),
                    None => inspection.counts().verified += 1,
                }
            }
        }
        Ok(absent)
    }

    /// Reads an object, and returns the problem if it is not what its record says.
    fn verify(&self, batch: &StoredBatch, object: &Listed) -> Result<Option<String>> {
        let url = self.destination.join(&batch.name).url;
        let digest = self.digest(object)?;
        if digest.crc != batch.crc32c {
            return Ok(Some(format!(
                "changed: {url} has another checksum than it was written with"
            )));
        }
        let rows = self.parquet_rows(object, &digest.tail)?.unwrap_or(batch.events);
        let events = batch.events;
        Ok((rows != events).then(|| format!("changed: {url} has {rows} rows for {events} events")))
    }

    fn digest(&self, object: &Listed) -> Result<Digest> {
        let mut digest = Digest::default();
        let read = self.store.download(object, &mut digest);
        read.with_context(|| format!("cannot read {}", self.destination.join(&object.name)))?;
        Ok(digest)
    }

    /// Returns the number of rows in an object that ends in `tail`, or `None` unless it is Parquet.
    fn parquet_rows(&self, object: &Listed, tail: &[u8]) -> Result<Option<u64>> {
        let length = tail.strip_suffix(PARQUET_MAGIC).and_then(|length| length.try_into().ok());
        let Some(length) = length.map(u32::from_le_bytes) else { return Ok(None) };
        let end = object.size.saturating_sub(PARQUET_TAIL_BYTES as u64);
        let Some(start) = end.checked_sub(length.into()) else { return Ok(None) };
        let mut footer = Vec::new();
        self.store.read(&object.name, start..end, Some(&object.version), &mut footer)?;
        let metadata = ParquetMetaDataReader::decode_metadata(&footer).ok();
        Ok(metadata.map(|metadata| metadata.file_metadata().num_rows() as u64))
    }

    /// Returns the objects that a query would read and that are not among `known`.
    fn unknown(&self, known: &[&StoredBatch]) -> Vec<(&String, &Listed)> {
        let known: BTreeSet<_> = known.iter().map(|batch| plain(&batch.name)).collect();
        self.objects.iter().filter(|(name, _)| is_visible(name) && !known.contains(*name)).collect()
    }

    /// Returns the batch that each of the `unknown` objects is a copy of, if any. An object that is
    /// rightly unrecorded, such as one of another day, may hold the same lines by chance. It counts
    /// as a copy only if its name also has the number of a recorded batch.
    fn find_copies<'u, 'b>(
        &self,
        unknown: &[(&'u String, &Listed)],
        batches: &[Recorded<'b>],
        shapes: &Shapes<'_>,
        inspection: &Inspection<'_>,
    ) -> Result<BTreeMap<&'u String, &'b StoredBatch>> {
        let mut by_size = BTreeMap::<u64, Vec<&StoredBatch>>::new();
        let present = batches.iter().filter(|it| self.objects.contains_key(&plain(&it.batch.name)));
        present.for_each(|it| by_size.entry(it.batch.size).or_default().push(it.batch));
        let numbers: BTreeSet<_> = batches.iter().map(|recorded| recorded.batch.number).collect();
        let is_suspect = |name: &str| match shapes.number_in(name) {
            None => true,
            Some(number) => match inspection.explain(number) {
                Unrecorded::Unexplained => true,
                Unrecorded::BeforeTheBooks if !inspection.follows_gap() => true,
                _ => numbers.contains(&number),
            },
        };
        let suspects = unknown
            .iter()
            .filter(|(name, object)| by_size.contains_key(&object.size) && is_suspect(name));
        let suspects: Vec<_> = suspects.take(COPIES_READ_MAX).collect();
        let digests = in_parallel(&suspects, |(_, object)| self.digest(object))?;
        let mut copies = BTreeMap::new();
        for ((name, object), digest) in suspects.into_iter().zip(digests) {
            let original = by_size[&object.size].iter().find(|batch| batch.crc32c == digest.crc);
            copies.extend(original.map(|batch| (*name, *batch)));
        }
        Ok(copies)
    }
}

/// What the names of the lake's own objects look like.
struct Shapes<'a> {
    /// The text before and after the number in the file name of each recorded object.
    recorded: BTreeSet<(&'a str, &'a str)>,
    /// The numbers of folders that recorded objects lie in.
    depths: BTreeSet<usize>,
    pattern: &'a str,
}

impl<'a> Shapes<'a> {
    fn of(batches: &[Recorded<'a>], pattern: &'a str) -> Self {
        let names = batches.iter().map(|recorded| &recorded.batch.name);
        let parts = names.clone().filter_map(|name| NameParts::of(name));
        Self {
            recorded: parts.map(|parts| (parts.before, parts.after)).collect(),
            depths: names.map(|name| name.matches('/').count()).collect(),
            pattern,
        }
    }

    /// Returns the number in a name that a writer of the lake could have given.
    fn number_in(&self, name: &str) -> Option<u64> {
        let NameParts { before, number, after } = NameParts::of(name)?;
        let has_depth = self.depths.is_empty() || self.depths.contains(&name.matches('/').count());
        let is_ours = self.recorded.contains(&(before, after))
            || (has_depth && matches_pattern(name, self.pattern));
        is_ours.then_some(number)
    }
}

/// A file name, cut around its last number.
struct NameParts<'a> {
    before: &'a str,
    number: u64,
    after: &'a str,
}

impl<'a> NameParts<'a> {
    fn of(name: &'a str) -> Option<Self> {
        let file_name = name.rsplit('/').next()?;
        let mut windows = file_name.as_bytes().windows(NUMBER_DIGITS);
        let start = windows.rposition(|window| window.iter().all(u8::is_ascii_digit))?;
        let (before, rest) = file_name.split_at(start);
        let (digits, after) = rest.split_at(NUMBER_DIGITS);
        Some(Self { before, number: digits.parse().ok()?, after })
    }
}

fn matches_pattern(name: &str, pattern: &str) -> bool {
    let mut literals = pattern.split('*');
    let first = literals.next().unwrap_or_default();
    let last = literals.next_back().unwrap_or_default();
    let middle = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    let Some(middle) = middle else { return false };
    literals.try_fold(middle, |rest, literal| Some(rest.split_once(literal)?.1)).is_some()
}

/// Returns false for the names that query engines skip.
fn is_visible(name: &str) -> bool {
    !name.split('/').any(|part| part.starts_with(['_', '.']))
}

/// Returns a name as the sink spells it. HDFS lists a `:` as `%3A`.
fn plain(name: &str) -> String {
    name.replace("%3A", ":")
}

impl Write for Digest {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.crc = checksum::extend(self.crc, bytes);
        self.tail.extend_from_slice(&bytes[bytes.len().saturating_sub(PARQUET_TAIL_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(PARQUET_TAIL_BYTES));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
