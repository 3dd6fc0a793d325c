//! Which of a source's channels get an event.
//!
//! The choice follows from the event alone, so reading it again after a crash makes the same one.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::event::{Batch, BatchBuilder, Event, Layout};
use crate::options::{OneOrMany, Problem, Section};

const UNMAPPED: &str = "unmapped";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SelectorOptions {
    /// The header whose value picks the channels.
    header: String,
    /// The channels for each value. An empty list drops those events and counts them.
    #[serde(default)]
    mapping: BTreeMap<String, OneOrMany<String>>,
    /// The channels for any other value, or none. Without it, such an event is rejected.
    default: Option<OneOrMany<String>>,
}

/// Channels are known by their place in the source's list. The default gives each every event.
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
}

#[derive(Clone)]
struct Route {
    channels: Vec<usize>,
    rejects_as: Option<&'static str>,
}

impl Routing {
    /// Reads `optional_channels` and `selector` of a source with these channels.
    pub fn take(section: &mut Section<'_>, channels: &[String]) -> Result<Self, Problem> {
        let optional = section.take("optional_channels")?.unwrap_or_default();
        let selector: Option<SelectorOptions> = section.take("selector")?;
        let places = |key: &str, names: OneOrMany<String>| {
            let place = |name: &String| {
                channels.iter().position(|channel| channel == name).ok_or_else(|| {
                    section.problem(key, format!("`{name}` is not in this source's `channels`"))
                })
            };
            let mut places = names.0.iter().map(place).collect::<Result<Vec<_>, _>>()?;
            places.sort();
            places.dedup();
            Ok::<_, Problem>(places)
        };
        let optional = places("optional_channels", optional)?;
        let Some(first_required) = (0..channels.len()).find(|place| !optional.contains(place))
        else {
            let message = "a source needs at least one channel that is not optional";
            return Err(section.problem("optional_channels", message));
        };
        let Some(options) = selector else { return Ok(Self { optional, selector: None }) };

        let route = |key: &str, names| {
            places(key, names).map(|channels| Route { channels, rejects_as: None })
        };
        let mut mapping = BTreeMap::new();
        for (value, names) in options.mapping {
            let route = route(&format!("selector.mapping.{value}"), names)?;
            mapping.insert(value.into_bytes(), route);
        }
        let default = match options.default {
            Some(names) => route("selector.default", names)?,
            None => Route { channels: vec![first_required], rejects_as: Some(UNMAPPED) },
        };
        for (place, name) in channels.iter().enumerate() {
            if !mapping.values().chain([&default]).any(|route| route.channels.contains(&place)) {
                section.warn("selector", format!("the selector sends nothing to `{name}`"));
            }
        }
        Ok(Self { optional, selector: Some(Selector { header: options.header, mapping, default }) })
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
        for event in batch.iter() {
            let route = self.route(event.header(&self.header));
            let event = Event { rejected: event.rejected.or(route.rejects_as), ..event };
            route.channels.iter().for_each(|&channel| shares[channel].push(event));
            dropped += u32::from(route.channels.is_empty());
        }
        (shares.into_iter().map(|share| share.finish(batch.common.clone())).collect(), dropped)
    }

    fn route(&self, value: Option<&[u8]>) -> &Route {
        value.and_then(|value| self.mapping.get(value)).unwrap_or(&self.default)
    }
}
