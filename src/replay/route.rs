//! Takes one record through the rest of the config, up to the channels.

use std::sync::Arc;

use anyhow::Result;

use super::original::{original_of, printable_detail};
use super::source::{NotSent, Source, batch_of};
use crate::config::{Config, Identity, Invalid, SinkConfig};
use crate::event::Batch;
use crate::interceptor::{Original, RejectedKeys, boundary_id, boundary_in};
use crate::sink::rejected::{Record, Stage};

const NEEDS_EDGE_CONFIG: &str =
    "another agent rejected them; give a mended copy of its config with `--edge-config`";
const EDGE_UNKNOWN: &str = "another agent rejected them, and they came through a third or through \
    release 8b62334; send them again from their origin";
const EDGE_SELECTS: &str = "the selector of the agent that rejected them gives them to only some of \
    its channels; if those lead here, leave the selector out of `--edge-config`";

const EDGE_BRANCHES: &str = "the agent that rejected them has `channel_interceptors`; in \
    `--edge-config`, keep only the channel that leads here";
const EDGE_CHANNEL_GONE: &str = "the `channel_interceptors` of another agent rejected them; in \
    `--edge-config`, keep that channel under the name that it had";

/// The parts of the config that a replay needs.
pub struct Route {
    pub sink: Identity,
    /// The channel that the sink reads.
    pub channel: String,
    /// The sink that sources send to. For a member of a group, this is the group.
    outer_sink: String,
    /// The channel that `outer_sink` reads.
    outer_channel: String,
    /// Each channel, with the name of its first sink.
    channels: Vec<(Identity, String)>,
    sources: Vec<Source>,
    /// The sources of the agent that has sent rejected events here, if its config is given.
    edge_sources: Option<Vec<Source>>,
    /// The keys of this agent, and then those of the edge.
    keys: Vec<Arc<RejectedKeys>>,
}

/// The batches that a replayed record becomes, by destination.
#[derive(Default)]
pub struct Shares {
    /// The batch for the replayed sink itself.
    pub own: Option<Batch>,
    /// The batch for each channel that never had the event.
    pub others: Vec<(String, Batch)>,
    /// The sink whose replay serves the channels that never had the event, if that is another sink.
    pub left_to: Option<String>,
}

impl Route {
    pub fn new(config: &Config, sink: &SinkConfig, edge: Option<&Config>) -> Self {
        let group = config.sinks.iter().find(|other| sink.group.as_ref() == Some(&other.id.name));
        let outer = group.unwrap_or(sink);
        let channels = config.channels.iter().filter_map(|channel| {
            let first = config.sinks.iter().find(|sink| sink.channel == channel.id.name)?;
            Some((channel.id.clone(), first.id.name.clone()))
        });
        let sources_of = |config: &Config| config.sources.iter().map(Source::new).collect();
        let configs = std::iter::once(config).chain(edge);
        Self {
            sink: sink.id.clone(),
            channel: sink.channel.clone(),
            outer_sink: outer.id.name.clone(),
            outer_channel: outer.channel.clone(),
            channels: channels.collect(),
            sources: sources_of(config),
            edge_sources: edge.map(sources_of),
            keys: configs.map(|config| config.rejected_keys.clone()).collect(),
        }
    }

