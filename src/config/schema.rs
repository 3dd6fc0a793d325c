//! The config's JSON Schema, put together from each part's own options.

use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use super::include::Include;
use super::top::Top;
use super::wiring::ChannelOptions;
use crate::jvm::JavaOptions;
use crate::options::{Keys, Kind, OneOrMany};
use crate::sink::group::GroupOptions;
use crate::source::RoutingOptions;
use crate::{interceptor, sink, source};

/// The keys that every part of a role has. The loader reads them one by one, so these structs exist
/// only to describe them.
#[expect(dead_code, reason = "only their schemas are used")]
mod shared {
    use super::{JsonSchema, OneOrMany};

    #[derive(JsonSchema)]
    pub struct Part {
        /// The part's earlier name, whose state it takes over.
        renamed_from: Option<String>,
    }

    #[derive(JsonSchema)]
    pub struct Sink {
        /// The channel that the sink reads.
        channel: String,
    }

    #[derive(JsonSchema)]
    pub struct SinkGroup {
        /// The group's members, which must all name the same channel.
        sinks: OneOrMany<String>,
    }
}

pub fn schema() -> Schema {
    let part: Keys = shared::Part::json_schema;
    let interceptors = json!({
        "description": "What is done to each event, in order.",
        "type": "array",
        "items": one_of(interceptor::KINDS, &table(&[interceptor::ConditionKeys::json_schema])),
    });
    let mut source = table(&[part, RoutingOptions::json_schema]);
    source["properties"]["channel_interceptors"] = json!({
        "description": "What is done to the events of one channel, after `interceptors`.",
        "type": "object",
        "additionalProperties": { "$ref": "#/definitions/interceptors" },
    });
    source["properties"]["interceptors"] = interceptors.clone();
    let parts = [
        ("sources", "Where events come from.", one_of(source::KINDS, &source)),
        ("channels", "Where events wait, on disk.", table(&[part, ChannelOptions::json_schema])),
        (
            "sinks",
            "Where events go.",
            one_of(sink::KINDS, &table(&[part, shared::Sink::json_schema])),
        ),
        (
            "sink_groups",
            "Sinks that share one channel's events.",
            table(&[part, shared::SinkGroup::json_schema, GroupOptions::json_schema]),
        ),
    ];
    let mut root = table(&[Top::json_schema, Include::json_schema]);
    for (key, description, each) in parts {
        root["properties"][key] =
            json!({ "description": description, "type": "object", "additionalProperties": each });
    }
    root["properties"]["java"] = table(&[JavaOptions::json_schema]);
    root["properties"]["java"]["description"] = json!("How Flume's Java plugins are run.");
    root["$schema"] = json!(SchemaSettings::draft07().meta_schema);
    root["definitions"] = json!({ "interceptors": interceptors });
    root["title"] = json!("Spoolway config");
    let mut schema = root.try_into().unwrap_or_default();
    RecursiveTransform(drop_null).transform(&mut schema);
    RecursiveTransform(allow_quotes).transform(&mut schema);
    schema
}

/// Returns the schema of a table whose `type` is one of `kinds`, with that kind's keys and the
/// `shared` keys.
fn one_of<T: ?Sized>(kinds: &[Kind<T>], shared: &Value) -> Value {
    let choices = kinds.iter().map(|kind| {
        let mut choice = table(&kind.keys());
        add(&mut choice, shared);
        add(
            &mut choice,
            &json!({ "properties": { "type": { "const": kind.name } }, "required": ["type"] }),
        );
        choice
    });
    json!({ "oneOf": choices.collect::<Vec<_>>() })
}

/// Returns the schema of a table that may have these keys and no others.
fn table(keys: &[Keys]) -> Value {
    let mut generator =
        SchemaSettings::draft07().with(|it| it.inline_subschemas = true).into_generator();
    let mut table = json!({ "type": "object", "properties": {}, "required": [], "additionalProperties": false });
    keys.iter().for_each(|keys| add(&mut table, keys(&mut generator).as_value()));
    table
}

/// Adds the keys of the schema `more` to `table`.
fn add(table: &mut Value, more: &Value) {
    for (key, schema) in more["properties"].as_object().into_iter().flatten() {
        table["properties"][key] = schema.clone();
    }
    if let (Some(all), Some(more)) = (table["required"].as_array_mut(), more["required"].as_array())
    {
        all.extend_from_slice(more);
    }
}

/// Removes `null` from the choices. TOML has no null, so an editor must not offer it.
fn drop_null(schema: &mut Schema) {
    if schema.get("default").is_some_and(Value::is_null) {
        schema.remove("default");
    }
    for key in ["type", "enum", "anyOf"] {
        if let Some(choices) = schema.get_mut(key).and_then(Value::as_array_mut) {
            choices.retain(|choice| {
                !choice.is_null()
                    && choice["type"] != "null"
                    && (key, choice.as_str()) != ("type", Some("null"))
            });
        }
    }
}

/// Allows a number or a boolean to stand in quotes, or to come from the environment or a file.
fn allow_quotes(schema: &mut Schema) {
    let mut types = match schema.get("type") {
        Some(Value::Array(types)) => types.clone(),
        other => other.into_iter().cloned().collect(),
    };
    let quoted = match types.iter().filter_map(Value::as_str).collect::<Vec<_>>()[..] {
        ["integer" | "number"] => r"[-+]?[0-9][0-9_.]*",
        ["boolean"] => "[Tt]rue|TRUE|[Ff]alse|FALSE",
        _ => return,
    };
    types.push("string".into());
    schema.insert("type".to_owned(), types.into());
    schema.insert("pattern".to_owned(), format!(r"^\s*({quoted})\s*$|\$\{{(env|file):").into());
}
