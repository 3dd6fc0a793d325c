//! The values that a sample has under each name, and the choice of the event's time among them.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::block::{Block, quoted};
use super::probe::{Probed, is_share};
use super::recipe::{Input, Recipe};
use super::sample::Sample;
use super::spelling::clock_at_start;
use super::time::{TimeKeys, spell};

/// The most fields that are looked at. Keys that are data, such as ids, can make any number.
const FIELDS_MAX: usize = 1000;

/// Patterns for the lower-case name of a field, from the likeliest to hold the event's time down.
static TIME_NAMES: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [
        r"^[@_]*(timestamp|time|ts|t|(event|log|date)[ _-]?time|t\.\$date|realtime_timestamp)$",
        r"^(date|datum|asctime|when|(event|log|order)[ _-]?date|(created|logged|occurred)[ _-]?(at)?)$",
        r"time|date|datum|zeit|fecha|epoch|stamp|created|(^|[ _.-])(at|ts|dt)$|^ts[ _.-]",
    ]
    .map(|pattern| Regex::new(pattern).expect("the pattern is fixed"))
});
/// The names of times that are about something else than the event.
static OTHER_TIME_NAMES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"birth|born|geburt|expir|deadline|until|(^|[ _.-])(dob|due|exp)($|[ _.-])")
        .expect("the pattern is fixed")
});

/// Matches a time of day without separators, such as `203615`.
static COMPACT_CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^([01][0-9]|2[0-3])[0-5][0-9][0-5][0-9]$").expect("the pattern is fixed")
});

/// A JSON field or a delimited column.
#[derive(Clone)]
pub struct Field {
    /// The field's path, or the column's name.
    pub name: String,
    /// The column's number or name as a config writes it, or `None` for a JSON field.
    pub column: Option<String>,
    /// The value in each event, as text. An absent value is empty.
    pub values: Vec<String>,
}

/// A field that holds times.
struct TimeField<'a> {
    field: &'a Field,
    /// The field with the time of day, if `field` has only the date.
    clock: Option<&'a Field>,
    keys: TimeKeys,
    rank: usize,
}

impl Field {
    /// Returns the key by which an interceptor or a Parquet column finds the field.
    pub fn origin(&self) -> String {
        match &self.column {
            Some(column) => format!("column = {column}"),
            None => format!("field = {}", quoted(&self.name)),
        }
    }

    pub fn present_values(&self) -> Vec<&str> {
        let values = self.values.iter().map(|value| value.trim());
        let is_null =
            |value: &str| matches!(value, "" | r"\N") || value.eq_ignore_ascii_case("null");
        values.filter(|value| !is_null(value)).collect()
    }
}

/// Returns the fields of the accepted events, whose bodies are JSON.
pub fn json_fields(probed: &Probed) -> Vec<Field> {
    let mut fields: Vec<Field> = Vec::new();
    let mut indexes = HashMap::new();
    for (row, body) in probed.bodies().enumerate() {
        let mut leaves = Vec::new();
        collect_leaves(String::new(), serde_json::from_str(body).unwrap_or_default(), &mut leaves);
        for (name, value) in leaves {
            if fields.len() < FIELDS_MAX && !indexes.contains_key(&name) {
                indexes.insert(name.clone(), fields.len());
                let values = vec![String::new(); probed.accepted.len()];
                fields.push(Field { name: name.clone(), column: None, values });
            }
            let Some(&index) = indexes.get(&name) else { continue };
            fields[index].values[row] =
                value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        }
    }
    fields
}

fn collect_leaves(path: String, value: Value, leaves: &mut Vec<(String, Value)>) {
    match value {
        Value::Object(members) => {
            for (key, member) in members {
                let below = if path.is_empty() { key } else { format!("{path}.{key}") };
                collect_leaves(below, member, leaves);
            }
        }
        Value::Null => {}
        leaf => leaves.push((path, leaf)),
    }
}

/// Returns `wanted`, with underscores after it if a field has that name.
pub fn free_name(wanted: &str, fields: &[Field]) -> String {
    let mut name = wanted.to_owned();
    while fields.iter().any(|field| field.name.eq_ignore_ascii_case(&name)) {
        name.push('_');
    }
    name
}

