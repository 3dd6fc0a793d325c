//! Recognises lines of text: the usual layouts of syslog, Java, Python and Go, or else any line
//! with a time in it. A line that fits no layout is kept whole in `message`.

use std::cmp::Reverse;
use std::ops::Range;
use std::slice;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use super::block::{Block, quoted};
use super::delimited;
use super::fields::json_fields;
use super::formats::lines_with_traces;
use super::probe::{Probe, is_share};
use super::recipe::Recipe;
use super::spelling::{GO_DATE, SYSLOG_DATE, Spelling, clock_at_start, find_date, find_time};
use super::time::{FILE_HEADER, TimeKeys, distinct, has_dated_names, local_zone};

/// In the patterns below, `TIME` stands for the capture of the sample's time.
const WHOLE_LINE: &str = r"\A(?<message>(?:.*?\D)??TIME.*)";
const SYSLOG: &str = r"\A(?:<%{INT:priority:int}>)?TIME (?<host>\S+) +(?<program>[^\s\[:]+)(?:\[%{INT:pid:int}\])?: ?(?<message>.*)";
const GO: &str = r"\ATIME (?:(?<file>\S+\.go):%{INT:line:int}: )?(?<message>.*)";
const PYTHON_WITHOUT_TIME: &str = r"\A%{LOGLEVEL:level}:(?<logger>[^:\s]+):(?<message>.*)";

/// The layouts that show what they are whatever their time looks like, each with its name.
const LAYOUTS: &[(&str, &str)] = &[
    (
        "a log of Go's klog or glog",
        r"\A(?<level>[IWEF])TIME +%{INT:thread_id:int} (?<file>[^\s:]+):%{INT:line:int}\] (?<message>.*)",
    ),
    (
        "syslog of RFC 5424",
        r"\A<%{INT:priority:int}>1 TIME (?<host>\S+) (?<program>\S+) (?:-|(?<procid>\S+)) (?:-|(?<msgid>\S+)) (?:- )?(?<message>.*)",
    ),
    ("a Python log", r"\ATIME - (?<logger>\S+) - %{LOGLEVEL:level} - (?<message>.*)"),
    ("a Python log", r"\ATIME - %{LOGLEVEL:level} - (?<message>.*)"),
    ("a Python log", r"\ATIME[ :]%{LOGLEVEL:level}:(?<logger>[^:\s]+):(?<message>.*)"),
    ("a log with levels", r"\A\[?TIME\]?[ \t|]+\[?%{LOGLEVEL:level} *[\]:]?[ \t|]+(?<message>.*)"),
];

/// The usual patterns of Java's loggers, in which `TIME` stands for the conversion of the time.
const JAVA_PATTERNS: &[&str] = &[
    "TIME %5level %pid --- [%X{application}] [%15.15thread] %-40.40logger : %msg%n",
    "TIME %5level %pid --- [%15.15thread] %-40.40logger : %msg%n",
    "TIME [%thread] %-5level %logger - %msg%n",
    "TIME %-5level [%thread] %logger - %msg%n",
    "TIME %level [%thread] %logger: %msg%n",
    "TIME %-5level %logger - %msg%n",
    "TIME %level %logger: %msg%n",
    "TIME - %-5level [%thread:%class@%line] - %msg%n",
    "[TIME] %level %msg (%logger)%n",
];

/// This label stands before the time of each entry in MySQL's log of slow queries.
const TIME_LABEL: &str = "# Time: ";

static COUNT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!("(?:^|[^0-9])({COUNT_REGEX})")).expect("the pattern is fixed")
});
/// Finds seconds, milliseconds, microseconds or nanoseconds since 1970.
const COUNT_REGEX: &str = r"\b[12]\d{9}(?:(?:\d{3}){1,3}|\.\d+)?\b";
static JAVA_TIME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(?:([.,])\d{3})?(Z|[+-]\d\d:\d\d)?$")
        .expect("the pattern is fixed")
});

/// The times of a log's lines.
struct LineTimes {
    /// A pattern for every spelling that the sample has.
    regex: String,
    /// The first format of the commonest date, or nothing for a count.
    date: &'static str,
    first_value: String,
    /// A pattern for the lines that start an event.
    event_start: String,
    keys: TimeKeys,
}

struct Found<'a> {
    line: &'a str,
    span: Range<usize>,
    spelling: Spelling,
}

