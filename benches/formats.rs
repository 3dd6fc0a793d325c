//! Event time, compression and Parquet, each beside what it should keep up with.
//! Source `.ci/tools.sh` and `.ci/setup/formats.sh` first, and `clickhouse.sh` for its cases.

mod support;

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use spoolway::harness::readers::{
    COLUMNS, DUCKDB_COLUMNS, EVENT_TIME, assert_same_records, reader,
};
use spoolway::harness::{ClickHouse, Site, audit};
use support::{Measured, input, is_chosen, measure, median, reset, setting};

const FIRST_SECOND: u64 = 1_524_787_200;

fn main() {
    let lines = setting("LINES", 5_000_000);
    Measured::print_heading();
    let mut rng = fastrand::Rng::with_seed(1);
    by_event_time("event_time, a day in order", lines, |line| line * 86_400 / lines);
    by_event_time("event_time, 5000 buckets shuffled", lines / 5, |_| rng.u64(..5000 * 600));
    interleaved(lines / 5);
    compressed("gzip", "pigz -6", lines);
    compressed("zstd", "zstd -3 -T2", lines);
    parquet(lines);
    clickhouse("ClickHouse, listed columns", lines, COLUMNS, input);
}

/// Measures the site and `other` in turn. Gives the site's figures and how they compare.
fn race(site: &Site, files: &[Vec<u8>], mut other: impl FnMut() -> Measured) -> (Measured, String) {
    let mut ours = Vec::new();
    let mut theirs = Vec::new();
    for _ in 0..setting("ROUNDS", 3) {
        reset(site, files);
        theirs.push(other());
        ours.push(measure(&mut site.command(&["run", "--once"])));
    }
    let ratio =
        median(ours.iter().zip(&theirs).map(|(ours, theirs)| ours.seconds / theirs.seconds));
    let Measured { seconds, cpu_seconds, .. } = Measured::over(&theirs);
    (Measured::over(&ours), format!("{ratio:.2} x the {seconds:.2} s ({cpu_seconds:.2} CPU)"))
}

fn with_times(lines: u64, mut second_of_line: impl FnMut(u64) -> u64) -> Vec<Vec<u8>> {
    let mut files = input(lines);
    let each_line =
        files.iter_mut().flat_map(|file| file.split_inclusive_mut(|byte| *byte == b'\n'));
    for (index, line) in each_line.enumerate() {
        let mut time = line.split_mut(|byte| *byte == b',').nth(3).unwrap();
        write!(time, "{}", FIRST_SECOND + second_of_line(index as u64)).unwrap();
    }
    files
}

fn site_by_event_time() -> Site {
    let mut site = Site::new();
    site.source = EVENT_TIME.into();
    site.sink = "path = '%Y-%m-%d/%H%M'\nround = '10m'".into();
    site
}

/// Each line is in another bucket than the one before.
fn interleaved(lines: u64) {
    let case = "500 interleaved buckets, ten times the input";
    if !is_chosen(case) {
        return;
    }
    let [small, large] =
        [lines, 10 * lines].map(|lines| with_times(lines, |line| line % 500 * 600));
    let [site, tenth] = [site_by_event_time(), site_by_event_time()];
    let (measured, compared) = race(&site, &large, || {
        reset(&tenth, &small);
        measure(&mut tenth.command(&["run", "--once"]))
    });
    audit(&large.concat(), &site.published());
    let objects = site.objects().len();
    measured.print(case, 10 * lines, &format!("{compared} of a tenth; {objects} objects"));
}

fn by_event_time(case: &str, lines: u64, second_of_line: impl FnMut(u64) -> u64) {
    if !is_chosen(case) {
        return;
    }
    let files = with_times(lines, second_of_line);
    let site = site_by_event_time();
    let mut plain = Site::new();
    plain.sink = site.sink.clone();
    let (measured, compared) = race(&site, &files, || {
        reset(&plain, &files);
        measure(&mut plain.command(&["run", "--once"]))
    });
    audit(&files.concat(), &site.published());
    let objects = site.objects().len();
    measured.print(case, lines, &format!("{compared} without it; {objects} objects"));
}

fn compressed(codec: &str, tool: &str, lines: u64) {
    if !is_chosen(codec) {
        return;
    }
    let mut site = Site::new();
    let files = input(lines);
    site.sink = format!("compression = '{codec}'");
    let whole = site.root().join("whole");
    let packed = site.root().join("packed");
    fs::write(&whole, files.concat()).unwrap();
    let shell = |script: String| {
        let mut command = Command::new("sh");
        command.args(["-ec", &script]).current_dir(site.root());
        measure(&mut command)
    };
    let (measured, compared) = race(&site, &files, || shell(format!("{tool} -c whole > packed")));
    shell(format!("cat out/*/* | {tool} -d | cmp - whole"));
    measured.print(codec, lines, &format!("{compared} of `{tool}`; {}", size(&site, &packed)));
}

fn parquet(lines: u64) {
    if !is_chosen("Parquet") {
        return;
    }
    let mut site = Site::new();
    let files = input(lines);
    site.sink = format!("format = 'parquet'\n{COLUMNS}");
    let csv = format!("{}/*", site.spool.display());
    let copy = site.root().join("copy.parquet");
    let query = format!("COPY (FROM read_csv('{csv}', {DUCKDB_COLUMNS})) TO '{}'", copy.display());
    let (measured, compared) = race(&site, &files, || {
        let start = measure(&mut reader("duckdb", ["SELECT 1"]));
        let all = measure(&mut reader("duckdb", [&query]));
        // Starting Python is not DuckDB's work.
        Measured {
            seconds: all.seconds - start.seconds,
            cpu_seconds: all.cpu_seconds - start.cpu_seconds,
            ..all
        }
    });
    assert_same_records(&format!("{}/**", site.out.display()), &csv);
    measured.print("Parquet", lines, &format!("{compared} of DuckDB; {}", size(&site, &copy)));
}

/// The goals are no more CPU than Parquet takes for the same rows, and 500,000 rows a CPU second.
/// The server's own CPU is not counted.
fn clickhouse(case: &str, lines: u64, keys: &str, make_input: impl FnOnce(u64) -> Vec<Vec<u8>>) {
    if !is_chosen(case) {
        return;
    }
    let files = make_input(lines);
    let server = ClickHouse::start();
    let mut site = Site::new();
    server.configure(&mut site, "default.t", keys);
    let mut lake = Site::new();
    lake.sink = format!("format = 'parquet'\n{keys}");
    let (measured, compared) = race(&site, &files, || {
        server.sql("DROP TABLE IF EXISTS t SYNC");
        reset(&lake, &files);
        measure(&mut lake.command(&["run", "--once"]))
    });
    assert_eq!(server.sql("SELECT count() FROM t"), lines.to_string());
    let rate = lines as f64 / measured.cpu_seconds;
    measured.print(case, lines, &format!("{compared} of Parquet; {rate:.0} rows a CPU second"));
}

fn size(site: &Site, other: &Path) -> String {
    let bytes = |path: &Path| fs::metadata(path).unwrap().len() as f64;
    let ours: f64 = site.objects().iter().map(|path| bytes(path)).sum();
    format!("{:.2} x its size", ours / bytes(other))
}
