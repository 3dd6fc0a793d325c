//! Writes the SQL statement that makes a sink's objects a table, for `spoolway ddl`.

use anyhow::{Context, Result, ensure};

use super::naming::{HiveColumns, Layout, Level, NULL_PARTITION, hadoop_url};
use super::options::ObjectSink;
use crate::format::Engine;

const BY_POSITION: &str = "\nTBLPROPERTIES ('parquet.column.index.access' = 'true')";
const BY_POSITION_NOTE: &str = "\
-- Hive refuses some of the sink's names, so this table finds columns and members by position.
-- Add new ones only at the end. Other engines go by name, and need a table of their own.
";

const KEEP_INFERRING_NOTE: &str = "\
-- Set infer = true beside `columns`, so that the other columns stay. For JSON, set input = \"json\".
";

impl ObjectSink {
    /// Returns the statement for `engine`. The table is called `table` if that is given, else as
    /// the sink's `hive` key says, and else after the sink.
    pub(super) fn create_table(
        &self,
        engine: Engine,
        table: Option<&str>,
        sink: &str,
    ) -> Result<String> {
        let mut layout = self.path.layout()?;
        let mut columns =
            self.format.columns(engine).context("only `format = \"parquet\"` has columns")?;
        let registered = match &self.hive {
            Some(hive) if engine != Engine::Duckdb => Some(hive.table.to_string()),
            _ => None,
        };
        let name = match table.or(registered.as_deref()) {
            Some(name) => {
                name.split('.').map(|part| engine.name(part)).collect::<Vec<_>>().join(".")
            }
            None => engine.name(&sink.replace(['-', '.'], "_")),
        };
        if engine == Engine::Duckdb {
            return Ok(self.view(&name, &layout));
        }

        // A partition key that was made up for a bare folder must not hide a column of the same
        // name.
        for level in &mut layout.0 {
            while let Level::Bare(key) = level
                && columns.iter().any(|(name, _)| name.eq_ignore_ascii_case(key))
            {
                key.push_str("_folder");
            }
        }
        // These engines refuse a column that is also a partition key. Where they find the other
        // columns by name, leaving one out is safe.
        let keys: Vec<_> = layout.0.iter().filter_map(Level::key).collect();
        let mut notes = self.notes(engine, &layout);
        let mut properties = "";
        let for_hive = HiveColumns::of(&self.format, &keys);
        if engine == Engine::Hive {
            columns =
                for_hive.declared.iter().map(|(name, kind)| (&**name, kind.clone())).collect();
            if for_hive.is_by_position {
                notes += BY_POSITION_NOTE;
                properties = BY_POSITION;
            }
            notes.extend(for_hive.left_out.iter().map(|path| left_out_note(path)));
            if !for_hive.left_out.is_empty() && self.format.inferred().is_some() {
                notes += KEEP_INFERRING_NOTE;
            }
        }
        columns.retain(|(name, _)| !keys.iter().any(|key| key.eq_ignore_ascii_case(name)));
        ensure!(!columns.is_empty(), "a table needs a column that is no partition; add one");
        let mut columns: Vec<_> =
            columns.iter().map(|(name, kind)| format!("{} {kind}", engine.name(name))).collect();
        let text = if engine == Engine::Trino { "varchar" } else { "string" };
        let typed_keys = keys.iter().map(|key| format!("{} {text}", engine.name(key)));
        let typed_keys: Vec<_> = typed_keys.collect();
        let if_partitioned = |clause: String| if keys.is_empty() { String::new() } else { clause };
        let partitioning = if_partitioned(format!("PARTITIONED BY ({})\n", typed_keys.join(", ")));
        let url = match &self.hive {
            Some(hive) => hive.location.clone(),
            None => hadoop_url(&self.destination)?,
        };
        let location = engine.text(&layout.root(&url));
        let statement = if engine == Engine::Trino {
            let keys: Vec<_> = keys.iter().map(|key| engine.text(&key.to_lowercase())).collect();
            let partitioning =
                if_partitioned(format!(",\n  partitioned_by = ARRAY[{}]", keys.join(", ")));
            columns.extend(typed_keys);
            format!(
                "CREATE TABLE {name} (\n  {}\n)\nWITH (\n  format = 'PARQUET',\n  \
                 external_location = {location}{partitioning}\n);\n",
                columns.join(",\n  ")
            )
        } else {
            let columns = columns.join(",\n  ");
            let (kind, format) = match engine {
                Engine::Spark => ("TABLE", format!("USING parquet\n{partitioning}")),
                _ => ("EXTERNAL TABLE", format!("{partitioning}STORED AS PARQUET\n")),
            };
            format!(
                "CREATE {kind} {name} (\n  {columns}\n)\n{format}LOCATION {location}{properties};\n"
            )
        };
        Ok(notes + &statement)
    }

    /// Returns the SQL comments that warn of what the statement alone cannot achieve.
    fn notes(&self, engine: Engine, layout: &Layout) -> String {
        let mut notes = String::new();
        if engine == Engine::Hive && self.format.needs_hive_4() {
            notes += "-- Hive 3 and earlier read timestamps only if the sink has timestamps = \"int96\".\n";
        }
        let mut below_root = layout.0.iter().skip_while(|level| level.key().is_none());
        if self.hive.is_none() && below_root.any(|level| !matches!(level, Level::Keyed(_))) {
            notes += "-- A repair finds only folders named KEY=VALUE. The sink's `hive` registers any.\n";
        }
        notes
    }

    /// Returns a view for DuckDB, which finds the files anew for each query and takes the columns
    /// from them.
    fn view(&self, name: &str, layout: &Layout) -> String {
        let engine = Engine::Duckdb;
        let folders = layout.0.iter().map(|level| match level {
            Level::Fixed(name) => format!("{name}/"),
            Level::Keyed(key) => format!("{key}=*/"),
            Level::Bare(_) => "*/".to_owned(),
        });
        let files = format!(
            "{}/{}{}*{}",
            self.destination.url.trim_end_matches('/'),
            folders.collect::<String>(),
            "*/".repeat(self.file_prefix.slashes()),
            self.file_suffix.as_ref().map_or(self.format.suffix(), |suffix| suffix.glob()),
        );
        let keys = layout.0.iter().filter(|level| matches!(level, Level::Keyed(_)));
        let nulls: Vec<_> = (keys.filter_map(Level::key).map(|key| engine.name(key)))
            .map(|key| format!("nullif({key}, '{NULL_PARTITION}') AS {key}"))
            .collect();
        let replaced = if nulls.is_empty() {
            String::new()
        } else {
            format!(" REPLACE ({})", nulls.join(", "))
        };
        format!(
            "CREATE VIEW {name} AS\nSELECT *{replaced}\nFROM read_parquet(\n  {},\n  \
             hive_partitioning = {}, hive_types_autocast = false, union_by_name = true\n);\n",
            engine.text(&files),
            !nulls.is_empty()
        )
    }
}

fn left_out_note(path: &str) -> String {
    let name = path.replace(|c: char| !c.is_alphanumeric(), "_");
    format!(
        "-- Hive cannot name {path:?}. To read it, add {{ name = {name:?}, field = {path:?} }} to \
         the sink's columns.\n"
    )
}
