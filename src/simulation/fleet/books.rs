//! Runs `spoolway audit` on the cloud, and compares its books with what the simulation knows.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::audit::Delivered;
use super::host::Host;
use crate::audit::{self, Lake, Report, Request, SourceRow};
use crate::base::clock::Clock;
use crate::simulation::pick;
use crate::simulation::site::{Object, Site};

/// Returns the lakes in lane 0 of the cloud, as a machine without faults reaches them.
fn lakes(hosts: &[Host]) -> Vec<Lake> {
    let auditor = Site { cloud: hosts[0].site.cloud.clone(), ..Site::new(None) };
    let mut lakes: Vec<Lake> = Vec::new();
    for lake in hosts.iter().filter_map(|host| host.lake(&auditor)) {
        let place = |lake: &Lake| (lake.records.location(), lake.sink.clone());
        if !lakes.iter().any(|other| place(other) == place(&lake)) {
            lakes.push(lake);
        }
    }
    lakes
}

pub fn report(hosts: &[Host], is_deep: bool) -> Result<Report> {
    let now_ms = hosts[0].site.disk.machine.wall_ms();
    audit::run(&lakes(hosts), &Request { span: Request::ALL_TIME, host: None, is_deep, now_ms })
}

/// Returns the objects of lane 0 that some record names, and those that none does.
fn objects(hosts: &[Host]) -> Result<(Vec<Object>, Vec<Object>)> {
    let mut urls = BTreeSet::new();
    for lake in lakes(hosts) {
        let location = lake.records.location();
        let root = location.trim_end_matches("_audit");
        for record in lake.records.read(Request::ALL_TIME)? {
            urls.extend(record?.batches.iter().map(|batch| format!("{root}{}", batch.name)));
        }
    }
    let objects =
        hosts[0].site.objects_below("s3://cloud/0").into_iter().filter(Object::holds_events);
    Ok(objects.partition(|object| urls.contains(&object.url)))
}

fn lines_in(objects: &[Object]) -> Result<u64> {
    objects.iter().map(|object| Ok(object.text()?.lines().count() as u64)).sum()
}

/// Returns the books of all edges, which have one host name and one source name.
pub fn row(report: &Report) -> SourceRow {
    assert!(report.sources.len() <= 1, "{}", brief(report));
    report.sources.first().cloned().unwrap_or_default()
}

/// Checks the books amid faults that destroy nothing.
pub fn check_no_loss(hosts: &[Host]) -> Result<()> {
    let is_deep = false;
    let report = report(hosts, is_deep)?;
    ensure!(row(&report).lost == 0, "the books cry loss amid faults: {}", brief(&report));
    Ok(())
}

/// Checks the books once everything is delivered and recorded.
pub fn check(hosts: &[Host], delivered: &Delivered, has_lost_folders: bool) -> Result<()> {
    let is_deep = true;
    let report = report(hosts, is_deep)?;
    let row = row(&report);
    let Delivered { lines, lost, repeats } = *delivered;
    // A writer that loses its folder cannot record its last objects. The books then lack exactly
    // the lines of those objects, and must point at each object.
    let (recorded, unrecorded) = objects(hosts)?;
    ensure!(has_lost_folders || unrecorded.is_empty(), "objects are in no record");
    let is_named = |object: &&Object| report.problems.iter().any(|it| it.contains(&object.url));
    let unnamed = unrecorded.len() - unrecorded.iter().filter(is_named).count();
    let absent = lost + lines_in(&unrecorded)?;
    let is_intact = absent + repeats == 0;
    let is_settled = report.objects.being_recorded == 0;
    let is_exact = row.read == lines
        && row.published == lines + repeats - absent
        && row.lost + row.on_their_way + repeats == row.repeated + absent
        && report.objects.being_recorded == unnamed as u64
        && (!is_settled || (row.on_their_way == 0 && report.problems.is_empty() == is_intact));
    ensure!(is_exact, "the books differ from {delivered:?}, {absent} absent: {}", brief(&report));
    ensure!(lost == 0 || !report.problems.is_empty(), "the books hide a loss: {}", brief(&report));
    if recorded.is_empty() { Ok(()) } else { check_destruction(hosts, &recorded, &row) }
}

/// Deletes an object, and checks that the books miss exactly its lines beyond those in `before`.
fn check_destruction(hosts: &[Host], recorded: &[Object], before: &SourceRow) -> Result<()> {
    let victim = pick(&Vec::from_iter(recorded));
    let cloud = &hosts[0].site.cloud;
    let removed = cloud.lock().objects.remove_entry(&victim.url);
    let is_deep = false;
    let report = report(hosts, is_deep)?;
    cloud.lock().objects.extend(removed);
    let lines = lines_in(std::slice::from_ref(victim))?;
    let missing: Vec<_> = report.problems.iter().filter(|it| it.starts_with("missing: ")).collect();
    let is_named = matches!(missing[..], [only] if only.contains(&victim.url));
    ensure!(
        row(&report).lost == before.lost + lines && is_named,
        "{lines} lines are destroyed: {}",
        brief(&report)
    );
    Ok(())
}

fn brief(report: &Report) -> String {
    format!("{:?} {:?} {:?}", report.sources, report.objects, report.problems)
}
