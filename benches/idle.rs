//! What an agent costs while nothing arrives: under 0.1% of a core and 15 MiB is the aim.

mod support;

use std::time::{Duration, Instant};

use spoolway::harness::{Running, Site, http_get, metric, records, wait_for};
use support::{cpu_time, is_chosen, setting};

const MIB: f64 = (1 << 20) as f64;

fn main() {
    if !is_chosen("idle") {
        return;
    }
    let mut site = Site::new();
    let port = site.with_admin();
    let agent = site.daemon();
    println!("| Case | Share of a core | Heap | RSS |\n|---|--:|--:|--:|");
    watch("idle since the start", &agent, port);
    site.drop_file("a.log", records(0..1_000_000));
    wait_for("the burst", || metric(port, "spoolway_sink_events_total") == Some(1_000_000));
    watch("idle after a million events", &agent, port);
}

/// With a scrape every 15 s, as Prometheus would make.
fn watch(case: &str, agent: &Running, port: u16) {
    let before = cpu_time(agent);
    let began = Instant::now();
    for _ in 0..setting("SCRAPES", 2) {
        assert_eq!(http_get(port, "/metrics").0, 200);
        std::thread::sleep(Duration::from_secs(15));
    }
    let percent = 100.0 * (cpu_time(agent) - before).div_duration_f64(began.elapsed());
    let heap = agent.heap_bytes() as f64 / MIB;
    let resident = agent.status_bytes("VmRSS:") as f64 / MIB;
    println!("| {case} | {percent:.3}% | {heap:.1} MiB | {resident:.1} MiB |");
}
