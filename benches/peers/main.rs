//! Spoolway beside Flume, Vector, Fluent Bit, rclone and DuckDB. README.md gives the method.

#[path = "../support/mod.rs"]
mod support;

mod acks;
mod cases;
mod chart;
mod flow;
mod goals;
mod kills;
mod parsed;
mod shipper;
mod trial;

use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Instant;

use acks::Acks;
use cases::{ACKS, Case, FLOWS, KILLS, Place};
use flow::Flow;
use shipper::Shipper;
use spoolway::harness::{Hdfs, Tally};
use support::is_chosen;

fn main() -> ExitCode {
    enter_loopback_only();
    let mut report = Report::default();
    print_shippers();
    report.flows();
    if !report.flows.is_empty() {
        goals::print(&report.flows);
        let chart = Path::new(env!("CARGO_TARGET_TMPDIR")).join("peers.svg");
        std::fs::write(&chart, chart::svg(&report.flows)).unwrap();
        eprintln!("the chart is in {}", chart.display());
    }
    parsed::run();
    report.acks();
    report.kills();
    if report.has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

/// Starts this program again in a network namespace of its own, so that no peer can look for an
/// update or a cloud's metadata service.
fn enter_loopback_only() {
    const INSIDE: &str = "BENCH_IN_NAMESPACE";
    if std::env::var_os(INSIDE).is_some() {
        return;
    }
    let mut unshare = Command::new("unshare");
    unshare.args(["--map-root-user", "--net", "sh", "-c", r#"ip link set lo up && exec "$@""#]);
    panic!(
        "cannot run unshare: {}",
        unshare.arg("sh").args(std::env::args()).env(INSIDE, "1").exec()
    );
}

fn print_shippers() {
    println!("| Shipper | Version | Syncs its buffer | Syncs local output |\n|---|---|---|---|");
    for shipper in Shipper::ALL {
        let version = shipper.version().unwrap_or_else(|| "not installed, so not run".into());
        println!("| {} | {version} | {} |", shipper.name(), shipper.syncs().join(" | "));
    }
}

#[derive(Default)]
struct Report {
    flows: Vec<Flow>,
    has_failed: bool,
}

impl Report {
    fn flows(&mut self) {
        let columns = ["Events/s", "CPU µs an event", "Peak heap, MiB", "Peak RSS, MiB"];
        let mut hdfs = None;
        let mut flows = Vec::new();
        self.table(FLOWS, &columns, |case, shipper, lines| {
            let hdfs = (case.place == Place::Hdfs).then(|| &*hdfs.get_or_insert_with(Hdfs::start));
            let flow = Flow::run(case, shipper, lines, hdfs);
            let cells = vec![
                figure(flow.events_a_second()),
                figure(flow.cpu_micros_an_event()),
                grouped(flow.measured.heap_bytes >> 20),
                grouped(flow.measured.resident_bytes >> 20),
            ];
            let tally = flow.tally;
            flows.push(flow);
            (cells, tally)
        });
        self.flows = flows;
    }

    fn acks(&mut self) {
        self.table(ACKS, &["Median, ms", "99th percentile, ms"], |case, shipper, lines| {
            let acks = Acks::run(case, shipper, lines);
            ([50, 99].map(|percent| figure(acks.percentile_millis(percent))).into(), acks.tally)
        });
    }

    fn kills(&mut self) {
        self.table(&[KILLS], &["Kills"], |case, shipper, lines| {
            let (kills, tally) = kills::run(case, shipper, lines);
            (vec![kills.to_string()], tally)
        });
    }

    /// Prints each row as it is measured. One that fails costs no other.
    fn table(
        &mut self,
        cases: &[Case],
        columns: &[&str],
        mut run: impl FnMut(&Case, Shipper, u64) -> (Vec<String>, Tally),
    ) {
        let rows = cases.iter().flat_map(|case| case.entrants().map(move |who| (case, who)));
        let label = |case: &Case, shipper: Shipper| format!("{}: {}", case.name, shipper.name());
        let rows = rows.filter(|&(case, (shipper, _))| is_chosen(&label(case, shipper)));
        for (index, (case, (shipper, lines))) in rows.enumerate() {
            if index == 0 {
                let titles = columns.join(" | ");
                let rules = "--:|".repeat(columns.len() + 2);
                println!("\n| Case | Shipper | Lines | {titles} | Lost / repeated / torn |");
                println!("|---|---|{rules}");
            }
            let began = Instant::now();
            let cells = match catch_unwind(AssertUnwindSafe(|| run(case, shipper, lines))) {
                Ok((cells, tally)) => {
                    self.has_failed |= shipper == Shipper::Spoolway && tally != Tally::default();
                    let counts = [tally.lost, tally.repeated, tally.torn].map(grouped);
                    format!("{} | {}", cells.join(" | "), counts.join(" / "))
                }
                Err(_) => {
                    self.has_failed = true;
                    format!("failed{}", " |".repeat(columns.len()))
                }
            };
            eprintln!("{} took {:.0?}", label(case, shipper), began.elapsed());
            println!("| {} | {} | {} | {cells} |", case.name, shipper.name(), grouped(lines));
        }
    }
}

/// Three significant digits, which is more than a run repeats to.
fn figure(value: f64) -> String {
    let decimals = 2 - value.max(0.001).log10().floor() as i32;
    let unit = 10f64.powi(-decimals);
    match usize::try_from(decimals) {
        Ok(decimals) => format!("{value:.decimals$}"),
        Err(_) => grouped(((value / unit).round() * unit) as u64),
    }
}

fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
