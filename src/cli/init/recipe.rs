//! What `init` has found out about one kind of log, as pieces of a config.

use super::block::{Block, quoted};
use super::fields::Field;
use super::time::{FILE_HEADER, TimeKeys, local_zone, zone_key, zone_warning};

/// How to read one kind of log into one table.
#[derive(Default)]
pub struct Recipe {
    /// The format's name, such as "JSON Lines".
    pub format: String,
    /// What the files of one table must have in common beside their format, such as a delimiter.
    pub variant: String,
    /// Whether the log is lines of text that only a pattern takes apart.
    pub is_text: bool,
    /// The source's keys that say where an event ends.
    pub source: Block,
    pub steps: Vec<Block>,
    /// Interceptors that are printed as comments, each after the comment that says what it is for.
    pub suggested_steps: Vec<(String, Block)>,
    pub input: Input,
    /// The sink's keys that say how to read values.
    pub sink: Block,
    /// The listed columns, each as an inline table.
    pub columns: Vec<String>,
    /// Where an event's time is, for the user, or `None` if events are filed by their arrival.
    pub time_location: Option<String>,
    /// The zone whose days the folders are named for, if it is not UTC.
    pub day_zone: Option<String>,
    /// The values that the sample's events have after the interceptors.
    pub fields: Vec<Field>,
    pub warnings: Vec<String>,
}

/// What the sink gets, and where its columns come from.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Input {
    /// Objects of JSON, whose keys give the columns.
    #[default]
    Json,
    /// Delimited lines, whose header row gives the columns.
    HeaderRow,
    /// Lines for which every column is listed.
    Listed,
}

impl Recipe {
    pub fn new(format: &str, source: Block) -> Self {
        Self { format: format.to_owned(), source, ..Self::default() }
    }

    /// Adds the interceptor that reads each event's time. `locator` is the key that finds the time.
    pub fn add_event_time(&mut self, locator: &Block, keys: &TimeKeys) {
        if keys.default_date.as_ref().is_some_and(|date| date.starts_with('%')) {
            self.source = self.source.clone().text("basename_header", FILE_HEADER);
        }
        self.steps.push(Block::of_type("event_time").then(locator).then(&keys.block()));
        self.warnings.extend(keys.warnings());
        self.day_zone.clone_from(&keys.assumed_zone);
    }

    /// Lists the column `name` for the event's time. `origin` is the key by which a column finds
    /// the time as it was written, if a column can.
    pub fn add_time_column(&mut self, name: &str, origin: Option<&str>, keys: &TimeKeys) {
        // Reading the header keeps the keys for times in one place, but loses microseconds.
        let column = match (origin, keys.column_keys()) {
            (Some(origin), Some(own_keys)) if keys.has_micros => {
                format!(
                    r#"{{ name = {}, type = "timestamp", {origin}, {own_keys} }}"#,
                    quoted(name)
                )
            }
            _ => header_time_column(name),
        };
        self.columns.insert(0, column);
    }

    /// Returns `parser` with the `time_zone` that it needs for times without a zone.
    pub fn assume_zone(&mut self, parser: Block) -> Block {
        let zone = local_zone();
        self.warnings.push(zone_warning(&zone));
        let parser = parser.then(&zone_key(&zone));
        self.day_zone = Some(zone);
        parser
    }

    pub fn warn_of_no_time(&mut self) {
        self.warnings.push(
            "no time was found, so each event goes to the day on which it is read. If the events \
             have a time, add an `event_time` interceptor"
                .to_owned(),
        );
    }
}

/// Returns a column that holds the `timestamp` header.
pub fn header_time_column(name: &str) -> String {
    let name = quoted(name);
    format!(r#"{{ name = {name}, type = "timestamp", header = "timestamp", format = "epoch_ms" }}"#)
}
