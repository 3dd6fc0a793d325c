//! Short-lived jobs, whose logs all start with the same banner and are deleted soon after.

use std::path::{Path, PathBuf};

use super::files::Files;
use crate::simulation::site::medium::Id;
use crate::simulation::{chance, pick};

pub const JOBS: &str = "/jobs";
/// A log outlives its job by this long, which gives the agent every chance to read it.
const KEPT_FOR_MS: i64 = 4000;

/// The way in which the jobs write their logs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    WholeLines,
    /// A job may end in the middle of a line.
    NoLastNewline,
    /// The log is a container runtime's. A job may end with an unfinished line on stdout, followed
    /// by a trace on stderr.
    ContainerPieces,
}

/// An event that a job has logged.
pub struct Logged {
    pub line: Line,
    pub at_ms: i64,
}

/// An event as a sink sees it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    pub file: String,
    pub body: String,
    pub is_partial: bool,
}

struct Job {
    path: PathBuf,
    file: Id,
    ended_at_ms: Option<i64>,
}

pub struct Jobs {
    style: Style,
    banner: String,
    /// Whether each job has a folder of its own, as opposed to a numbered log in a shared folder.
    has_own_folders: bool,
    jobs: Vec<Job>,
    serial: usize,
    pub logged: Vec<Logged>,
}

impl Jobs {
    pub fn new(style: Style) -> Self {
        Self {
            style,
            banner: "#".repeat(pick(&[5, 40, 1100, 17_000])),
            has_own_folders: chance(0.6),
            jobs: Vec::new(),
            serial: 0,
            logged: Vec::new(),
        }
    }

    /// Lets some jobs start, write or end, and deletes the logs that are due.
    pub fn step(&mut self, files: &mut Files<'_>) {
        let now_ms = files.now_ns / 1_000_000;
        for mut job in std::mem::take(&mut self.jobs) {
            match job.ended_at_ms {
                Some(ended_at_ms) if now_ms >= ended_at_ms + KEPT_FOR_MS => {
                    files.medium.unlink(&job.path).unwrap();
                    if self.has_own_folders {
                        files.medium.unlink(job.path.parent().unwrap()).unwrap();
                    }
                    continue;
                }
                None if chance(0.2) => self.end(&mut job, files),
                None if chance(0.2) => {
                    self.serial += 1;
                    self.write_line(&job, format!("line {}", self.serial), files);
                }
                _ => {}
            }
            self.jobs.push(job);
        }
        if chance(0.25) {
            self.start(files);
        }
    }

    pub fn end_all(&mut self, files: &mut Files<'_>) {
        let mut jobs = std::mem::take(&mut self.jobs);
        for job in jobs.iter_mut().filter(|job| job.ended_at_ms.is_none()) {
            self.end(job, files);
        }
        self.jobs = jobs;
    }

    fn start(&mut self, files: &mut Files<'_>) {
        self.serial += 1;
        let serial = self.serial;
        let path = Path::new(JOBS).join(if self.has_own_folders {
            format!("{serial}/stderr")
        } else {
            format!("all/job-{serial}.log")
        });
        files.medium.make_folders(path.parent().unwrap());
        let job = Job { file: files.create(&path), path, ended_at_ms: None };
        self.write_line(&job, self.banner.clone(), files);
        self.jobs.push(job);
    }

    fn end(&mut self, job: &mut Job, files: &mut Files<'_>) {
        // A finished log with the very same 16 KiB as one that has just gone counts as its copy.
        if self.banner.len() > 16 << 10 {
            self.write_line(job, format!("the end of {}", job.path.display()), files);
        }
        if self.style != Style::WholeLines && chance(0.5) {
            let body = "Migrating... ".to_owned();
            let is_container = self.style == Style::ContainerPieces;
            let text = if is_container { piece("stdout P", &body, files) } else { body.clone() };
            let file = job.path.display().to_string();
            self.append(job, &text, Line { file, body, is_partial: true }, files);
            if is_container {
                self.write_line(job, "  at main".to_owned(), files);
            }
        }
        files.close(job.file);
        job.ended_at_ms = Some(files.now_ns / 1_000_000);
    }

    fn write_line(&mut self, job: &Job, body: String, files: &mut Files<'_>) {
        let text = match self.style {
            Style::ContainerPieces if body == self.banner => {
                // The time is fixed, so that the logs start with the very same bytes.
                format!("2020-01-01T00:00:00Z stderr F {body}\n")
            }
            Style::ContainerPieces => {
                let (first, second) = body.split_at(3);
                piece("stderr P", first, files) + &piece("stderr F", second, files)
            }
            _ => format!("{body}\n"),
        };
        let file = job.path.display().to_string();
        self.append(job, &text, Line { file, body, is_partial: false }, files);
    }

    fn append(&mut self, job: &Job, text: &str, line: Line, files: &mut Files<'_>) {
        files.write(job.file, files.bytes(job.file).len(), text.as_bytes());
        self.logged.push(Logged { line, at_ms: files.now_ns / 1_000_000 });
    }
}

fn piece(stream_and_tag: &str, text: &str, files: &Files<'_>) -> String {
    let time = jiff::Timestamp::from_nanosecond(files.now_ns.into()).unwrap();
    format!("{time} {stream_and_tag} {text}\n")
}
