//! Logs that are parsed and partitioned: to Parquet beside DuckDB, and beside the shippers that
//! parse the same fields.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::shipper::Shipper::{self, FluentBit, Vector};
use crate::shipper::{bare, fill_in};
use crate::support::logs::{self, WriteLine};
use crate::support::{Measured, is_chosen, measure, median, reset, setting, statement};
use crate::trial::cpu_seconds;
use spoolway::harness::readers::read;
use spoolway::harness::{Running, Site, files_under};

const PEER_WITHIN: Duration = Duration::from_secs(120);

struct Case {
    /// Also the last word of its files' names in configs/.
    log: &'static str,
    write_line: WriteLine,
    partitions: &'static str,
    times_duckdb_max: f64,
}

const CASES: [Case; 2] = [
    Case {
        log: "json",
        write_line: logs::json,
        partitions: "hour, service",
        times_duckdb_max: 1.0,
    },
    Case { log: "nginx", write_line: logs::nginx, partitions: "hour", times_duckdb_max: 0.5 },
];

pub fn run() {
    let lines = 20_000 * setting("PERCENT", 100);
    for case in CASES.iter().filter(|case| is_chosen(&format!("parsed {}", case.log))) {
        println!("\nParsed {}, {lines} lines\n", case.log);
        Measured::print_heading();
        let ours = case.beside_duckdb(lines);
        for peer in [Vector, FluentBit].into_iter().filter(|peer| peer.version().is_some()) {
            let theirs = case.by_peer(peer, lines / 2);
            let times = 2.0 * theirs.seconds / ours.seconds;
            theirs.print(peer.name(), lines / 2, &format!("Spoolway is {times:.1} x; goal 5"));
        }
    }
}

impl Case {
    fn beside_duckdb(&self, lines: u64) -> Measured {
        let mut site = Site::new();
        let files = logs::files(lines, self.write_line);
        let root = site.root().to_str().unwrap().to_owned();
        let config = |file: String| fill_in(&[&file], &[("root", &root)]);
        site.parts = Some(config(format!("spoolway-{}.toml", self.log)));
        let copy = format!(
            "COPY ({}) TO '{root}/copy' (FORMAT parquet, PARTITION_BY ({}), OVERWRITE)",
            config(format!("duckdb-{}.sql", self.log)),
            self.partitions
        );
        let mut ours = Vec::new();
        let mut theirs = Vec::new();
        for _ in 0..setting("ROUNDS", 3) {
            reset(&site, &files);
            theirs.push(statement(&site, &copy));
            rustix::fs::sync();
            ours.push(measure(&mut site.command(&["run", "--once"])));
        }
        let [out, copy] = ["out", "copy"].map(|folder| {
            format!("FROM read_parquet('{root}/{folder}/**', hive_types_autocast = false)")
        });
        let lacking = |left, right| format!("SELECT count(*) FROM ({left} EXCEPT ALL {right})");
        let utc = "SET TimeZone = 'UTC'".to_owned();
        let found = read("duckdb", [utc, lacking(&copy, &out), lacking(&out, &copy)]);
        assert_eq!(found, "[0]\n[0]\n", "rows lost, then rows added");

        let times = median(ours.iter().zip(&theirs).map(|(a, b)| a.seconds / b.seconds));
        let goal = self.times_duckdb_max;
        let ours = Measured::over(&ours);
        ours.print("Spoolway", lines, &format!("{times:.2} x DuckDB's time; goal {goal}"));
        Measured::over(&theirs).print("DuckDB's statement", lines, "");
        ours
    }

    /// Neither writes Parquet to a disk, so they write JSON lines, and their lines are counted.
    fn by_peer(&self, peer: Shipper, lines: u64) -> Measured {
        let site = Site::new();
        reset(&site, &logs::files(lines, self.write_line));
        let began = Instant::now();
        let mut daemon = Running::spawn(&mut self.command(peer, &site));
        let mut measured = Measured::default();
        let mut bytes = 0;
        let mut grew_at = began;
        loop {
            std::thread::sleep(Duration::from_millis(25));
            assert!(daemon.is_running() && began.elapsed() < PEER_WITHIN, "{}", daemon.log());
            let sizes = files_under(&site.out).into_iter().map(|it| it.metadata().unwrap().len());
            let before = std::mem::replace(&mut bytes, sizes.sum());
            if bytes > before {
                grew_at = Instant::now();
                measured.seconds = began.elapsed().as_secs_f64();
                measured.cpu_seconds = cpu_seconds(&daemon);
                measured.sample(&daemon);
            } else if grew_at.elapsed() > Duration::from_secs(1) {
                let text = site.text();
                if text.lines().count() as u64 >= lines {
                    assert!(text.lines().all(|line| line.contains(r#""status":"#)), "not parsed");
                    return measured;
                }
            }
        }
    }

    fn command(&self, peer: Shipper, site: &Site) -> Command {
        let settings = [("root", site.root().to_str().unwrap()), ("log", self.log)];
        let write = |name: &str, files: &[&str]| {
            let path = site.root().join(name);
            fs::write(&path, fill_in(files, &settings)).unwrap();
            path
        };
        let (program, config) = if peer == Vector {
            write("parse.vrl", &[&format!("vector-{}.vrl", self.log)]);
            ("vector", write("peer.toml", &["vector-parsed.toml"]))
        } else {
            write("parsers.conf", &["fluent-bit-parsers.conf"]);
            ("fluent-bit", write("peer.conf", &["fluent-bit-parsed.conf"]))
        };
        let mut command = bare(program);
        command.arg("--config").arg(config);
        command
    }
}
