//! Takes one line through the interceptors, the selector and the sinks, with the agent's own code.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::report::{Outcome, Report, SinkReport, alone};
use super::rows::SampleTables;
use crate::admin::shown::{ShownEvent, ShownRejection};
use crate::base::clock::{Clock, SystemClock};
use crate::config::{Config, SinkConfig, SourceConfig};
use crate::event::{Batch, Event, HeaderBuf};
use crate::interceptor::{Chain, InterceptorOptions, Pass, TryAgain, kind_of};
use crate::source::sample::SampleLine;

const SELECTOR: &str = "selector";

pub struct Trial<'a> {
    config: &'a Config,
    source: &'a SourceConfig,
    /// For each interceptor, its name and the chain that ends with it. Running them all shows which
    /// interceptor dropped or rejected a line.
    chains: Vec<(String, Chain)>,
    /// The same for the own interceptors of each channel that has any, by the channel's name.
    channel_chains: BTreeMap<&'a str, Vec<(String, Chain)>>,
    headers: HeaderBuf,
    now_ms: i64,
}

/// What a list of interceptors has made of a batch.
struct Intercepted<'s> {
    /// The batch after the last step, or else before the step that has dropped it.
    batch: Batch,
    dropped_by: Option<&'s String>,
    /// The first step after which some event was rejected.
    rejected_by: Option<&'s String>,
}

/// Builds a chain up to each of the `steps` from the index `first` on. Each name ends in `suffix`.
fn chains_of(
    steps: &[Arc<dyn InterceptorOptions>],
    first: usize,
    suffix: &str,
) -> Result<Vec<(String, Chain)>> {
    let mut chains = Vec::new();
    for (index, interceptor) in steps.iter().enumerate().skip(first) {
        let number = index - first + 1;
        let step = format!("interceptor {number} ({}){suffix}", kind_of(interceptor.id()));
        let chain = Chain::from_step(steps[..=index].to_vec(), first);
        chains.push((step.clone(), chain.context(step)?));
    }
    Ok(chains)
}

impl<'a> Trial<'a> {
    /// Prepares the source's interceptors. Every event of the sample gets `headers`.
    pub fn new(config: &'a Config, source: &'a SourceConfig, headers: HeaderBuf) -> Result<Self> {
        let chains = chains_of(&source.interceptors, 0, "")?;
        let mut channel_chains = BTreeMap::new();
        for (channel, branch) in &source.branches {
            let suffix = format!(" of channel {channel}");
            let chains = chains_of(&branch.steps, branch.first_own, &suffix)?;
            channel_chains.insert(channel.as_str(), chains);
        }
        Ok(Self { config, source, chains, channel_chains, headers, now_ms: SystemClock.wall_ms() })
    }

