//! Decides which files a batch adds to its table, so that readers can read each of them.
//!
//! | The file | What is added |
//! |---|---|
//! | is there, and fits the table | The file |
//! | is there, and the table has changed too much | New files with its rows |
//! | has been deleted | Nothing, and its rows are counted as abandoned |
//! | cannot be reached | Nothing yet, since the attempt fails |

use anyhow::{Context, Result, bail};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use super::files::Files;
use super::rebuild::Rebuilder;
use crate::sink::iceberg::schema::is_readable;
use crate::sink::object::state::DataFile;
use crate::store::Found;

/// A Parquet file ends with the length of its footer and a magic number, in four bytes each.
const TRAILER_BYTES: u64 = 8;

#[derive(Default)]
pub struct Vetted {
    /// The files to add. All are in the table's data folder, and follow its partition spec.
    pub added: Vec<DataFile>,
    pub deleted: Vec<DataFile>,
}

pub fn vet(batch: &[DataFile], rebuilder: &Rebuilder<'_>) -> Result<Vetted> {
    let Rebuilder { name, table, files, stats, .. } = *rebuilder;
    files.check_mounted(table)?;
    let home = files.destination(&table.folder("data"))?;
    let mut vetted = Vetted::default();
    for file in batch {
        // A table's folder may have been moved with the file in it.
        let moved = DataFile { destination: home.clone(), ..file.clone() };
        let has_moved = file.destination != home && look(&moved, files)?.is_present();
        let file = if has_moved { &moved } else { file };
        let url = file.destination.join(&file.name).url;
        match look(file, files)? {
            Found::Object(_) | Found::Foreign => {}
            Found::Absent => {
                vetted.deleted.push(file.clone());
                continue;
            }
            Found::Unknown => bail!(
                "cannot tell whether {url:?} still exists; check that the credentials may read it \
                 and list its bucket, or that {:?} is mounted; if that folder is gone for good, \
                 create it",
                file.destination.url
            ),
        }
        let summary = &file.summary;
        let fits = file.destination == home
            && summary.table.uuid == table.table_uuid
            && summary.spec_id == table.default_spec_id
            && (summary.schema_id == Some(table.current_schema_id)
                || is_readable(&footer(file, files)?, table.schema()?));
        if fits {
            vetted.added.push(file.clone());
        } else {
            tracing::info!("{stats}: {name} has changed, so the rows of {url:?} are written again");
            let rebuilt = rebuilder.rebuild(file);
            vetted.added.extend(rebuilt.with_context(|| format!("cannot write {url:?} again"))?);
        }
    }
    Ok(vetted)
}

fn look(file: &DataFile, files: &Files) -> Result<Found> {
    // A look at a local file reads all of it, so one byte is tried first.
    let is_local = file.destination.split_scheme().is_none();
    if is_local && files.read_part(&file.destination, &file.name, 0..1).is_ok() {
        return Ok(Found::Object(file.fingerprint));
    }
    files.store(&file.destination)?.look(&file.name)
}

fn footer(file: &DataFile, files: &Files) -> Result<ParquetMetaData> {
    let read = || {
        let end = file.fingerprint.len.saturating_sub(TRAILER_BYTES);
        let trailer = files.read_part(&file.destination, &file.name, end..end + TRAILER_BYTES)?;
        let len = u32::from_le_bytes(*trailer.first_chunk().context("it has been cut short")?);
        let range = end.saturating_sub(len.into())..end;
        let footer = files.read_part(&file.destination, &file.name, range)?;
        anyhow::Ok(ParquetMetaDataReader::decode_metadata(&footer)?)
    };
    read().with_context(|| format!("cannot read {:?}", file.destination.join(&file.name).url))
}