pub fn recognise(probe: Probe<'_>) -> Result<Recipe> {
    let probed = probe.read(&Block::default().key("skip_blank_lines", true), &[])?;
    // An indented line belongs to the event before it, unless the log has no other lines.
    let mut lines: Vec<_> = probed.bodies().filter(|line| !line.starts_with([' ', '\t'])).collect();
    if lines.is_empty() {
        lines = probed.bodies().collect();
    }
    let Some(times) = find_times(&lines, probe) else { return without_dates(probe, &lines) };
    let source = events_start_with(&times.event_start);
    let mut recipe = match java(probe, &source, &times)? {
        Some(recipe) => recipe,
        None => {
            let layout = find_layout(probe, &source, &times)?;
            if layout.is_none()
                && let Some(table) = delimited::without_header_row(probe)?
            {
                return Ok(table);
            }
            with_layout(source, layout, &times)
        }
    };
    recipe.is_text = true;
    recipe.variant = format!("time {}", times.date);
    recipe.time_location = Some(format!("each line, as in {:?}", times.first_value));
    // The interceptors after the parser add no field, and may wait for the user's choice.
    recipe.fields = json_fields(&probe.read(&recipe.source, &recipe.steps[..1])?);
    Ok(recipe)
}

/// Returns the source's keys for events whose first line matches `start`.
pub fn events_start_with(start: &str) -> Block {
    Block::default()
        .comment("A line without a time, such as one of a stack trace, belongs to the line before.")
        .key("multiline", format!("{{ start = {}, keep_blank_lines = true }}", quoted(start)))
        .key("skip_blank_lines", true)
}

/// Returns a parser that puts the whole event in the field `message`.
pub fn whole_line_parser() -> Block {
    Block::of_type("grok").text("patterns", r"\A(?<message>.*)")
}

/// Finds the lines' times. A count since 1970 needs no zone and no year, but could be an id, so
/// beside a written time it is taken only if the two agree.
fn find_times(lines: &[&str], probe: Probe<'_>) -> Option<LineTimes> {
    match (spelled_times(lines, probe, find_own_time), counted_times(lines)) {
        (Some(written), Some(counted))
            if written.keys.assumed_zone.is_some() && agree(&written, &counted) =>
        {
            Some(counted)
        }
        (written, counted) => {
            written.or(counted).or_else(|| spelled_times(lines, probe, find_date))
        }
    }
}

/// Returns whether a log's first epoch count and its first date could be the same instant. Only
/// minutes and seconds are compared, since the date's zone is unknown.
fn agree(written: &LineTimes, counted: &LineTimes) -> bool {
    let seconds = counted.first_value.get(..10).and_then(|digits| digits.parse::<u64>().ok());
    let written = written.first_value.replace(['.', '-'], ":");
    seconds.is_some_and(|count| {
        written.contains(&format!(":{:02}:{:02}", count / 60 % 60, count % 60))
    })
}

/// Finds a line's first time, unless that is the end of a name, such as a file's, and another
/// follows.
fn find_own_time(line: &str) -> Option<(Range<usize>, Spelling)> {
    let (span, spelling) = find_time(line)?;
    if line[..span.start].ends_with(['.', '_', '-'])
        && let Some((later, spelling)) = find_time(&line[span.end..])
    {
        return Some((span.end + later.start..span.end + later.end, spelling));
    }
    Some((span, spelling))
}

/// A function that finds where a line has its time, and how that is spelled.
type TimeFinder = fn(&str) -> Option<(Range<usize>, Spelling)>;

fn spelled_times(lines: &[&str], probe: Probe<'_>, find: TimeFinder) -> Option<LineTimes> {
    let mut found: Vec<_> = (lines.iter())
        .filter_map(|line| find(line).map(|(span, spelling)| Found { line, span, spelling }))
        .collect();
    // In a log of slow queries, a time without the label is part of a query.
    let is_labelled = |time: &Found<'_>| time.line[..time.span.start] == *TIME_LABEL;
    if is_share(found.iter().filter(|time| is_labelled(time)).count(), found.len(), 20) {
        found.retain(is_labelled);
        return line_times(&found, probe, |regex| format!("^{TIME_LABEL}(?:{regex})"));
    }
    let is_at_start = |found: &Found<'_>| {
        !found.line[..found.span.start].contains(char::is_alphanumeric) && found.span.start <= 2
    };
    let is_leading =
        is_share(found.iter().filter(|time| is_at_start(time)).count(), found.len(), 66);
    // Stack traces can outnumber the events, but a date in a few messages is not the log's time.
    if !is_share(found.len(), lines.len(), if is_leading { 10 } else { 30 }) {
        return None;
    }
    let date = commonest_date(&found)?;
    found.retain(|time| if is_leading { is_at_start(time) } else { time.spelling.date == date });
    let is_indented = lines[0].starts_with([' ', '\t']);
    line_times(&found, probe, |regex| match (is_leading, is_indented) {
        (true, _) if found.iter().all(|time| time.span.start == 0) => format!("^(?:{regex})"),
        (true, false) => format!(r"^(?:[^\w\s]\W?)?(?:{regex})"),
        (false, false) => format!(r"^(?:\S.*)?(?:{regex})"),
        (_, true) => regex.to_owned(),
    })
}