    fn intercept<'s>(
        &self,
        chains: &'s [(String, Chain)],
        taken: &Batch,
    ) -> Result<Intercepted<'s>> {
        let mut outcome = Intercepted { batch: taken.clone(), dropped_by: None, rejected_by: None };
        for (step, chain) in chains {
            let mut pass = Pass { now_ms: self.now_ms, ..Pass::default() };
            let after = chain.apply(taken.clone(), &mut pass);
            let after = after.map_err(|TryAgain(cause)| cause.context(step.clone()))?;
            if after.events == 0 {
                outcome.dropped_by = Some(step);
                break;
            }
            if has_rejected(&after) {
                outcome.rejected_by.get_or_insert(step);
            }
            outcome.batch = after;
        }
        Ok(outcome)
    }

    /// Returns one report for each event that the line becomes, or one report that says why it
    /// becomes none. The reports lack their rows, which `tables` makes.
    pub fn follow(&self, line: u64, read: SampleLine) -> Result<Vec<Report>> {
        let source_step = format!("source {}", self.source.id.name);
        let mut taken = match read {
            SampleLine::Event(batch) => batch,
            SampleLine::Skipped => return Ok(vec![Report::filtered(line, source_step, None)]),
            SampleLine::Refused(why) => {
                let reason = why.reason().to_owned();
                let detail = why.explanation().to_owned();
                let mut report = Report::new(line, None);
                report.reject(source_step, ShownRejection { reason, detail });
                return Ok(vec![report]);
            }
        };
        self.headers.view().iter().for_each(|(name, value)| taken.common.set(name, value));

        let Intercepted { batch, dropped_by, rejected_by } =
            self.intercept(&self.chains, &taken)?;
        if let Some(step) = dropped_by {
            let event = batch.iter().next().map(|event| ShownEvent::from(&event));
            return Ok(vec![Report::filtered(line, step.clone(), event)]);
        }
        let rejected_by = if has_rejected(&taken) { Some(&source_step) } else { rejected_by };

        let mut reports = Vec::new();
        for event in batch.iter() {
            let mut report = Report::new(line, Some(ShownEvent::from(&event)));
            if let (Some(step), Some(rejection)) = (rejected_by, ShownRejection::of(&event)) {
                report.reject(step.clone(), rejection);
            }
            self.route(&alone(&event), &mut report)?;
            reports.push(report);
        }
        Ok(reports)
    }

    /// Returns the tables that the sinks would make of all the reported events.
    pub fn tables(&self, reports: &[Report]) -> Result<SampleTables> {
        SampleTables::infer(&self.config.sinks, reports, self.now_ms)
    }

    /// Adds to `report` the channels that the event in `alone` goes to, and what their sinks do
    /// with it.
    fn route(&self, alone: &Batch, report: &mut Report) -> Result<()> {
        let channels = &self.source.channels;
        let (shares, _) = self.source.routing.split(alone, channels.len());
        let mut first_dropped_by = None;
        for (channel, share) in channels.iter().zip(&shares) {
            let Some(event) = share.iter().next() else { continue };
            if let Some(rejection) = ShownRejection::of(&event) {
                report.reject(SELECTOR.to_owned(), rejection);
            }
            let chains = self.channel_chains.get(channel.as_str()).map_or(&[][..], Vec::as_slice);
            let Intercepted { batch, dropped_by, rejected_by } = self.intercept(chains, share)?;
            if dropped_by.is_some() {
                first_dropped_by = first_dropped_by.or(dropped_by);
                continue;
            }
            report.channels.push(channel.clone());
            for event in batch.iter() {
                if let (Some(step), Some(rejection)) = (rejected_by, ShownRejection::of(&event)) {
                    report.reject(step.clone(), rejection);
                }
                self.preview_sinks(channel, &event, report)?;
            }
        }
        if report.channels.is_empty() {
            report.outcome = Outcome::Filtered;
            report.step = Some(first_dropped_by.map_or(SELECTOR, String::as_str).to_owned());
            report.rejected = None;
        }
        Ok(())
    }

    /// Adds to `report` what each of the channel's sinks does with the event.
    fn preview_sinks(&self, channel: &str, event: &Event<'_>, report: &mut Report) -> Result<()> {
        for sink in self.sinks_behind(channel) {
            let step = format!("sink {}", sink.id.name);
            let preview = sink.options.preview(event, self.now_ms).context(step.clone())?;
            let mut outcome = SinkReport::new(sink, preview, event);
            if self.channel_chains.contains_key(channel) {
                outcome.show_body_of(event);
            }
            if let Some(rejection) = &outcome.rejected {
                report.reject(step, rejection.clone());
            }
            report.sinks.push(outcome);
        }
        Ok(())
    }

    /// Returns the channel's sinks and groups. Each group is followed by its members that have a
    /// buffer.
    fn sinks_behind(&self, channel: &str) -> Vec<&'a SinkConfig> {
        let all = &self.config.sinks;
        let mut found = Vec::new();
        for sink in all.iter().filter(|sink| sink.channel == channel) {
            found.push(sink);
            found.extend(all.iter().filter(|other| other.group.as_ref() == Some(&sink.id.name)));
        }
        found
    }
}

fn has_rejected(batch: &Batch) -> bool {
    batch.iter().any(|event| event.rejected.is_some())
}
