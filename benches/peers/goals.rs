//! The project's speed and memory goals, judged by this run.

use crate::cases::{Case, FLOWS, LOCAL_BULK};
use crate::flow::Flow;
use crate::shipper::Shipper::{self, FluentBit, FlumeFile, FlumeMemory, Rclone, Spoolway, Vector};

#[derive(Clone, Copy)]
enum Goal {
    AtLeast(f64),
    AtMost(f64),
}

pub fn print(flows: &[Flow]) {
    println!("\n| Measure | Case | Goal | Measured | Result |\n|---|---|---|--:|---|");
    let ratio = of(flows, &LOCAL_BULK, &[Spoolway]).find_map(|flow| flow.yardsticks);
    row("Time over two direct copies", LOCAL_BULK.name, Goal::AtMost(1.1), ratio);
    let compare = |measure, peers: &[Shipper], goal, ratio: fn(&Flow, &Flow) -> f64| {
        let ratios = FLOWS.iter().filter_map(|case| {
            let ours = of(flows, case, &[Spoolway]).next()?;
            let ratios = of(flows, case, peers).map(|peer| ratio(ours, peer));
            // Against the peer that is hardest to beat.
            let worst = if matches!(goal, Goal::AtLeast(_)) { f64::min } else { f64::max };
            Some((case.name, ratios.reduce(worst)?))
        });
        let ratios: Vec<_> = ratios.collect();
        ratios.iter().for_each(|&(case, ratio)| row(measure, case, goal, Some(ratio)));
        if ratios.is_empty() {
            row(measure, "all", goal, None);
        }
    };
    let faster = |ours: &Flow, peer: &Flow| ours.events_a_second() / peer.events_a_second();
    compare("Events/s over Flume's file channel", &[FlumeFile], Goal::AtLeast(50.0), faster);
    let measure = "Events/s over the faster of Vector and Fluent Bit";
    compare(measure, &[Vector, FluentBit], Goal::AtLeast(5.0), faster);
    compare(
        "CPU time over the leanest shipper that ran",
        &[FlumeFile, FlumeMemory, Vector, FluentBit],
        Goal::AtMost(0.2),
        |ours, peer| ours.cpu_micros_an_event() / peer.cpu_micros_an_event(),
    );
    compare("Time over `rclone copy`", &[Rclone], Goal::AtMost(1.5), |ours, peer| {
        peer.events_a_second() / ours.events_a_second()
    });
    let ours = flows.iter().filter(|flow| flow.shipper == Spoolway);
    let heap = ours.map(|flow| flow.measured.heap_bytes as f64 / f64::from(1 << 20));
    row("Peak heap, MiB", "all", Goal::AtMost(64.0), heap.reduce(f64::max));
}

/// A run that lost lines has no rate to compare.
fn of<'a>(flows: &'a [Flow], case: &Case, who: &[Shipper]) -> impl Iterator<Item = &'a Flow> {
    let flows = flows.iter().filter(|flow| flow.tally.lost == 0);
    flows.filter(|flow| flow.case.name == case.name && who.contains(&flow.shipper))
}

fn row(measure: &str, case: &str, goal: Goal, measured: Option<f64>) {
    let (wanted, is_met) = match goal {
        Goal::AtLeast(least) => (format!("at least {least}"), measured.map(|value| value >= least)),
        Goal::AtMost(most) => (format!("at most {most}"), measured.map(|value| value <= most)),
    };
    let result = is_met.map_or("not measured", |is_met| if is_met { "met" } else { "**missed**" });
    let measured = measured.map(crate::figure).unwrap_or_default();
    println!("| {measure} | {case} | {wanted} | {measured} | {result} |");
}
