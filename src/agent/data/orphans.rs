//! Finds the state that a config would leave without an owner, so that the config is refused.

use std::path::Path;

use crate::channel::Cursors;
use crate::config::{Config, Identity, Invalid};
use crate::source::outlet::count_inputs;

pub struct Orphans<'c> {
    config: &'c Config,
    /// A message for each orphan, with the remedies.
    found: Vec<String>,
}

impl<'c> Orphans<'c> {
    pub fn new(config: &'c Config) -> Self {
        Self { config, found: Vec::new() }
    }

    /// Returns true if the owner of cursors is a source. The names of other owners, such as a replay
    /// or a sink group, begin with a dot.
    pub fn is_source(owner: &str) -> bool {
        !owner.starts_with('.')
    }

    /// Notes each source that has cursors in `channel` and is not in the config, or cannot use
    /// them. The cursors must have been through [`rename_sources`].
    pub fn check_cursors(&mut self, channel: &str, cursors: &Cursors) {
        for (source, stored) in cursors.iter().filter(|(owner, _)| Self::is_source(owner)) {
            let inputs = count_inputs(stored);
            let wanted = self.config.sources.iter().find(|wanted| wanted.id.name == *source);
            if let Some(wanted) = wanted.filter(|wanted| !wanted.options.can_resume_from(stored)) {
                let old = wanted.id.renamed_from.as_ref().unwrap_or(source);
                self.found.push(format!(
                    "- source `{source}` cannot take over the state of another type of source in \
                     channel `{channel}`. Put the `type` back, or drop that state with \
                     `spoolway channel discard {channel} --source {old}`, and so read the files \
                     from their start."
                ));
            } else if inputs > 0 && wanted.is_none() {
                let what = format!("source `{source}` has its place in {inputs} inputs");
                self.found.push(format!(
                    "- {what} in channel `{channel}`. Put the source back, \
                     or give its successor renamed_from = {source:?}, \
                     or drop that state with `spoolway channel discard {channel} --source {source}`."
                ));
            }
        }
    }

    /// Notes a source that leaves `channel` while a crash has left its channels at different
    /// positions.
    pub fn add_gap(&mut self, source: &str, channel: &str) {
        self.found.push(format!(
            "- source `{source}` was stopped when only some of its channels had its last events, \
             so it cannot leave channel `{channel}` yet. Run the earlier config until it has \
             caught up, or give the channel's successor renamed_from = {channel:?}, \
             or drop that state with `spoolway channel discard {channel} --source {source}`."
        ));
    }

    pub fn add_markers(&mut self, sink: &str, channel: &str, pending: usize) {
        self.add(sink, channel, &format!("has {pending} markers or announcements still to make"));
    }

    pub fn add_sink(&mut self, sink: &str, channel: &str, events: u64) {
        self.add(sink, channel, &format!("has up to {events} undelivered events"));
    }

    pub fn refuse_any(self, data_dir: &Path) -> Result<(), Invalid> {
        if self.found.is_empty() {
            return Ok(());
        }
        let list = self.found.join("\n");
        Err(Invalid(format!("error: this config would orphan state in {data_dir:?}:\n{list}")))
    }

    fn add(&mut self, name: &str, channel: &str, what: &str) {
        let is_configured = self.config.channels.iter().any(|wanted| wanted.id.name == channel);
        let (renamed, old, flag) = if is_configured {
            ("sink", name, format!(" --sink {name}"))
        } else {
            ("channel", channel, String::new())
        };
        self.found.push(format!(
            "- sink `{name}` {what} in channel `{channel}`. Put the {renamed} back, \
             or give its successor renamed_from = {old:?}, \
             or drop that state with `spoolway channel discard {channel}{flag}`."
        ));
    }
}

/// Moves the cursors of each renamed source to its new name. Returns true if any moved.
pub fn rename_sources(config: &Config, cursors: &mut Cursors) -> bool {
    let mut has_changed = false;
    for Identity { name, renamed_from } in config.sources.iter().map(|source| &source.id) {
        if !cursors.contains_key(name)
            && let Some(moved) = renamed_from.as_ref().and_then(|old| cursors.remove(old))
        {
            cursors.insert(name.clone(), moved);
            has_changed = true;
        }
    }
    has_changed
}
