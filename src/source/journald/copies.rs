//! Recognises the entries that journald writes a second time when it moves its journal from `/run`
//! to `/var`.
//!
//! The copies go into another file, under new sequence numbers, but keep their times and fields.
//! journald copies each file from its first entry on. So when that entry turns up in another
//! folder, the entries there that lie within what has been read of the original are passed over.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use super::file::{Fingerprint, Id};
use super::progress::{Files, Moment};

/// The files of which one folder may have copies.
#[derive(Default)]
pub struct Originals {
    /// The files that are not known to be copied into the folder, by their first entries.
    candidates: HashMap<Fingerprint, Id>,
    /// What has been read of each file that is known to be copied into the folder.
    read: Vec<RangeInclusive<Moment>>,
}

impl Originals {
    pub fn for_folder(folder: &str, files: &Files) -> Self {
        let mut originals = Self::default();
        for (id, progress) in files {
            let record = &progress.record;
            let Some(first) = record.first else { continue };
            if record.copied_to.as_deref() == Some(folder) {
                if let Some(last) = record.last_read.filter(|last| last.boot == first.boot) {
                    originals.read.push(Moment::of(&first, None)..=last);
                }
            } else if record.copied_to.is_none() && record.folder() != folder {
                originals.candidates.insert(first, *id);
            }
        }
        originals
    }

    /// Returns the file in another folder that starts with this entry.
    pub fn starting_with(&self, entry: &Fingerprint) -> Option<Id> {
        self.candidates.get(entry).copied()
    }

    /// Returns true if the entry at this moment has been read from its original.
    pub fn have_given(&self, moment: Moment) -> bool {
        self.read.iter().any(|range| range.contains(&moment))
    }
}
