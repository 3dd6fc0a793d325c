//! From a spool folder to a local store, beside the time that the disk needs for two copies.

mod support;

use spoolway::harness::{SPOOLDIR, Site, audit};
use support::{Measured, input, is_chosen, measure, median, reset, setting, yardstick};

const BUCKETS: &str = "path = '%Y-%m-%d/%H%M'\nround = '10m'\nfile_prefix = 'transaction_log'\n";
const BY_COUNT: &str = "roll = { count = 1000, interval = '120s' }";

fn main() {
    let lines = setting("LINES", 5_000_000);
    let large = || input(lines);
    let long = || {
        let mut files = input(lines);
        // Nine records make one line of 1 KiB.
        for file in &mut files {
            let ends = file.iter_mut().rev().filter(|byte| **byte == b'\n');
            ends.enumerate().filter(|(index, _)| index % 9 != 0).for_each(|(_, end)| *end = b' ');
        }
        files
    };
    Measured::print_heading();
    run("128 MiB objects", "", large);
    run("1000 lines an object", BY_COUNT, large);
    run("1 KiB lines", "", long);
    let taildir = "type = 'taildir'\npaths = 'spool/*.log'";
    run_beside_plain("taildir, 128 MiB objects", taildir, "", 1.2, large);
    run_beside_plain("audit, 128 MiB objects", SPOOLDIR, "audit = true", 1.03, large);
}

/// Takes the same files in turn through a plain `spooldir` config, and through one with this `source`
/// and these further `sink` keys. `goal` is the most that the ratio of their times should be.
fn run_beside_plain(
    case: &str,
    source: &str,
    sink: &str,
    goal: f64,
    files: impl Fn() -> Vec<Vec<u8>>,
) {
    if !is_chosen(case) {
        return;
    }
    let mut site = Site::new();
    let files = files();
    let mut plain = Vec::new();
    let mut changed = Vec::new();
    for _ in 0..setting("ROUNDS", 5) {
        for (source, sink, rounds) in [(SPOOLDIR, "", &mut plain), (source, sink, &mut changed)] {
            site.sink = format!("{BUCKETS}{sink}");
            site.set_source(source);
            reset(&site, &files);
            rounds.push(measure(&mut site.command(&["run", "--once"])));
        }
    }
    let sent = files.concat();
    audit(&sent, &site.published());
    let ratio =
        median(changed.iter().zip(&plain).map(|(changed, plain)| changed.seconds / plain.seconds));
    let events = memchr::memchr_iter(b'\n', &sent).count() as u64;
    Measured::over(&changed).print(
        case,
        events,
        &format!("{ratio:.2} x spooldir; the goal is {goal}"),
    );
}

fn run(case: &str, sink: &str, files: impl Fn() -> Vec<Vec<u8>>) {
    if !is_chosen(case) {
        return;
    }
    let mut site = Site::new();
    let files = files();
    site.sink = format!("{BUCKETS}{sink}");
    let mut rounds = Vec::new();
    let mut yardsticks = Vec::new();
    for _ in 0..setting("ROUNDS", 5) {
        reset(&site, &files);
        yardsticks.push(yardstick(site.root(), &files, 2));
        rounds.push(measure(&mut site.command(&["run", "--once"])));
    }
    let sent = files.concat();
    audit(&sent, &site.published());
    let ratio =
        median(rounds.iter().zip(&yardsticks).map(|(round, yardstick)| round.seconds / yardstick));
    let compared = format!("{ratio:.2} x the yardstick of {:.2} s", median(yardsticks));
    Measured::over(&rounds).print(
        case,
        memchr::memchr_iter(b'\n', &sent).count() as u64,
        &compared,
    );
}
