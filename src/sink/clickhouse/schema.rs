//! Creates the table, and adds columns to it: the sink's own, and those that it infers.
//!
//! Each inferred scalar is a column, since ClickHouse adds a column at once but rewrites a table to
//! add a member to a tuple. Of two writers that add one name, the first decides its type and path.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use anyhow::{Context as _, Result, bail};

use super::options::ClickHouseSink;
use super::server::{Server, UNKNOWN_DATABASE, code_of};
use super::table::{GROWS_COMMENT, PATH_COMMENT, Table, WINDOW_SETTING, inferred_type};
use super::watch::TableWatch;
use crate::format::native::{BATCH_COLUMN, ROW_COLUMN, quote_name, quote_text, type_name};
use crate::format::{Format, InferredSchema, Kind, LeafPath, REST};
use crate::sink::object::SchemaStore;

/// ClickHouse keeps names that begin so for its virtual columns, and the sink for its own.
const RESERVED_PREFIXES: &[&str] = &[
    "_block",
    "_database",
    "_disk",
    "_distance",
    "_part",
    "_row",
    "_sample",
    "_shard",
    "_spoolway",
    "_table",
];
/// Each round adds columns. A further one is needed only if another writer has taken their names.
const ROUNDS_MAX: usize = 5;

/// The table, as the place where its writers agree on inferred columns.
pub struct TableSchema {
    pub watch: Arc<TableWatch>,
    pub sink: ClickHouseSink,
    /// The planner's format.
    pub format: Format,
}

impl ClickHouseSink {
    /// Creates the table if it is missing, and gives it the sink's own columns.
    pub(super) fn prepare_table(&self, server: &Server) -> Result<(Table, Format)> {
        let load = || Table::load(server, &self.table);
        let reload = || load()?.context("it is not there, or the user may not see it");
        let mut table = match load()? {
            Some(table) => table,
            None => self.create_table(server).and_then(|()| reload())?,
        };
        let format = self.format_for(&table)?;
        let mut additions = Vec::new();
        if format.kinds().any(|(name, _)| name == REST) && table.column(REST).is_none() {
            additions.push(("COLUMN", format!("{REST} Nullable(String)")));
        }
        if !table.has_row_ids() && !self.allow_repeats {
            additions.extend(row_id_definitions());
        }
        if !additions.is_empty() {
            self.add_to_table(server, &additions)?;
            table = reload()?;
        }
        let format = self.format_for(&table)?;
        Ok((table, format))
    }

    fn create_table(&self, server: &Server) -> Result<()> {
        let statement = self.create_statement()?;
        let created = server.execute(&statement).or_else(|error| {
            if code_of(&error) != Some(UNKNOWN_DATABASE) {
                return Err(error);
            }
            let database = quote_name(&self.table.database);
            server.execute(&format!("CREATE DATABASE IF NOT EXISTS {database}"))?;
            server.execute(&statement)
        });
        created.context("cannot create it")
    }

    pub(super) fn create_statement(&self) -> Result<String> {
        let format = Format::of_rows(&self.rows);
        let format = format.context("there is no such table; create it, or give `columns`")?;
        let mut definitions = Vec::new();
        for (name, kind) in format.kinds() {
            let mut definition = format!("{} {}", quote_name(name), type_name(kind, None));
            if name == REST && self.rows.infers(true) {
                definition += &format!(" COMMENT {}", quote_text(GROWS_COMMENT));
            }
            definitions.push(definition);
        }
        for (what, definition) in row_id_definitions() {
            definitions.push(if what == "INDEX" {
                format!("INDEX {definition}")
            } else {
                definition
            });
        }
        let time = format.kinds().find(|(_, kind)| matches!(kind, Kind::Timestamp(_)));
        let usual_order = || quote_name(time.map_or(BATCH_COLUMN, |(name, _)| name));
        let order = self.order_by.clone().unwrap_or_else(usual_order);
        let partition = self.partition_by.as_ref().map(|key| format!(" PARTITION BY ({key})"));
        // Without the syncs, a power cut at the server could lose rows that it has acknowledged.
        Ok(format!(
            "CREATE TABLE IF NOT EXISTS {} ({}) ENGINE = MergeTree{} ORDER BY ({order}) SETTINGS \
             {WINDOW_SETTING}, fsync_after_insert = 1, fsync_part_directory = 1, \
             allow_nullable_key = 1",
            self.table.in_sql(),
            definitions.join(", "),
            partition.unwrap_or_default(),
        ))
    }

