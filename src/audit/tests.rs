//! Tests the rules that depend on time, with records that are written by hand.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::{
    Book, DAY_MS, HOUR_MS, Lake, ObjectFolders, OpenStore, Record, RecordFolder, RecordStore,
    Report, Request, Share, StoredBatch, VERSION,
};
use crate::base::checksum;
use crate::base::disk::LinuxDisk;
use crate::channel::totals::{Account, Counts, Origin, Totals};
use crate::store::{Destination, LocalStore};

/// This instant is 2024-03-01 00:00 UTC.
const START_MS: i64 = 1_709_251_200_000;

/// A lake in a folder, with one writer and one origin.
struct Site {
    folder: tempfile::TempDir,
    totals: Totals,
    previous: Option<Record>,
}

fn open_store() -> OpenStore {
    Arc::new(|destination| {
        let root = destination.url.clone().into();
        Ok(Arc::new(LocalStore::new(Arc::new(LinuxDisk), root, 0, 8)))
    })
}

fn lake_at(root: &Path) -> Lake {
    let root = Destination { url: root.to_str().unwrap().to_owned(), endpoint: None };
    Lake {
        sink: "lake".to_owned(),
        layout_digest: 0,
        retention: Duration::from_millis(30 * DAY_MS as u64),
        records: Box::new(RecordFolder::new(root.clone(), open_store())),
        contents: Box::new(ObjectFolders {
            rejected: root.join("_rejected"),
            accepted: root,
            name_pattern: "*part.*".to_owned(),
            marker_name: None,
            open_store: open_store(),
        }),
    }
}

fn day(number: i64) -> i64 {
    START_MS + number * DAY_MS
}

impl Site {
    fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), totals: Totals::default(), previous: None }
    }

    fn origin() -> Origin {
        Origin { id: "1".into(), host: "web-1".into(), source: "logs".into(), is_replay: false }
    }

    /// Has the origin read events in the period that begins at `period_ms`.
    fn read(&mut self, period_ms: i64, events: u64) {
        self.totals.add(period_ms, Counts { read: events, ..Counts::default() });
    }

    /// Publishes events of a period as one object.
    fn publish(&self, period_ms: i64, events: u64) -> StoredBatch {
        let number = period_ms as u64 + events;
        let name = format!("{}/part.{number}", (period_ms - START_MS) / DAY_MS);
        let bytes = format!("{number}\n").repeat(events as usize);
        let path = self.folder.path().join(&name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, &bytes).unwrap();
        let share = Share { origin: Self::origin(), period_ms, events, ..Share::default() };
        StoredBatch {
            name,
            number,
            size: bytes.len() as u64,
            crc32c: checksum::of(bytes.as_bytes()),
            events,
            shares: vec![share],
            ..StoredBatch::default()
        }
    }

    fn record(&mut self, written_ms: i64, batches: Vec<StoredBatch>, settled: Option<Totals>) {
        let origin = Self::origin();
        let account = Account {
            id: origin.id.clone(),
            origin,
            began_ms: START_MS,
            totals: self.totals,
            settled,
            ..Account::default()
        };
        let record = Record {
            version: VERSION,
            book: Book { writer: "a".into(), since_ms: START_MS, ..Book::default() },
            sequence: self.previous.as_ref().map_or(0, |previous| previous.sequence + 1),
            written_ms,
            previous_ms: self.previous.as_ref().map(|previous| previous.written_ms),
            next_number: written_ms as u64,
            accounts: vec![account],
            batches,
            ..Record::default()
        };
        let root = Destination { url: self.folder.path().to_str().unwrap().into(), endpoint: None };
        RecordFolder::new(root, open_store()).put(&record).unwrap();
        self.previous = Some(record);
    }

    /// Makes a lake in which day N has read 10 + N events, and has lost 3 of them if it is `lossy`.
    fn of_days(days: i64, lossy: Option<i64>) -> Self {
        let mut site = Self::new();
        for number in 0..days {
            let events = 10 + number as u64;
            site.read(day(number) + HOUR_MS, events);
            let lost = if lossy == Some(number) { 3 } else { 0 };
            let batch = site.publish(day(number) + HOUR_MS, events - lost);
            site.record(day(number) + 2 * HOUR_MS, vec![batch], Some(site.totals));
        }
        site
    }

    fn remove(&self, folder: &str) {
        std::fs::remove_dir_all(self.folder.path().join(folder)).unwrap();
    }

    fn audit(&self, span: std::ops::Range<i64>, now_ms: i64) -> Report {
        let request = Request { span, host: None, is_deep: true, now_ms };
        super::run(&[lake_at(self.folder.path())], &request).unwrap()
    }
}

/// Returns the kind of each problem.
fn kinds(report: &Report) -> Vec<&str> {
    report.problems.iter().map(|problem| problem.split_once(':').unwrap().0).collect()
}

