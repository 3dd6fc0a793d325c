//! Turns events into the bytes of an object.
//!
//! `screen` turns away whatever a format cannot hold, so an encoder never fails on content.
//! Encoders stream, in blocks that are encoded on every core. The bytes depend on the events alone,
//! not on how they were cut into batches or on the number of cores. Only a Java serializer's bytes
//! may vary.
//!
//! Read [`Format`] in this file first. `container` has the formats that keep events whole, and
//! `compression` has the codecs. `columns` turns text into typed values, which `parquet` writes.
//! `infer` finds the columns that a config does not list. `native` writes the same typed values for
//! ClickHouse.
//! `layout.rs` is the seam through which a table format partitions rows and describes files.

mod columns;
mod compression;
mod container;
mod encoder;
mod infer;
#[cfg(test)]
mod infer_tests;
#[cfg(test)]
mod json_tests;
mod layout;
pub mod native;
mod options;
mod parquet;
mod preview;
#[cfg(test)]
mod row_tests;
mod rows;
#[cfg(test)]
mod tests;

mod workers;

use std::io;
use std::sync::Arc;

use anyhow::Context as _;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use self::parquet::Table;
pub use self::parquet::{BOUND_BYTES_MAX, Kept, Screening, decimal_bytes, take_row};
use crate::event::{Batch, BatchBuilder, Event};
use crate::fields::{Rejection, utf8};
use crate::jvm::{Contract, JavaOptions, Setup};
use crate::options::{Options, Problem, Section};
use crate::telemetry::RestKeys;
pub use columns::column::TypedColumn;
pub use columns::domain::Domain;
pub use columns::kind::{Kind, Value};
pub use columns::kind::{decimal_to_bytes, signed_from_bytes};
use compression::{Codec, Compression};
use container::java::Serializer;
use container::{avro, blocks, java, sequence, text};
pub use encoder::Nulls;
use encoder::{Encoder, Finished, Output};
pub use infer::{Field, FieldType, InferredSchema, LeafPath, Limits, Observations, REST, Scalar};
pub use layout::{ColumnSummary, FieldRules, FileSummary, TableId, TableLayout};
pub use options::FormatOptions;
use options::Mistake;
use options::{Container, Timestamps};
pub use preview::{Row, Written};
use rows::Fitted;
pub use rows::{RowOptions, TableColumn};

pub use columns::type_name::{Engine, split_types};

/// How a sink encodes its objects. Intents record the format as JSON, so that an object is rebuilt
/// as it was sealed. The default format is the plain text that rejected events are written in.
#[derive(Clone, Debug, Default)]
pub struct Format {
    options: Arc<FormatOptions>,
    codec: Codec,
    /// The typed columns, which only Parquet has.
    table: Option<Arc<Table>>,
    /// `serializer` and `java` are not stored, so that a change to `[java]` also reaches sealed
    /// objects.
    serializer: Option<Arc<Serializer>>,
    java: Arc<Setup>,
}

/// The stored form of a format that has a table's layout or inferred columns. Any other format is
/// stored as its options alone.
#[derive(Serialize, Deserialize)]
struct StoredForTable {
    options: FormatOptions,
    #[serde(rename = "iceberg", default, skip_serializing_if = "Option::is_none")]
    layout: Option<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    inferred: Option<InferredSchema>,
}

impl Options for FormatOptions {
    type Resolved = Format;

    fn resolve(mut self, section: &Section<'_>) -> Result<Format, Problem> {
        if self.format == Container::Parquet && !section.has("compression") {
            self.compression = Compression::Snappy;
        }
        let mut format = Format::new(self, None)
            .map_err(|Mistake(key, message)| section.problem(key, message))?;
        let filtered = format.options.bloom_filters();
        if let Some(name) = format.table.as_ref().and_then(|table| table.unfilterable(filtered)) {
            let message = format!("there is no column {name:?} of text or integers");
            return Err(section.problem("bloom_filters", message));
        }
        format.java = section.shared::<JavaOptions>()?.into();
        if let Some(written) = format.options.serializer.clone() {
            format.serializer = Some(Serializer::new(written.find(Contract::Serializer, section)?));
        }
        Ok(format)
    }
}

impl Format {
    fn new(options: FormatOptions, layout: Option<Arc<dyn TableLayout>>) -> Result<Self, Mistake> {
        Self::with_parts(options, layout, InferredSchema::default())
    }