    /// Adds each `COLUMN` or `INDEX` with its definition, unless the table has its name.
    fn add_to_table(&self, server: &Server, additions: &[(&str, String)]) -> Result<()> {
        const SHOWN_CHARS_MAX: usize = 500;
        let clauses =
            additions.iter().map(|(what, rest)| format!("ADD {what} IF NOT EXISTS {rest}"));
        let clauses = clauses.collect::<Vec<_>>().join(", ");
        let statement = format!("ALTER TABLE {} {clauses}", self.table.in_sql());
        let shown = || statement.chars().take(SHOWN_CHARS_MAX).collect::<String>();
        server.execute(&statement).with_context(|| format!("cannot run {}", shown()))
    }
}

/// The columns that identify a row are `MATERIALIZED`, which hides them from `SELECT *` and from
/// other writers' inserts. The index lets a question about one batch skip the parts of all others.
fn row_id_definitions() -> [(&'static str, String); 3] {
    [
        ("COLUMN", format!("{BATCH_COLUMN} UInt128 MATERIALIZED 0")),
        ("COLUMN", format!("{ROW_COLUMN} UInt32 MATERIALIZED 0 CODEC(Delta, LZ4)")),
        ("INDEX", format!("{BATCH_COLUMN} {BATCH_COLUMN} TYPE minmax GRANULARITY 1")),
    ]
}

impl SchemaStore for TableSchema {
    fn agree(&mut self, wanted: &InferredSchema) -> Result<Format> {
        self.extend(wanted).with_context(|| format!("cannot use {}", self.sink.destination()))
    }
}

impl TableSchema {
    fn extend(&self, wanted: &InferredSchema) -> Result<Format> {
        let limits = self.format.inference_limits(std::iter::empty());
        for _ in 0..ROUNDS_MAX {
            let table = self.watch.load()?;
            let agreed = table.inferred_schema(&self.format.row_options());
            let known: HashSet<_> = agreed.leaf_paths().into_iter().map(|(path, _)| path).collect();
            let mut names = table.columns.iter().map(|it| it.name.to_lowercase()).collect();
            let mut additions = Vec::new();
            for (path, scalar) in agreed.extended(wanted, &limits).leaf_paths() {
                if !known.contains(&path) {
                    let name = quote_name(&take_name(&path, &mut names));
                    let kind = inferred_type(&path, scalar);
                    let comment = format!("{PATH_COMMENT}{}", serde_json::to_string(&path)?);
                    let comment = quote_text(&comment);
                    additions.push(("COLUMN", format!("{name} {kind} COMMENT {comment}")));
                }
            }
            if additions.is_empty() {
                return self.format.with_inferred(agreed);
            }
            self.sink.add_to_table(&self.watch.server, &additions)?;
        }
        bail!("the columns that were added to it do not appear")
    }
}

/// Chooses a column's name, and adds it to the `taken` names, which are in lower case.
fn take_name(path: &LeafPath, taken: &mut BTreeSet<String>) -> String {
    let mut stem = path.iter().flatten().map(String::as_str).collect::<Vec<_>>().join(".");
    // With a dot, ClickHouse takes an array for a part of a `Nested`, whose arrays must have equal
    // lengths, and `a.b` beside a column `a` for a part of that column.
    let is_part = stem.match_indices('.').any(|(at, _)| taken.contains(&stem[..at].to_lowercase()));
    if is_part || path.contains(&None) {
        stem = stem.replace('.', "_");
    }
    if RESERVED_PREFIXES.iter().any(|prefix| stem.starts_with(prefix)) {
        stem.insert_str(0, "field");
    }
    let numbered = (2..).map(|number| format!("{stem}_{number}"));
    let mut names = std::iter::once(stem.clone()).chain(numbered);
    // Beside a column `a.b`, ClickHouse holds that `a` exists too, and does not add it.
    let is_free = |name: &String| {
        let name = name.to_lowercase();
        let dotted = format!("{name}.");
        let next = taken.range(dotted.clone()..).next();
        !taken.contains(&name) && !next.is_some_and(|next| next.starts_with(&dotted))
    };
    let name = names.find(is_free).expect("some number is free");
    taken.insert(name.to_lowercase());
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_is_a_dotted_part_of_another() {
        let mut taken = BTreeSet::new();
        let keys = ["log.level", "log.file.path", "log", "log.file", "n", "n.null", "log.level.id"];
        let names = keys.map(|key| take_name(&vec![Some(key.to_owned())], &mut taken));
        let expected = "log.level log.file.path log_2 log.file_2 n n_null log_level_id";
        assert_eq!(names.join(" "), expected);
    }
}
