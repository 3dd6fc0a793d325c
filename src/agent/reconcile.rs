//! Fits the state on disk to the config: follows renames, and refuses to orphan anything.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::data_dir::{DataDir, Inventory};
use crate::channel::{Channel, Cursors};
use crate::config::{Config, Identity, Invalid};
use crate::sink::Ledger;

pub struct Opened {
    pub channels: BTreeMap<String, Arc<Channel>>,
    /// By sink.
    pub ledgers: BTreeMap<String, Ledger>,
}

pub fn open(data: &DataDir, config: &Config) -> Result<Opened> {
    let renames = follow_renames(data, config).context("cannot rename a part's state")?;
    let (mut orphans, mut unused) = (Vec::new(), Vec::new());
    for name in data.channels()? {
        orphans.extend(find_orphans(config, &name, &data.inventory(&name)?));
        if !config.channels.iter().any(|channel| channel.id.name == name) {
            unused.push(data.channel_folder(&name));
        }
    }
    if !orphans.is_empty() {
        // The config before this one must still be able to start.
        for (from, to) in renames.iter().rev() {
            data.rename(to, from).context("cannot undo a rename")?;
        }
        let list = orphans.join("\n");
        return Err(Invalid(format!(
            "error: this config would orphan state in {:?}:\n{list}",
            data.root
        ))
        .into());
    }
    for folder in unused {
        data.remove(&folder).with_context(|| format!("cannot remove the drained {folder:?}"))?;
    }

    let mut opened = Opened { channels: BTreeMap::new(), ledgers: BTreeMap::new() };
    for wanted in &config.channels {
        let name = &wanted.id.name;
        let sinks: Vec<_> = sinks_of(config, name).map(|id| id.name.as_str()).collect();
        let open = || {
            let (channel, ledgers) = data.open(name, wanted.capacity, &sinks)?;
            let mut cursors = channel.with_cursors(Cursors::clone);
            if rename_sources(config, name, &mut cursors) {
                channel.edit_cursors(|stored| *stored = cursors)?;
            }
            std::io::Result::Ok((channel, ledgers))
        };
        let (channel, ledgers) =
            open().with_context(|| format!("cannot open {:?}", data.channel_folder(name)))?;
        opened.channels.insert(name.clone(), channel);
        opened.ledgers.extend(sinks.into_iter().map(str::to_owned).zip(ledgers));
    }
    Ok(opened)
}

fn sinks_of<'c>(config: &'c Config, channel: &str) -> impl Iterator<Item = &'c Identity> {
    config.sinks.iter().filter(move |sink| sink.channel == channel).map(|sink| &sink.id)
}

fn sources_of<'c>(config: &'c Config, channel: &str) -> impl Iterator<Item = &'c Identity> {
    let feeding = config
        .sources
        .iter()
        .filter(move |source| source.channels.iter().any(|name| name == channel));
    feeding.map(|source| &source.id)
}

/// Gives the renames that it made, in order.
fn follow_renames(data: &DataDir, config: &Config) -> std::io::Result<Vec<(PathBuf, PathBuf)>> {
    let mut made = Vec::new();
    let mut rename = |from: PathBuf, to: PathBuf| {
        data.rename(&from, &to).map(|is_made| made.extend(is_made.then_some((from, to))))
    };
    for Identity { name: channel, renamed_from } in
        config.channels.iter().map(|channel| &channel.id)
    {
        if let Some(old) = renamed_from {
            rename(data.channel_folder(old), data.channel_folder(channel))?;
        }
        for Identity { name, renamed_from } in sinks_of(config, channel) {
            if let Some(old) = renamed_from {
                rename(data.sink_folder(channel, old), data.sink_folder(channel, name))?;
            }
        }
    }
    Ok(made)
}

/// True if it changed anything.
fn rename_sources(config: &Config, channel: &str, cursors: &mut Cursors) -> bool {
    let mut has_changed = false;
    for Identity { name, renamed_from } in sources_of(config, channel) {
        if !cursors.contains_key(name)
            && let Some(moved) = renamed_from.as_ref().and_then(|old| cursors.remove(old))
        {
            cursors.insert(name.clone(), moved);
            has_changed = true;
        }
    }
    has_changed
}

fn find_orphans(config: &Config, channel: &str, found: &Inventory) -> Vec<String> {
    let mut cursors = found.survey.cursors.clone();
    rename_sources(config, channel, &mut cursors);
    let mut orphans = Vec::new();
    for (source, inputs) in &cursors {
        if !sources_of(config, channel).any(|id| id.name == *source) {
            orphans.push(("source", source, format!("has its place in {} inputs", inputs.len())));
        }
    }
    for (sink, ledger) in &found.ledgers {
        let end = found.survey.end;
        let events = ledger.state.as_ref().map_or(end.event, |state| state.undelivered(end));
        if events > 0 && !sinks_of(config, channel).any(|id| id.name == *sink) {
            orphans.push(("sink", sink, format!("has up to {events} undelivered events")));
        }
    }
    let is_configured = config.channels.iter().any(|wanted| wanted.id.name == channel);
    let explain = |(role, name, what): (&str, &String, String)| {
        let (renamed, old, flag) = match is_configured {
            true => (role, name.as_str(), format!(" --{role} {name}")),
            false => ("channel", channel, String::new()),
        };
        format!(
            "- {role} `{name}` {what} in channel `{channel}`. Put the {renamed} back, \
             or give its successor renamed_from = {old:?}, \
             or drop that state with `spoolway channel discard {channel}{flag}`."
        )
    };
    orphans.into_iter().map(explain).collect()
}
