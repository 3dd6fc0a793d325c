//! Parquet. Lines are gathered as they are, and each row group is typed and encoded as one job.

mod column;
mod row_group;
mod table;

use std::io;
use std::sync::Arc;

use parquet::basic::{self, GzipLevel, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;

use super::blocks::{BlockFile, Job};
use super::codec::{Codec, Compression};
use super::{Mistake, Output};
use crate::event::Event;
pub use column::ColumnOptions;
use row_group::{Chunk, Rows};
pub use table::Table;

/// Of lines. Each object that is being built holds this much, and so does each core.
const ROW_GROUP_BYTES: usize = 8 << 20;
/// A column with more distinct values than fit gains little from a dictionary, and pays in time.
const DICTIONARY_BYTES: usize = 128 << 10;

pub struct File<'a> {
    table: Arc<Table>,
    writer: SerializedFileWriter<Output<'a>>,
    rows: Rows,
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

impl<'a> File<'a> {
    pub fn new(table: Arc<Table>, out: Output<'a>) -> io::Result<Self> {
        let writer = SerializedFileWriter::new(
            out,
            table.schema.root_schema_ptr(),
            table.properties.clone(),
        )?;
        Ok(Self { table, writer, rows: Rows::default() })
    }
}

impl BlockFile for File<'_> {
    type Encoded = Vec<Chunk>;

    fn push(&mut self, event: &Event<'_>, _arrival_ms: i64) -> bool {
        self.rows.push(&self.table, event) >= ROW_GROUP_BYTES
    }

    fn seal(&mut self, _events: u64) -> Job<Vec<Chunk>> {
        let (table, rows) = (self.table.clone(), std::mem::take(&mut self.rows));
        Box::new(move || rows.encode(&table))
    }

    fn append(&mut self, chunks: Vec<Chunk>) -> io::Result<()> {
        let mut group = self.writer.next_row_group()?;
        for (bytes, summary) in chunks {
            group.append_column(&bytes, summary)?;
        }
        group.close()?;
        Ok(())
    }

    fn close(&mut self) -> io::Result<()> {
        self.writer.finish()?;
        Ok(())
    }
}
