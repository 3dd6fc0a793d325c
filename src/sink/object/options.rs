//! The keys of an `object_store` sink.

use schemars::JsonSchema;
use serde::Deserialize;

use super::calendar::Rounding;
use super::markers::MarkerOptions;
use super::template::Template;
use crate::format::Format;
use crate::options::{Interval, Options, Problem, Section, Size, Zone};
use crate::store::{Destination, StoreOptions};

/// One PUT takes 5 GiB at most, and encoding can add to the bodies.
pub const LARGEST_OBJECT_BYTES: u64 = 2 << 30;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ObjectSink {
    /// A folder, or a URL such as "s3://bucket/prefix".
    url: String,
    /// Where rejected events go.
    rejected_url: Option<String>,
    /// The folders below `url`, with Flume's escapes.
    pub path: Template,
    /// An object's name up to its number, with Flume's escapes.
    pub file_prefix: Template,
    /// What stands between `file_prefix` and the number.
    pub file_separator: String,
    /// An object's name after its number. Replaces the format's.
    pub file_suffix: Option<Template>,
    /// Round the time in names down to this.
    pub round: Option<Rounding>,
    /// The zone of the time in names.
    pub time_zone: Zone,
    /// Which time places an event.
    pub time: TimeSource,
    /// The first rule reached seals an object. Zero turns one off.
    pub roll: Roll,
    /// Write a marker into each time bucket once it is complete.
    pub success: Option<MarkerOptions>,
    /// How to reach a cloud store.
    pub store: StoreOptions,
    #[serde(skip)]
    pub format: Format,
    #[serde(skip)]
    pub destination: Destination,
    #[serde(skip)]
    pub rejected_destination: Destination,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TimeSource {
    /// The `timestamp` header if there is one, else arrival.
    Event,
    Arrival,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Roll {
    /// Events in an object.
    pub count: u64,
    /// Body bytes in an object, before encoding.
    pub size: Size,
    /// Time since the object's first event was read.
    pub interval: Interval,
    /// Time since the object's last event was read.
    pub idle: Interval,
}

impl Default for Roll {
    fn default() -> Self {
        Self {
            count: 0,
            size: Size(128 << 20),
            interval: Interval::seconds(300),
            idle: Interval::seconds(0),
        }
    }
}

impl Default for ObjectSink {
    fn default() -> Self {
        Self {
            url: String::new(),
            rejected_url: None,
            path: "%Y-%m-%d".parse().unwrap_or_default(),
            file_prefix: "events-%[localhost]".parse().unwrap_or_default(),
            file_separator: ".".to_owned(),
            file_suffix: None,
            round: None,
            time_zone: Zone::default(),
            time: TimeSource::Event,
            roll: Roll::default(),
            success: None,
            store: StoreOptions::default(),
            format: Format::default(),
            destination: Destination::default(),
            rejected_destination: Destination::default(),
        }
    }
}

impl Options for ObjectSink {
    fn validate(&mut self, section: &Section<'_>) -> Result<(), Problem> {
        self.store.validate(section)?;
        self.destination = Destination::parse(section, "url", &self.url, &self.store)?;
        self.rejected_destination = match &self.rejected_url {
            Some(url) => Destination::parse(section, "rejected_url", url, &self.store)?,
            None => self.destination.join("_rejected"),
        };
        if self
            .url
            .parse::<Template>()
            .is_ok_and(|url| url.unit().is_some() || url.headers().count() > 0)
        {
            section.warn("url", "escapes are not expanded in `url`; put that part in `path`");
        }
        if self.file_suffix.as_ref().is_some_and(Template::has_slash) {
            return Err(section.problem("file_suffix", "`file_suffix` cannot hold a `/`"));
        }
        if self.file_separator.contains(|c: char| c == '/' || c.is_control()) {
            let message = "`file_separator` cannot hold a `/` or a control character";
            return Err(section.problem("file_separator", message));
        }
        let templates = [Some(&self.path), Some(&self.file_prefix), self.file_suffix.as_ref()];
        for (key, template) in ["path", "file_prefix", "file_suffix"].into_iter().zip(templates) {
            if let Some(letter) = template.and_then(|template| template.dropped.first()) {
                section.warn(
                    key,
                    format!("%{letter} is not one of Flume's escapes, and gives nothing"),
                );
            }
        }
        if let Some(key) = self.path.upper_case_partition_key() {
            let lower = key.to_lowercase();
            section.warn(
                "path",
                format!("Hive's partition repair can miss `{key}=`; write `{lower}=`"),
            );
        }
        if let Some(MarkerOptions { name, .. }) = &self.success {
            if self.path.unit().is_none() {
                return Err(section
                    .problem("success", "markers need a time in `path`, or no bucket ever ends"));
            }
            if !name.starts_with(['_', '.'])
                || name.len() < 3
                || name.contains(|c: char| c == '/' || c.is_control())
            {
                let message =
                    "a marker's name is a plain file name that readers skip, such as \"_SUCCESS\"";
                return Err(section.problem("success.name", message));
            }
        }
        if self.roll.size.0 > LARGEST_OBJECT_BYTES {
            section.warn("roll.size", "objects are sealed at 2GiB, whatever `roll.size` says");
        }
        Ok(())
    }
}
