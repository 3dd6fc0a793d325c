//! Lists all keys once, page by page, and finds the objects that are still to be read.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::horizon::{Horizon, Tally};
use super::options::{ObjectSource, is_data};
use super::record::{ObjectId, Rank};
use crate::source::outlet::Outlet;
use crate::store::{Listed, Page};

/// An object that is still to be read.
#[derive(Clone)]
pub struct Candidate {
    pub object: Arc<Listed>,
    pub rank: Rank,
    /// The least rank of the object and of the cursors of its earlier versions. The horizon must
    /// not pass this rank while the object is unread.
    pub held_rank: Rank,
}

pub struct Sweep {
    pub began_ms: i64,
    pub page_token: Option<String>,
    /// Whether the last page has come.
    pub is_listed: bool,
    /// The number of objects that the config selects.
    pub selected: u64,
    /// The number of objects with data that `include` or `exclude` leaves out.
    pub unselected: u64,
    /// The number of listed objects that an earlier sweep could not read to their end.
    pub broken: u64,
    /// The URL of one of those objects.
    pub first_broken: Option<String>,
    /// The oldest of the unread objects that have been listed and not yet handed out.
    candidates: BTreeMap<Rank, Candidate>,
    /// The number of unread objects that were too many to hold, and are left to a later sweep.
    pub overflow: u64,
    /// The least `held_rank` among the objects that this sweep leaves unread.
    pub oldest_unread: Option<Rank>,
    /// The objects after the horizon that are listed, and read to their end.
    pub finished: HashSet<Rank>,
    /// What has been listed in each span behind the horizon.
    pub behind: Vec<Tally>,
}

impl Sweep {
    pub fn new(began_ms: i64, horizon: &Horizon) -> Self {
        Self {
            began_ms,
            page_token: None,
            is_listed: false,
            selected: 0,
            unselected: 0,
            broken: 0,
            first_broken: None,
            candidates: BTreeMap::new(),
            overflow: 0,
            oldest_unread: None,
            finished: HashSet::new(),
            behind: vec![Tally::default(); horizon.span_count()],
        }
    }

    pub fn add_page(
        &mut self,
        page: Page,
        source: &ObjectSource,
        horizon: &Horizon,
        outlet: &Outlet,
    ) {
        self.is_listed = page.next_token.is_none();
        self.page_token = page.next_token;
        for object in page.objects {
            // An empty object has no lines, and is most often a folder's marker.
            if object.size == 0 || !is_data(&object.name) {
                continue;
            }
            if !source.selects(&object.name) {
                self.unselected += 1;
                continue;
            }
            // A file that a link also leads to is read only under its own name.
            if object.linked_name.as_ref().is_some_and(|name| source.selects(name)) {
                continue;
            }
            self.selected += 1;
            let id = ObjectId::of(&source.url_of(&object.name));
            let rank = id.rank(object.modified_ms);
            if let Some(span) = horizon.span_of(rank) {
                self.behind[span].count(rank, object.size);
                continue;
            }
            let cursors = id.cursors(outlet, horizon.end());
            let finished = cursors.iter().find(|stored| {
                stored.resume.is_agreed && stored.record.is_finished && stored.record.is_of(&object)
            });
            if let Some(stored) = finished {
                if stored.record.is_broken {
                    self.broken += 1;
                    self.first_broken.get_or_insert_with(|| source.url_of(&object.name));
                }
                self.finished.insert(rank);
                continue;
            }
            let held_rank = cursors.iter().map(|stored| stored.rank).fold(rank, Rank::min);
            self.candidates.insert(held_rank, Candidate { object: object.into(), rank, held_rank });
            // Taking more objects than are remembered saves sweeps while an old store is read.
            if self.candidates.len() > 2 * source.keys.remember
                && let Some((_, newest)) = self.candidates.pop_last()
            {
                self.overflow += 1;
                self.leave_unread(&newest);
            }
        }
    }

    /// Hands out the oldest candidate.
    pub fn next_candidate(&mut self) -> Option<Candidate> {
        self.candidates.pop_first().map(|(_, candidate)| candidate)
    }

    /// Returns the number of listed objects that are unread and have not been handed out.
    pub fn waiting(&self) -> u64 {
        self.candidates.len() as u64 + self.overflow
    }

    pub fn leave_unread(&mut self, candidate: &Candidate) {
        let held = candidate.held_rank;
        self.oldest_unread = Some(self.oldest_unread.map_or(held, |oldest| oldest.min(held)));
    }
}
