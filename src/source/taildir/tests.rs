//! Drives the source step by step on real files, so that a test decides when it may look at them.

use std::cell::RefCell;
use std::fs::File;
use std::io::Write;
use std::slice;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use tempfile::TempDir;

use super::{TaildirOptions, Tailer};
use crate::base::disk::LinuxDisk;
use crate::channel::Channel;
use crate::options::Section;
use crate::source::outlet::tests::{channel, outlet, text_in};
use crate::source::outlet::{Driver, Outlet, Rereadable, Step};
use crate::telemetry::Metric;

struct Host {
    folder: TempDir,
    channel: Arc<Channel>,
}

fn repeat_until(mut is_done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_done() {
        assert!(began.elapsed() < Duration::from_secs(60), "the source has stalled");
        std::thread::sleep(Duration::from_millis(1));
    }
}

impl Host {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { channel: channel("main", &folder), folder }
    }

    fn append(&self, name: &str, text: &str) {
        let file = File::options().create(true).append(true).open(self.folder.path().join(name));
        file.unwrap().write_all(text.as_bytes()).unwrap();
    }

    fn open(&self, source: &str, glob: &str) -> (Tailer, Arc<Outlet>) {
        let text = format!("paths = '{glob}'");
        let table = toml::de::DeTable::parse(&text).unwrap().into_inner();
        let warnings = RefCell::default();
        let options = Section::root(table, self.folder.path(), &warnings).parse::<TaildirOptions>();
        let outlet = outlet(source, slice::from_ref(&self.channel));
        (Tailer::open(options.ok().unwrap(), Arc::new(LinuxDisk), outlet.clone()).unwrap(), outlet)
    }

    fn step(&self, driver: &mut Driver<Tailer>) -> Step {
        self.channel.sync().unwrap();
        driver.step(false).unwrap()
    }

    fn read_once(&self, source: &str, glob: &str) {
        let (mut tailer, outlet) = self.open(source, glob);
        tailer.end_when_read();
        let mut driver = Driver::new(tailer, outlet);
        repeat_until(|| self.step(&mut driver) == Step::Finished);
    }
}

#[test]
fn a_longer_rerun_between_two_looks_is_read_whole_and_counted() {
    let host = Host::new();
    host.append("job.log", "a\nb\n");
    let (mut tailer, outlet) = host.open("jobs", "*.log");
    tailer.watch_folders();
    let file_event = tailer.wake_up().unwrap();
    let mut driver = Driver::new(tailer, outlet.clone());
    repeat_until(|| matches!(host.step(&mut driver), Step::Idle(_)));
    assert_eq!(text_in(&host.channel), "a\nb\n");

    File::create(host.folder.path().join("job.log")).unwrap();
    repeat_until(|| file_event.notified().now_or_never().is_some());
    host.append("job.log", "a\nb\nc\n");
    repeat_until(|| {
        host.step(&mut driver);
        text_in(&host.channel).ends_with("c\n")
    });
    assert_eq!(text_in(&host.channel), "a\nb\na\nb\nc\n");
    assert_eq!(outlet.stats.get(Metric::SourcePossibleRepeats), 2);
}

#[test]
fn a_file_that_moves_to_another_source_and_back_is_read_once() {
    let host = Host::new();
    for (line, of_one, of_two) in
        [("1\n", "[ax].log", "b.log"), ("2\n", "a.log", "[bx].log"), ("3\n", "[ax].log", "b.log")]
    {
        host.append("x.log", line);
        host.read_once("one", of_one);
        host.read_once("two", of_two);
    }
    assert_eq!(text_in(&host.channel), "1\n2\n3\n");
}

#[test]
fn two_sources_that_follow_one_file_each_read_all_of_it() {
    let host = Host::new();
    host.read_once("two", "x.log");
    for (line, of_two) in [("1\n", "x.log"), ("2\n", "[bx].log")] {
        host.append("x.log", line);
        host.read_once("one", "x.log");
        host.read_once("two", of_two);
    }
    assert_eq!(text_in(&host.channel), "1\n1\n2\n2\n");
}