#[test]
fn a_day_has_its_own_balance_and_needs_no_earlier_or_much_later_record() {
    let site = Site::of_days(6, Some(1));
    assert_eq!(site.audit(Request::ALL_TIME, day(6)).sources[0].lost, 3);
    assert_eq!(site.audit(day(1)..day(2), day(6)).sources[0].lost, 3);
    for date in ["01", "02", "06"] {
        let folder = site.folder.path().join(format!("_audit/2024-03-{date}"));
        for record in std::fs::read_dir(folder).unwrap() {
            std::fs::write(record.unwrap().path(), "damaged").unwrap();
        }
    }
    let report = site.audit(day(2)..day(3), day(6));
    assert_eq!(kinds(&report), [""; 0]);
    let row = &report.sources[0];
    assert_eq!((row.read, row.published, report.objects.verified), (12, 12, 1));
    assert!(kinds(&site.audit(Request::ALL_TIME, day(6))).contains(&"invalid record"));
}

#[test]
fn the_oldest_objects_and_records_may_expire_and_no_others() {
    let site = Site::of_days(12, None);
    site.remove("0");
    site.remove("1");
    assert_eq!(kinds(&site.audit(Request::ALL_TIME, day(20))), ["missing", "missing"]);
    let report = site.audit(Request::ALL_TIME, day(45));
    assert_eq!((kinds(&report), report.objects.expired, report.sources[0].lost), (vec![], 2, 0));
    site.remove("_audit/2024-03-01");
    assert!(kinds(&site.audit(Request::ALL_TIME, day(20))).contains(&"missing records"));
    let report = site.audit(Request::ALL_TIME, day(45));
    assert_eq!((kinds(&report), report.sources[0].read), (vec![], (11..22).sum()));
    site.remove("9");
    let report = site.audit(Request::ALL_TIME, day(45));
    assert_eq!((kinds(&report), report.sources[0].lost), (vec!["missing"], 19));
}

#[test]
fn the_oldest_records_and_objects_may_expire_in_any_order() {
    let site = Site::of_days(12, None);
    site.remove("_audit/2024-03-02");
    site.remove("2");
    let report = site.audit(Request::ALL_TIME, day(32) + 12 * HOUR_MS);
    assert_eq!((kinds(&report), report.objects.expired, report.sources[0].lost), (vec![], 1, 0));
    site.remove("_audit/2024-03-09");
    assert!(kinds(&site.audit(Request::ALL_TIME, day(45))).contains(&"missing records"));
}

#[test]
fn an_old_object_has_not_expired_while_older_objects_stay() {
    let site = Site::of_days(6, None);
    site.remove("1");
    for span in [Request::ALL_TIME, day(1)..day(2)] {
        assert_eq!(kinds(&site.audit(span, day(45))), ["missing"]);
    }
    site.remove("0");
    assert_eq!(kinds(&site.audit(day(1)..day(2), day(45))), [""; 0]);
}

#[test]
fn a_day_without_records_fails_if_the_writer_has_gone_silent() {
    let site = Site::of_days(1, None);
    let start_ms = day(0) + 3 * HOUR_MS;
    assert_eq!(kinds(&site.audit(start_ms..i64::MAX, start_ms + 1)), [""; 0]);
    assert_eq!(kinds(&site.audit(day(2)..day(3), day(3))), ["no books"]);
}

#[test]
fn later_events_do_not_hide_a_loss_and_unsettled_events_are_on_their_way() {
    let mut site = Site::new();
    site.read(day(0), 100);
    site.read(day(0) + HOUR_MS, 1);
    let settled = site.totals;
    site.read(day(0) + HOUR_MS, 500);
    let batches = vec![site.publish(day(0), 98), site.publish(day(0) + HOUR_MS, 301)];
    site.record(day(0) + 2 * HOUR_MS, batches, Some(settled));
    let report = site.audit(Request::ALL_TIME, day(0) + 3 * HOUR_MS);
    let row = &report.sources[0];
    assert_eq!((row.read, row.published, row.lost, row.on_their_way), (601, 399, 2, 200));
    assert_eq!(kinds(&report), ["lost"]);
    assert_eq!(kinds(&site.audit(Request::ALL_TIME, day(2))), ["lost", "overdue"]);
}

#[test]
fn an_object_may_be_ahead_of_its_record_for_a_while() {
    let site = Site::of_days(1, None);
    site.publish(day(0) + 3 * HOUR_MS, 5);
    let report = site.audit(Request::ALL_TIME, day(0) + 3 * HOUR_MS + 60_000);
    assert_eq!((kinds(&report), report.objects.being_recorded), (vec![], 1));
    assert_eq!(kinds(&site.audit(Request::ALL_TIME, day(0) + 4 * HOUR_MS)), ["unrecorded"]);
}

#[test]
fn a_record_of_a_later_version_is_named() {
    let error = Record::decode(br#"{"version":2,"batches":7}"#).unwrap_err();
    assert!(error.to_string().contains("version 2"), "{error}");
}
