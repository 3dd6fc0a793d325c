//! Takes a record's event through the interceptors of its source.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::Result;

use super::entry::{HEADER_SETTERS, steps_to_run};
use super::masked::{ONLY_MASKED, skip_applied_masks};
use crate::channel::totals::{Origin, Stamp};
use crate::config::{Identity, SourceConfig};
use crate::event::{Batch, BatchBuilder, Event, Fact, TIMESTAMP};
use crate::fields::CSV_COLUMNS;
use crate::interceptor::{Branch, Chain, InterceptorOptions, Original, Pass, TryAgain, kind_of};
use crate::sink::rejected::{Record, Stage};
use crate::source::{Decoding, Routing, UNDECODABLE, UNKNOWN_POD};

const STALE_HEADERS: &str = "an interceptor that had set their headers is changed, moved or gone, and \
    the config does not set those headers again; put it back, and add the mend after it";

/// The reason for which a record is not sent, and so stays where it is.
pub enum NotSent {
    Refused { reason: String, detail: String },
    Impossible(String),
}

/// The parts of a source's config that a replay needs.
pub struct Source {
    pub id: Identity,
    pub channels: Vec<String>,
    pub routing: Routing,
    decoding: Option<Decoding>,
    interceptors: Vec<Arc<dyn InterceptorOptions>>,
    /// The channels that have interceptors of their own, by name.
    branches: BTreeMap<String, ChannelSteps>,
    /// The chains built so far, by the indices of the interceptors that they run.
    chains: HashMap<Vec<usize>, Chain>,
}

struct ChannelSteps {
    branch: Branch,
    /// The source with all the steps on the way into the channel.
    whole_way: Source,
    /// The chain is built when it is first needed.
    own_chain: Option<Chain>,
}

impl Source {
    pub fn new(source: &SourceConfig) -> Self {
        let branches = source.branches.iter().map(|(channel, branch)| {
            let whole_way = Self::with_steps(source, &branch.steps);
            (channel.clone(), ChannelSteps { branch: branch.clone(), whole_way, own_chain: None })
        });
        Self { branches: branches.collect(), ..Self::with_steps(source, &source.interceptors) }
    }

    pub fn has_branches(&self) -> bool {
        !self.branches.is_empty()
    }

    /// Returns the source as this channel's events pass it: with the channel's own steps too.
    pub fn towards(&mut self, channel: &str) -> &mut Self {
        if !self.branches.contains_key(channel) {
            return self;
        }
        &mut self.branches.get_mut(channel).expect("it is there").whole_way
    }

    /// Runs the channel's own steps on its share of a record that has been through the common steps.
    pub fn finish_for(&mut self, channel: &str, share: Batch, record: &Record) -> Result<Batch> {
        let Some(steps) = self.branches.get_mut(channel) else { return Ok(share) };
        let chain = match &mut steps.own_chain {
            Some(chain) => chain,
            unbuilt => unbuilt.insert(steps.branch.chain()?),
        };
        let mut pass = Pass { now_ms: record.arrival_ms, ..Pass::default() };
        chain.apply(share, &mut pass).map_err(|TryAgain(cause)| cause)
    }

    fn with_steps(source: &SourceConfig, steps: &[Arc<dyn InterceptorOptions>]) -> Self {
        Self {
            id: source.id.clone(),
            channels: source.channels.clone(),
            routing: source.routing.clone(),
            decoding: source.options.decoding(),
            interceptors: steps.to_vec(),
            branches: BTreeMap::new(),
            chains: HashMap::new(),
        }
    }

