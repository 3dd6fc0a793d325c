//! Reads an event as a row. Screening and encoding both go through `read`, so they cannot disagree.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use parquet::basic::{self, GzipLevel, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesPtr};
use parquet::schema::types::{SchemaDescriptor, Type};

use crate::event::Event;
use crate::fields::{Dialect, JsonFields, Reason, json_text, refuse_blank};
use crate::format::codec::{Codec, Compression};
use crate::format::column::{Kind, Value};
use crate::format::mistake::Mistake;
use crate::format::options::{FormatOptions, Input};

const COLUMN_COUNT: Reason = "column_count";
/// A column with more distinct values than fit gains little from a dictionary, and pays in time.
const DICTIONARY_BYTES: usize = 128 << 10;

#[derive(Debug)]
pub struct Table {
    pub schema: SchemaDescriptor,
    pub properties: WriterPropertiesPtr,
    kinds: Vec<Kind>,
    /// The columns that come from the line. For a delimited one, in its order.
    in_line: Vec<Source>,
    /// Each of the other columns, with its header.
    pub in_headers: Vec<(usize, String)>,
    syntax: Syntax,
    null_values: Vec<String>,
}

#[derive(Debug)]
struct Source {
    column: usize,
    /// Its index in a delimited line.
    place: usize,
    /// Its field in JSON, or what a header row would call it.
    name: String,
}

#[derive(Debug)]
enum Syntax {
    /// A config that picks columns by number has not said how many a line has.
    Delimited {
        dialect: Dialect,
        may_have_more: bool,
    },
    Json(JsonFields),
}

impl Table {
    pub fn new(options: &FormatOptions, codec: Codec) -> Result<Self, Mistake> {
        let columns = options.columns.as_deref().unwrap_or_default();
        let is_json = options.input == Some(Input::Json);
        let (mut kinds, mut fields, mut names) = (Vec::new(), Vec::new(), HashSet::new());
        let (mut in_line, mut in_headers) = (Vec::<Source>::new(), Vec::new());
        for (index, column) in columns.iter().enumerate() {
            let mistake =
                |what: &str| Mistake("columns", format!("column {:?}: {what}", column.name));
            let has_source = column.column.is_some() || column.field.is_some();
            if column.name.is_empty() || !names.insert(column.name.to_lowercase()) {
                return Err(mistake(
                    "each column needs a name of its own, whatever the letter case",
                ));
            } else if column.header.is_some() && has_source {
                return Err(mistake("it cannot come from both a header and the line"));
            } else if (is_json && column.column.is_some()) || (!is_json && column.field.is_some()) {
                return Err(mistake("`field` goes with input = \"json\", and `column` without"));
            }
            let kind = column.kind().map_err(|error| mistake(&error))?;
            fields.push(Arc::new(
                kind.schema(&column.name).map_err(|error| mistake(&error.to_string()))?,
            ));
            kinds.push(kind);
            if let Some(header) = &column.header {
                in_headers.push((index, header.clone()));
                continue;
            }
            let next = in_line.last().map_or(0, |last| last.place + 1);
            let place = column.column.map_or(next, |number| number.index());
            let name = column.field.as_ref().unwrap_or(&column.name).clone();
            in_line.push(Source { column: index, place, name });
        }
        if in_line.is_empty() {
            let message = r#"Parquet needs the columns of a line: columns = [{ name = "id", type = "int64" }, …]"#;
            return Err(Mistake("columns", message.into()));
        }
        in_line.sort_by_key(|source| source.place);
        let syntax = match is_json {
            true => Syntax::Json(JsonFields::new(in_line.iter().map(|source| &*source.name))),
            false => Syntax::Delimited {
                dialect: Dialect::new(
                    &options.delimiter.clone().unwrap_or_default(),
                    options.quoting,
                    options.trim != Some(false),
                ),
                may_have_more: columns.iter().any(|column| column.column.is_some()),
            },
        };
        let root = Type::group_type_builder("schema").with_fields(fields).build();
        let root = root.map_err(|error| Mistake("columns", error.to_string()))?;
        Ok(Self {
            schema: SchemaDescriptor::new(root.into()),
            properties: properties(codec)?.into(),
            kinds,
            in_line,
            in_headers,
            syntax,
            null_values: options.null_values.clone().unwrap_or_else(|| vec![r"\N".into()]),
        })
    }

