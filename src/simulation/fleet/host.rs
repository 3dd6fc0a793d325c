//! One machine of the fleet, and the config that its role gives its agent.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::feed::Feed;
use super::layout::{Disks, Role, Sabotage};
use super::network::{Network, SimRoute};
use super::server::Server;
use crate::agent::Until;
use crate::audit::Lake;
use crate::config::Config;
use crate::simulation::line::ReadHeaders;
use crate::simulation::process::{ObjectPart, Process, SteppedSink, SteppedSource, parse};
use crate::simulation::site::Site;
use crate::simulation::{Shared, pick};
use crate::sink::group::{GroupOptions, SinkGroup, buffered};
use crate::sink::ledger::SinkState;
use crate::sink::object::ObjectSinkOptions;
use crate::sink::route::Routed;
use crate::sink::stream::Range;
use crate::sink::{SinkOptions, stream};
use crate::source::SourceOptions;
use crate::source::avro::{KnownSenders, NOTE};
use crate::source::outlet::Driver;

/// All of a machine that outlasts its agent's lives.
pub struct Host {
    pub index: usize,
    pub role: Role,
    pub site: Site,
    /// The log that an edge's agent ships.
    pub lines: Shared<Vec<String>>,
    pub network: Shared<Network>,
    pub sabotage: Sabotage,
    pub disks: Disks,
}

impl Host {
    /// Loads the config as the daemon does, and then gives it stepped options, the simulated network
    /// and the simulated cloud.
    pub fn config(&self) -> Config {
        let mut config = Config::parse(&self.config_text(), Path::new("/agent.toml")).unwrap();
        config.sources[0].options = self.source();
        if self.role.is_edge {
            config.sources[0].interceptors.push(Arc::new(ReadHeaders));
        }
        if self.role.targets.is_empty() {
            for (lane, sink) in config.sinks.iter_mut().enumerate() {
                sink.options = self.object_sink(lane);
            }
            return config;
        }
        let route = |target: usize| SimRoute {
            network: self.network.clone(),
            machine: self.site.disk.machine.clone(),
            ends: (self.index, target),
        };
        let Some(group_keys) = &self.role.group_keys else {
            config.sinks[0].options = self.streaming_sink(route(self.role.targets[0]));
            return config;
        };
        let mut group =
            SinkGroup { options: parse::<GroupOptions>(group_keys), members: Vec::new() };
        for (number, &target) in self.role.targets.iter().enumerate() {
            group.members.push((format!("m{number}"), Box::new(route(target))));
        }
        if self.role.has_buffer {
            let (on_buffer, member) = buffered(self.object_sink(0));
            config.sinks[0].options = on_buffer;
            group.members.push(("lake".to_owned(), member));
        }
        config.sinks.last_mut().unwrap().options = self.streaming_sink(group);
        config
    }

    /// Starts the agent with capacities so small that a short run fills its channels, unless it
    /// must have room to keep all that it sends.
    pub fn start(&self, config: &mut Config) -> Result<Process> {
        let needs_room = self.disks == Disks::Lost && !self.role.targets.is_empty();
        for channel in &mut config.channels {
            channel.capacity =
                if needs_room { 256 << 10 } else { pick(&[6 << 10, 16 << 10, 64 << 10]) };
        }
        Process::start(&self.site, config, Until::Stopped)
    }

    /// Returns lane 0 of the machine's objects as `auditor` sees them, if it writes any.
    pub fn lake(&self, auditor: &Site) -> Option<Lake> {
        let sink = match &self.role {
            role if role.has_buffer => "lake",
            role if role.targets.is_empty() => "a",
            _ => return None,
        };
        parse::<ObjectSinkOptions>(&self.object_keys(0))
            .lake_in(sink, auditor.store_opener(0).into())
    }

