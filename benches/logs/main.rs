//! Parses and stores several kinds of log, beside DuckDB or beside the same lines left as they are.
//! `cases.toml` has the cases. Source `.ci/tools.sh` and `.ci/setup/formats.sh` first.
//!
//! Words on the command line choose the cases whose names hold one of them. `BENCH_LINES` and
//! `BENCH_ROUNDS` set the size and the number of runs. `BENCH_WRITE=FOLDER` measures nothing, and
//! writes each case's input, config and statement to a folder there, for a profiler.

mod idle;
#[path = "../support/mod.rs"]
mod support;

use std::fs;
use std::io::Write;
use std::path::Path;

use flate2::write::GzEncoder;
use serde::Deserialize;
use spoolway::harness::readers::read;
use spoolway::harness::{Site, files_under};
use support::{Measured, is_chosen, logs, measure, median, reset, setting, statement};

const LINES: u64 = 600_000;

#[derive(Deserialize)]
struct Cases {
    case: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    /// The name of the generator.
    log: String,
    /// The number of lines, if it is not `LINES`. Such a case is run once.
    lines: Option<u64>,
    #[serde(default)]
    gzip: bool,
    /// Further keys of the source.
    #[serde(default)]
    source: String,
    /// Further keys of the sink.
    #[serde(default)]
    sink: String,
    /// The query whose rows DuckDB writes by `hour`. Without it, the case is compared with shipping
    /// the same lines as they are.
    duckdb: Option<String>,
    /// The columns in which both programs must have written the same rows.
    compared: Option<String>,
    /// A column in which one value is then looked up, in the files of both programs.
    lookup: Option<String>,
    /// The greatest ratio of the times that counts as good. With `lookup`, it is about the lookup.
    goal: f64,
}

fn main() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/logs/cases.toml");
    let cases: Cases = toml::from_str(&fs::read_to_string(path).unwrap()).unwrap();
    let mut generated = None;
    let mut files = Vec::new();
    Measured::print_heading();
    for case in cases.case.iter().filter(|case| is_chosen(&case.name)) {
        let lines = setting("LINES", case.lines.unwrap_or(LINES));
        let wanted = Some((&case.log, lines));
        if generated != wanted {
            generated = wanted;
            files = logs::files(lines, logs::named(&case.log));
        }
        let packed = case.gzip.then(|| Vec::from_iter(files.iter().map(|file| gzip(file))));
        let files = packed.as_ref().unwrap_or(&files);
        match std::env::var_os("BENCH_WRITE") {
            Some(folder) => case.write(files, Path::new(&folder)),
            None => case.run(files, lines),
        }
    }
    if is_chosen("idle") {
        idle::run();
    }
}

impl Case {
    fn site(&self) -> Site {
        let mut site = Site::new();
        site.source = self.source.clone();
        site.sink = format!("path = 'hour=%Y-%m-%d-%H'\n{}", self.sink);
        // Only `taildir` reads container logs.
        if self.log == "pods" {
            site.set_source("type = 'taildir'\npaths = 'spool/*.log'");
        }
        site
    }

    fn fill(&self, site: &Site, files: &[Vec<u8>]) {
        reset(site, files);
        if self.gzip {
            for path in files_under(&site.spool) {
                fs::rename(&path, path.with_extension("log.gz")).unwrap();
            }
            rustix::fs::sync();
        }
    }

    fn copy_statement(&self, root: &Path) -> Option<String> {
        let root = root.display();
        let query = self.duckdb.as_ref()?.replace("FILES", &format!("'{root}/spool/*'"));
        Some(format!(
            "COPY ({query}) TO '{root}/copy' (FORMAT parquet, PARTITION_BY (hour), OVERWRITE)"
        ))
    }