    pub fn screen(&self, event: &Event<'_>) -> Result<(), Reason> {
        refuse_blank(event.body)?;
        if let Syntax::Delimited { dialect, .. } = &self.syntax {
            if self.is_header_row(dialect, event.body) {
                return Err("header_row");
            }
            // A spreadsheet saves an empty row as its delimiters.
            if dialect.split(event.body).all(|field| field.is_ok_and(|field| field.is_empty())) {
                return Err("blank_line");
            }
        }
        let headers = self.in_headers.iter().map(|(_, name)| event.header(name));
        self.read(event.body, headers, |_, _| {}).map_err(|reason| match &self.syntax {
            // A wrong delimiter first shows as a bad value, which would hide the cause.
            Syntax::Delimited { dialect, .. } if self.is_short(dialect, event.body) => COLUMN_COUNT,
            _ => reason,
        })
    }

    /// Gives each column its value, in no set order. `headers` follow `in_headers`.
    #[inline(always)]
    pub fn read<'a>(
        &self,
        line: &'a [u8],
        headers: impl Iterator<Item = Option<&'a [u8]>>,
        mut take: impl FnMut(usize, Value<'a>),
    ) -> Result<(), Reason> {
        match &self.syntax {
            Syntax::Delimited { dialect, may_have_more } => {
                let (mut fields, mut passed) = (dialect.split(line), 0);
                let mut field = Cow::default();
                for source in &self.in_line {
                    while passed <= source.place {
                        (field, passed) = (fields.next().ok_or(COLUMN_COUNT)??, passed + 1);
                    }
                    take(source.column, self.value(source.column, Some(field.clone()))?);
                }
                if !may_have_more && !fields.all(|field| field.is_ok_and(|field| field.is_empty()))
                {
                    return Err(COLUMN_COUNT);
                }
            }
            Syntax::Json(fields) => {
                let mut found = vec![None; self.in_line.len()];
                fields.pick(line, &mut found)?;
                // A row of nulls would lose the line.
                if found.iter().all(Option::is_none) {
                    return Err("missing_field");
                }
                for (source, json) in self.in_line.iter().zip(found) {
                    take(
                        source.column,
                        self.value(source.column, json.map(json_text).transpose()?)?,
                    );
                }
            }
        }
        for ((column, _), text) in self.in_headers.iter().zip(headers) {
            take(*column, self.value(*column, text.map(Cow::from))?);
        }
        Ok(())
    }

    #[inline(always)]
    fn value<'a>(&self, column: usize, text: Option<Cow<'a, [u8]>>) -> Result<Value<'a>, Reason> {
        match text {
            Some(text) if !self.null_values.iter().any(|null| *null.as_bytes() == *text) => {
                self.kinds[column].read(text)
            }
            _ => Ok(Value::Null),
        }
    }

    fn is_short(&self, dialect: &Dialect, line: &[u8]) -> bool {
        let count = dialect.split(line).try_fold(0, |count, field| field.map(|_| count + 1));
        count.is_ok_and(|count| self.in_line.iter().any(|source| source.place >= count))
    }

    /// "Order ID" heads the column `order_id`.
    fn is_header_row(&self, dialect: &Dialect, line: &[u8]) -> bool {
        fn letters(text: &[u8]) -> impl Iterator<Item = u8> {
            text.iter().filter(|byte| !b" _-".contains(byte)).map(u8::to_ascii_lowercase)
        }
        self.in_line.iter().all(|source| {
            let field = dialect.split(line).nth(source.place).and_then(Result::ok);
            field.is_some_and(|field| letters(&field).eq(letters(source.name.as_bytes())))
        })
    }
}

fn properties(codec: Codec) -> Result<WriterProperties, Mistake> {
    let compression = match codec.compression {
        Compression::None => Some(basic::Compression::UNCOMPRESSED),
        Compression::Snappy => Some(basic::Compression::SNAPPY),
        Compression::Gzip => GzipLevel::try_new(codec.level).ok().map(basic::Compression::GZIP),
        Compression::Zstd => {
            ZstdLevel::try_new(codec.level as i32).ok().map(basic::Compression::ZSTD)
        }
        Compression::Bzip2 | Compression::Deflate | Compression::Lz4 => None,
    };
    let message = "Parquet's compressions are: none, snappy, gzip, zstd";
    Ok(WriterProperties::builder()
        .set_compression(compression.ok_or(Mistake("compression", message.into()))?)
        .set_dictionary_page_size_limit(DICTIONARY_BYTES)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .build())
}
