//! Picks each event's channels.
//!
//! The choice follows from the event alone, so an event that is read again after a crash goes to
//! the same channels.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::checksum;
use crate::event::{Batch, BatchBuilder, Event, Fact, HeaderBuf, Layout};
use crate::interceptor::JavaPlugin;
use crate::jvm::PluginOptions;
use crate::options::{OneOrMany, Problem, Section};

const UNMAPPED: &str = "unmapped";
const QUOTED_CHARS_MAX: usize = 64;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SelectorOptions {
    /// The header whose value picks the channels.
    header: Option<String>,
    /// The channels for each value. An empty list drops those events and counts them.
    #[serde(default)]
    mapping: BTreeMap<String, OneOrMany<String>>,
    /// The channels for any other value, or none. Without it, such an event is rejected.
    default: Option<OneOrMany<String>>,
    /// Instead, give each event to one channel, by a hash of its body.
    #[serde(default)]
    balance: bool,
    /// Instead, ask one of Flume's selectors: its `class` and `properties`.
    pub java: Option<PluginOptions>,
}

/// A selector is stored tagged with its source's wiring, so its fields must keep their names.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Selector {
    header: String,
    rule: Rule,
    /// The route of an event for which the rule has none.
    default: Route,
    /// The route to the first required channel, for rejected events that would otherwise go
    /// nowhere.
    aside: Route,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum Rule {
    Mapping(BTreeMap<Vec<u8>, Route>),
    /// A hash of the body picks one of these routes. Taking turns would not give the same choice
    /// when a file is read again.
    Balance(Vec<Route>),
    /// The header lists some of these channels by name, and is removed from the event.
    Listed(Vec<String>),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Route {
    channels: Vec<usize>,
    /// The names of those channels, joined with `/`.
    names: String,
    /// Whether the route's events are rejected, because no rule is for them.
    is_unmapped: bool,
}

/// Returns the sorted indices in `channels` of the `names` that the config gives under `key`.
pub fn indices(
    channels: &[String],
    key: &str,
    names: OneOrMany<String>,
    section: &Section<'_>,
) -> Result<Vec<usize>, Problem> {
    let index = |name: &String| {
        channels.iter().position(|channel| channel == name).ok_or_else(|| {
            section.problem(key, format!("`{name}` is not in this source's `channels`"))
        })
    };
    let mut indices = names.0.iter().map(index).collect::<Result<Vec<_>, _>>()?;
    indices.sort();
    indices.dedup();
    Ok(indices)
}

impl Route {
    fn new(chosen: Vec<usize>, all: &[String]) -> Self {
        let names: Vec<_> = chosen.iter().map(|&index| all[index].as_str()).collect();
        Self { names: names.join("/"), channels: chosen, is_unmapped: false }
    }

    fn rejects_as(&self) -> Option<&'static str> {
        self.is_unmapped.then_some(UNMAPPED)
    }
}

impl Selector {
    pub fn new(
        options: SelectorOptions,
        channels: &[String],
        first_required: usize,
        section: &Section<'_>,
    ) -> Result<Self, Problem> {
        let route = |key: &str, names| {
            indices(channels, key, names, section).map(|chosen| Route::new(chosen, channels))
        };
        let has_routes = !options.mapping.is_empty() || options.default.is_some();
        let aside = Route::new(vec![first_required], channels);
        let default = match options.default {
            Some(names) => route("selector.default", names)?,
            None => Route { is_unmapped: true, ..aside.clone() },
        };
        let (header, rule) = match (options.header, options.balance, options.java) {
            (Some(header), false, None) => {
                let mut mapping = BTreeMap::new();
                for (value, names) in options.mapping {
                    let route = route(&format!("selector.mapping.{value}"), names)?;
                    mapping.insert(value.into_bytes(), route);
                }
                for (index, name) in channels.iter().enumerate() {
                    if !mapping
                        .values()
                        .chain([&default])
                        .any(|route| route.channels.contains(&index))
                    {
                        section.warn("selector", format!("the selector sends nothing to `{name}`"));
                    }
                }
                (header, Rule::Mapping(mapping))
            }
            (None, true, None) if !has_routes => {
                let routes = (0..channels.len()).map(|index| Route::new(vec![index], channels));
                (String::new(), Rule::Balance(routes.collect()))
            }
            (None, false, Some(_)) if !has_routes => {
                (JavaPlugin::CHOSEN_HEADER.to_owned(), Rule::Listed(channels.to_vec()))
            }
            _ => {
                let message = "a selector needs just one of the keys `header`, `balance` and \
                               `java`; `mapping` and `default` go with `header`";
                return Err(section.problem("selector", message));
            }
        };
        Ok(Self { header, rule, default, aside })
    }

