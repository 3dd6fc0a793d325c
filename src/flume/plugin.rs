//! Components that run in a JVM: the user's own classes, and those of Flume that we have no type for.

use super::document::Table;
use super::keys::{Keys, Traced};
use super::kinds::Family;

/// Keys that say how a component is wired, which is our business.
const WIRING: &[&str] = &["type", "channel", "channels", "interceptors", "selector"];

/// The class that `type` names, unless that is a type of ours or a mistake.
pub fn class<'a, T: Copy>(keys: &Keys<'a>, family: &Family<T>) -> Option<Traced<'a, String>> {
    let written = keys.text("type")?;
    Some(written.with(family.java_class(&written.value)?))
}

/// A key that only Flume's own class can follow, and what the user should know of that.
pub type Demand = (String, &'static str);

/// Flume's own class for a type of ours, if `demand` finds a key that needs it. It is given the
/// last word of the class's name.
pub fn flumes_own<'a, T: Copy>(
    keys: &Keys<'a>,
    family: &Family<T>,
    demand: fn(&Keys<'a>, &str) -> Option<Demand>,
) -> Option<Traced<'a, String>> {
    let class = family.class_of(&keys.text("type")?.value)?;
    let (key, remedy) = demand(keys, class.rsplit('.').next()?)?;
    keys.warn(
        &key,
        format!("for this key, {} runs as Flume's class, in a JVM; {remedy}", keys.subject),
    );
    Some(Traced { value: class, origin: keys.property(&key) })
}

/// `is_wired` is for a source or a sink.
pub fn table<'a>(keys: &Keys<'a>, class: Traced<'a, String>, is_wired: bool) -> Table<'a> {
    let is_ours = |name: &str| {
        let first = name.split('.').next().unwrap_or(name);
        let is_nested = matches!(first, "interceptors" | "selector");
        name == "type" || is_wired && (is_nested || WIRING.contains(&name))
    };
    options(keys, Table::of_type("java"), class, is_ours)
}

/// Adds `class` and `properties`.
pub fn options<'a>(
    keys: &Keys<'a>,
    mut table: Table<'a>,
    class: Traced<'a, String>,
    is_ours: impl Fn(&str) -> bool,
) -> Table<'a> {
    keys.reader.uses_java.set(true);
    let names = keys.names().filter(|name| !is_ours(name));
    let properties = names.filter_map(|name| Some((name.to_owned(), keys.text(name)?)));
    table.carry("class", Some(class));
    table.nest("properties", Table::from_pairs(properties));
    table
}