    fn config_text(&self) -> String {
        let role = &self.role;
        let channels = if role.has_twin_channel { &["a", "b"][..] } else { &["a"] };
        let source = if role.is_edge { "type = 'seq'" } else { "type = 'avro'\nlisten = 0" };
        let mut text = format!("[sources.in]\n{source}\nchannels = {channels:?}\n");
        let object_sink = |name: &str, lane: usize| {
            let keys = self.object_keys(lane);
            format!(
                "[sinks.{name}]\ntype = 'object_store'\nchannel = '{}'\n{keys}\n",
                channels[lane]
            )
        };
        for (lane, name) in channels.iter().enumerate() {
            text += &format!("[channels.{name}]\n");
            if role.targets.is_empty() {
                text += &object_sink(name, lane);
            }
        }
        let mut members = Vec::new();
        for number in 0..role.targets.len() {
            // The address is never used, since a `SimRoute` takes this sink's place.
            text += &format!(
                "[sinks.m{number}]\ntype = 'avro'\nchannel = 'a'\naddress = '127.0.0.1:1'\n"
            );
            members.push(format!("m{number}"));
        }
        if role.has_buffer {
            text += &object_sink("lake", 0);
            members.push("lake".to_owned());
        }
        if let Some(keys) = &role.group_keys {
            text += &format!("[sink_groups.out]\nsinks = {members:?}\n{keys}\n");
        }
        text
    }

    /// Returns the keys of an object sink. Lane 0 of the cloud has each line once over all machines,
    /// and a machine's lane 1 is a copy of its lane 0.
    fn object_keys(&self, lane: usize) -> String {
        let index = self.index;
        let Role { grace_ms, writers, .. } = &self.role;
        let is_shared = lane == 0 && !writers.is_empty();
        let folder = if is_shared { "all".to_owned() } else { index.to_string() };
        let mut keys = format!(
            "url = 's3://cloud/{lane}/{folder}'\nfile_prefix = 'part-{index}'\npath = '%s'\n\
             round = '10s'\nroll = {{ count = 20, interval = '3s' }}\nsuccess.grace = '{grace_ms}ms'\n\
             audit = true"
        );
        if is_shared && self.sabotage != Sabotage::WritersUnlisted {
            let writers = Vec::from_iter(writers.iter().map(usize::to_string));
            keys += &format!("\nsuccess.writer = '{index}'\nsuccess.writers = {writers:?}");
        }
        keys
    }

    fn source(&self) -> Box<dyn SourceOptions> {
        if self.role.is_edge {
            let lines = self.lines.clone();
            return SteppedSource::new(move |_, outlet| {
                Ok(Driver::new(Feed::new(lines.clone(), outlet.clone()), outlet))
            });
        }
        let Self { index, sabotage, .. } = *self;
        let machine = self.site.disk.machine.clone();
        let network = self.network.clone();
        SteppedSource::new(move |_, outlet| {
            if matches!(sabotage, Sabotage::NoCursorCheck | Sabotage::SendersForgotten) {
                // A sender has two cursors: its stream offset, and a note that it exists.
                let keeps_notes = sabotage == Sabotage::NoCursorCheck;
                for channel in &outlet.channels {
                    channel.edit_cursors(|cursors| {
                        for own in cursors.values_mut() {
                            own.retain(|key, _| key.starts_with(NOTE) == keeps_notes);
                        }
                    })?;
                }
            }
            Ok(Server::new(KnownSenders::open(outlet), index, machine.clone(), network.clone()))
        })
    }

    fn object_sink(&self, lane: usize) -> Box<dyn SinkOptions> {
        let site = self.site.clone();
        let options = parse::<ObjectSinkOptions>(&self.object_keys(lane));
        SteppedSink::new(options, move |options, context, inlet| {
            ObjectPart::open(options, &site, context, inlet)
        })
    }

    fn streaming_sink(&self, options: impl Routed + 'static) -> Box<dyn SinkOptions> {
        let forgets_grants = self.sabotage == Sabotage::NoGrant && self.role.group_keys.is_some();
        let keeps_nothing = self.sabotage == Sabotage::NothingKept;
        SteppedSink::new(options, move |options, context, mut inlet| {
            if keeps_nothing {
                stream::Unpublished::discard(&mut inlet.ledger)?;
            }
            if forgets_grants {
                let mut grants = inlet.ledger.state().grants().clone();
                grants.open = None;
                grants.ranges.iter_mut().for_each(Range::free);
                inlet.ledger.record(grants)?;
            }
            let routes = options.routes(context)?;
            Ok(stream::Driver::new(routes, options.rejected_format(), context.clone(), inlet))
        })
    }
}
