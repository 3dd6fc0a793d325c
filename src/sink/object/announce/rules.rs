//! Which objects call for an announcement.

use std::io;

use super::hive::{After, Hive};
use crate::sink::ledger::{Announcement, Bucket, Entry, Ledger, Listener};
use crate::store::Destination;
use crate::telemetry::{Metric, Stats};

const WAITING_MAX: usize = 50_000;

pub struct Rules {
    /// When a partition is registered, and how many segments its folder has.
    hive: Option<(After, usize)>,
    has_webhook: bool,
    marker_name: Option<String>,
}

impl Rules {
    pub fn new(hive: Option<&Hive>, has_webhook: bool, marker_name: Option<&str>) -> Self {
        let hive = hive.map(|hive| (hive.after, hive.layout.0.len()));
        Self { hive, has_webhook, marker_name: marker_name.map(str::to_owned) }
    }

    /// Gives up what waits for a listener that the config no longer has.
    pub fn start(&self, ledger: &mut Ledger, stats: &Stats) -> io::Result<()> {
        let listeners = [
            (Listener::Hive, self.hive.is_some(), "hive"),
            (Listener::Webhook, self.has_webhook, "webhook"),
        ];
        for (listener, _, key) in listeners.into_iter().filter(|(_, is_set, _)| !is_set) {
            for (announcement, number) in ledger.state().announcements.to(listener) {
                give_up(&announcement, &format!("the sink no longer has `{key}`"), stats);
                ledger.record(Entry::Announced { announcement, number })?;
            }
        }
        stats.set(Metric::SinkAnnouncementsWaiting, ledger.state().announcements.len() as u64);
        Ok(())
    }

    /// Call before the object's end is recorded.
    pub fn note_published(
        &self,
        (number, bucket): (u64, &Bucket),
        destination: &Destination,
        ledger: &mut Ledger,
        stats: &Stats,
    ) -> io::Result<()> {
        let marked = bucket.stem.rsplit_once('/').filter(|_| bucket.is_marker);
        let marked = marked.filter(|(_, name)| Some(*name) == self.marker_name.as_deref());
        let marked = marked.map(|(folder, _)| folder);
        let partition = self.hive.and_then(|(after, depth)| match after {
            After::Marker => marked,
            After::Object => bucket.folders().take(depth).last().filter(|_| !bucket.is_marker),
        });
        let complete = marked.filter(|_| self.has_webhook);
        for (to, folder) in [(Listener::Hive, partition), (Listener::Webhook, complete)] {
            let Some(folder) = folder.map(str::to_owned) else { continue };
            let announcement = Announcement { to, destination: destination.clone(), folder };
            let waiting = &ledger.state().announcements;
            if waiting.len() >= WAITING_MAX && !waiting.contains(&announcement) {
                give_up(&announcement, &format!("{WAITING_MAX} others wait already"), stats);
                continue;
            }
            ledger.record(Entry::Announce { announcement, number })?;
            stats.set(Metric::SinkAnnouncementsWaiting, ledger.state().announcements.len() as u64);
        }
        Ok(())
    }
}

fn give_up(Announcement { to, folder, .. }: &Announcement, cause: &str, stats: &Stats) {
    let what = match to {
        Listener::Hive => "is not registered as a partition",
        Listener::Webhook => "is not announced to the webhook",
    };
    stats.add(Metric::SinkAnnouncementsDropped, 1);
    stats.note_error(format!("the folder {folder:?} {what}, since {cause}"));
}