/// Makes the recipe take each event's time from the field that most likely holds it. The field
/// itself stays as it was written. Returns false if no field holds times.
pub fn choose_time(recipe: &mut Recipe, samples: &[&Sample]) -> bool {
    let fields = recipe.fields.clone();
    let mut found: Vec<_> =
        fields.iter().filter_map(|field| time_field(field, recipe, &fields, samples)).collect();
    found.sort_by_key(|time| (time.rank, !time.keys.has_clock, Reverse(time.keys.read_count)));
    let Some((best, others)) = found.split_first() else { return false };
    let kind = if best.field.column.is_some() { "column" } else { "field" };
    let mut location = format!("the {kind} {:?}", best.field.name);
    let name = free_name("event_time", &fields);
    if let Some(clock) = best.clock {
        location = format!("the {kind}s {:?} and {:?}", best.field.name, clock.name);
        join_date_and_clock(recipe, best.field, clock);
        recipe.add_event_time(&Block::default().text("header", "date_time"), &best.keys);
        recipe.add_time_column(&name, Some(r#"header = "date_time""#), &best.keys);
    } else {
        let origin = best.field.origin();
        recipe.add_event_time(&Block::default().line(&origin), &best.keys);
        if !best.keys.is_standard || recipe.input == Input::Listed {
            recipe.add_time_column(&name, Some(&origin), &best.keys);
            // A field that a listed column reads is not inferred.
            if recipe.columns[0].contains(&origin) && recipe.input != Input::Listed {
                let is_whole = |value: &&str| value.parse::<i64>().is_ok();
                let is_count = best.field.present_values().iter().all(is_whole);
                let kind = if is_count { r#", type = "int64""# } else { "" };
                let name = quoted(&best.field.name);
                recipe.columns.push(format!("{{ name = {name}, {origin}{kind} }}"));
            }
        }
    }
    if let Some(other) = others.first().filter(|other| other.rank == best.rank) {
        recipe.warnings.push(format!(
            "{:?} holds times too. If the day should go by those, change `{kind}` of `event_time`",
            other.field.name
        ));
    }
    recipe.variant += &location;
    recipe.time_location = Some(location);
    true
}

/// Returns how to read the field as the event's time, if over half of the events have one there.
fn time_field<'a>(
    field: &'a Field,
    recipe: &Recipe,
    fields: &'a [Field],
    samples: &[&Sample],
) -> Option<TimeField<'a>> {
    let name = field.name.to_lowercase();
    if OTHER_TIME_NAMES.is_match(&name) {
        return None;
    }
    let named_rank = TIME_NAMES.iter().position(|pattern| pattern.is_match(&name));
    let rank = named_rank.unwrap_or(TIME_NAMES.len());
    let values = field.present_values();
    // Only its name tells a number that is a time from an id.
    let may_be_number = named_rank.is_some() || recipe.input == Input::Listed;
    let is_number = |value: &&str| value.parse::<f64>().is_ok();
    if !may_be_number && values.iter().all(is_number) {
        return None;
    }
    let is_common = |keys: &TimeKeys| is_share(keys.read_count, field.values.len(), 50);
    let mut keys = None;
    if values.iter().take(20).any(|value| spell(value).is_some()) {
        keys = TimeKeys::for_dates(&values, samples).filter(is_common);
    }
    if keys.is_none() && may_be_number {
        keys = TimeKeys::for_counts(&values).filter(is_common);
    }
    // A date without a year is recognised only together with its time of day.
    if keys.as_ref().map_or(name == "date", |keys| !keys.has_clock)
        && let Some(clock) = clock_beside(field, fields)
    {
        let pairs = field.values.iter().zip(&clock.values);
        let joined: Vec<_> = pairs.map(|(date, clock)| format!("{date} {clock}")).collect();
        let joined: Vec<_> = joined.iter().map(String::as_str).collect();
        if let Some(keys) = TimeKeys::for_dates(&joined, samples).filter(is_common) {
            return Some(TimeField { field, clock: Some(clock), keys, rank });
        }
    }
    Some(TimeField { field, clock: None, keys: keys?, rank })
}

/// Returns the field with the time of day that belongs to the dates in `date`. Its name must not
/// be that of a duration.
fn clock_beside<'a>(date: &Field, fields: &'a [Field]) -> Option<&'a Field> {
    let is_clock = |field: &&Field| {
        let is_named = ["time", "zeit", "heure", "hora", "column_"]
            .iter()
            .any(|word| field.name.to_lowercase().contains(word));
        // Six digits alone are a time of day only under the name `time`.
        let may_be_compact = field.name.eq_ignore_ascii_case("time");
        let clocks = field.values.iter().filter(|value| {
            clock_at_start(value).is_some() || (may_be_compact && COMPACT_CLOCK.is_match(value))
        });
        is_named && is_share(clocks.count(), date.present_values().len(), 100)
    };
    let index = fields.iter().position(|field| field.name == date.name)?;
    let named_time = fields.iter().filter(|field| field.name.eq_ignore_ascii_case("time"));
    named_time.chain(fields.get(index + 1)).find(is_clock)
}

/// Adds the interceptors that put a date and a time of day together in the header `date_time`.
fn join_date_and_clock(recipe: &mut Recipe, date: &Field, clock: &Field) {
    let [date_key, clock_key] =
        [date, clock].map(|field| field.column.clone().unwrap_or_else(|| quoted(&field.name)));
    let copier = Block::of_type(if date.column.is_some() { "columns" } else { "json" });
    recipe.steps.extend([
        copier.key("headers", format!("{{ date = {date_key}, clock = {clock_key} }}")),
        Block::of_type("set").key("headers", r#"{ date_time = "%{date} %{clock}" }"#),
    ]);
}
