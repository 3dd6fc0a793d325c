//! Finds the format of a log, by trying each that the agent can read. The strictest come first.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use serde_json::Value;

use super::block::{Block, quoted};
use super::columns::list_columns;
use super::fields::{choose_time, free_name, json_fields};
use super::probe::{Probe, Probed, is_share};
use super::recipe::{Recipe, header_time_column};
use super::{delimited, text};

/// Matches a line that starts an object of JSON.
const JSON_START: &str = r#"\A\s*\{\s*""#;
const ACCESS_LOG: &str = "an access log of nginx or Apache";
/// The combined format with further values, such as durations, at its end.
const COMBINED_AND_MORE: &str = r#"$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent" $extra"#;
/// The headers that a container's log can give, which become columns.
const CONTAINER_HEADERS: [&str; 5] = ["stream", "namespace", "pod", "container", "container_id"];

/// Finds the first key of an object whose value is a list of objects.
static LIST_KEY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^\s*\{[^\[]*?"([\w@.-]+)"\s*:\s*\[\s*\{"#).expect("the pattern is fixed")
});

/// Returns the recipe for the samples, which are not blank.
pub fn recognise(probe: Probe<'_>) -> Result<Recipe> {
    let recognisers = [container, w3c, json, web_server, logfmt, delimited::with_header_row];
    for recogniser in recognisers {
        if let Some(recipe) = recogniser(probe)? {
            return Ok(recipe);
        }
    }
    text::recognise(probe)
}

/// Returns the keys of a source whose events take one line each, except for stack traces.
pub fn lines_with_traces() -> Block {
    Block::default()
        .comment("A stack trace stays with the line before it.")
        .text("multiline", "auto")
        .key("skip_blank_lines", true)
}

fn container(probe: Probe<'_>) -> Result<Option<Recipe>> {
    let source = Block::default().key("container_logs", true).then(&lines_with_traces());
    if !probe.glance(&source, &[])?.fits(75) {
        return Ok(None);
    }
    let as_message = text::whole_line_parser();
    let lines = probe.read(&source, &[])?;
    let mut recipe = Recipe::new("a container's log", source);
    if is_share(lines.bodies().filter(|body| is_object(body)).count(), lines.accepted.len(), 25) {
        recipe
            .steps
            .push(as_message.key("unless", format!("{{ matches = {} }}", quoted(JSON_START))));
    } else {
        recipe.steps.push(as_message);
    }
    recipe.fields = json_fields(&probe.read(&recipe.source, &recipe.steps)?);
    let has_own_time = recipe.fields.iter().any(|field| field.name.eq_ignore_ascii_case("time"));
    let time = if has_own_time { "event_time" } else { "time" };
    recipe.columns.push(header_time_column(&free_name(time, &recipe.fields)));
    for header in CONTAINER_HEADERS {
        if lines.accepted.iter().any(|event| event.headers.contains_key(header)) {
            let name = quoted(&free_name(header, &recipe.fields));
            recipe.columns.push(format!("{{ name = {name}, header = {} }}", quoted(header)));
        }
    }
    if probe.samples.iter().any(|sample| sample.text.contains(r#","attrs":{"#)) {
        recipe.warnings.push("the labels that Docker adds as `attrs` are not shipped".to_owned());
    }
    recipe.time_location = Some("the runtime's record of each line".to_owned());
    Ok(Some(recipe))
}

fn w3c(probe: Probe<'_>) -> Result<Option<Recipe>> {
    let source = Block::default().key("w3c", "{}");
    let mut directives = probe.samples[0].text.lines().take(50);
    if !directives.any(|line| line.starts_with("#Fields:")) || !probe.glance(&source, &[])?.fits(50)
    {
        return Ok(None);
    }
    let rows = probe.read(&source, &[])?;
    let mut recipe = Recipe::new("a W3C log", source);
    recipe.fields = json_fields(&rows);
    if rows.accepted.iter().any(|event| event.headers.contains_key("timestamp")) {
        recipe.time_location = Some(r#"the fields "date" and "time""#.to_owned());
    } else if !choose_time(&mut recipe, probe.samples) {
        recipe.warn_of_no_time();
    }
    Ok(Some(recipe))
}

fn json(probe: Probe<'_>) -> Result<Option<Recipe>> {
    let text = probe.samples[0].text.trim_start();
    let one_after_another = Block::default().key("json", "{}");
    let mut whole = json_objects(probe, "JSON Lines", lines_with_traces())?;
    if whole.is_none() && text.starts_with(['{', '[']) {
        whole = json_objects(probe, "JSON", one_after_another)?;
    }
    let Some(key) = LIST_KEY.captures(text).map(|found| found[1].to_owned()) else {
        return Ok(whole);
    };
    // An object with a list in it is an event itself if it has a time, or if it is one of many.
    let is_event = |whole: &Recipe| {
        let count = whole.fields.first().map_or(0, |field| field.values.len());
        key != "Records" && (whole.time_location.is_some() || count > probe.samples.len())
    };
    if whole.as_ref().is_some_and(is_event) {
        return Ok(whole);
    }
    let source = Block::default()
        .comment("Each item of this list is an event. The keys beside the list are not shipped.")
        .key("json", format!("{{ array = {} }}", quoted(&key)));
    let format = format!("JSON with the list {key:?}");
    let Some(mut recipe) = json_objects(probe, &format, source)? else { return Ok(whole) };
    let has_key_before = text.split('[').next().is_some_and(|head| head.matches(':').count() > 1);
    if has_key_before || whole.is_some_and(|whole| whole.fields.len() > 1) {
        recipe.warnings.push(format!(
            "the keys beside the list {key:?} are not shipped. To ship each whole object as one \
             event instead, set `json = {{}}`"
        ));
    }
    Ok(Some(recipe))
}

/// Returns a recipe if `source` cuts the samples into objects of JSON.
fn json_objects(probe: Probe<'_>, format: &str, source: Block) -> Result<Option<Recipe>> {
    let is_json = |probed: &Probed| {
        let objects = probed.bodies().filter(|body| is_object(body)).count();
        // An array with an item on each line has a comma after all but the last.
        let has_items =
            probed.bodies().any(|body| body.trim_end().ends_with("},") || body.trim() == "]");
        let is_array = has_items && probe.samples[0].text.trim_start().starts_with(['[', '{']);
        let percent = if is_array { 90 } else { 50 };
        is_share(objects, probed.accepted.len() + probed.rejected, percent)
    };
    if !probe.samples[0].text.contains('{') {
        return Ok(None);
    }
    let mut probed = probe.read(&source, &[])?;
    if !is_json(&probed) {
        return Ok(None);
    }
    probed.accepted.retain(|event| is_object(&event.body));
    let mut recipe = Recipe::new(format, source);
    recipe.fields = json_fields(&probed);
    if !choose_time(&mut recipe, probe.samples) {
        recipe.warn_of_no_time();
    }
    Ok(Some(recipe))
}

fn is_object(text: &str) -> bool {
    text.trim_start().starts_with('{')
        && serde_json::from_str::<&serde_json::value::RawValue>(text).is_ok()
}

fn web_server(probe: Probe<'_>) -> Result<Option<Recipe>> {
    let one_line = Block::default().key("skip_blank_lines", true);
    let with_extra = Block::of_type("nginx").text("format", COMBINED_AND_MORE);
    let access_logs = [Block::of_type("nginx"), Block::of_type("apache"), with_extra];
    let access_logs = access_logs.map(|parser| (ACCESS_LOG, parser, one_line.clone()));
    let error_logs = [
        (
            "nginx's error log",
            Block::of_type("nginx_error"),
            text::events_start_with(r"^\d{4}/\d\d/\d\d "),
        ),
        (
            "Apache's error log",
            Block::of_type("apache_error"),
            text::events_start_with(r"^\[\w{3} \w{3} "),
        ),
    ];
    let mut best: Option<(usize, Recipe)> = None;
    for (format, parser, source) in access_logs.into_iter().chain(error_logs) {
        let probed = probe.glance(&source, std::slice::from_ref(&parser))?;
        let count = probed.accepted.len();
        if !probed.fits(70) || best.as_ref().is_some_and(|(most, _)| *most >= count) {
            continue;
        }
        let mut recipe = Recipe::new(format, source);
        let parser = if format == ACCESS_LOG { parser } else { recipe.assume_zone(parser) };
        recipe.steps.push(parser);
        recipe.fields = json_fields(&probed);
        recipe.time_location = Some("each line".to_owned());
        best = Some((count, recipe));
    }
    Ok(best.map(|(_, recipe)| recipe))
}

fn logfmt(probe: Probe<'_>) -> Result<Option<Recipe>> {
    let mut recipe = Recipe::new("logfmt", lines_with_traces());
    recipe.steps.push(Block::of_type("logfmt"));
    // The parser takes any sentence with a `=` in it, and makes its other words flags.
    let has_only_pairs = |body: &&str| {
        let fields: serde_json::Map<String, Value> = serde_json::from_str(body).unwrap_or_default();
        let flags = fields.values().filter(|value| value.is_boolean()).count();
        let has_text_in_key = fields.keys().any(|key| {
            key.starts_with(|c: char| c.is_ascii_digit()) || key.contains([',', ';', '[', ':'])
        });
        fields.len() >= 2 && flags * 3 < fields.len() && !has_text_in_key
    };
    let probed = probe.glance(&recipe.source, &recipe.steps)?;
    let pair_lines = probed.bodies().filter(has_only_pairs).count();
    if !is_share(pair_lines, probed.accepted.len() + probed.rejected, 60) {
        return Ok(None);
    }
    recipe.fields = json_fields(&probe.read(&recipe.source, &recipe.steps)?);
    if !choose_time(&mut recipe, probe.samples) {
        // The time may stand within a value, as in `msg=audit(1709632800.123:42)`.
        let as_text = text::recognise(probe)?;
        if as_text.time_location.is_some() {
            return Ok(Some(as_text));
        }
        recipe.warn_of_no_time();
    }
    list_columns(&mut recipe, None);
    Ok(Some(recipe))
}
