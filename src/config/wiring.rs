//! Reads the sources, channels and sinks, and checks that they fit together.

use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::parts::{ChannelConfig, Identity, SinkConfig, SourceConfig, check_capacity, check_name};
use super::{groups, headers, loops, steps};
use crate::interceptor::RejectedKeys;
use crate::options::{Definition, Options, Problem, Section, Size};
use crate::{interceptor, sink, source};

type Tables<'a> = Vec<(String, Section<'a>)>;
/// The tables of a config's parts, each with its name.
pub struct PartTables<'a> {
    pub sources: Tables<'a>,
    pub channels: Tables<'a>,
    pub sinks: Tables<'a>,
    pub sink_groups: Tables<'a>,
}

#[derive(Default)]
pub struct Parts {
    pub sources: Vec<SourceConfig>,
    pub channels: Vec<ChannelConfig>,
    pub sinks: Vec<SinkConfig>,
}

/// The keys of a source that a reload can change without restarting the source.
const WIRING_KEYS: &[&str] = &[
    "renamed_from",
    "channels",
    "optional_channels",
    "selector",
    "interceptors",
    "channel_interceptors",
];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChannelOptions {
    /// The most disk space that the channel takes.
    #[serde(default = "default_capacity")]
    capacity: Size,
}

fn default_capacity() -> Size {
    Size(10 << 30)
}

impl Options for ChannelOptions {
    type Resolved = Self;

    fn resolve(self, section: &Section<'_>) -> Result<Self, Problem> {
        check_capacity(section, "capacity", self.capacity)?;
        Ok(self)
    }
}

pub fn read(
    root: &Section<'_>,
    tables: PartTables<'_>,
    rejected_keys: &Arc<RejectedKeys>,
    data_dir: &Path,
) -> Result<Parts, Problem> {
    let PartTables { mut sources, mut channels, mut sinks, sink_groups } = tables;
    let mut parts = Parts::default();
    for (id, (_, section)) in identities(&mut channels)?.into_iter().zip(&channels) {
        parts
            .channels
            .push(ChannelConfig { id, capacity: section.parse::<ChannelOptions>()?.capacity.0 });
    }
    let known: Vec<_> = channels.iter().map(|(name, _)| name.as_str()).collect();
    let check_channel = |section: &Section<'_>, key: &str, name: &String| {
        if known.contains(&name.as_str()) {
            Ok(())
        } else if known.is_empty() {
            Err(section.problem(key, format!("there is no such channel; add [channels.{name}]")))
        } else {
            Err(section.unknown(key, "channel", name, &known))
        }
    };

    for (id, (_, section)) in identities(&mut sources)?.into_iter().zip(&mut sources) {
        let (channels, routing) = section.take_some::<source::RoutingOptions>()?;
        channels.iter().try_for_each(|name| check_channel(section, "channels", name))?;
        let steps = steps::read(section, &channels, &routing)?;
        let mut options = section.parse_kind(source::KINDS)?;
        let mut definition = section.definition(WIRING_KEYS)?;
        imply_multiline(&steps.tables, &mut *options, &mut definition)?;
        if let Some(input) = options.exclusive_input()
            && let Some(other) = parts
                .sources
                .iter()
                .find(|other| other.options.exclusive_input().as_ref() == Some(&input))
        {
            let message = format!(
                "source `{}` also takes the {input}; use one source with several channels",
                other.id.name
            );
            return Err(section.problem("", message));
        }
        if let Some(file) = options.exclusive_output()
            && parts.sources.iter().any(|other| other.options.exclusive_output() == Some(file))
        {
            let message = format!("another source writes {file:?}; give each a file of its own");
            return Err(section.problem("", message));
        }
        parts.sources.push(SourceConfig {
            id,
            channels,
            routing,
            interceptors: steps.common,
            branches: steps.branches,
            rejected_keys: rejected_keys.clone(),
            options,
            definition,
        });
    }

    for (id, (_, section)) in identities(&mut sinks)?.into_iter().zip(&mut sinks) {
        let channel = section.require("channel")?;
        check_channel(section, "channel", &channel)?;
        let mut options = section.parse_kind(sink::KINDS)?;
        options.set_rejected_keys(rejected_keys.clone());
        options.set_rejected_folder(&sink::stream::rejected_folder(data_dir, &id.name));
        let mut definition = section.definition(&["renamed_from"])?;
        // A reload must restart the sink when the key changes, or it would go on with the old key.
        if let Some(key) = rejected_keys.fingerprint() {
            definition.tables.push(toml::Table::from_iter([("rejected_key".into(), key.into())]));
        }
        parts.sinks.push(SinkConfig { id, channel, options, definition, group: None });
    }
    loops::refuse(&parts.sources, &parts.sinks, &sinks)?;
    headers::warn_of_unset(&parts.sources, &sources, &parts.sinks, &sinks);
    groups::form(sink_groups, &mut parts.channels, &mut parts.sinks)?;

    for (name, section) in &channels {
        if !parts.sinks.iter().any(|sink| sink.channel == *name) {
            let message = format!(
                "no sink reads channel `{name}`, so it would fill; add one with channel = {name:?}"
            );
            return Err(section.problem("", message));
        }
    }
    if channels.is_empty() {
        return Err(root.problem(
            "",
            "the config has no parts; add [sources.NAME], [channels.NAME] and [sinks.NAME]",
        ));
    }
    Ok(parts)
}

/// Has a source join lines as the Java layouts among its interceptors' `steps` imply, unless the
/// source has a rule of its own.
fn imply_multiline(
    steps: &[Section<'_>],
    options: &mut dyn source::SourceOptions,
    definition: &mut Definition,
) -> Result<(), Problem> {
    let mut starts = Vec::new();
    for step in steps {
        starts.extend(interceptor::implied_event_start(step)?.map(|start| format!("(?:{start})")));
    }
    let Some(rules) = options.line_rules_mut() else { return Ok(()) };
    if starts.is_empty() {
        return Ok(());
    }
    let start = starts.join("|");
    if rules.imply_multiline(start.parse().map_err(|why| steps[0].problem("pattern", why))?) {
        // A reload must restart the source when this rule changes, though only an interceptor has.
        definition.tables.push(toml::Table::from_iter([("multiline".into(), start.into())]));
    }
    Ok(())
}

/// Reads each table's name and `renamed_from`, and checks that no name is used twice.
fn identities(tables: &mut Tables<'_>) -> Result<Vec<Identity>, Problem> {
    let mut used: Vec<_> = tables.iter().map(|(name, _)| name.clone()).collect();
    let mut identities = Vec::new();
    for (name, section) in tables {
        check_name(section, "", name)?;
        let renamed_from: Option<String> = section.take("renamed_from")?;
        if let Some(old) = &renamed_from {
            check_name(section, "renamed_from", old)?;
            if used.contains(old) {
                return Err(
                    section.problem("renamed_from", format!("the name `{old}` is still in use"))
                );
            }
            used.push(old.clone());
        }
        identities.push(Identity { name: name.clone(), renamed_from });
    }
    Ok(identities)
}