/// Returns how to read the times that were found, if most of them can be read. `event_start` makes
/// the pattern for an event's first line from the pattern for its time.
fn line_times(
    found: &[Found<'_>],
    probe: Probe<'_>,
    event_start: impl FnOnce(&str) -> String,
) -> Option<LineTimes> {
    let values: Vec<_> = found.iter().map(|time| &time.line[time.span.clone()]).collect();
    let keys = TimeKeys::for_dates(&values, probe.samples)?;
    if !is_share(keys.read_count, values.len(), 75) {
        return None;
    }
    let mut spellings = distinct(found.iter().map(|time| &time.spelling));
    // A spelling with a zone must be tried before the same without.
    spellings.sort_by_key(|spelling| Reverse(spelling.formats[0].len()));
    let regex = distinct(spellings.iter().map(|spelling| spelling.regex.as_str())).join("|");
    Some(LineTimes {
        event_start: event_start(&regex),
        regex,
        date: commonest_date(found)?,
        first_value: (*values.first()?).to_owned(),
        keys,
    })
}

fn commonest_date(found: &[Found<'_>]) -> Option<&'static str> {
    let count_of = |date| found.iter().filter(|time| time.spelling.date == date).count();
    let dates = distinct(found.iter().map(|time| time.spelling.date));
    dates.into_iter().max_by_key(|date| count_of(*date))
}

fn counted_times(lines: &[&str]) -> Option<LineTimes> {
    let counts = lines.iter().filter_map(|line| Some(COUNT.captures(line)?.get(1)?.as_str()));
    let values: Vec<_> = counts.collect();
    if !is_share(values.len(), lines.len(), 75) {
        return None;
    }
    Some(LineTimes {
        regex: COUNT_REGEX.to_owned(),
        date: "",
        first_value: values[0].to_owned(),
        event_start: COUNT_REGEX.to_owned(),
        keys: TimeKeys::for_counts(&values)?,
    })
}

/// Returns the name of the field that takes the time as it is written.
fn time_field(times: &LineTimes) -> &'static str {
    if times.keys.is_standard { "time" } else { "time_text" }
}

fn with_time(pattern: &str, times: &LineTimes) -> String {
    pattern.replace("TIME", &format!("(?<{}>{})", time_field(times), times.regex))
}

fn grok(patterns: &[String]) -> Block {
    let patterns: Vec<_> = patterns.iter().map(|pattern| quoted(pattern)).collect();
    Block::of_type("grok").long_list("patterns", &patterns)
}

/// Returns the name and the pattern of the first layout that most events fit.
fn find_layout(
    probe: Probe<'_>,
    source: &Block,
    times: &LineTimes,
) -> Result<Option<(&'static str, &'static str)>> {
    let mut layouts = LAYOUTS.to_vec();
    // These two are so loose that they count only with the time that their writers use.
    if times.date == SYSLOG_DATE || times.keys.is_standard {
        layouts.push(("syslog", SYSLOG));
    } else if times.date == GO_DATE {
        layouts.push(("a Go log", GO));
    }
    for (name, pattern) in layouts {
        if probe.glance(source, &[grok(&[with_time(pattern, times)])])?.fits(70) {
            return Ok(Some((name, pattern)));
        }
    }
    Ok(None)
}

fn with_layout(source: Block, layout: Option<(&str, &str)>, times: &LineTimes) -> Recipe {
    let mut recipe = Recipe::new(layout.map_or("text", |(name, _)| name), source);
    let whole_line = if times.date.is_empty() { r"\A(?<message>.*?TIME.*)" } else { WHOLE_LINE };
    let patterns = layout.map(|(_, pattern)| pattern).into_iter().chain([whole_line]);
    let patterns: Vec<_> = patterns.map(|pattern| with_time(pattern, times)).collect();
    let comment = Block::default().comment("The last pattern keeps the whole line in `message`.");
    recipe.steps.push(comment.then(&grok(&patterns)));
    let origin = format!("field = {}", quoted(time_field(times)));
    recipe.add_event_time(&Block::default().line(&origin), &times.keys);
    if times.keys.is_standard {
        recipe.columns.push(r#"{ name = "time", type = "timestamp" }"#.to_owned());
    } else {
        recipe.add_time_column("time", Some(&origin), &times.keys);
    }
    if !times.keys.has_clock {
        recipe.warnings.push(format!(
            "no time of day was found beside the date {:?}, so `time` is midnight. If the lines \
             have one, extend `patterns` and `format`",
            times.first_value
        ));
    }
    if times.date.is_empty() {
        recipe.warnings.push(format!(
            "the number {} is taken for a time since 1970. If it is none, change `patterns`",
            times.first_value
        ));
    }
    recipe
}

/// Recognises a pattern of Logback or Log4j, if it reads every event that has a time.
fn java(probe: Probe<'_>, source: &Block, times: &LineTimes) -> Result<Option<Recipe>> {
    let Some(parts) = JAVA_TIME.captures(&times.first_value) else { return Ok(None) };
    let conversion = format!(
        "%d{{yyyy-MM-dd{}HH:mm:ss{}{}}}",
        if &parts[1] == "T" { "'T'" } else { " " },
        parts.get(2).map(|point| format!("{}SSS", point.as_str())).unwrap_or_default(),
        parts.get(3).map_or("", |_| "XXX"),
    );
    for pattern in JAVA_PATTERNS {
        let parser =
            Block::of_type("logback").text("pattern", &pattern.replace("TIME", &conversion));
        if !probe.glance(source, slice::from_ref(&parser))?.fits(60) {
            continue;
        }
        let parsed = probe.read(source, slice::from_ref(&parser))?;
        let with_times = probe.read(source, &[grok(&[with_time(WHOLE_LINE, times)])])?;
        // Without a thread, only a class's name tells a logger from a message's first word.
        let is_java = json_fields(&parsed).iter().any(|field| {
            let has_dots = field.values.iter().any(|value| value.contains('.'));
            field.name == "thread" || (field.name == "logger" && has_dots)
        });
        if is_java && parsed.accepted.len() >= with_times.accepted.len() {
            let mut recipe = Recipe::new("a Java log", source.clone());
            let parser = if parts.get(3).is_some() { parser } else { recipe.assume_zone(parser) };
            recipe.steps.push(parser);
            return Ok(Some(recipe));
        }
    }
    Ok(None)
}

/// Returns the recipe for a log whose lines have no time, or only a time of day.
fn without_dates(probe: Probe<'_>, lines: &[&str]) -> Result<Recipe> {
    let clocks = lines.iter().filter_map(|line| clock_at_start(line.trim_start_matches('[')));
    let clocks: Vec<_> = clocks.collect();
    let mut recipe = Recipe::new("text", lines_with_traces());
    let python = grok(&[PYTHON_WITHOUT_TIME.to_owned()]);
    if probe.glance(&recipe.source, &[python])?.fits(70) {
        "a Python log".clone_into(&mut recipe.format);
        recipe.steps.push(grok(&[PYTHON_WITHOUT_TIME, r"\A(?<message>.*)"].map(str::to_owned)));
    } else {
        recipe.steps.push(whole_line_parser());
    }
    recipe.is_text = true;
    recipe.fields = json_fields(&probe.read(&recipe.source, &recipe.steps)?);
    if is_share(clocks.len(), lines.len(), 30) {
        add_time_of_day(&mut recipe, clocks[0], probe);
    } else {
        recipe.warn_of_no_time();
    }
    Ok(recipe)
}

/// Reads a time of day at the start of each line, if the files' names give the date.
fn add_time_of_day(recipe: &mut Recipe, example: &str, probe: Probe<'_>) {
    // The search for spellings needs a date before the time of day.
    const DATE: &str = "2000-01-01 ";
    let Some((_, spelling)) = find_time(&format!("{DATE}{example}")) else { return };
    let regex = spelling.regex.split_once(" +").map_or("", |(_, clock)| clock);
    let format = spelling.formats[0].split_once(' ').map_or("", |(_, clock)| clock);
    recipe.source = events_start_with(&format!(r"^\[?{regex}"));
    let step = Block::of_type("event_time")
        .text("regex", &format!(r"^\[?({regex})"))
        .text("format", format);
    if has_dated_names(probe.samples) {
        recipe.source = recipe.source.clone().text("basename_header", FILE_HEADER);
        let step = recipe.assume_zone(step).text("default_date", &format!("%{{{FILE_HEADER}}}"));
        recipe.steps.insert(0, step);
        recipe.add_time_column("time", None, &TimeKeys::default());
        recipe.time_location = Some("each line and the file's name".to_owned());
        "time of day".clone_into(&mut recipe.variant);
        return;
    }
    let step = step.text("time_zone", &local_zone()).text("default_date", "2020-12-31");
    let comment = "If all lines are of one day, put this first, with that day as `default_date`.";
    recipe.suggested_steps.push((comment.to_owned(), step));
    recipe.warnings.push(format!(
        "the time {example:?} shows no date, so each event goes to the day on which it is read. \
         If all lines are of one day, set `default_date`"
    ));
}
