//! Keeps the parser, the schema, the examples and the reference in step.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use toml::{Table, toml};

use spoolway::harness::{Finished, Running, Site, files_under, spoolway};

fn schema() -> Value {
    static PRINTED: LazyLock<String> =
        LazyLock::new(|| Running::spawn(spoolway().arg("schema")).finish().exits(0).stdout);
    serde_json::from_str(&PRINTED).unwrap()
}

fn texts_in(folder: &str, extension: &str) -> Vec<(PathBuf, String)> {
    let mut paths = files_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder));
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.into_iter().map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// Runs `spoolway check` on the config, with a value for every `${env:NAME}` in it.
fn check(config: &str) -> Finished {
    let site = Site::new();
    let mut command = spoolway();
    fs::write(&site.config, config).unwrap();
    for found in Regex::new(r"\$\{env:(\w+)\}").unwrap().captures_iter(config) {
        command.env(&found[1], "c2VjcmV0");
    }
    Running::spawn(command.args(["check", "--config"]).arg(&site.config)).finish()
}

/// Returns each file in config/, and each TOML block in docs/ made into a whole config.
fn examples() -> Vec<(PathBuf, String)> {
    let block = Regex::new(r"(?s)```toml\n(.*?)```").unwrap();
    let schema = schema();
    let mut examples = texts_in("config", "toml");
    for (path, page) in texts_in("docs", "md") {
        for found in block.captures_iter(&page) {
            let text = match found[1].trim() {
                interceptor if interceptor.starts_with('{') => {
                    format!("interceptors = [{interceptor}]")
                }
                text => text.to_owned(),
            };
            let excerpt = text.parse().unwrap_or_else(|error| panic!("{path:?}: {error}"));
            examples.push((path.clone(), complete(excerpt, &schema).to_string()));
        }
    }
    examples
}

/// Adds the parts that an excerpt leaves out. Keys outside any table, and the keys of a sink `lake`
/// that has no type, go to an added `object_store` sink. Keys that only a source takes go to an
/// added `spooldir` source.
fn complete(excerpt: Table, schema: &Value) -> Table {
    let (mut config, mut loose): (Table, Table) =
        excerpt.into_iter().partition(|(key, _)| schema["properties"].get(key).is_some());
    if let Some(sinks) = config.get_mut("sinks").and_then(|sinks| sinks.as_table_mut())
        && sinks.get("lake").is_some_and(|lake| lake.get("type").is_none())
    {
        loose.extend(sinks.remove("lake").unwrap().as_table().unwrap().clone());
    }
    let mut add = |role: &str, name: &str, part: Table| {
        let parts = config.entry(role).or_insert(Table::new().into());
        parts.as_table_mut().unwrap().entry(name).or_insert(part.into());
        config.to_string()
    };
    let mut source = toml! { type = "spooldir" dir = "in" channels = ["added"] };
    source.extend(
        ["interceptors", "multiline", "selector"].iter().filter_map(|key| loose.remove_entry(*key)),
    );
    let mut sink = toml! { type = "object_store" channel = "added" url = "out" };
    sink.extend(loose);
    add("sources", "added", source);
    let text = add("sinks", "added", sink);
    let written = serde_json::to_value(text.parse::<Table>().unwrap()).unwrap();
    let parts = ["sources", "sinks"].map(|role| written[role].as_object().unwrap().values());
    for part in parts.into_iter().flatten() {
        let named = part.get("channels").unwrap_or(&part["channel"]);
        for name in
            named.as_array().unwrap_or(&vec![named.clone()]).iter().filter_map(Value::as_str)
        {
            add("channels", name, Table::new());
            add("sinks", &format!("{name}-reader"), toml! { type = "null" channel = name });
        }
    }
    config
}

