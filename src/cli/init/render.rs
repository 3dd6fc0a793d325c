//! Puts the tables' recipes together as the text of a config.

use std::path::{Path, PathBuf};

use super::block::{Block, list, one_or_list, quoted};
use super::columns::id_columns;
use super::files::escape;
use super::recipe::Input;
use super::tables::Table;

/// Where the config writes.
pub struct Destination {
    /// A store's URL, or the absolute path of a folder.
    pub url: String,
    pub data_dir: String,
}

impl Destination {
    /// Returns the local folders that the config writes to.
    pub fn folders(&self) -> Vec<PathBuf> {
        let url = self.url.strip_prefix("file://").unwrap_or(&self.url);
        [url, &self.data_dir]
            .map(PathBuf::from)
            .into_iter()
            .filter(|path| path.is_absolute())
            .collect()
    }
}

/// Returns the whole config. `inputs` are the absolute paths that the user has named.
pub fn config(tables: &[Table], destination: &Destination, inputs: &[PathBuf]) -> String {
    let mut config = Block::default()
        .comment("Written by `spoolway init`. Ship what is there with `spoolway run --config FILE --once`,")
        .comment("or leave out `--once` to keep following the files.")
        .line("")
        .comment("The agent remembers here how far it has read, so that no line is shipped twice.")
        .text("data_dir", &destination.data_dir);
    let is_among_inputs = |folder: &&PathBuf| inputs.iter().any(|input| folder.starts_with(input));
    let folders = destination.folders();
    let excluded: Vec<_> =
        folders.iter().filter(is_among_inputs).map(|folder| below(folder)).collect();
    for table in tables {
        let name = &table.name;
        let (sink_name, url) = match tables {
            [_] => ("lake", destination.url.clone()),
            _ => (name.as_str(), format!("{}/{name}", destination.url.trim_end_matches('/'))),
        };
        config = (config.then(&source(table, &excluded)))
            .line("")
            .line(format!("[channels.{name}]"))
            .line("")
            .line(format!("[sinks.{sink_name}]"))
            .then(&sink(table, &url));
    }
    config.to_string()
}

/// Returns a glob for every file below a folder.
fn below(folder: &Path) -> String {
    format!("{}/**", escape(&folder.to_string_lossy()))
}

fn source(table: &Table, excluded: &[String]) -> Block {
    let Table { name, globs, recipe, .. } = table;
    let mut block = Block::default()
        .line("")
        .comment(&format!(
            "The files hold {}. They are only read, and stay as they are.",
            recipe.format
        ))
        .line(format!("[sources.{name}]"))
        .text("type", "taildir");
    if !globs.iter().any(|glob| glob.ends_with('*')) {
        block = block
            .comment("If a log is rotated, end its path with `*` to read its older files too.");
    }
    let paths: Vec<_> = globs.iter().map(|glob| quoted(glob)).collect();
    block = match &paths[..] {
        [only] => block.key("paths", only),
        _ => block.long_list("paths", &paths),
    };
    if !excluded.is_empty() {
        block = block.key("exclude", one_or_list(excluded));
    }
    block = block.text("channels", name).then(&recipe.source);
    let heading = Block::default().line(format!("[[sources.{name}.interceptors]]"));
    for step in &recipe.steps {
        block = block.line("").then(&heading).then(step);
    }
    for (comment, step) in &recipe.suggested_steps {
        block = block.line("").comment(comment).then(&heading.clone().then(step).commented_out());
    }
    block
}

fn sink(table: &Table, url: &str) -> Block {
    let recipe = &table.recipe;
    let mut block = Block::of_type("object_store").text("channel", &table.name).text("url", url);
    block = block.comment(match recipe.time_location {
        Some(_) => "Each event goes to the folder of its own day, in UTC or in `time_zone`.",
        None => "Each event goes to the folder of the day on which it is read, in UTC.",
    });
    block = block.text("path", "day=%Y-%m-%d");
    if let Some(zone) = &recipe.day_zone {
        block = block.text("time_zone", zone);
    }
    block =
        block.comment("The store keeps books, which `spoolway audit` checks.").key("audit", true);
    if recipe.input != Input::Listed {
        block = block.comment(
            "Columns come from the data. A value that does not fit its column goes to `_rest`.",
        );
    }
    block = block.text("format", "parquet");
    if recipe.input == Input::Json {
        block = block.text("input", "json");
    }
    block = block.then(&recipe.sink);
    let ids = id_columns(recipe);
    if !ids.is_empty() {
        block = block.comment("A search for one id passes over the parts of files that lack it.");
        block = block.key("bloom_filters", list(&ids));
    }
    if recipe.columns.is_empty() {
        return block;
    }
    if recipe.input != Input::Listed {
        block = block.key("infer", true);
    }
    block.long_list("columns", &recipe.columns)
}
