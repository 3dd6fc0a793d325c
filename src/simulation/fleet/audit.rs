//! What must hold of the lines and markers in the cloud.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::host::Host;
use crate::simulation::line::Lines;
use crate::simulation::site::cloud::Cloud;
use crate::telemetry::{Metric, Stats};

#[derive(Default)]
pub struct Audit {
    /// The number of objects that each folder had when its marker was first seen.
    pub marked: BTreeMap<String, usize>,
    /// The statistics of each streaming sink or group, from every life.
    pub sinks: Vec<Arc<Stats>>,
    /// The number of data folders that have been wiped or restored.
    pub lost_folders: u32,
    /// The lines in restored folders, which their collectors may publish a second time.
    pub restored_lines: u64,
    /// Whether a folder was lost while senders were short of room to keep what it held.
    pub may_lose: bool,
}

/// How the lines in the cloud compare with those that the edges were given.
#[derive(Clone, Copy, Debug)]
pub struct Delivered {
    pub lines: u64,
    pub lost: u64,
    pub repeats: u64,
}

fn objects_in(cloud: &Cloud, folder: &str) -> usize {
    let prefix = format!("{folder}/part");
    cloud.objects.range(prefix.clone()..).take_while(|(url, _)| url.starts_with(&prefix)).count()
}

/// Counts the copies of each line in those objects of a lane whose URLs contain `part`.
fn lines_of<'c>(cloud: &'c Cloud, lane: usize, part: &str) -> BTreeMap<&'c str, u64> {
    let mut copies = BTreeMap::new();
    let lane = format!("s3://cloud/{lane}/");
    for (url, (_, bytes)) in &cloud.objects {
        if !url.starts_with(&lane) || !url.contains(part) {
            continue;
        }
        for line in str::from_utf8(bytes).unwrap().lines() {
            *copies.entry(line).or_default() += 1;
        }
    }
    copies
}

impl Audit {
    /// Notes the markers that have appeared. Call this after each step.
    pub fn watch(&mut self, cloud: &Cloud) {
        for folder in cloud.objects.keys().filter_map(|url| url.strip_suffix("/_SUCCESS")) {
            if !self.marked.contains_key(folder) {
                self.marked.insert(folder.to_owned(), objects_in(cloud, folder));
            }
        }
    }

    pub fn possible_repeats(&self) -> u64 {
        self.sinks.iter().map(|stats| stats.get(Metric::SinkPossibleRepeats)).sum()
    }

    pub fn counted_as_lost(&self) -> u64 {
        self.sinks.iter().map(|stats| stats.get(Metric::SinkLostEvents)).sum()
    }

    /// Checks the cloud once everything is delivered.
    pub fn check(&self, cloud: &Cloud, hosts: &[Host], lines: &Lines) -> Result<Delivered> {
        let mut copies = lines_of(cloud, 0, "/part");
        let mut repeats = 0;
        let mut lost = 0;
        for line in lines.0.keys() {
            match copies.remove(&**line) {
                Some(copies) => repeats += copies - 1,
                None if self.may_lose => lost += 1,
                None => bail!("{line:?} is lost"),
            }
        }
        let counted = self.counted_as_lost();
        ensure!(lost <= counted, "{lost} lines are lost, and {counted} are counted");
        ensure!(counted == 0 || self.may_lose, "{counted} lines are counted as lost for no reason");
        ensure!(copies.is_empty(), "lines are torn: {copies:?}");
        let counted = self.possible_repeats();
        ensure!(
            repeats <= counted + self.restored_lines,
            "{repeats} lines came twice, and {counted} are counted"
        );
        let delivered = Delivered { lines: lines.0.len() as u64, lost, repeats };
        // A collector without its data folder knows neither its senders nor its unmarked buckets.
        if self.lost_folders > 0 {
            return Ok(delivered);
        }
        // Twin channels may differ after a sender has given up on a range, which may then stay in
        // only one channel of a crashed collector.
        for host in hosts.iter().filter(|host| host.role.has_twin_channel && counted == 0) {
            let [a, b] =
                [0, 1].map(|lane| lines_of(cloud, lane, &format!("/part-{}.", host.index)));
            ensure!(a == b, "the channels of machine {} differ", host.index);
        }
        // A range that a group has given up on may still be written by its first member, at any
        // time, so markers are checked only in runs without such a range.
        if counted == 0 {
            for (folder, objects) in &self.marked {
                ensure!(
                    objects_in(cloud, folder) == *objects,
                    "{folder} got lines after its marker"
                );
            }
        }
        for (folder, _) in cloud.objects.keys().filter_map(|url| url.rsplit_once("/part")) {
            ensure!(self.marked.contains_key(folder), "{folder} has no marker");
        }
        Ok(delivered)
    }
}
