//! Follows the tutorial, and each guide that is written like it: saves the files that it shows, runs its commands, and compares what
//! they print with what the page says.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;

use spoolway::harness::Running;

const TUTORIAL: &str = include_str!("../../docs/tutorial.md");
const REBUILD: &str = include_str!("../../docs/guides/rebuild.md");

#[test]
fn the_guide_to_building_a_table_again_works() {
    // The rest of the page is a rule for S3.
    let (local_part, _) = REBUILD.split_once("## Keep 30 days").unwrap();
    follow(local_part, None);
}

#[test]
fn the_tutorial_works_apart_from_its_queries() {
    follow(TUTORIAL, None);
}

#[test]
#[ignore = "needs DuckDB, from .ci/setup/formats.sh"]
fn the_tutorial_works_with_its_queries() {
    let python = std::env::var_os("SPOOLWAY_PYTHON").expect("source .ci/setup/formats.sh first");
    follow(TUTORIAL, Some(Path::new(&python)));
}

/// Runs the page in a folder that stands for a clone. Without `python`, the queries are left out.
fn follow(page: &str, python: Option<&Path>) {
    let clone = tempfile::tempdir().unwrap();
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    std::os::unix::fs::symlink(docs, clone.path().join("docs")).unwrap();
    let mut shell = Shell::new(clone.path(), python);

    let block = Regex::new(r"(?s)(?:Save this as `([^`]+)`[^\n]*\n\n)?```(\w*)\n(.*?)```").unwrap();
    let mut commands_run = 0;
    for found in block.captures_iter(page) {
        if let Some(name) = found.get(1) {
            fs::write(shell.folder.join(name.as_str()), &found[3]).unwrap();
            continue;
        }
        assert_eq!(&found[2], "console", "this block would go untested:\n{}", &found[0]);
        for step in format!("\n{}", &found[3]).split("\n$ ").skip(1) {
            let (command, expected) = step.split_once('\n').unwrap_or((step, ""));
            if python.is_none() && command.starts_with("python3 ") {
                continue;
            }
            assert_prints(command, &shell.run(command), expected);
            commands_run += 1;
        }
    }
    let queries_left_out = if python.is_some() { 0 } else { page.matches("\n$ python3 ").count() };
    assert_eq!(commands_run, page.matches("\n$ ").count() - queries_left_out);
}

/// The reader's terminal, which finds the binary under test first and remembers `cd`.
struct Shell {
    folder: PathBuf,
    search_path: Vec<PathBuf>,
}

impl Shell {
    fn new(folder: &Path, python: Option<&Path>) -> Self {
        let programs = [Some(Path::new(env!("CARGO_BIN_EXE_spoolway"))), python];
        let mut search_path: Vec<_> =
            programs.iter().flatten().map(|program| program.parent().unwrap().to_owned()).collect();
        search_path.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap()));
        Self { folder: folder.to_owned(), search_path }
    }

    /// Runs a command that must succeed, and returns its standard output. If that goes to a file,
    /// the reader sees standard error instead.
    fn run(&mut self, command: &str) -> String {
        if let Some(folder) = command.strip_prefix("cd ") {
            self.folder.push(folder);
            return String::new();
        }
        let mut sh = Command::new("sh");
        sh.args(["-c", command]).current_dir(&self.folder).env_clear();
        sh.env("PATH", std::env::join_paths(&self.search_path).unwrap());
        let finished = Running::spawn(&mut sh).finish().exits(0);
        if command.contains(" > ") { finished.stderr } else { finished.stdout }
    }
}

/// In `expected`, a line of `…` stands for any lines, and any other `…` for text within its line.
fn assert_prints(command: &str, printed: &str, expected: &str) {
    let mut pattern = String::new();
    for line in expected.lines() {
        if line == "…" {
            pattern.push_str(r"(?:.*\n)+");
        } else {
            pattern.push_str(&regex::escape(line).replace('…', ".+"));
            pattern.push('\n');
        }
    }
    let matches = Regex::new(&format!("^{pattern}$")).unwrap().is_match(printed);
    assert!(matches, "`{command}` printed:\n{printed}\nbut the page says:\n{expected}");
}
