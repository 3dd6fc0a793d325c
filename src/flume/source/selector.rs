//! Channel selectors.

use std::collections::BTreeMap;

use crate::flume::document::Table;
use crate::flume::keys::Keys;
use crate::flume::kinds::{Family, Others};

/// Gives the optional channels.
type Select = for<'a> fn(&Keys<'a>, &mut Table<'a>) -> Vec<String>;

const SELECTORS: Family<Select> = Family {
    package: "org.apache.flume.channel.",
    kinds: &[
        ("replicating", "ReplicatingChannelSelector", replicating),
        ("multiplexing", "MultiplexingChannelSelector", multiplexing),
    ],
    others: Others::Refused {
        lacking: &["load_balancing"],
        instead: "`multiplexing` routes by a header, and sinks that share one channel share its load",
    },
};

pub fn select<'a>(source: &Keys<'a>, channels: &[String], table: &mut Table<'a>) {
    let keys = source.under("selector");
    let Some(select) = SELECTORS.find(&keys, "type", Some("replicating")) else { return };
    let mut optional = select(&keys, table);
    optional.retain(|name| channels.contains(name));
    table.set_if(!optional.is_empty(), "optional_channels", optional);
}

fn replicating<'a>(keys: &Keys<'a>, _: &mut Table<'a>) -> Vec<String> {
    keys.words("optional").map(|names| names.value).unwrap_or_default()
}

fn multiplexing<'a>(keys: &Keys<'a>, table: &mut Table<'a>) -> Vec<String> {
    let lists = |prefix: &str| {
        let keys = keys.under(prefix);
        let values = keys.all().into_iter();
        values.filter_map(|(value, _)| Some((value.clone(), keys.words(&value)?))).collect()
    };
    let (mut mapping, extras): (BTreeMap<_, _>, BTreeMap<_, _>) =
        (lists("mapping"), lists("optional"));
    let default = keys.words("default");
    let required: Vec<_> =
        mapping.values().chain(&default).flat_map(|names| names.value.clone()).collect();
    let mut optional = Vec::new();
    for (value, extra) in extras {
        let unmapped = default.clone().unwrap_or(extra.with(Vec::new()));
        let names = &mut mapping.entry(value).or_insert(unmapped).value;
        for name in extra.value {
            if !required.contains(&name) && !optional.contains(&name) {
                optional.push(name.clone());
            }
            if !names.contains(&name) {
                names.push(name);
            }
        }
    }
    let mut selector = Table::default();
    selector.origin = keys.property("type");
    selector.carry("header", Some(keys.text_or("header", "flume.selector.header")));
    selector.nest("mapping", Table::from_pairs(mapping));
    selector.carry("default", default);
    table.set("selector", selector);
    optional
}
