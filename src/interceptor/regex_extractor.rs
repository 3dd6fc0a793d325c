//! `regex_extractor`: copies the groups of the first match to headers.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::rewrite::rewrite;
use super::{Interceptor, Pass, TryAgain};
use crate::event::{Batch, TIMESTAMP};
use crate::fields::pattern::Pattern;
use crate::fields::{TimeFormat, TimeReader, Years};
use crate::options::{OneOrMany, Options, Problem, Section, Zone};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RegexExtractorOptions {
    /// Looked for anywhere in the body. Each named group becomes a header.
    regex: Pattern,
    /// Headers for groups 1, 2 and so on, instead of the groups' own names.
    #[serde(default)]
    headers: OneOrMany<String>,
    /// Headers whose text is a time, each with its format. They get epoch milliseconds.
    #[serde(default)]
    time_formats: BTreeMap<String, TimeFormat>,
    /// The zone of times that show none.
    #[serde(default)]
    time_zone: Zone,
}

#[derive(Clone)]
pub struct RegexExtractor {
    regex: Pattern,
    captures: Vec<Capture>,
}

#[derive(Clone)]
struct Capture {
    group: usize,
    header: String,
    time: Option<TimeReader>,
}

impl Options for RegexExtractorOptions {
    type Resolved = RegexExtractor;

    fn resolve(self, section: &Section<'_>) -> Result<RegexExtractor, Problem> {
        let mut captures = Vec::new();
        let groups = self.regex.group_names();
        if self.headers.0.len() >= groups.len() {
            section.warn("headers", "`regex` has fewer groups than this has names");
        }
        // Backwards, so that of two groups for one header the later wins, as in Flume.
        for (group, own_name) in groups.into_iter().enumerate().skip(1).rev() {
            let listed = self.headers.0.get(group - 1).map(String::as_str);
            let Some(header) = listed.or(own_name.filter(|_| self.headers.0.is_empty())) else {
                continue;
            };
            let time = self.time_formats.get(header).map(|format| {
                let years =
                    if header == TIMESTAMP { Years::PLAUSIBLE } else { Years::for_data(format) };
                TimeReader::new(format, &self.time_zone.0, years, true)
            });
            let time = time.transpose().map_err(|error| section.problem("time_formats", error))?;
            captures.push(Capture { group, header: header.into(), time });
        }
        let known: Vec<_> = captures.iter().map(|capture| capture.header.as_str()).collect();
        if known.is_empty() {
            let message = "this sets no header; name a group, as in (?<key>…), or list `headers`";
            return Err(section.problem("regex", message));
        }
        match self.time_formats.keys().find(|name| !known.contains(&name.as_str())) {
            Some(name) => Err(section.unknown("time_formats", "header", name, &known)),
            None => Ok(RegexExtractor { regex: self.regex, captures }),
        }
    }
}

impl Interceptor for RegexExtractor {
    fn apply(&mut self, batch: Batch, pass: &mut Pass) -> Result<Batch, TryAgain> {
        let mut searcher = self.regex.searcher();
        Ok(rewrite(&batch, |event, edit| {
            let Some(groups) = searcher.first(event.body)? else {
                pass.unmatched += 1;
                return Ok(());
            };
            for Capture { group, header, time } in &self.captures {
                match (groups[*group].clone().map(|span| &event.body[span]), time) {
                    (Some(text), Some(time)) => {
                        edit.set_time(header, time.read(text, Some(pass.now_ms))?)
                    }
                    (Some(text), None) => edit.set(header, text),
                    (None, _) => {}
                }
            }
            Ok(())
        }))
    }
}
