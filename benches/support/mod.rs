//! Runs the release binary and measures it from outside.

// Each benchmark uses a part of this.
#![allow(dead_code)]

pub mod logs;

use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use spoolway::harness::readers::reader;
use spoolway::harness::{Running, Site, records};

const LINES_PER_FILE: u64 = 100_000;
const BLOCK_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, Default)]
pub struct Measured {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub heap_bytes: u64,
    pub resident_bytes: u64,
}

/// Whether the case is among those named on the command line, if any is.
pub fn is_chosen(case: &str) -> bool {
    let mut words = std::env::args().skip(1).filter(|word| !word.starts_with('-')).peekable();
    words.peek().is_none() || words.any(|word| case.contains(&word))
}

/// A number from the environment, such as `LINES` or `ROUNDS`.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(format!("BENCH_{name}")).map_or(default, |text| text.parse().unwrap())
}

/// Purchase records, cut into files.
pub fn input(lines: u64) -> Vec<Vec<u8>> {
    let starts = (0..lines).step_by(LINES_PER_FILE as usize);
    starts.map(|start| records(start..lines.min(start + LINES_PER_FILE))).collect()
}

/// Empties the site and fills its spool, leaving nothing unsynced.
pub fn reset(site: &Site, files: &[Vec<u8>]) {
    for folder in [&site.spool, &site.data, &site.out] {
        fs::remove_dir_all(folder).unwrap();
        fs::create_dir(folder).unwrap();
    }
    for (index, body) in files.iter().enumerate() {
        site.drop_file(format!("{index:06}.log"), body);
    }
    rustix::fs::sync();
}

/// The seconds that the disk needs for so many copies of the files, all written at once with direct
/// I/O and then synced. A log and a store are two.
pub fn yardstick(folder: &Path, files: &[Vec<u8>], copies: usize) -> f64 {
    let mut memory = vec![0; 2 * BLOCK_BYTES];
    fastrand::fill(&mut memory);
    let block = &memory[memory.as_ptr().align_offset(4096)..][..BLOCK_BYTES];
    let blocks = files.iter().map(Vec::len).sum::<usize>().div_ceil(BLOCK_BYTES);
    let write = |path: &Path| {
        let mut options = fs::File::options();
        let mut copy =
            options.write(true).create_new(true).custom_flags(libc::O_DIRECT).open(path).unwrap();
        (0..blocks).for_each(|_| copy.write_all(block).unwrap());
        copy.sync_data().unwrap();
    };
    let paths = Vec::from_iter((0..copies).map(|copy| folder.join(format!("yardstick-{copy}"))));
    let began = Instant::now();
    std::thread::scope(|scope| {
        for path in &paths {
            scope.spawn(|| write(path));
        }
    });
    let seconds = began.elapsed().as_secs_f64();
    paths.iter().for_each(|path| fs::remove_file(path).unwrap());
    rustix::fs::sync();
    seconds
}

/// Runs a command that must succeed. No other child may end meanwhile.
pub fn measure(command: &mut Command) -> Measured {
    measure_exit(command, 0)
}

pub fn measure_exit(command: &mut Command, code: i32) -> Measured {
    let cpu_before = children_cpu_seconds();
    let began = Instant::now();
    let mut process = Running::spawn(command);
    let mut measured = Measured::default();
    while process.is_running() {
        measured.sample(&process);
        std::thread::sleep(Duration::from_millis(3));
    }
    measured.seconds = began.elapsed().as_secs_f64();
    measured.cpu_seconds = children_cpu_seconds() - cpu_before;
    process.finish().exits(code);
    measured
}

/// Measures one statement of DuckDB. The seconds are by DuckDB's own clock, and the CPU time is less
/// that of starting Python.
pub fn statement(site: &Site, sql: &str) -> Measured {
    static START_CPU_SECONDS: LazyLock<f64> = LazyLock::new(|| {
        median((0..3).map(|_| measure(&mut reader("duckdb", ["SELECT 1"])).cpu_seconds))
    });
    let times = site.root().join("times");
    let note = |name| format!("SET VARIABLE {name} = epoch(now())");
    let save = format!(
        "COPY (SELECT getvariable('ended') - getvariable('began')) TO '{}' (HEADER false)",
        times.display()
    );
    let all = measure(&mut reader("duckdb", [&note("began"), sql, &note("ended"), &save]));
    let seconds = fs::read_to_string(times).unwrap().trim().parse().unwrap();
    Measured { seconds, cpu_seconds: all.cpu_seconds - *START_CPU_SECONDS, ..all }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Of the children that have ended and been waited for.
pub fn children_cpu_seconds() -> f64 {
    // SAFETY: `rusage` is plain numbers, and the call only fills it.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime]
        .iter()
        .map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6)
        .sum()
}

/// Returns the CPU time of an agent's present threads. The scheduler gives it, since the 10 ms ticks
/// of `stat` are too coarse.
pub fn cpu_time(agent: &Running) -> Duration {
    let threads = fs::read_dir(format!("/proc/{}/task", agent.pid())).unwrap();
    let times = threads.map(|thread| {
        let text = fs::read_to_string(thread.unwrap().path().join("schedstat")).unwrap();
        Duration::from_nanos(text.split(' ').next().unwrap().parse().unwrap())
    });
    times.sum()
}

impl Measured {
    /// Raises the peaks to what the process holds now.
    pub fn sample(&mut self, process: &Running) {
        self.heap_bytes = self.heap_bytes.max(process.heap_bytes());
        self.resident_bytes = self.resident_bytes.max(process.status_bytes("VmHWM:"));
    }

    /// Median times and the highest peaks.
    pub fn over(rounds: &[Self]) -> Self {
        Self {
            seconds: median(rounds.iter().map(|round| round.seconds)),
            cpu_seconds: median(rounds.iter().map(|round| round.cpu_seconds)),
            heap_bytes: rounds.iter().map(|round| round.heap_bytes).max().unwrap(),
            resident_bytes: rounds.iter().map(|round| round.resident_bytes).max().unwrap(),
        }
    }

    pub fn print_heading() {
        println!("| Case | Events/s | Seconds | CPU seconds | Peak heap | Peak RSS | Compared |");
        println!("|---|--:|--:|--:|--:|--:|---|");
    }

    pub fn print(&self, case: &str, events: u64, compared: &str) {
        let rate = events as f64 / self.seconds;
        let Self { seconds, cpu_seconds, .. } = self;
        let heap = self.heap_bytes >> 20;
        let resident = self.resident_bytes >> 20;
        println!(
            "| {case} | {rate:.0} | {seconds:.2} | {cpu_seconds:.2} | {heap} MiB | {resident} MiB | {compared} |"
        );
    }
}
