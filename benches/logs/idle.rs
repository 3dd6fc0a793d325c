//! Measures an agent with many sources, channels and sinks, to which nothing comes.

use std::fmt::Write;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use spoolway::harness::{Site, files_under};

use crate::support::cpu_time;

const PIPELINES: usize = 200;
/// The agent gets this long to finish its start.
const SETTLES_IN: Duration = Duration::from_secs(3);
const WATCHED_FOR: Duration = Duration::from_secs(6);

pub fn run() {
    let mut site = Site::new();
    let mut parts = String::new();
    for number in 0..PIPELINES {
        fs::create_dir(site.spool.join(number.to_string())).unwrap();
        writeln!(
            parts,
            "sources.s{number} = {{ type = 'spooldir', dir = 'spool/{number}', channels = ['c{number}'] }}
             channels.c{number} = {{}}
             sinks.k{number} = {{ type = 'object_store', channel = 'c{number}', url = 'out/{number}' }}"
        )
        .unwrap();
    }
    site.parts = Some(parts);
    let agent = site.daemon();
    std::thread::sleep(SETTLES_IN);
    let before = cpu_time(&agent);
    let began = Instant::now();
    std::thread::sleep(WATCHED_FOR);
    let percent = 100.0 * (cpu_time(&agent) - before).div_duration_f64(began.elapsed());
    let threads = fs::read_dir(format!("/proc/{}/task", agent.pid())).unwrap().count();
    let resident = agent.status_bytes("VmRSS:") >> 20;
    let [mut ledger_bytes, mut log_bytes] = [0; 2];
    for path in files_under(&site.data) {
        let is_ledger = path.iter().any(|part| part == "sinks");
        let total = if is_ledger { &mut ledger_bytes } else { &mut log_bytes };
        *total += fs::metadata(path).unwrap().blocks() * 512;
    }
    println!(
        "\n{PIPELINES} idle sources, channels and sinks take {percent:.2}% of a core (goal 1%), \
         {threads} threads and {resident} MiB of RSS. On disk, the channels take {} MiB and the \
         sinks' ledgers {} MiB.",
        log_bytes >> 20,
        ledger_bytes >> 20
    );
}