    pub fn find_sink<'c>(config: &'c Config, name: &str) -> Result<&'c SinkConfig, Invalid> {
        config.sinks.iter().find(|sink| sink.id.name == name).ok_or_else(|| {
            let names: Vec<_> = config.sinks.iter().map(|sink| sink.id.name.as_str()).collect();
            let names = names.join(", ");
            Invalid(format!(
                "error: no sink or group {name:?} keeps rejected events; these do: {names}"
            ))
        })
    }

    /// Decides what becomes of a record. The outer error means that an interceptor cannot work at
    /// the moment, which ends the replay.
    pub fn follow(&mut self, record: &Record) -> Result<Result<Shares, NotSent>> {
        let trail = &record.replay;
        if trail.upstream && trail.via.is_none() {
            return Ok(Err(NotSent::Impossible(EDGE_UNKNOWN.to_owned())));
        }
        if trail.upstream && self.edge_sources.is_none() {
            return Ok(Err(NotSent::Impossible(NEEDS_EDGE_CONFIG.to_owned())));
        }
        let keys: Vec<_> = self.keys.iter().map(Arc::as_ref).collect();
        let original = match original_of(record, &keys)? {
            Ok(original) => original,
            Err(why) => return Ok(Err(NotSent::Impossible(why.to_owned()))),
        };
        let name = trail.via.as_ref().or(record.origin.source.as_ref());
        let index = match find_source(&self.sources, name, "the config") {
            Ok(index) => index,
            Err(_) if record.stage == Stage::Sink => {
                return Ok(Ok(Shares::own(batch_of(record, &original))));
            }
            Err(stays) => return Ok(Err(stays)),
        };
        // If a sink or a channel's own step has rejected the event, the selector has chosen already,
        // and the other channels have the event.
        let is_past_selector = !trail.upstream
            && (record.stage == Stage::Sink || boundary_in(&trail.passed).is_some());
        let outcome = if trail.upstream {
            self.through_edge(index, record, original.clone())?
        } else if is_past_selector {
            self.sources[index].towards(&self.outer_channel).resume(record, original.clone())?
        } else {
            self.sources[index].resume(record, original.clone())?
        };
        let mut shares = match outcome {
            Err(stays) => Err(stays),
            Ok(batch) if is_past_selector => self.keep_for_own_channel(index, record, batch),
            Ok(batch) => self.select(index, record, batch)?,
        };
        if let Err(NotSent::Refused { reason, detail }) = &mut shares {
            *detail = printable_detail(record, &original, reason, detail);
        }
        Ok(shares)
    }

    /// Takes a record through the rest of the edge's source, and then through all the interceptors
    /// of this agent's source at `index`.
    fn through_edge(
        &mut self,
        index: usize,
        record: &Record,
        original: Original,
    ) -> Result<Result<Batch, NotSent>> {
        let sources = self.edge_sources.as_deref_mut().unwrap_or_default();
        let edge = match find_source(sources, record.origin.source.as_ref(), "`--edge-config`") {
            Ok(edge_index) => &mut sources[edge_index],
            Err(stays) => return Ok(Err(stays)),
        };
        let channels = edge.channels.clone();
        if let Some(boundary) = boundary_in(&record.replay.passed) {
            let Some(channel) = channels.iter().find(|name| boundary_id(name) == boundary) else {
                return Ok(Err(NotSent::Impossible(EDGE_CHANNEL_GONE.to_owned())));
            };
            return match edge.towards(channel).resume(record, original)? {
                Ok(batch) => self.sources[index].take(record, batch).map(Ok),
                Err(stays) => Ok(Err(stays)),
            };
        }
        let batch = match edge.resume(record, original)? {
            Ok(batch) => batch,
            Err(stays) => return Ok(Err(stays)),
        };
        // Nothing tells which of the edge's channels lead here, so all must get the same.
        let (mut shares, _) = edge.routing.split(&batch, channels.len());
        if channels.len() > 1 && edge.has_branches() {
            return Ok(Err(NotSent::Impossible(EDGE_BRANCHES.to_owned())));
        }
        shares[0] = edge.finish_for(&channels[0], std::mem::take(&mut shares[0]), record)?;
        let is_rejected = |share: &Batch| refuse_rejected(share).is_err();
        let share = match shares.iter().position(is_rejected) {
            Some(position) => shares.swap_remove(position),
            None if shares.iter().all(|share| *share == shares[0]) => shares.swap_remove(0),
            None => return Ok(Err(NotSent::Impossible(EDGE_SELECTS.to_owned()))),
        };
        // An event that is rejected again goes on too, so that this agent's masks see its detail.
        self.sources[index].take(record, share).map(Ok)
    }

    /// Gives the replayed sink a batch that has been through its channel's own steps.
    fn keep_for_own_channel(
        &self,
        index: usize,
        record: &Record,
        batch: Batch,
    ) -> Result<Shares, NotSent> {
        let source = &self.sources[index];
        if boundary_in(&record.replay.passed).is_some() {
            self.check_fed_by(source)?;
        }
        refuse_rejected(&batch)?;
        Ok(Shares::own(batch))
    }

    fn check_fed_by(&self, source: &Source) -> Result<(), NotSent> {
        if source.channels.contains(&self.outer_channel) {
            return Ok(());
        }
        let name = &source.id.name;
        Err(NotSent::Impossible(format!("their source `{name}` no longer feeds this sink")))
    }

    /// Takes a batch that has been through the common steps of the source at `index` through its
    /// selector, and then through the own steps of each channel that is to get it.
    fn select(
        &mut self,
        index: usize,
        record: &Record,
        batch: Batch,
    ) -> Result<Result<Shares, NotSent>> {
        let channel = &self.outer_channel;
        let source = &mut self.sources[index];
        if refuse_rejected(&batch).is_err() {
            // The channel's masks must see the detail that the replay prints.
            let concealed = source.finish_for(channel, batch, record)?;
            return Ok(refuse_rejected(&concealed).map(|()| Shares::default()));
        }
        let mut shares = match self.share_out(&self.sources[index], record, &batch) {
            Ok(shares) => shares,
            Err(stays) => return Ok(Err(stays)),
        };
        let own = shares.own.iter_mut().map(|share| (channel, share));
        let others = shares.others.iter_mut().map(|(channel, share)| (&*channel, share));
        for (channel, share) in own.chain(others) {
            *share = self.sources[index].finish_for(channel, std::mem::take(share), record)?;
            if let Err(stays) = refuse_rejected(share) {
                return Ok(Err(stays));
            }
        }
        shares.own.take_if(|share| share.events == 0);
        shares.others.retain(|(_, share)| share.events > 0);
        Ok(Ok(shares))
    }

    /// Runs the source's selector. Every sink of the channels that got the rejected event has a
    /// copy of it, and replays that copy for itself. The first such sink also serves the channels
    /// that got no copy.
    fn share_out(
        &self,
        source: &Source,
        record: &Record,
        batch: &Batch,
    ) -> Result<Shares, NotSent> {
        let Self { outer_sink, outer_channel, .. } = self;
        // A record lists no channels if its source had no selector, in which case every channel got
        // the event.
        let had_selector = !record.replay.channels.is_empty();
        if !had_selector {
            self.check_fed_by(source)?;
        }
        let got_copy = |id: &Identity| record.replay.channels.iter().any(|name| is_named(id, name));
        let with_copy: Vec<_> = self.channels.iter().filter(|(id, _)| got_copy(id)).collect();
        let sender = with_copy.first().map_or(outer_sink, |(_, first_sink)| first_sink);

        let mut shares = Shares::default();
        let (batches, _) = source.routing.split(batch, source.channels.len());
        for (channel, share) in source.channels.iter().zip(batches) {
            refuse_rejected(&share)?;
            let has_copy = !had_selector || with_copy.iter().any(|(id, _)| id.name == *channel);
            if share.events == 0 {
                continue;
            }
            if channel == outer_channel {
                shares.own = Some(share);
            } else if has_copy {
                // That channel's sinks replay their own copies.
            } else if sender == outer_sink {
                shares.others.push((channel.clone(), share));
            } else {
                shares.left_to = Some(sender.clone());
            }
        }
        Ok(shares)
    }
}

impl Shares {
    fn own(batch: Batch) -> Self {
        Self { own: (batch.events > 0).then_some(batch), ..Self::default() }
    }
}

/// Returns the index of the source with this name. `config` names the file that has the `sources`.
fn find_source(sources: &[Source], name: Option<&String>, config: &str) -> Result<usize, NotSent> {
    let name = name.map_or("", String::as_str);
    sources.iter().position(|source| is_named(&source.id, name)).ok_or_else(|| {
        NotSent::Impossible(format!(
            "their source {name:?} is not in {config}; put it back, or use `renamed_from`"
        ))
    })
}

fn is_named(id: &Identity, name: &str) -> bool {
    (id.name == name) || (id.renamed_from.as_deref() == Some(name))
}

fn refuse_rejected(batch: &Batch) -> Result<(), NotSent> {
    batch.iter().try_for_each(|event| match event.rejected {
        None => Ok(()),
        Some(reason) => {
            Err(NotSent::Refused { reason: reason.to_owned(), detail: event.detail().to_owned() })
        }
    })
}