    /// Returns each channel's share of the batch, and the number of events that go to no channel.
    pub fn split(&self, batch: &Batch, channels: usize) -> (Vec<Batch>, u32) {
        // Lines have only common headers, so they all go one way and need no copy.
        let common = self.route(&Event::default(), batch.common.view().get(&self.header));
        let is_mapping = matches!(self.rule, Rule::Mapping(_));
        if is_mapping && batch.layout == Layout::Lines && !common.is_unmapped {
            let mut shares = vec![Batch::default(); channels];
            for &channel in &common.channels {
                shares[channel] = batch.clone();
            }
            return (shares, if common.channels.is_empty() { batch.events } else { 0 });
        }
        let mut shares: Vec<_> = (0..channels).map(|_| BatchBuilder::default()).collect();
        let mut dropped = 0;
        let mut own = HeaderBuf::default();
        for (index, mut event) in batch.iter().enumerate() {
            let value = event.header(&self.header);
            let mut route = &*self.route(&event, value);
            if matches!(self.rule, Rule::Listed(_)) {
                own.clear();
                let others = event.own.iter().filter(|(name, _)| *name != self.header);
                others.for_each(|(name, value)| own.push_new(name, value));
                event.own = own.view();
            }
            // A rejected event may lack the header only because it was rejected before that was
            // set.
            if event.rejected.is_some() && value.is_none() && route.channels.is_empty() {
                route = &self.aside;
            }
            for &channel in &route.channels {
                match (event.rejected, route.rejects_as()) {
                    (None, None) => shares[channel].push(event),
                    _ => {
                        self.push_rejected(event, route, index, batch.events, &mut shares[channel])
                    }
                }
            }
            dropped += u32::from(route.channels.is_empty());
        }
        (shares.into_iter().map(|share| share.finish(batch.common.clone())).collect(), dropped)
    }

    /// Adds a rejected event to a share, and notes which channels get it, since a replay may have
    /// to reach others.
    #[cold]
    fn push_rejected(
        &self,
        event: Event<'_>,
        route: &Route,
        index: usize,
        events: u32,
        share: &mut BatchBuilder,
    ) {
        let mut facts = vec![(Fact::Channels, route.names.clone())];
        let line = event.lines().line_at(index, events);
        facts.extend(line.map(|line| (Fact::Lines, format!("{line} {line}"))));
        if event.rejected.is_none() {
            facts.push((Fact::Stage, "selector".to_owned()));
            // The batch goes on through a channel's own steps, which this event does not pass.
            facts.push((Fact::Steps, event.fact(Fact::Steps).unwrap_or_default().to_owned()));
            facts.push((Fact::Detail, self.explain_unmapped(&event)));
        }
        let facts: Vec<_> = facts.iter().map(|(fact, value)| (*fact, value.as_str())).collect();
        share.push_with_facts(
            Event { rejected: event.rejected.or(route.rejects_as()), ..event },
            &facts,
        );
    }

    fn explain_unmapped(&self, event: &Event<'_>) -> String {
        let header = &self.header;
        let Some(value) = event.header(header) else {
            return format!("it has no header `{header}`, and the selector has no `default`");
        };
        let value: String = String::from_utf8_lossy(value).chars().take(QUOTED_CHARS_MAX).collect();
        format!("the header `{header}` is {value:?}, which is not in the selector's `mapping`")
    }

    fn route(&self, event: &Event<'_>, value: Option<&[u8]>) -> Cow<'_, Route> {
        Cow::Borrowed(match (&self.rule, value) {
            (Rule::Mapping(mapping), Some(value)) => mapping.get(value).unwrap_or(&self.default),
            (Rule::Balance(routes), _) => {
                // A checksum's bits follow the patterns in its input, so they are mixed first.
                let hash = checksum::of(event.body).wrapping_mul(0x9e37_79b1);
                &routes[((u64::from(hash) * routes.len() as u64) >> 32) as usize]
            }
            (Rule::Listed(all), Some(list)) if event.rejected.is_none() => {
                let names = || list.split(|byte| *byte == b'/');
                let is_listed = |index: &usize| names().any(|name| name == all[*index].as_bytes());
                return Cow::Owned(Route::new((0..all.len()).filter(is_listed).collect(), all));
            }
            _ => &self.default,
        })
    }
}
