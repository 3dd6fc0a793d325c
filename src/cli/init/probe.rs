//! Runs a candidate for a source's keys and interceptors on the samples, with the agent's own code.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;

use super::block::Block;
use super::sample::Sample;
use crate::admin::shown::ShownEvent;
use crate::base::clock::{Clock, SystemClock};
use crate::config::{Config, SourceConfig};
use crate::interceptor::{Chain, Pass, TryAgain};
use crate::source::sample::SampleLine;

/// The number of events that are looked at. They are spread evenly over the samples.
const EVENTS_MAX: usize = 1000;
/// The number of lines at the start of a sample that are enough to rule a format out.
const GLANCE_LINES: usize = 200;

/// The configs of the candidates that have been tried, by their text. Each file of a folder tries
/// the same candidates, whose patterns are slow to compile.
#[derive(Default)]
pub struct Candidates(RefCell<HashMap<String, Config>>);

/// Tries candidates on the samples of one table.
#[derive(Clone, Copy)]
pub struct Probe<'a> {
    pub samples: &'a [&'a Sample],
    pub candidates: &'a Candidates,
}

/// What a candidate has made of the samples.
#[derive(Default)]
pub struct Probed {
    pub accepted: Vec<ShownEvent>,
    pub rejected: usize,
}

impl Probe<'_> {
    /// Runs a candidate on the first lines of each sample.
    pub fn glance(&self, source: &Block, steps: &[Block]) -> Result<Probed> {
        self.run(source, steps, GLANCE_LINES)
    }

    /// Runs a candidate on events from all parts of the samples.
    pub fn read(&self, source: &Block, steps: &[Block]) -> Result<Probed> {
        self.run(source, steps, usize::MAX)
    }

    fn run(&self, source: &Block, steps: &[Block], lines_max: usize) -> Result<Probed> {
        let mut text = format!(
            "[channels.c]\n[sinks.s]\ntype = 'null'\nchannel = 'c'\n\
             [sources.s]\ntype = 'taildir'\npaths = '*.log'\nchannels = 'c'\n{source}"
        );
        for step in steps {
            text += &format!("[[sources.s.interceptors]]\n{step}");
        }
        let mut configs = self.candidates.0.borrow_mut();
        if !configs.contains_key(&text) {
            configs.insert(text.clone(), Config::parse(&text, Path::new("/candidate.toml"))?);
        }
        let source = &configs[&text].sources[0];
        let chain = Chain::new(source.interceptors.clone())?;
        let mut pass = Pass { now_ms: SystemClock.wall_ms(), ..Pass::default() };
        let mut probed = Probed::default();
        for sample in self.samples {
            let last_end = sample.text.match_indices('\n').nth(lines_max - 1);
            let len = last_end.map_or(sample.text.len(), |(at, _)| at + 1);
            let mut lines = lines_of(source, &sample.text.as_bytes()[..len], sample)?;
            if sample.is_cut || len < sample.text.len() {
                drop_cut_event(&mut lines);
            }
            for (_, line) in spread(lines, self.samples.len()) {
                let SampleLine::Event(batch) = line else {
                    probed.rejected += 1;
                    continue;
                };
                for event in chain.apply(batch, &mut pass).map_err(|TryAgain(why)| why)?.iter() {
                    match event.rejected {
                        Some(_) => probed.rejected += 1,
                        None => probed.accepted.push(ShownEvent::from(&event)),
                    }
                }
            }
        }
        Ok(probed)
    }
}

impl Probed {
    /// Returns whether at least this share of the events was accepted, and at least one.
    pub fn fits(&self, percent: usize) -> bool {
        is_share(self.accepted.len(), self.accepted.len() + self.rejected, percent)
    }

    pub fn bodies(&self) -> impl Iterator<Item = &str> {
        self.accepted.iter().map(|event| event.body.as_str())
    }
}

/// Returns whether `part` is above zero and at least `percent` of `whole`.
pub fn is_share(part: usize, whole: usize, percent: usize) -> bool {
    part > 0 && part * 100 >= whole * percent
}

/// Cuts `text` as the source does, and returns what it does not skip, by the number of its line.
pub fn lines_of(
    source: &SourceConfig,
    text: &[u8],
    sample: &Sample,
) -> Result<Vec<(u64, SampleLine)>> {
    let lines = source.options.read_sample(text, &sample.path)?.into_iter();
    Ok(lines.filter(|(_, line)| !matches!(line, SampleLine::Skipped)).collect())
}

/// Drops the last event of a text that stops before its file's end, unless no other is left.
pub fn drop_cut_event(lines: &mut Vec<(u64, SampleLine)>) {
    if lines.len() > 1 {
        lines.pop();
    }
}

/// Picks one sample's share of the events to look at, in their order.
pub fn spread<T>(events: Vec<T>, sample_count: usize) -> impl Iterator<Item = T> {
    let step = events.len().div_ceil(EVENTS_MAX.div_ceil(sample_count));
    events.into_iter().step_by(step.max(1))
}