    /// Runs the interceptors that the record has not been through. The batch may have events that
    /// are rejected again.
    pub fn resume(
        &mut self,
        record: &Record,
        mut original: Original,
    ) -> Result<Result<Batch, NotSent>> {
        let trail = &record.replay;
        let mut ids = Vec::new();
        for step in &self.interceptors {
            let is_stored =
                trail.passed.iter().chain(&trail.masks).any(|id| id == step.stored_id());
            ids.push(if is_stored { step.stored_id() } else { step.id() });
        }
        let mut steps = match steps_to_run(&record.replay.passed, &ids) {
            Ok(steps) => steps,
            Err(why) => return Ok(Err(NotSent::Impossible(why))),
        };
        let first_step = steps.first().copied().unwrap_or(ids.len());
        let without_stale = self.without_headers_of(&trail.passed[first_step..], &original)?;
        let redactions = match skip_applied_masks(record, &ids, &mut steps) {
            Ok(redactions) => redactions,
            Err(why) => return Ok(Err(NotSent::Impossible(why.to_owned()))),
        };
        if let Err(stays) = self.decode(record, &mut original) {
            return Ok(Err(stays));
        }
        let batch = batch_of(record, &original);
        let hidden_again = self.run(redactions, batch.clone(), record)?;
        let is_unchanged = |event: Event<'_>| {
            (event.body == original.body)
                && event.headers().all(|(name, value)| original.event().header(name) == Some(value))
        };
        if !hidden_again.iter().all(is_unchanged) {
            return Ok(Err(NotSent::Impossible(ONLY_MASKED.to_owned())));
        }
        let outcome = self.run(steps.clone(), batch, record)?;
        // What the event had before a changed step set its headers is not known. So the outcome is
        // exact only if those headers make no difference to it.
        if without_stale.own != original.own {
            let other = self.run(steps, batch_of(record, &without_stale), record)?;
            let is_refused = outcome.iter().any(|event| event.rejected.is_some());
            if !is_refused && !have_same_events(&outcome, &other) {
                return Ok(Err(NotSent::Impossible(STALE_HEADERS.to_owned())));
            }
        }
        Ok(Ok(outcome))
    }

    /// Returns the event without the headers that the steps with these ids may have set.
    fn without_headers_of(&self, ids: &[String], original: &Original) -> Result<Original> {
        let mut rest = original.clone();
        for id in ids.iter().filter(|id| HEADER_SETTERS.contains(&kind_of(id))) {
            let kept = self.interceptors.iter().find(|step| step.id() == id);
            let effect = kept.map(|step| step.build()).transpose()?.map(|step| step.describe());
            for (name, _) in original.own.view().iter() {
                let may_have_set = match &effect {
                    Some(effect) => (effect.sets_header)(name),
                    None => kind_of(id) != "event_time" || name == TIMESTAMP,
                };
                if may_have_set {
                    rest.own.remove(name);
                }
            }
        }
        Ok(rest)
    }

    /// Runs all the interceptors, on a batch that another agent's source has made of the record.
    pub fn take(&mut self, record: &Record, batch: Batch) -> Result<Batch> {
        self.run((0..self.interceptors.len()).collect(), batch, record)
    }

    fn run(&mut self, steps: Vec<usize>, batch: Batch, record: &Record) -> Result<Batch> {
        let chain = match self.chains.entry(steps) {
            Entry::Occupied(built) => built.into_mut(),
            Entry::Vacant(vacant) => {
                let chosen = vacant.key().iter().map(|&step| self.interceptors[step].clone());
                let chain = Chain::new(chosen.collect())?;
                vacant.insert(chain)
            }
        };
        let mut pass = Pass { now_ms: record.arrival_ms, ..Pass::default() };
        let mut batch = chain.apply(batch, &mut pass).map_err(|TryAgain(cause)| cause)?;
        let ids: Vec<_> = self.interceptors.iter().map(|step| step.id()).collect();
        batch.common.set_fact(Fact::Steps, &ids.join(" "));
        Ok(batch)
    }

    /// Decodes again a body that its source could not decode.
    fn decode(&self, record: &Record, original: &mut Original) -> Result<(), NotSent> {
        let impossible =
            |why: &str| NotSent::Impossible(format!("{why}; send them again from their origin"));
        // The line of an unknown pod was read well, and lacks only that pod's headers.
        if record.stage != Stage::Source || record.reason == UNKNOWN_POD {
            return Ok(());
        }
        if original.event().header(CSV_COLUMNS).is_some_and(<[u8]>::is_empty) {
            return Err(impossible("the header row of their file could not be read"));
        }
        let decoding = match self.decoding {
            Some(decoding) if record.reason == UNDECODABLE => decoding,
            _ => return Err(impossible("their source could not read them")),
        };
        let decoding = (decoding.for_line_cut_as(&record.replay.encoding))
            .ok_or_else(|| impossible("their lines were cut by another encoding's line ends"))?;
        original.body = decoding.decode(&original.body).ok_or_else(|| NotSent::Refused {
            reason: UNDECODABLE.to_owned(),
            detail: "it is not valid in the source's `encoding`".to_owned(),
        })?;
        Ok(())
    }
}

/// Returns whether two batches have the same events, apart from the random ids of `uuid`.
fn have_same_events(one: &Batch, other: &Batch) -> bool {
    let has_uuid = |value: &[u8]| {
        value.last_chunk::<36>().is_some_and(|end| uuid::Uuid::try_parse_ascii(end).is_ok())
    };
    let is_same = |(one, other): (Event<'_>, Event<'_>)| {
        let is_shared = |(name, value): (&str, &[u8])| {
            other.header(name).is_some_and(|own| own == value || (has_uuid(own) && has_uuid(value)))
        };
        (one.body == other.body)
            && (one.rejected == other.rejected)
            && (one.headers().count() == other.headers().count())
            && one.headers().all(is_shared)
    };
    (one.events == other.events) && one.iter().zip(other.iter()).all(is_same)
}

/// Rebuilds a record's event as it was before its rejection, as a batch of one.
pub fn batch_of(record: &Record, original: &Original) -> Batch {
    let mut common = original.common.clone();
    common.set_fact(Fact::Host, &record.origin.host);
    common.set_fact(Fact::FirstArrival, &record.arrival_ms.to_string());
    if let Some(source) = record.replay.via.as_ref().or(record.origin.source.as_ref()) {
        common.set_fact(Fact::Source, source);
    }
    // The stamp says whose event this is. The frame that the event goes into completes it.
    let source = record.replay.read_by.as_ref().or(record.origin.source.as_ref());
    let source = source.cloned().unwrap_or_default();
    let host = record.origin.host.clone();
    let origin = Origin { host, source, is_replay: true, ..Origin::default() };
    common.set_fact(Fact::Stamp, &Stamp { origin, ..Stamp::default() }.to_string());
    if let Some(file) = &record.origin.file {
        common.set_fact(Fact::File, file);
    }
    let mut batch = BatchBuilder::default();
    batch.push(original.event());
    batch.finish(common)
}
