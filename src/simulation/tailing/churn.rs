//! A run in which the logs of `jobs` come and go without a pause, and the agent is now and then
//! killed.
//!
//! Each line must arrive once, under its own file's name, and before the watermark passes its time.
//! The watermark must follow the clock, and `--once` must end, while the churn goes on.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::files::Files;
use super::jobs::{JOBS, Jobs, Line, Style};
use crate::agent::Until;
use crate::base::clock::Clock;
use crate::channel::{FrameOrGap, Reader, WatermarkReader};
use crate::config::Config;
use crate::part::Context;
use crate::simulation::process::{Process, Stepped, SteppedSink, SteppedSource, parse};
use crate::simulation::site::Site;
use crate::simulation::{Shared, chance, seeds_or};
use crate::sink::Inlet;
use crate::source::outlet::Driver;
use crate::source::taildir::{TaildirOptions, Tailer};
use crate::telemetry::Metric;

/// The watermark may lag behind the clock by this much, and `--once` may take this long.
const LAG_MS_MAX: i64 = 8000;
const TICK: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Delivered {
    offset: u64,
    /// For each line, the watermark that the sink had when each copy of the line came.
    lines: BTreeMap<Line, Vec<Option<i64>>>,
    watermark_ms: Option<i64>,
}

struct RecordingSink {
    inlet: Inlet,
    watermarks: WatermarkReader,
    delivered: Shared<Delivered>,
}

impl Stepped for RecordingSink {
    fn step(&mut self, context: &Context) -> io::Result<bool> {
        let Delivered { offset, lines, watermark_ms } = &mut *self.delivered.lock();
        let mut reader = Reader::new(self.inlet.channel.clone());
        while let Some(found) = reader.frame_or_gap_at(*offset)? {
            *offset = found.end_offset();
            let FrameOrGap::Frame(frame) = found else { continue };
            for event in frame.batch.iter() {
                let line = Line {
                    file: String::from_utf8_lossy(event.header("file").unwrap()).into(),
                    body: String::from_utf8_lossy(event.body).into(),
                    is_partial: event.header("partial").is_some(),
                };
                lines.entry(line).or_default().push(*watermark_ms);
            }
        }
        *watermark_ms = self.watermarks.at(*offset).at_ms.max(*watermark_ms);
        self.inlet.channel.release(&context.stats.name, *offset)?;
        Ok(context.stop.is_cancelled())
    }
}

struct Churn {
    site: Site,
    config: Config,
    jobs: Shared<Jobs>,
    delivered: Shared<Delivered>,
}

impl Churn {
    fn new(seed: u64, style: Style) -> Self {
        fastrand::seed(seed);
        let site = Site::new(None);
        site.disk.medium.lock().make_folders(Path::new(JOBS));
        let is_container = style == Style::ContainerPieces;
        let keys = format!(
            "paths = '{JOBS}/*/*'\nidle_timeout = '1s'\nfile_header = 'file'\n\
             container_logs = {is_container}"
        );
        let text = format!(
            "[sources.logs]\ntype = 'taildir'\nchannels = ['main']\n{keys}\n\
             [channels.main]\ncapacity = '1MiB'\n[sinks.out]\ntype = 'null'\nchannel = 'main'\n"
        );
        let mut config = Config::parse(&text, Path::new("/agent.toml")).unwrap();
        let options = parse::<TaildirOptions>(&keys);
        config.sources[0].options = SteppedSource::new(move |context, outlet| {
            let mut tailer = Tailer::open(options.clone(), context.disk.clone(), outlet.clone())?;
            if context.once {
                tailer.end_when_read();
            }
            Ok(Driver::new(tailer, outlet))
        });
        let delivered = Shared::<Delivered>::default();
        let shared = delivered.clone();
        let mut sink = config.sinks.remove(0);
        sink.options = SteppedSink::replacing(sink.options.into(), move |_, inlet| {
            let watermarks = inlet.channel.watermarks();
            Ok(RecordingSink { inlet, watermarks, delivered: shared.clone() })
        });
        config.sinks.push(sink);
        Self { site, config, jobs: Shared::new(Jobs::new(style).into()), delivered }
    }

    fn now_ms(&self) -> i64 {
        self.site.disk.machine.wall_ms()
    }

