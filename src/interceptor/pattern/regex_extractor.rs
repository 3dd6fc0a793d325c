//! `regex_extractor`: copies the groups of the first match to headers.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::event::{Event, TIMESTAMP};
use crate::fields::pattern::Pattern;
use crate::fields::{
    DefaultDate, JodaPattern, Locale, Rejection, TimeFormats, TimeReader, TimeRules,
};
use crate::interceptor::chain::editor::{Change, Editor};
use crate::interceptor::chain::effect::Effect;
use crate::interceptor::chain::links::{CopiedHeader, Summary};
use crate::interceptor::select::subject::{Subject, SubjectOptions};
use crate::options::{KeySet, OneOrMany, Options, Problem, Section, Zone};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RegexExtractorOptions {
    /// The pattern to look for anywhere in the body. Each named group becomes a header.
    regex: Pattern,
    /// The headers for groups 1, 2 and so on, instead of the groups' own names.
    #[serde(default)]
    headers: OneOrMany<String>,
    /// The headers whose text is a time, each with its format. They are set to epoch milliseconds.
    #[serde(default)]
    time_formats: BTreeMap<String, TimeFormats>,
    /// The headers whose text is a time, each with a Joda pattern as Flume takes it. Of the other
    /// keys for times, only `time_zone` applies to these.
    #[serde(default)]
    joda_patterns: BTreeMap<String, JodaPattern>,
    /// The zone of times that show none.
    #[serde(default)]
    time_zone: Zone,
    /// The language of the names of months and days, such as "de".
    locale: Option<Locale>,
    /// The year or date of times that show none, or "%{name}" for a header that holds it.
    default_date: Option<DefaultDate>,
    /// Whether to reject a line without a match. Otherwise the line goes on as it is, and is
    /// counted.
    #[serde(default)]
    required: bool,
}

#[derive(Clone)]
pub struct RegexExtractor {
    subject: Subject,
    regex: Pattern,
    captures: Vec<Capture>,
    is_required: bool,
}

#[derive(Clone)]
struct Capture {
    group: usize,
    header: String,
    time: Option<Time>,
}

#[derive(Clone)]
enum Time {
    Formats(TimeReader),
    Joda(JodaPattern, Zone),
}

impl Time {
    #[inline]
    fn read_in(&self, event: &Event<'_>, text: &[u8], now_ms: i64) -> Result<i64, Rejection> {
        match self {
            Self::Formats(reader) => reader.read_in(event, text, now_ms),
            Self::Joda(pattern, zone) => pattern.read(text, &zone.0),
        }
    }
}

impl Options for RegexExtractorOptions {
    type Resolved = RegexExtractor;

    const ALSO: &'static [KeySet] = &[KeySet::of::<SubjectOptions>()];

    fn resolve(self, section: &Section<'_>) -> Result<RegexExtractor, Problem> {
        let mut captures = Vec::new();
        let groups = self.regex.group_names();
        if self.headers.0.len() >= groups.len() {
            section.warn("headers", "`regex` has fewer groups than this has names");
        }
        // The groups are listed backwards, so that the later of two groups for one header wins, as
        // in Flume.
        for (group, own_name) in groups.into_iter().enumerate().skip(1).rev() {
            let listed = self.headers.0.get(group - 1).map(String::as_str);
            let header = if self.headers.0.is_empty() { own_name } else { listed };
            let Some(header) = header else { continue };
            let time = self.time_formats.get(header).map(|formats| {
                TimeReader::new(TimeRules {
                    formats: formats.clone(),
                    zone: self.time_zone.0.clone(),
                    locale: self.locale.clone(),
                    default_date: self.default_date.clone(),
                    min_year: None,
                    max_year: None,
                    is_data: header != TIMESTAMP,
                    has_clock: true,
                })
            });
            let time = time.transpose().map_err(|error| section.problem("time_formats", error))?;
            let time = match (time, self.joda_patterns.get(header)) {
                (time, None) => time.map(Time::Formats),
                (None, Some(joda)) => Some(Time::Joda(joda.clone(), self.time_zone.clone())),
                _ => {
                    let message = format!("`{header}` is in `time_formats` too; keep one");
                    return Err(section.problem("joda_patterns", message));
                }
            };
            captures.push(Capture { group, header: header.into(), time });
        }
        let known: Vec<_> = captures.iter().map(|capture| capture.header.as_str()).collect();
        if let Some(name) = self.joda_patterns.keys().find(|name| !known.contains(&name.as_str())) {
            return Err(section.unknown("joda_patterns", "header", name, &known));
        }
        if known.is_empty() {
            let message = "this sets no header; name a group, as in (?<key>…), or list `headers`";
            return Err(section.problem("regex", message));
        }
        match self.time_formats.keys().find(|name| !known.contains(&name.as_str())) {
            Some(name) => Err(section.unknown("time_formats", "header", name, &known)),
            None => Ok(RegexExtractor {
                subject: section.parse_some::<SubjectOptions>()?,
                regex: self.regex,
                captures,
                is_required: self.required,
            }),
        }
    }
}

impl Editor for RegexExtractor {
    fn effect(&self) -> Effect {
        Effect::setting(self.captures.iter().map(|capture| &capture.header))
    }

    fn summary(&self) -> Summary {
        let mut summary = Summary::default();
        let Subject::Field(path) = &self.subject else { return summary };
        for Capture { header, .. } in &self.captures {
            let origin = path.as_str().to_owned();
            summary.copied_headers.push(CopiedHeader { header: header.clone(), origin });
        }
        summary
    }

    fn begin(&self) -> Change<'_> {
        let mut searcher = self.regex.searcher();
        Box::new(move |view, edit, pass| {
            let whole = self.subject.read(view)?;
            let groups = whole.as_ref().map(|whole| searcher.first(whole)).transpose()?.flatten();
            let Some((whole, groups)) = whole.as_ref().zip(groups) else {
                if self.is_required {
                    let why = self.regex.no_match(&self.subject.require(view)?);
                    return Err(self.subject.explain(why));
                }
                pass.unmatched += 1;
                return Ok(());
            };
            for Capture { group, header, time } in &self.captures {
                match (groups[*group].clone().map(|span| &whole[span]), time) {
                    (Some(text), Some(time)) => {
                        let micros = time.read_in(&view.event, text, pass.now_ms);
                        edit.set_time(
                            header,
                            micros.map_err(|why| {
                                why.within(format_args!("the group for {header:?}"))
                            })?,
                        );
                    }
                    (Some(text), None) => edit.set(header, text),
                    (None, _) => {}
                }
            }
            Ok(())
        })
    }
}
