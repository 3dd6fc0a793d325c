//! The `regex` and `time` functions that a script can call.

use std::collections::HashMap;
use std::sync::Arc;

use mlua::{Error, Lua, LuaString, MultiValue, Value};
use parking_lot::Mutex;

use super::meter::Meter;
use super::stack::as_error;
use crate::event::Event;
use crate::fields::pattern::{Budget, Groups, Pattern};
use crate::fields::{Rejection, TimeFormat, TimeFormats, TimeReader, TimeRules};
use crate::interceptor::pattern::replacement::Replacement;
use crate::options::{OneOrMany, Zone};

/// The most entries in a cache. A script reaches this only if it builds patterns or formats from
/// events.
const CACHED_MAX: usize = 64;

/// The patterns or time readers that have been compiled, by their text.
struct Cache<T>(Mutex<HashMap<String, Arc<T>>>);

impl<T> Cache<T> {
    fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::default()))
    }

    fn get(&self, key: &str, make: impl FnOnce() -> Result<T, String>) -> mlua::Result<Arc<T>> {
        let mut all = self.0.lock();
        if let Some(known) = all.get(key) {
            return Ok(known.clone());
        }
        if all.len() == CACHED_MAX {
            all.clear();
        }
        let made = Arc::new(make().map_err(Error::runtime)?);
        all.insert(key.to_owned(), made.clone());
        Ok(made)
    }
}

#[derive(Clone)]
struct Patterns {
    cache: Arc<Cache<Pattern>>,
    meter: Arc<Meter>,
}

impl Patterns {
    /// Returns the pattern for one search, unless the script has no time left for a search.
    fn pattern(&self, text: &LuaString) -> mlua::Result<Arc<Pattern>> {
        self.meter.check()?;
        let text = text.to_str()?;
        self.cache.get(&text, || text.parse())
    }
}

pub fn install(lua: &Lua, meter: &Arc<Meter>) -> mlua::Result<()> {
    let regex = lua.create_table()?;
    let time = lua.create_table()?;
    let patterns = Patterns { cache: Cache::new(), meter: meter.clone() };
    let cache = patterns.clone();
    let first = move |lua: &Lua, (text, pattern): (LuaString, LuaString)| {
        let text = text.as_bytes();
        let pattern = cache.pattern(&pattern)?;
        match pattern.searcher().first(&text).map_err(|why| as_error(why.into()))? {
            Some(groups) => values(lua, &text, groups).collect(),
            None => Ok(MultiValue::from_vec(vec![Value::Nil])),
        }
    };
    let cache = patterns.clone();
    let all = move |lua: &Lua, (text, pattern): (LuaString, LuaString)| {
        let text = text.as_bytes();
        let pattern = cache.pattern(&pattern)?;
        let list = lua.create_table()?;
        let mut failure = Ok(());
        // An empty rejection stops the search, and `failure` keeps Lua's real error.
        let visit = |_, groups: &Groups| {
            failure =
                values(lua, &text, groups).take(1).try_for_each(|value| list.raw_push(value?));
            failure.as_ref().map_or(Err(Rejection::from("")), |()| Ok(()))
        };
        let outcome = pattern.searcher().each(&text, &Budget::for_line(&text), visit);
        failure.and(outcome.map_err(as_error)).map(|()| list)
    };
    let replace = move |lua: &Lua, (text, pattern, with): (LuaString, LuaString, LuaString)| {
        let pattern = patterns.pattern(&pattern)?;
        let mut new = Vec::new();
        let with = Replacement::new(&with.to_str()?, &pattern).map_err(Error::runtime)?;
        with.replace(&mut pattern.searcher(), &text.as_bytes(), &mut new).map_err(as_error)?;
        lua.create_string(new)
    };
    regex.raw_set("match", lua.create_function(first)?)?;
    regex.raw_set("all", lua.create_function(all)?)?;
    regex.raw_set("replace", lua.create_function(replace)?)?;

    let readers = Cache::new();
    let parse =
        move |_: &Lua, (text, format, zone): (LuaString, Option<String>, Option<String>)| {
            let key = format!("{format:?} {zone:?}");
            let reader = readers.get(&key, || reader(format, zone))?;
            let micros =
                reader.read_in(&Event::default(), &text.as_bytes(), 0).map_err(as_error)?;
            Ok(micros.div_euclid(1000))
        };
    let write = |lua: &Lua, (ms, format, zone): (i64, Option<String>, Option<String>)| {
        let (format, zone) = rules(format, zone).map_err(Error::runtime)?;
        let mut text = Vec::new();
        (format.write(&mut text, ms.saturating_mul(1000), &zone.0))
            .map_err(|_| Error::runtime(format!("{ms} is not a time in epoch milliseconds")))?;
        lua.create_string(text)
    };
    time.raw_set("parse", lua.create_function(parse)?)?;
    time.raw_set("format", lua.create_function(write)?)?;
    lua.globals().raw_set("regex", regex)?;
    lua.globals().raw_set("time", time)
}

/// Returns the groups of a match, or the whole match if the pattern has none. A group that took no
/// part is `false`.
fn values(lua: &Lua, text: &[u8], groups: &Groups) -> impl Iterator<Item = mlua::Result<Value>> {
    groups[usize::from(groups.len() > 1)..].iter().map(move |group| match group {
        Some(span) => lua.create_string(&text[span.clone()]).map(Value::String),
        None => Ok(Value::Boolean(false)),
    })
}

fn rules(format: Option<String>, zone: Option<String>) -> Result<(TimeFormat, Zone), String> {
    let format = format.map(TimeFormat::try_from).transpose()?.unwrap_or_default();
    Ok((format, zone.map(|name| name.parse()).transpose()?.unwrap_or_default()))
}

fn reader(format: Option<String>, zone: Option<String>) -> Result<TimeReader, String> {
    let (format, zone) = rules(format, zone)?;
    TimeReader::new(TimeRules {
        formats: TimeFormats::try_from(OneOrMany(vec![format]))?,
        zone: zone.0,
        locale: None,
        default_date: None,
        min_year: None,
        max_year: None,
        is_data: true,
        has_clock: false,
    })
}
