//! Runs each recipe of docs/guides/cookbook.md, as written, on the output of the real program.

mod java;
mod java_layouts;
mod journal;
mod journald;
mod pods;
mod secrets;
mod traces;
mod web;
mod web_errors;
mod web_layouts;

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::Value;
use spoolway::harness::Site;

/// A site that runs the recipe under this heading. Its `spool` stands for `/var/log`.
fn recipe(heading: &str) -> Site {
    let page = include_str!("../../docs/guides/cookbook.md");
    let (_, section) = page.split_once(&format!("\n## {heading}\n")).unwrap();
    let (config, _) = section.split_once("```toml\n").unwrap().1.split_once("```").unwrap();
    let config = Regex::new(r"/srv/flume/\w+").unwrap().replace(config, "out");
    let mut site = Site::new();
    site.parts = Some(config.replace("/var/log/", "spool/"));
    site
}

/// As a reader of the recipe is told to.
fn change(site: &mut Site, old: &str, new: &str) {
    let config = site.parts.as_mut().unwrap();
    assert!(config.contains(old), "the recipe has no {old}");
    *config = config.replace(old, new);
}

/// Makes the folders of a log below `spool`.
fn log_path(site: &Site, path: &str) -> PathBuf {
    let path = site.spool.join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    path
}

/// A file of a package that `.ci/setup/cookbook.sh` has unpacked.
fn unpacked(path: &str) -> PathBuf {
    let root = std::env::var_os("SPOOLWAY_WRITERS").expect("source .ci/setup/cookbook.sh first");
    Path::new(&root).join(path)
}

fn objects_of(json_lines: &str) -> Vec<Value> {
    json_lines.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}
