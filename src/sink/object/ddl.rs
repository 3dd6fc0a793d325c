//! The statement that makes a sink's objects a table.

use anyhow::{Context, Result, ensure};

use super::layout::{Layout, Level, NULL_PARTITION, hadoop_url};
use super::options::ObjectSink;
use crate::format::Engine;

impl ObjectSink {
    /// Unless `table` is given, that of `hive`, or else the sink's name.
    pub(super) fn create_table(
        &self,
        engine: Engine,
        table: Option<&str>,
        sink: &str,
    ) -> Result<String> {
        let mut layout = self.path.layout()?;
        let mut columns =
            self.format.columns(engine).context("only `format = \"parquet\"` has columns")?;
        let registered = self.hive.as_ref().map(|hive| hive.table.to_string());
        let registered = registered.filter(|_| engine != Engine::Duckdb);
        let name = match table.or(registered.as_deref()) {
            Some(name) => name.split('.').map(|it| engine.name(it)).collect::<Vec<_>>().join("."),
            None => engine.name(&sink.replace(['-', '.'], "_")),
        };
        if engine == Engine::Duckdb {
            return Ok(self.view(&name, &layout));
        }

        // A name that is only made up must not hide a column.
        for level in &mut layout.0 {
            while let Level::Bare(key) = level
                && columns.iter().any(|(name, _)| name.eq_ignore_ascii_case(key))
            {
                key.push_str("_folder");
            }
        }
        // These engines refuse a column that is a partition too, and find the others by name.
        let keys: Vec<_> = layout.0.iter().filter_map(Level::key).collect();
        columns.retain(|(name, _)| !keys.iter().any(|key| key.eq_ignore_ascii_case(name)));
        ensure!(!columns.is_empty(), "a table needs a column that is no partition; add one");
        let mut columns: Vec<_> =
            columns.iter().map(|(name, kind)| format!("{} {kind}", engine.name(name))).collect();
        let text = if engine == Engine::Trino { "varchar" } else { "string" };
        let typed_keys = keys.iter().map(|key| format!("{} {text}", engine.name(key)));
        let typed_keys: Vec<_> = typed_keys.collect();
        let if_partitioned = |clause: String| if keys.is_empty() { String::new() } else { clause };
        let by = if_partitioned(format!("PARTITIONED BY ({})\n", typed_keys.join(", ")));
        let url = match &self.hive {
            Some(hive) => hive.location.clone(),
            None => hadoop_url(&self.destination)?,
        };
        let location = engine.text(&layout.root(&url));
        let statement = if engine == Engine::Trino {
            let keys: Vec<_> = keys.iter().map(|key| engine.text(&key.to_lowercase())).collect();
            let by = if_partitioned(format!(",\n  partitioned_by = ARRAY[{}]", keys.join(", ")));
            columns.extend(typed_keys);
            format!(
                "CREATE TABLE {name} (\n  {}\n)\nWITH (\n  format = 'PARQUET',\n  \
                 external_location = {location}{by}\n);\n",
                columns.join(",\n  ")
            )
        } else {
            let columns = columns.join(",\n  ");
            let (kind, format) = match engine {
                Engine::Spark => ("TABLE", format!("USING parquet\n{by}")),
                _ => ("EXTERNAL TABLE", format!("{by}STORED AS PARQUET\n")),
            };
            format!("CREATE {kind} {name} (\n  {columns}\n)\n{format}LOCATION {location};\n")
        };
        Ok(self.notes(engine, &layout) + &statement)
    }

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

    /// DuckDB finds the files anew for each query, and takes the columns from them.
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
