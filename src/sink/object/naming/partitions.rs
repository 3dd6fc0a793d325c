//! Derives a table's partitions from the template in `path`.

use anyhow::{Result, ensure};

use super::calendar::Unit;
use super::layout::{Layout, Level};
use super::template::{Part, Template, escape_for_hadoop};

/// Returns the key of a `key=value` segment.
fn key_of(segment: &[Part]) -> Option<&str> {
    let Part::Text(text) = segment.first()? else { return None };
    text.split_once('=').map(|(key, _)| key).filter(|key| !key.is_empty())
}

/// Makes up a partition key for a segment that has none, from its first header or else its time.
fn name_for(segment: Template) -> String {
    let by_time = match segment.unit() {
        Some(Unit::Year) => "year",
        Some(Unit::Month) => "month",
        Some(Unit::Day) => "day",
        Some(Unit::Hour) => "hour",
        Some(Unit::Minute) => "minute",
        Some(Unit::Second | Unit::Millisecond) => "second",
        None => "host",
    };
    segment.headers().next().unwrap_or(by_time).replace(['.', '-'], "_").to_lowercase()
}

impl Template {
    fn segments(&self) -> impl Iterator<Item = &[Part]> {
        self.parts.split(|part| *part == Part::Slash).filter(|segment| !segment.is_empty())
    }

    pub fn upper_case_partition_key(&self) -> Option<&str> {
        self.segments().filter_map(key_of).find(|key| key.contains(char::is_uppercase))
    }

    /// Returns the template with each header in a `key=value` folder escaped as Hive escapes it.
    /// This applies to `path` alone.
    pub fn with_partitions(&self) -> Self {
        let segments = self.parts.split(|part| *part == Part::Slash).map(|segment| {
            if key_of(segment).is_none() {
                return segment.to_vec();
            }
            let parts = segment.iter().map(|part| match part {
                Part::Header(name) => Part::PartitionHeader(name.clone()),
                other => other.clone(),
            });
            parts.chain([Part::PartitionEnd]).collect()
        });
        let parts = segments.collect::<Vec<_>>().join(&Part::Slash);
        Self { parts, ..self.clone() }
    }

    pub fn layout(&self) -> Result<Layout> {
        let mut levels = Vec::<Level>::new();
        for parts in self.segments() {
            let segment = Self { parts: parts.to_vec(), ..Self::default() };
            ensure!(!segment.has_slash(), "a table's `path` cannot have %D; write %m/%d/%y");
            levels.push(match (key_of(parts), parts) {
                (Some(key), _) => Level::Keyed(key.to_owned()),
                (None, [Part::Text(name)]) => Level::Fixed(self.spell(name)),
                (None, _) => {
                    let name = name_for(segment);
                    let is_taken = levels.iter().any(|level| level.key() == Some(&name));
                    Level::Bare(if is_taken {
                        format!("{name}_{}", levels.len() + 1)
                    } else {
                        name
                    })
                }
            });
        }
        Ok(Layout(levels))
    }

    pub fn slashes(&self) -> usize {
        self.segments().count().saturating_sub(1)
    }

    /// Returns a glob that matches every name that the template can give.
    pub fn glob(&self) -> String {
        let parts = self.parts.iter().map(|part| match part {
            Part::Text(text) => self.spell(text),
            _ => "*".to_owned(),
        });
        parts.collect()
    }

    /// Returns a literal part of the template as it appears in names.
    pub fn spell(&self, text: &str) -> String {
        if self.is_for_hive { escape_for_hadoop(text) } else { text.to_owned() }
    }
}
