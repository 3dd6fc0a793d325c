//! The keys of a sink that choose its format. As JSON they are also a stored format.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::columns::column::{ColumnOptions, OnError};
use super::compression::{Codec, Compression};
use crate::fields::Delimiter;
use crate::jvm::PluginOptions;

const MAX_COLUMNS_USUAL: usize = 1000;
const MAX_COLUMNS_MAX: usize = 10_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FormatOptions {
    /// How events are laid out in an object.
    pub format: Container,
    /// Unless set, "snappy" for Parquet and "none" for the others.
    pub compression: Compression,
    /// For gzip, deflate and bzip2 from 1 to 9, for zstd from 1 to 19.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compression_level: Option<u32>,
    /// Text: end each event with a newline. True unless set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub append_newline: Option<bool>,
    /// Java: the serializer's `class` and `properties`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serializer: Option<PluginOptions>,
    /// SequenceFile: the class of the values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence_value: Option<SequenceValue>,
    /// Parquet: each column's name and type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub columns: Option<Vec<ColumnOptions>>,
    /// Parquet: make columns of the fields that `columns` does not list. Unless set, true if there
    /// is no `columns`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub infer: Option<bool>,
    /// Parquet: infer no more columns once there are this many. 1000 unless set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_columns: Option<usize>,
    /// Parquet: the `on_error` of the listed columns that set none. Unless set, "rest" with `infer`,
    /// and "reject" without.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_error: Option<OnError>,
    /// Parquet: what the lines are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Input>,
    /// Parquet: what stands between a line's columns. Unless set, that of the source's `csv`, or a comma.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delimiter: Option<Delimiter>,
    /// Parquet: read CSV's quotes. Unless set, true for a delimiter of one character.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quoting: Option<bool>,
    /// Parquet: drop the spaces around a value that is not in quotes. True unless set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trim: Option<bool>,
    /// Parquet: the values that mean null. Unless set, Hive's `\N`, except in the text columns of JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub null_values: Option<Vec<String>>,
    /// Parquet: the decimal mark of numbers, "." or ",". A point unless set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decimal_separator: Option<char>,
    /// Parquet: the mark that numbers may have between thousands.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thousands_separator: Option<char>,
    /// Parquet: how timestamps are stored. Hive 3 and earlier need "int96".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamps: Option<Timestamps>,
    /// Parquet: the columns of text or integers, such as ids, that get a bloom filter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bloom_filters: Option<Vec<String>>,
    /// Parquet: store integers and times as their differences. Unless set, true, except with
    /// `timestamps = "int96"` and in an Iceberg table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delta_encoding: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Timestamps {
    /// Microseconds since 1970, in UTC.
    #[default]
    Micros,
    /// The older form of Hive and Impala, in UTC.
    Int96,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Container {
    /// Each body on a line.
    #[default]
    Text,
    /// Flume's `{name=value, …} body`.
    HeaderAndText,
    /// JSON Lines: `{"headers":{…},"body":"…"}`.
    #[serde(alias = "jsonl")]
    Json,
    /// A container of Flume's `avro_event` records.
    #[serde(alias = "avro_event")]
    Avro,
    /// Hadoop's SequenceFile, with the time as key and the body as value.
    #[serde(alias = "sequencefile")]
    SequenceFile,
    /// Typed columns, from delimited lines or JSON.
    Parquet,
    /// Whatever one of Flume's serializers writes.
    Java,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SequenceValue {
    /// `BytesWritable`, which Flume calls Writable.
    #[default]
    Bytes,
    Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    Delimited,
    Json,
}

impl FormatOptions {
    pub(super) fn infers(&self) -> bool {
        self.format == Container::Parquet && self.infer.unwrap_or(self.columns.is_none())
    }

    /// Returns the number of columns up to which more are inferred.
    pub(super) fn max_columns(&self) -> usize {
        if self.infers() { self.max_columns.unwrap_or(MAX_COLUMNS_USUAL) } else { 0 }
    }

    pub(super) fn bloom_filters(&self) -> &[String] {
        self.bloom_filters.as_deref().unwrap_or_default()
    }

    pub(super) fn usual_on_error(&self) -> OnError {
        self.on_error.unwrap_or(if self.infers() { OnError::Rest } else { OnError::Reject })
    }

    /// Returns whether the files have the column `_rest`.
    pub(super) fn has_rest(&self) -> bool {
        let mut listed = self.columns.iter().flatten();
        self.infers() || listed.any(|it| it.on_error(self.usual_on_error()) == OnError::Rest)
    }

    /// Refuses a key that would do nothing.
    pub(super) fn check(&self) -> Result<Codec, Mistake> {
        let is_text = matches!(self.format, Container::Text | Container::HeaderAndText);
        let is_java = self.format == Container::Java;
        if is_java && self.serializer.is_none() {
            return Err(Mistake("format", r#"add serializer = { class = "…" }"#.into()));
        }
        let text = (is_text, r#"format = "text" or "header_and_text""#);
        let sequence = (self.format == Container::SequenceFile, r#"format = "sequence_file""#);
        let parquet = (self.format == Container::Parquet, r#"format = "parquet""#);
        let delimited =
            (parquet.0 && self.input != Some(Input::Json), "Parquet from delimited lines");
        for (key, is_set, (applies, owner)) in [
            ("append_newline", self.append_newline.is_some(), text),
            ("serializer", self.serializer.is_some(), (is_java, r#"format = "java""#)),
            ("sequence_value", self.sequence_value.is_some(), sequence),
            ("columns", self.columns.is_some(), parquet),
            ("infer", self.infer.is_some(), parquet),
            ("max_columns", self.max_columns.is_some(), (self.infers(), "inferred columns")),
            ("on_error", self.on_error.is_some(), parquet),
            ("input", self.input.is_some(), parquet),
            ("null_values", self.null_values.is_some(), parquet),
            ("decimal_separator", self.decimal_separator.is_some(), parquet),
            ("thousands_separator", self.thousands_separator.is_some(), parquet),
            ("timestamps", self.timestamps.is_some(), parquet),
            ("bloom_filters", self.bloom_filters.is_some(), parquet),
            ("delta_encoding", self.delta_encoding.is_some(), parquet),
            ("delimiter", self.delimiter.is_some(), delimited),
            ("quoting", self.quoting.is_some(), delimited),
            ("trim", self.trim.is_some(), delimited),
        ] {
            if is_set && !applies {
                return Err(Mistake(key, format!("`{key}` is only for {owner}")));
            }
        }
        if self.max_columns.is_some_and(|count| !(1..=MAX_COLUMNS_MAX).contains(&count)) {
            return Err(Mistake("max_columns", format!("expected 1 to {MAX_COLUMNS_MAX}")));
        }
        if self.format == Container::Avro
            && super::container::avro::codec_name(self.compression).is_none()
        {
            let message = "Avro's compressions are: none, deflate, snappy, bzip2, zstd";
            return Err(Mistake("compression", message.into()));
        }
        if self.format == Container::SequenceFile && self.compression == Compression::Lzop {
            let message = "lzop is a file format of its own; in a SequenceFile, use lzo";
            return Err(Mistake("compression", message.into()));
        }
        Codec::new(self.compression, self.compression_level)
    }
}

/// A fault in a format's options: the key, and what is wrong with its value.
#[derive(Debug)]
pub struct Mistake(pub &'static str, pub String);

impl std::fmt::Display for Mistake {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "`{}`: {}", self.0, self.1)
    }
}
