//! Which of a source's channels get an event.
//!
//! The choice follows from the event alone, so reading it again after a crash makes the same one.

use std::collections::{BTreeMap, HashSet};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::event::{Batch, BatchBuilder, Event, Fact, Layout};
use crate::options::{OneOrMany, Options, Problem, Section};

const UNMAPPED: &str = "unmapped";
const QUOTED_CHARS_MAX: usize = 64;

/// The keys that every source has.
#[derive(Deserialize, JsonSchema)]
pub struct RoutingOptions {
    /// The channels that it writes.
    channels: OneOrMany<String>,
    /// Those of its channels that go without events when they are full.
    optional_channels: Option<OneOrMany<String>>,
    /// Picks each event's channels by a header.
    selector: Option<SelectorOptions>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SelectorOptions {
    /// The header whose value picks the channels.
    header: String,
    /// The channels for each value. An empty list drops those events and counts them.
    #[serde(default)]
    mapping: BTreeMap<String, OneOrMany<String>>,
    /// The channels for any other value, or none. Without it, such an event is rejected.
    default: Option<OneOrMany<String>>,
}

/// Channels are known by their index in the source's list. The default gives each every event.
#[derive(Clone, Default)]
pub struct Routing {
    optional: Vec<usize>,
    selector: Option<Selector>,
}

#[derive(Clone)]
struct Selector {
    header: String,
    mapping: BTreeMap<Vec<u8>, Route>,
    default: Route,
    /// To the first required channel, for rejected events that no other route keeps.
    aside: Route,
}

#[derive(Clone)]
struct Route {
    channels: Vec<usize>,
    /// Of those channels, joined with `/`.
    names: String,
    rejects_as: Option<&'static str>,
}

impl Options for RoutingOptions {
    /// The names of the source's channels, and how it chooses among them.
    type Resolved = (Vec<String>, Routing);

    fn resolve(self, section: &Section<'_>) -> Result<Self::Resolved, Problem> {
        let (mut channels, mut seen) = (self.channels.0, HashSet::new());
        channels.retain(|name| seen.insert(name.clone()));
        if channels.is_empty() {
            return Err(section.problem("channels", "a source needs at least one channel"));
        }
        let optional = self.optional_channels.unwrap_or_default();
        let routing = Routing::new(&channels, optional, self.selector, section)?;
        Ok((channels, routing))
    }
}

impl Routing {
    fn new(
        channels: &[String],
        optional: OneOrMany<String>,
        selector: Option<SelectorOptions>,
        section: &Section<'_>,
    ) -> Result<Self, Problem> {
        let indices = |key: &str, names: OneOrMany<String>| {
            let index = |name: &String| {
                channels.iter().position(|channel| channel == name).ok_or_else(|| {
                    section.problem(key, format!("`{name}` is not in this source's `channels`"))
                })
            };
            let mut indices = names.0.iter().map(index).collect::<Result<Vec<_>, _>>()?;
            indices.sort();
            indices.dedup();
            Ok::<_, Problem>(indices)
        };
        let optional = indices("optional_channels", optional)?;
        let Some(first_required) = (0..channels.len()).find(|index| !optional.contains(index))
        else {
            let message = "a source needs at least one channel that is not optional";
            return Err(section.problem("optional_channels", message));
        };
        let Some(options) = selector else { return Ok(Self { optional, selector: None }) };

        let route =
            |key: &str, names| indices(key, names).map(|chosen| Route::new(chosen, channels));
        let mut mapping = BTreeMap::new();
        for (value, names) in options.mapping {
            let route = route(&format!("selector.mapping.{value}"), names)?;
            mapping.insert(value.into_bytes(), route);
        }
        let aside = Route::new(vec![first_required], channels);
        let default = match options.default {
            Some(names) => route("selector.default", names)?,
            None => Route { rejects_as: Some(UNMAPPED), ..aside.clone() },
        };
        for (index, name) in channels.iter().enumerate() {
            if !mapping.values().chain([&default]).any(|route| route.channels.contains(&index)) {
                section.warn("selector", format!("the selector sends nothing to `{name}`"));
            }
        }
        Ok(Self {
            optional,
            selector: Some(Selector { header: options.header, mapping, default, aside }),
        })
    }

    pub fn is_optional(&self, channel: usize) -> bool {
        self.optional.contains(&channel)
    }

    /// Each channel's share of the batch, and how many events are in none.
    pub fn split(&self, batch: &Batch, channels: usize) -> (Vec<Batch>, u32) {
        match &self.selector {
            Some(selector) => selector.split(batch, channels),
            None => (vec![batch.clone(); channels], 0),
        }
    }
}

impl Route {
    fn new(chosen: Vec<usize>, all: &[String]) -> Self {
        let names: Vec<_> = chosen.iter().map(|&index| all[index].as_str()).collect();
        Self { names: names.join("/"), channels: chosen, rejects_as: None }
    }
}

impl Selector {
    fn split(&self, batch: &Batch, channels: usize) -> (Vec<Batch>, u32) {
        // Lines have only common headers, so they all go one way and need no copy.
        let common = self.route(batch.common.view().get(&self.header));
        if batch.layout == Layout::Lines && common.rejects_as.is_none() {
            let mut shares = vec![Batch::default(); channels];
            common.channels.iter().for_each(|&channel| shares[channel] = batch.clone());
            return (shares, if common.channels.is_empty() { batch.events } else { 0 });
        }
        let mut shares: Vec<_> = (0..channels).map(|_| BatchBuilder::default()).collect();
        let mut dropped = 0;
        for (index, event) in batch.iter().enumerate() {
            let value = event.header(&self.header);
            let mut route = self.route(value);
            // Its header may be missing only because it was rejected before that was set.
            if event.rejected.is_some() && value.is_none() && route.channels.is_empty() {
                route = &self.aside;
            }
            for &channel in &route.channels {
                match (event.rejected, route.rejects_as) {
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

    /// Notes which channels get the event, since a replay may have to reach others.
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
            facts.push((Fact::Detail, self.explain_unmapped(&event)));
        }
        let facts: Vec<_> = facts.iter().map(|(fact, value)| (*fact, value.as_str())).collect();
        share.push_with_facts(
            Event { rejected: event.rejected.or(route.rejects_as), ..event },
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

    fn route(&self, value: Option<&[u8]>) -> &Route {
        value.and_then(|value| self.mapping.get(value)).unwrap_or(&self.default)
    }
}