    fn with_parts(
        options: FormatOptions,
        layout: Option<Arc<dyn TableLayout>>,
        inferred: InferredSchema,
    ) -> Result<Self, Mistake> {
        let codec = options.check()?;
        let is_parquet = options.format == Container::Parquet;
        let table = is_parquet.then(|| Table::new(&options, codec, layout, inferred));
        Ok(Self {
            table: table.transpose()?.map(Arc::new),
            options: options.into(),
            codec,
            ..Self::default()
        })
    }

    /// Makes the format of a table that the config creates. Returns `None` if the config lists no
    /// columns and turns inference off.
    pub fn of_rows(rows: &RowOptions) -> Option<Self> {
        Self::new(rows.0.clone(), None).ok()
    }

    /// Makes the format for a table with these columns. `layout` is given the rules of the columns
    /// that the files will have. `infers` says whether the sink adds columns to this table.
    pub fn for_table<L: TableLayout + 'static>(
        rows: &RowOptions,
        columns: &[TableColumn],
        infers: bool,
        layout: impl FnOnce(Vec<FieldRules>) -> L,
    ) -> Result<Self, String> {
        let Fitted { options, fields, inferred } = rows.fit(columns, infers)?;
        Self::with_parts(options, Some(Arc::new(layout(fields))), inferred)
            .map_err(|Mistake(_, why)| why)
    }

    fn layout(&self) -> Option<&dyn TableLayout> {
        self.table.as_ref()?.layout.as_deref()
    }

    pub fn kinds(&self) -> impl Iterator<Item = (&str, &Kind)> {
        self.table.iter().flat_map(|table| table.kinds())
    }

    /// Returns the inferred columns that the format has so far, or `None` if it infers none.
    pub fn inferred(&self) -> Option<&InferredSchema> {
        Some(&self.table.as_ref().filter(|table| table.infers)?.inferred.schema)
    }

    /// Returns what the config leaves for inferred columns, in a table with these partition folders.
    pub fn inference_limits<'k>(&self, partition_keys: impl Iterator<Item = &'k str>) -> Limits {
        let own = self.table.as_ref().map(|table| table.inferred.limits.clone());
        let partition_keys = partition_keys.map(str::to_lowercase).collect();
        Limits { partition_keys, ..own.unwrap_or_default() }
    }

    /// Returns this format with other inferred columns. It accepts and rejects the same events.
    pub fn with_inferred(&self, schema: InferredSchema) -> anyhow::Result<Self> {
        let layout = self.table.as_ref().and_then(|table| table.layout.clone());
        Self::with_parts(FormatOptions::clone(&self.options), layout, schema)
            .map_err(|Mistake(_, why)| anyhow::Error::msg(why))
    }

    /// Returns this format with the further columns that a sample of events calls for.
    pub fn extended_for<'e>(
        &self,
        events: impl IntoIterator<Item = Event<'e>>,
        limits: &Limits,
    ) -> anyhow::Result<Self> {
        let Some(known) = self.inferred() else { return Ok(self.clone()) };
        let mut screening = Screening::default();
        screening.observations = Some(Observations::default());
        for event in events {
            screening.rows.clear();
            // A rejected event is not tallied, and so adds no column.
            let _ = self.screen_into(&event, &mut Vec::new(), &mut screening);
        }
        self.with_inferred(screening.observations.unwrap_or_default().propose(known, limits))
    }

    /// Appends `name=value/` for each of a table's partitions. `key` is from `screen_into`.
    pub fn put_partition_folders(&self, key: &[u8], out: &mut String) {
        if let Some(table) = &self.table
            && let Some(layout) = &table.layout
        {
            layout.put_folders(&table.columns, key, out);
        }
    }

    /// Whether screening reads each event into a typed row.
    pub fn has_rows(&self) -> bool {
        self.table.is_some()
    }

    /// Reads a stored format. If that format has a serializer, the serializer runs with this
    /// format's Java setup.
    pub fn revive(&self, stored: &str) -> anyhow::Result<Self> {
        const UNREADABLE: &str = "its format is from a later release";
        let format = match serde_json::from_str::<StoredForTable>(stored) {
            Ok(stored) => {
                let revive = |layout: Box<RawValue>| {
                    let own =
                        self.layout().context("it is a table's file, and the sink has no table")?;
                    own.revive(&layout).context(UNREADABLE)
                };
                let layout = stored.layout.map(revive).transpose()?;
                Self::with_parts(stored.options, layout, stored.inferred.unwrap_or_default())
            }
            Err(_) => Self::new(serde_json::from_str(stored).context(UNREADABLE)?, None),
        };
        let mut format = format.map_err(anyhow::Error::msg).context(UNREADABLE)?;
        format.serializer = match format.options.serializer.clone() {
            same if same == self.options.serializer => self.serializer.clone(),
            None => None,
            Some(other) => {
                let plugin = other.with(Contract::Serializer, (*self.java).clone());
                Some(Serializer::new(plugin.map_err(anyhow::Error::msg)?))
            }
        };
        Ok(format)
    }

    /// Returns the Java serializer, if any. A serializer screens many events at once, and its JVM
    /// can fail while doing so.
    pub fn serializer(&self) -> Option<&Serializer> {
        self.serializer.as_deref()
    }

    pub fn suffix(&self) -> String {
        match self.options.format {
            Container::Text | Container::HeaderAndText | Container::Java => {
                self.codec.suffix().into()
            }
            Container::Json => format!(".jsonl{}", self.codec.suffix()),
            Container::Avro => ".avro".into(),
            Container::SequenceFile => ".seq".into(),
            Container::Parquet => ".parquet".into(),
        }
    }

    /// Returns the name and SQL type of each column, if the format has columns.
    pub fn columns(&self, engine: Engine) -> Option<Vec<(&str, String)>> {
        let columns = self.table.as_ref()?.kinds();
        Some(columns.map(|(name, kind)| (name, engine.type_of(kind))).collect())
    }

    /// Returns whether the format writes, or may come to write, timestamps that Hive reads only from
    /// release 4 on.
    pub fn needs_hive_4(&self) -> bool {
        let has_timestamp =
            |kind: &Kind| kind.find(|it| matches!(it, Kind::Timestamp(_))).is_some();
        self.options.timestamps != Some(Timestamps::Int96)
            && (self.inferred().is_some() || self.kinds().any(|(_, kind)| has_timestamp(kind)))
    }

    /// Whether an object may be much smaller than its lines.
    pub fn shrinks(&self) -> bool {
        self.has_rows() || self.codec.compression != Compression::None
    }

    /// Whether some events cannot be written, so that each must pass `screen` before it is placed.
    pub fn is_selective(&self) -> bool {
        matches!(
            self.options.format,
            Container::Json | Container::Avro | Container::Parquet | Container::Java
        )
    }

    /// Checks that the format can hold an event, or returns the reason to reject the event.
    #[inline]
    pub fn screen(&self, event: &Event<'_>) -> Result<(), Rejection> {
        self.screen_into(event, &mut Vec::new(), &mut Screening::default())
    }

    /// Returns whether screening reads lines as JSON.
    pub fn reads_json(&self) -> bool {
        self.table.as_ref().is_some_and(|table| table.reads_json())
    }

    /// Screens an event, appends its partition key to `key`, and appends its typed row, if any, to
    /// `kept`.
    #[inline]
    pub fn screen_into(
        &self,
        event: &Event<'_>,
        key: &mut Vec<u8>,
        kept: &mut Screening,
    ) -> Result<(), Rejection> {
        let headers = || {
            if event.common.has_ascii_values() && event.own.has_ascii_values() {
                return Ok(());
            }
            event.headers().try_for_each(|(name, value)| {
                utf8(value).map(drop).map_err(|why| why.within(format_args!("header {name:?}")))
            })
        };
        match (self.options.format, &self.table) {
            (_, Some(table)) => table.screen(event, key, kept),
            (Container::Json, _) => utf8(event.body).and_then(|_| headers()),
            (Container::Avro, _) => headers(),
            // A failure of the JVM is no reason to reject the event. The encoder will report it.
            (Container::Java, _) => {
                let verdicts = self.serializer().and_then(|it| it.screen([*event]).ok());
                verdicts.into_iter().flatten().flatten().next().map_or(Ok(()), Err)
            }
            _ => Ok(()),
        }
    }

    /// Encodes one event, which has passed `screen`, and shows it as a reader would find it.
    pub fn preview(&self, event: &Event<'_>, arrival_ms: i64) -> anyhow::Result<Written> {
        let mut batch = BatchBuilder::default();
        batch.push(*event);
        let batch = batch.finish(event.common.into());
        Ok(match self.options.format {
            Container::Parquet => {
                let (mut rows, _) = self.preview_rows([&batch], arrival_ms)?;
                Written::Row(rows.pop().context("the file has no row")?)
            }
            Container::Avro | Container::SequenceFile => Written::Whole,
            Container::Text | Container::HeaderAndText | Container::Json | Container::Java => {
                let (bytes, _) = self.encode_uncompressed([&batch], arrival_ms)?;
                let line = bytes.strip_suffix(b"\n").unwrap_or(&bytes);
                Written::Line(String::from_utf8_lossy(line).into_owned())
            }
        })
    }

    /// Encodes events, which have passed `screen`, as one Parquet file. Returns the rows that a
    /// reader would find, and the keys that they have in `_rest`.
    pub fn preview_rows<'b>(
        &self,
        batches: impl IntoIterator<Item = &'b Batch>,
        arrival_ms: i64,
    ) -> anyhow::Result<(Vec<Row>, RestKeys)> {
        // The reader used here would cut an INT96 to milliseconds.
        let options = FormatOptions { timestamps: None, ..FormatOptions::clone(&self.options) };
        let inferred = self.inferred().cloned().unwrap_or_default();
        let layout = self.table.as_ref().and_then(|table| table.layout.clone());
        let format = Self::with_parts(options, layout, inferred).map_err(anyhow::Error::msg)?;
        let (bytes, finished) = format.encode_uncompressed(batches, arrival_ms)?;
        Ok((preview::read_rows(bytes)?, finished.nulls.rest_keys))
    }

    fn encode_uncompressed<'b>(
        &self,
        batches: impl IntoIterator<Item = &'b Batch>,
        arrival_ms: i64,
    ) -> io::Result<(Vec<u8>, Finished)> {
        let mut bytes = Vec::new();
        let mut encoder = Self { codec: Codec::default(), ..self.clone() }.encoder(&mut bytes)?;
        batches.into_iter().try_for_each(|batch| encoder.write(batch, arrival_ms))?;
        let finished = encoder.finish()?;
        Ok((bytes, finished))
    }

    /// Encodes screened rows, with the same bytes as `encoder` gives for the events that the rows
    /// were read from.
    pub fn encode_rows(
        &self,
        partition_key: &[u8],
        slices: impl IntoIterator<Item = io::Result<Bytes>>,
        out: Output<'_>,
    ) -> io::Result<Finished> {
        let table = self.table.clone().ok_or(io::ErrorKind::Unsupported)?;
        Box::new(parquet::File::new(table, out)?).write_all_rows(slices, partition_key)
    }

    /// Returns the encoder of one batch for a ClickHouse table.
    pub fn native_encoder(
        &self,
        names: &dyn native::ColumnNames,
        batch_id: Option<u128>,
    ) -> anyhow::Result<native::NativeEncoder> {
        let table = self.table.clone().context("the format has no columns")?;
        native::NativeEncoder::new(table, names, batch_id)
    }

    /// Returns the keys from which the format makes its rows. The columns that a table has added
    /// as unlisted ones are left out, so that fitting the keys to it again gives the same format.
    pub fn row_options(&self) -> RowOptions {
        let mut options = FormatOptions::clone(&self.options);
        if let (Some(columns), Some(layout)) = (&mut options.columns, self.layout()) {
            let mut rules = layout.fields().iter();
            columns.retain(|_| !rules.next().is_some_and(|rules| rules.is_unlisted));
        }
        RowOptions(options)
    }

    pub fn encoder<'a>(&self, out: Output<'a>) -> io::Result<Box<dyn Encoder + 'a>> {
        let options = &self.options;
        let codec = self.codec;
        Ok(match (options.format, &self.table) {
            (_, Some(table)) => Box::new(parquet::File::new(table.clone(), out)?),
            (Container::Avro, _) => blocks::encoder(avro::File::new(codec, out)),
            (Container::SequenceFile, _) => {
                let value = options.sequence_value.unwrap_or_default();
                blocks::encoder(sequence::File::new(codec, value, out))
            }
            (Container::Java, _) => {
                let serializer = self.serializer.clone().ok_or(io::ErrorKind::Unsupported)?;
                Box::new(java::Object::new(serializer, codec, out)?)
            }
            _ => Box::new(text::Text::new(options, codec, out)?),
        })
    }
}

impl Serialize for Format {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let layout = self.layout().map(TableLayout::to_stored).transpose();
        let layout = layout.map_err(serde::ser::Error::custom)?;
        let inferred = self.inferred().cloned();
        if layout.is_none() && inferred.is_none() {
            return self.options.serialize(serializer);
        }
        StoredForTable { options: FormatOptions::clone(&self.options), layout, inferred }
            .serialize(serializer)
    }
}