    /// Lets time pass, and then lets the jobs act.
    fn tick(&self, action: impl FnOnce(&mut Jobs, &mut Files<'_>)) {
        self.site.disk.machine.pass(TICK);
        let now_ns = self.now_ms() * 1_000_000;
        let mut files = Files { medium: &mut self.site.disk.medium.lock(), now_ns };
        action(&mut self.jobs.lock(), &mut files);
    }

    fn start(&self, until: Until) -> Result<Process> {
        self.site.disk.machine.end_faults();
        Process::start(&self.site, &self.config, until)
    }

    /// Runs the agent for a while and kills it. Returns how far the watermark then lags.
    fn live(&self, ticks: u32) -> Result<i64> {
        let mut process = self.start(Until::Stopped)?;
        for _ in 0..ticks {
            self.tick(Jobs::step);
            for _ in 0..12 {
                process.scheduler.step_part("logs")?;
            }
            process.agent.channels().try_for_each(|channel| channel.sync())?;
            process.scheduler.step_part("out")?;
        }
        let lost = process.agent.stats()[0].get(Metric::SourceLostBytes);
        ensure!(lost == 0, "{lost} bytes are reported lost");
        self.site.disk.machine.kill();
        Ok(self.now_ms() - self.delivered.lock().watermark_ms.unwrap_or(0))
    }

    /// Runs the agent as `--once` does, while `action` goes on.
    fn run_once(&self, action: fn(&mut Jobs, &mut Files<'_>)) -> Result<()> {
        let deadline_ms = self.now_ms() + LAG_MS_MAX;
        self.start(Until::InputEnds)?.ship_all(&self.config, |_| {
            if chance(0.05) {
                self.tick(action);
            }
            ensure!(self.now_ms() < deadline_ms, "`--once` does not end");
            Ok(())
        })
    }

    fn run(&self) -> Result<()> {
        self.live(fastrand::u32(10..60))?;
        let lag_ms = self.live(120)?;
        self.audit(self.now_ms() - LAG_MS_MAX)?;
        ensure!(lag_ms <= LAG_MS_MAX, "the watermark lags by {lag_ms} ms");
        self.run_once(Jobs::step)?;
        self.tick(Jobs::end_all);
        self.run_once(|_, _| {})?;
        self.audit(i64::MAX)
    }

    /// Checks what has been delivered, which must include all that was logged before `due_ms`.
    fn audit(&self, due_ms: i64) -> Result<()> {
        let mut delivered = self.delivered.lock().lines.clone();
        for logged in &self.jobs.lock().logged {
            let line = &logged.line;
            match delivered.remove(line).unwrap_or_default()[..] {
                [] => ensure!(logged.at_ms >= due_ms, "{line:?} is missing"),
                [watermark_ms] => {
                    ensure!(watermark_ms <= Some(logged.at_ms), "{line:?} follows its watermark")
                }
                ref copies => anyhow::bail!("{} copies of {line:?}", copies.len()),
            }
        }
        ensure!(delivered.is_empty(), "nobody logged {:?}", delivered.keys());
        Ok(())
    }
}

fn run(style: Style) {
    let failure = |seed| Some(format!("seed {seed}: {:#}", Churn::new(seed, style).run().err()?));
    let failures: Vec<_> = seeds_or(0..6).filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn like_logs_that_come_and_go_are_each_read_under_their_own_name() {
    run(Style::WholeLines);
}

#[test]
fn a_last_line_without_its_newline_arrives_as_partial() {
    run(Style::NoLastNewline);
}

#[test]
fn a_trace_behind_an_unfinished_piece_arrives_before_the_watermark() {
    run(Style::ContainerPieces);
}

#[test]
fn logs_are_read_although_each_step_takes_longer_than_the_poll_interval() {
    let churn = Churn::new(0, Style::WholeLines);
    (0..20).for_each(|_| churn.tick(Jobs::step));
    let mut process = churn.start(Until::Stopped).unwrap();
    for _ in 0..100 {
        churn.site.disk.machine.pass(Duration::from_secs(1));
        process.scheduler.step_part("logs").unwrap();
        process.agent.channels().try_for_each(|channel| channel.sync()).unwrap();
        process.scheduler.step_part("out").unwrap();
    }
    assert!(!churn.delivered.lock().lines.is_empty());
}