    fn write(&self, files: &[Vec<u8>], parent: &Path) {
        let folder = parent.join(self.name.replace(", ", "-").replace(' ', "-"));
        let site = self.site();
        self.fill(&site, files);
        site.write_config();
        fs::create_dir_all(folder.join("spool")).unwrap();
        for path in files_under(site.root()) {
            fs::copy(&path, folder.join(path.strip_prefix(site.root()).unwrap())).unwrap();
        }
        if let Some(copy) = self.copy_statement(&folder) {
            fs::write(folder.join("copy.sql"), copy).unwrap();
        }
    }

    fn run(&self, files: &[Vec<u8>], lines: u64) {
        let site = self.site();
        let mut plain = Site::new();
        plain.sink = "path = 'hour=%Y-%m-%d-%H'".into();
        let copy = self.copy_statement(site.root());
        let mut ours = Vec::new();
        let mut theirs = Vec::new();
        for _ in 0..setting("ROUNDS", if self.lines.is_some() { 1 } else { 3 }) {
            self.fill(&site, files);
            theirs.push(if let Some(copy) = &copy {
                statement(&site, copy)
            } else {
                self.fill(&plain, files);
                measure(&mut plain.command(&["run", "--once"]))
            });
            rustix::fs::sync();
            ours.push(measure(&mut site.command(&["run", "--once"])));
        }
        assert!(site.rejected().is_empty(), "lines were rejected");
        let ratio = median(ours.iter().zip(&theirs).map(|(a, b)| a.seconds / b.seconds));
        let Measured { seconds, cpu_seconds, .. } = Measured::over(&theirs);
        let mut compared = format!("{ratio:.2} x the {seconds:.2} s ({cpu_seconds:.2} CPU) of ");
        if copy.is_some() {
            self.assert_same_rows(site.root());
            let size = bytes_under(&site.out) / bytes_under(&site.root().join("copy"));
            compared += &format!("DuckDB, {size:.2} x its size");
        } else {
            compared += "plain lines";
        }
        if let Some(column) = &self.lookup {
            let [ours, theirs] = ["out", "copy"].map(|it| lookup_seconds(&site, it, column));
            compared += &format!("; a lookup takes {:.2} x its {theirs:.3} s", ours / theirs);
        }
        Measured::over(&ours).print(&self.name, lines, &format!("{compared}; goal {}", self.goal));
    }

    fn assert_same_rows(&self, root: &Path) {
        let columns = self.compared.as_deref().unwrap_or("*");
        let digest = |folder| {
            let files = format!("'{}/{folder}/**/*.parquet'", root.display());
            let rows = format!("SELECT {columns} FROM read_parquet({files})");
            format!("SELECT count(*), sum(hash(rows)) FROM ({rows}) rows")
        };
        let found = read("duckdb", ["SET TimeZone = 'UTC'".into(), digest("out"), digest("copy")]);
        let (ours, theirs) = found.trim().split_once('\n').unwrap();
        assert_eq!(ours, theirs, "{}: the rows differ from DuckDB's", self.name);
    }
}

/// Measures how long DuckDB takes to fetch the row that has one value of a column.
fn lookup_seconds(site: &Site, folder: &str, column: &str) -> f64 {
    let root = site.root().display();
    let value = format!(
        "SELECT {column} FROM '{root}/copy/*-12/*.parquet' WHERE {column} IS NOT NULL LIMIT 1"
    );
    let value = read("duckdb", [value]).trim().trim_matches(['[', '"', ']']).to_owned();
    let query =
        format!("FROM read_parquet('{root}/{folder}/**/*.parquet') WHERE {column} = '{value}'");
    let found = read("duckdb", [format!("SELECT count(*) FROM ({query})")]);
    assert_eq!(found, "[1]\n", "the lookup must find its row");
    median((0..3).map(|_| statement(site, &format!("CREATE TABLE found AS {query}")).seconds))
}

fn gzip(file: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(file).unwrap();
    encoder.finish().unwrap()
}

fn bytes_under(folder: &Path) -> f64 {
    files_under(folder).iter().map(|path| fs::metadata(path).unwrap().len() as f64).sum()
}
