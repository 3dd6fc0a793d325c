//! The keys of an `object_store` sink.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::announce::{Hive, HiveOptions, Webhook, WebhookOptions};
use super::audited::{Audit, AuditOptions};
use super::marker_options::MarkerOptions;
use super::naming::{Rounding, Template};
use crate::format::{Format, FormatOptions};
use crate::interceptor::RejectedKeys;
use crate::options::{Interval, KeySet, Options, Problem, Section, Size, Zone};
use crate::sink::rejected::{RejectedFormat, RejectedOptions};
use crate::store::{Destination, StoreOptions};

/// The size at which an object is always sealed. One PUT takes 5 GiB at most, and encoding can add
/// to the size of the bodies.
pub const LARGEST_OBJECT_BYTES: u64 = 2 << 30;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ObjectSinkOptions {
    /// A folder, or a URL such as "s3://bucket/prefix".
    url: String,
    /// Where rejected events go.
    rejected_url: Option<String>,
    /// The folders below `url`, with Flume's escapes.
    path: Template,
    /// An object's name up to its number, with Flume's escapes.
    file_prefix: Template,
    /// What stands between `file_prefix` and the number.
    file_separator: String,
    /// An object's name after its number. Replaces the format's.
    file_suffix: Option<Template>,
    /// Round the time in names down to this.
    round: Option<Rounding>,
    /// The zone of the time in names.
    time_zone: Zone,
    /// Which time places an event.
    time: TimeSource,
    /// The first rule reached seals an object. Zero turns one off.
    roll: Roll,
    /// Write a marker into each time bucket once it is complete.
    success: Option<MarkerOptions>,
    /// Register each folder as a partition in a Hive metastore.
    hive: Option<HiveOptions>,
    /// POST a note of each bucket that gets its marker.
    webhook: Option<WebhookOptions>,
    /// How to reach a cloud store.
    store: StoreOptions,
}

#[derive(Clone)]
pub struct ObjectSink {
    pub destination: Destination,
    pub rejected_destination: Destination,
    pub rejected_format: RejectedFormat,
    pub rejected_keys: Option<Arc<RejectedKeys>>,
    pub store: StoreOptions,
    pub format: Format,
    pub path: Template,
    pub file_prefix: Template,
    pub file_separator: String,
    pub file_suffix: Option<Template>,
    pub round: Option<Rounding>,
    pub time_zone: Zone,
    pub time: TimeSource,
    pub roll: Roll,
    pub success: Option<MarkerOptions>,
    pub hive: Option<Hive>,
    pub webhook: Option<Webhook>,
    pub audit: Option<Audit>,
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

impl ObjectSink {
    /// Returns a sink that puts its objects directly in `to`, with no folders of its own.
    pub fn flat(to: Destination, rejected: Destination, format: Format, file_prefix: &str) -> Self {
        Self {
            destination: to,
            rejected_destination: rejected,
            rejected_format: RejectedFormat::default(),
            rejected_keys: None,
            store: StoreOptions::default(),
            format,
            path: Template::default(),
            file_prefix: Template::literal(file_prefix),
            file_separator: ".".to_owned(),
            file_suffix: None,
            round: None,
            time_zone: Zone::default(),
            time: TimeSource::Arrival,
            roll: Roll::default(),
            success: None,
            hive: None,
            webhook: None,
            audit: None,
        }
    }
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

impl Default for ObjectSinkOptions {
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
            hive: None,
            webhook: None,
            store: StoreOptions::default(),
        }
    }
}

impl Options for ObjectSinkOptions {
    type Resolved = ObjectSink;

    const ALSO: &'static [KeySet] = &[
        KeySet::of::<FormatOptions>(),
        KeySet::of::<RejectedOptions>(),
        KeySet::of::<AuditOptions>(),
    ];

    fn resolve(mut self, section: &Section<'_>) -> Result<ObjectSink, Problem> {
        let format = section.parse_some::<FormatOptions>()?;
        let store = self.store.clone().resolve(section)?;
        let destination = Destination::parse(section, "url", &self.url, &store)?;
        let rejected_destination = match &self.rejected_url {
            Some(url) => Destination::parse(section, "rejected_url", url, &store)?,
            None => destination.join("_rejected"),
        };
        self.check(section)?;
        for template in self.file_suffix.iter_mut().chain([&mut self.path]) {
            template.is_for_hive = self.hive.is_some();
        }
        let folders = (&destination, &self.path);
        let has_markers = self.success.is_some();
        let hive = self.hive.map(|hive| hive.resolve(section, folders, has_markers)).transpose()?;
        Ok(ObjectSink {
            rejected_keys: None,
            hive,
            webhook: section.nested(self.webhook)?,
            destination,
            rejected_destination,
            rejected_format: section.parse_some::<RejectedOptions>()?,
            store,
            format,
            path: self.path.with_partitions(),
            file_prefix: self.file_prefix,
            file_separator: self.path.spell(&self.file_separator),
            file_suffix: self.file_suffix,
            round: self.round,
            time_zone: self.time_zone,
            time: self.time,
            roll: self.roll,
            success: self.success,
            audit: section.parse_some::<AuditOptions>()?,
        })
    }
}

impl ObjectSinkOptions {
    fn check(&self, section: &Section<'_>) -> Result<(), Problem> {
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
        if let Some(success @ MarkerOptions { name, .. }) = &self.success {
            success.check_fleet(section)?;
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
        if self.webhook.is_some() && self.success.is_none() {
            return Err(section.problem("webhook", "set `success`, or no bucket is ever complete"));
        }
        if self.roll.size.0 > LARGEST_OBJECT_BYTES {
            section.warn("roll.size", "objects are sealed at 2GiB, whatever `roll.size` says");
        }
        Ok(())
    }
}
