//! Runs `spoolway audit` on the cloud, and compares its books with what the simulation knows.

use anyhow::{Result, ensure};

use super::audit::Delivered;
use super::host::Host;
use crate::audit::{self, Lake, Report, Request, SourceRow};
use crate::base::clock::Clock;
use crate::simulation::pick;
use crate::simulation::site::Site;

/// Audits lane 0 of the cloud, from a machine that has no faults.
pub fn report(hosts: &[Host], is_deep: bool) -> Result<Report> {
    let auditor = Site { cloud: hosts[0].site.cloud.clone(), ..Site::new(None) };
    let mut lakes: Vec<Lake> = Vec::new();
    for lake in hosts.iter().filter_map(|host| host.lake(&auditor)) {
        let place = |lake: &Lake| (lake.records.location(), lake.sink.clone());
        if !lakes.iter().any(|other| place(other) == place(&lake)) {
            lakes.push(lake);
        }
    }
    let now_ms = hosts[0].site.disk.machine.wall_ms();
    audit::run(&lakes, &Request { span: Request::ALL_TIME, host: None, is_deep, now_ms })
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
    let is_intact = lost + repeats == 0;
    ensure!(lost == 0 || !report.problems.is_empty(), "the books hide a loss: {}", brief(&report));
    // A writer that loses its folder cannot record its last objects, and the books must say so.
    let names_object = |problem: &String| problem.contains("s3://");
    let has_unrecorded =
        report.objects.being_recorded > 0 || report.problems.iter().any(names_object);
    if has_lost_folders && has_unrecorded {
        return Ok(());
    }
    let is_exact = row.read == lines
        && row.published == lines + repeats - lost
        && row.on_their_way == 0
        && row.lost + repeats == row.repeated + lost
        && report.problems.is_empty() == is_intact;
    ensure!(is_exact, "the books differ from {delivered:?}: {}", brief(&report));
    if is_intact && lines > 0 { check_destruction(hosts) } else { Ok(()) }
}

/// Deletes an object, and checks that the books miss exactly its lines.
fn check_destruction(hosts: &[Host]) -> Result<()> {
    let mut objects = hosts[0].site.objects_below("s3://cloud/0");
    objects.retain(|object| object.holds_events());
    let victim = pick(&Vec::from_iter(&objects));
    let cloud = &hosts[0].site.cloud;
    let removed = cloud.lock().objects.remove_entry(&victim.url);
    let is_deep = false;
    let report = report(hosts, is_deep)?;
    cloud.lock().objects.extend(removed);
    let lines = victim.text()?.lines().count() as u64;
    let is_named = matches!(&report.problems[..], [only] if only.contains(&victim.url));
    ensure!(
        row(&report).lost == lines && is_named,
        "{lines} lines are destroyed: {}",
        brief(&report)
    );
    Ok(())
}

fn brief(report: &Report) -> String {
    format!("{:?} {:?} {:?}", report.sources, report.objects, report.problems)
}