#[test]
#[ignore = "starts the program once for each example, which is slow"]
fn every_example_loads() {
    let examples = examples();
    assert!(examples.iter().any(|(path, _)| path.extension().unwrap() == "md"));
    let outcomes = examples.iter().map(|(path, config)| (path, check(config)));
    // The manual's Java classes are the reader's own. They are looked for once the keys are valid.
    let lacks_only_a_class = |outcome: &Finished| {
        let mut errors = outcome.stderr.lines().filter(|line| line.starts_with("error"));
        outcome.code == Some(2)
            && errors.all(|line| line.contains("`com.example.") && line.contains("Java class"))
    };
    let faults: Vec<_> = outcomes
        .filter(|(_, outcome)| outcome.code != Some(0) && !lacks_only_a_class(outcome))
        .map(|(path, outcome)| format!("{path:?}: {}", outcome.stderr))
        .collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
#[ignore = "needs python3-jsonschema"]
fn a_validator_accepts_every_example_and_refuses_mistakes() {
    let site = Site::new();
    let schema_path = site.root().join("schema.json");
    fs::write(&schema_path, schema().to_string()).unwrap();
    let validate = |configs: &[String]| {
        let mut command = Command::new("/usr/bin/python3");
        command.args(["-m", "jsonschema"]);
        for (index, config) in configs.iter().enumerate() {
            let path = site.root().join(format!("{index}.json"));
            fs::write(&path, serde_json::to_string(&config.parse::<Table>().unwrap()).unwrap())
                .unwrap();
            command.arg("--instance").arg(path);
        }
        Running::spawn(command.arg(&schema_path)).finish()
    };
    validate(&examples().into_iter().map(|(_, config)| config).collect::<Vec<_>>()).exits(0);
    for (right, wrong) in
        [("count", "cuont"), ("1000", "'many'"), ("'spooldir'", "'spool'"), ("channel =", "#")]
    {
        validate(&[site.default_parts().replacen(right, wrong, 1)]).exits(1);
    }
}

/// Returns the schema of each table that a config can have, with TOML that opens such a table.
fn tables(schema: &Value) -> Vec<(&Value, String)> {
    let each = |role: &str| &schema["properties"][role]["additionalProperties"];
    let source = "[sources.a]\nchannels = 'c'\n";
    let group = "[sinks.s]\ntype = 'null'\nchannel = 'c'\n[sink_groups.a]\nsinks = 's'\n";
    let interceptor = format!("{source}[[sources.a.interceptors]]\n");
    let mut tables = vec![
        (schema, String::new()),
        (each("channels"), "[channels.a]\n".to_owned()),
        (each("sink_groups"), group.to_owned()),
    ];
    for (kinds, opening) in [
        (each("sources"), source),
        (each("sinks"), "[sinks.a]\nchannel = 'c'\n"),
        (&each("sources")["oneOf"][0]["properties"]["interceptors"]["items"], &interceptor),
    ] {
        let kinds = kinds["oneOf"].as_array().unwrap().iter();
        tables.extend(kinds.map(|kind| {
            (kind, format!("{opening}type = {}\n", kind["properties"]["type"]["const"]))
        }));
    }
    tables
}

#[test]
fn the_schema_has_the_keys_that_the_parser_takes() {
    for (table, opening) in tables(&schema()) {
        let outcome = check(&format!("{opening}qqqq = 1\n[channels.c]")).exits(2);
        // A type that this build lacks takes no key.
        let Some((_, rest)) = outcome.stderr.split_once("`qqqq`; choose from: ") else {
            outcome.says("--features");
            continue;
        };
        let taken: BTreeSet<_> = rest.lines().next().unwrap().split(", ").collect();
        let offered = table["properties"].as_object().unwrap().keys().map(String::as_str);
        assert_eq!(taken, offered.collect(), "{opening}");
    }
}

/// Collects the keys of a table and of the tables nested in it. A nested table with a `type` is
/// left out, because `tables` lists it separately.
fn keys_below(schema: &Value, keys: &mut BTreeSet<String>) {
    for (key, inner) in schema["properties"].as_object().into_iter().flatten() {
        keys.insert(key.clone());
        keys_below(inner, keys);
    }
    let choices = ["anyOf", "allOf", "oneOf"].iter().filter_map(|word| schema[word].as_array());
    for inner in choices.flatten().chain(schema.get("items")) {
        if inner["properties"]["type"]["const"].is_null() {
            keys_below(inner, keys);
        }
    }
}

#[test]
fn every_key_is_in_the_reference() {
    // A key counts if it is in a code span, or is a table's header in an example.
    let code = Regex::new(r"(?m)`[^`\n]+`|^\[\w+").unwrap();
    let word = Regex::new(r"\w+").unwrap();
    // The page on Flume compatibility names Flume's keys, which often match ours.
    let mut pages = texts_in("docs/reference", "md");
    pages.retain(|(path, _)| !path.ends_with("reference/flume.md"));
    let pages: Vec<(&str, BTreeSet<&str>)> = (pages.iter())
        .map(|(_, page)| {
            let words = code.find_iter(page).flat_map(|span| word.find_iter(span.as_str()));
            (page.as_str(), words.map(|word| word.as_str()).collect())
        })
        .collect();
    let schema = schema();
    let mut missing = Vec::new();
    let tables = tables(&schema);
    for (table, opening) in &tables {
        for (key, inner) in table["properties"].as_object().unwrap() {
            // A key that many types share is explained once, on any page.
            let alike = tables.iter().filter(|(other, _)| other["properties"][key] == *inner);
            let is_shared = key == "type" || alike.count() > 2;
            let kind = if is_shared { None } else { table["properties"]["type"]["const"].as_str() };
            let mut keys = BTreeSet::from([key.clone()]);
            keys_below(inner, &mut keys);
            for key in keys {
                let mut with_key = pages.iter().filter(|(_, words)| words.contains(key.as_str()));
                if !with_key.any(|(page, _)| page.contains(kind.unwrap_or_default())) {
                    missing.push(format!("`{key}` of {opening:?}"));
                }
            }
        }
    }
    assert!(missing.is_empty(), "not on a page that names its type:\n{}", missing.join("\n"));
}

#[test]
fn every_metric_is_in_the_reference() {
    let mut site = Site::new();
    let port = site.with_admin();
    let _agent = site.daemon();
    let docs = include_str!("../../docs/reference/metrics.md");
    let metrics = spoolway::harness::http_get(port, "/metrics").1;
    let names: Vec<_> = metrics
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next())
        .collect();
    assert!(names.contains(&"spoolway_sink_lag_events"));
    let missing: Vec<_> =
        names.iter().filter(|name| !docs.contains(&format!("`{name}`"))).collect();
    assert!(missing.is_empty(), "{missing:?}");
}
