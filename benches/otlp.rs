//! The `otlp` source beside OpenTelemetry's Collector. Each takes the same gzipped calls of gRPC,
//! ten at once, and writes JSON in zstd. Only Spoolway syncs before it answers.
//!
//! Source `.ci/tools.sh` and `.ci/setup/otlp.sh` first.

mod support;

use std::fs;
use std::time::Instant;

use spoolway::harness::otlp::{Client, Collector, export_request, grpc_frame};
use spoolway::harness::{Running, Site, files_under, free_port};
use support::{Measured, children_cpu_seconds, setting};

const PER_CALL: u64 = 1000;
const IN_FLIGHT: usize = 10;

fn main() {
    let records = setting("LINES", 1_000_000).next_multiple_of(PER_CALL);
    let calls = (0..records).step_by(PER_CALL as usize);
    let frames: Vec<_> =
        calls.map(|first| grpc_frame(&export_request(first..first + PER_CALL))).collect();
    let mut ours = Vec::new();
    let mut theirs = Vec::new();
    for _ in 0..setting("ROUNDS", 3) {
        ours.push(spoolway(&frames, records));
        theirs.push(collector(&frames));
    }
    let [ours, theirs] = [ours, theirs].map(|rounds| Measured::over(&rounds));
    let per_cpu_second = |it: Measured| records as f64 / it.cpu_seconds;
    let ratio = theirs.cpu_seconds / ours.cpu_seconds;
    Measured::print_heading();
    theirs.print("Collector", records, &format!("{:.0} a CPU second", per_cpu_second(theirs)));
    let compared = format!("{:.0} a CPU second, {ratio:.1} x as many", per_cpu_second(ours));
    ours.print("Spoolway", records, &compared);
}

fn spoolway(frames: &[Vec<u8>], records: u64) -> Measured {
    let mut site = Site::new();
    let port = free_port();
    site.sink = "path = ''\ncompression = 'zstd'".into();
    site.set_source(&format!("type = 'otlp'\nlisten = {port}"));
    let measured = feed(site.daemon(), port, frames);
    let unpack = |path| zstd::decode_all(fs::File::open(path).unwrap()).unwrap();
    let lines = |text: Vec<u8>| memchr::memchr_iter(b'\n', &text).count() as u64;
    assert_eq!(site.objects().into_iter().map(unpack).map(lines).sum::<u64>(), records);
    measured
}

fn collector(frames: &[Vec<u8>]) -> Measured {
    let folder = tempfile::tempdir().unwrap();
    let settings = serde_json::json!({ "path": folder.path().join("logs"), "compression": "zstd" });
    let collector = Collector::start("file", &settings);
    let measured = feed(collector.process, collector.port, frames);
    assert!(files_under(folder.path()).iter().any(|path| path.metadata().unwrap().len() > 0));
    measured
}

/// Sends every frame and stops the server. The CPU time is that of the server's whole life.
fn feed(server: Running, port: u16, frames: &[Vec<u8>]) -> Measured {
    let client = Client::to(port);
    // An empty call opens the connection, so that the threads share it and know its limits.
    assert_eq!(client.call(grpc_frame(&[])), 0);
    let cpu_before = children_cpu_seconds();
    let began = Instant::now();
    std::thread::scope(|scope| {
        for share in frames.chunks(frames.len().div_ceil(IN_FLIGHT)) {
            scope
                .spawn(|| share.iter().for_each(|frame| assert_eq!(client.call(frame.clone()), 0)));
        }
    });
    let mut measured = Measured::default();
    measured.sample(&server);
    server.terminate().exits(0);
    measured.seconds = began.elapsed().as_secs_f64();
    measured.cpu_seconds = children_cpu_seconds() - cpu_before;
    measured
}
