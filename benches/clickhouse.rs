//! The CPU time of the `clickhouse` sink, beside that of writing the same rows as Parquet.
//! Source `.ci/tools.sh` and `.ci/setup/clickhouse.sh` first.
//!
//! ClickHouse's engine shares the machine, so the seconds include its work. The CPU seconds are the
//! agent's alone, from reading the files to the last insert.

mod support;

use spoolway::harness::{ClickHouse, Site};
use support::{Measured, is_chosen, logs, measure, median, reset, setting};

const LISTED: &str = "input = 'json'\ncolumns = [
  { name = 'time', type = 'timestamp' }, { name = 'level' }, { name = 'service' }, { name = 'host' },
  { name = 'message' }, { name = 'trace_id' }, { name = 'duration_ms', type = 'double' },
  { name = 'user_id', type = 'int64' },
]";

fn main() {
    let server = ClickHouse::start();
    let lines = setting("LINES", 1_000_000);
    let files = logs::files(lines, logs::services);
    Measured::print_heading();
    for (case, keys) in [("ClickHouse, listed", LISTED), ("ClickHouse, inferred", "infer = true")] {
        if is_chosen(case) {
            compare(&server, case, keys, &files, lines);
        }
    }
}

fn compare(server: &ClickHouse, case: &str, keys: &str, files: &[Vec<u8>], lines: u64) {
    let mut parquet = Site::new();
    parquet.sink = format!("path = 'lake'\nformat = 'parquet'\n{keys}");
    let mut site = Site::new();
    server.configure(&mut site, "default.t", keys);
    let mut ours = Vec::new();
    let mut theirs = Vec::new();
    for _ in 0..setting("ROUNDS", 3) {
        reset(&parquet, files);
        theirs.push(measure(&mut parquet.command(&["run", "--once"])));
        reset(&site, files);
        ours.push(measure(&mut site.command(&["run", "--once"])));
        assert_eq!(server.sql("SELECT count() FROM t"), lines.to_string());
        server.sql("DROP TABLE t SYNC");
    }
    let ratio = median(ours.iter().zip(&theirs).map(|(a, b)| a.cpu_seconds / b.cpu_seconds));
    let measured = Measured::over(&ours);
    let rate = lines as f64 / measured.cpu_seconds;
    let compared = format!(
        "{ratio:.2} x the CPU time of Parquet, goal 1; {rate:.0} rows a CPU second, goal 500000"
    );
    measured.print(case, lines, &compared);
}
