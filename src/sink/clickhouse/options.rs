//! The keys of a `clickhouse` sink.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::format::native::quote_name;
use crate::format::{Format, RowOptions};
use crate::interceptor::RejectedKeys;
use crate::options::{Interval, KeySet, Options, Problem, Secret, Section, Size};
use crate::protocol::http::{Compression, Endpoint};
use crate::protocol::net::ClientTls;
use crate::sink::object::{Audit, AuditOptions, ObjectSink, Roll};
use crate::sink::rejected::{RejectedFormat, RejectedOptions};
use crate::store::{Destination, StoreOptions};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClickHouseOptions {
    /// The server's HTTP interface, such as "http://127.0.0.1:8123".
    url: Secret,
    /// The table, as "database.table".
    table: String,
    /// The user to log in as.
    username: Option<String>,
    /// That user's password.
    password: Option<Secret>,
    /// The TLS settings for an https URL.
    tls: Option<ClientTls>,
    /// How long one request may take. A minute unless set; zero is no limit.
    timeout: Option<Interval>,
    /// The ORDER BY expression of a table that the sink creates.
    order_by: Option<String>,
    /// The PARTITION BY expression of a table that the sink creates.
    partition_by: Option<String>,
    /// Write to a table that cannot deduplicate, where a retry can repeat rows.
    #[serde(default)]
    allow_repeats: bool,
    /// When a batch is sealed. The first limit that is reached counts, and zero turns a limit off.
    #[serde(default)]
    roll: BatchRoll,
    /// Where rejected events go. Unless set, a folder in `data_dir`.
    rejected_url: Option<String>,
    /// How to reach the store of `rejected_url`.
    #[serde(default)]
    store: StoreOptions,
}

/// The keys of [`Roll`] with other defaults. Those for files would hold rows back for minutes.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct BatchRoll {
    /// Events in a batch.
    count: u64,
    /// Body bytes in a batch. 32 MiB unless set.
    size: Option<Size>,
    /// Time since the batch's first event was read. 5 s unless set.
    interval: Option<Interval>,
    /// Time since the batch's last event was read.
    idle: Option<Interval>,
}

#[derive(Clone)]
pub struct ClickHouseSink {
    pub endpoint: Endpoint,
    pub table: TableName,
    pub timeout: Interval,
    pub compression: Compression,
    pub rows: RowOptions,
    pub order_by: Option<String>,
    pub partition_by: Option<String>,
    pub allow_repeats: bool,
    pub roll: Roll,
    pub rejected_destination: Destination,
    /// The folder on the data disk that `rejected_destination` names, if the config names no other.
    pub rejected_folder: Option<PathBuf>,
    pub rejected_format: RejectedFormat,
    pub rejected_keys: Option<Arc<RejectedKeys>>,
    pub audit: Option<Audit>,
    pub store: StoreOptions,
}

#[derive(Clone, PartialEq)]
pub struct TableName {
    pub database: String,
    pub name: String,
}

impl TableName {
    pub fn parse(written: &str) -> Option<Self> {
        let (database, name) = written.trim().split_once('.')?;
        let is_valid = |part: &str| !part.is_empty() && !part.contains(char::is_control);
        (is_valid(database) && is_valid(name))
            .then(|| Self { database: database.to_owned(), name: name.to_owned() })
    }

    pub fn in_sql(&self) -> String {
        format!("{}.{}", quote_name(&self.database), quote_name(&self.name))
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.name)
    }
}

impl Options for ClickHouseOptions {
    type Resolved = ClickHouseSink;

    const ALSO: &'static [KeySet] = &[
        KeySet::of::<RowOptions>(),
        KeySet::of::<RejectedOptions>(),
        KeySet::of::<AuditOptions>(),
    ];

    fn resolve(self, section: &Section<'_>) -> Result<ClickHouseSink, Problem> {
        let table = TableName::parse(&self.table).ok_or_else(|| {
            section.problem("table", "expected a database and a table, such as \"default.logs\"")
        })?;
        let mut endpoint = Endpoint::resolve(section, "", &self.url, None, self.tls)?;
        if self.username.is_some() || self.password.is_some() {
            let password = self.password.as_ref().map_or("", Secret::expose);
            endpoint.log_in(self.username.as_deref().unwrap_or("default"), password);
        }
        // This sink shares its keys for rows with Parquet, though some of them describe only files.
        let for_files = ["compression_level", "bloom_filters", "delta_encoding"];
        if let Some(key) = for_files.into_iter().find(|key| section.has(key)) {
            return Err(section.problem(key, format!("this sink has no `{key}`; leave it out")));
        }
        // `compression` is one of the shared keys. Here it applies to requests, with fewer codecs.
        let compression = match section.text("compression").map(str::to_lowercase).as_deref() {
            None | Some("none") => Compression::None,
            Some("gzip") => Compression::Gzip,
            Some("zstd") => Compression::Zstd,
            Some(other) => {
                let known = ["none", "gzip", "zstd"];
                return Err(section.unknown("compression", "compression", other, &known));
            }
        };
        let store = self.store.resolve(section)?;
        let rejected =
            self.rejected_url.map(|url| Destination::parse(section, "rejected_url", &url, &store));
        Ok(ClickHouseSink {
            endpoint,
            table,
            timeout: self.timeout.unwrap_or(Interval::seconds(60)),
            compression,
            rows: section.parse_some::<RowOptions>()?,
            order_by: self.order_by,
            partition_by: self.partition_by,
            allow_repeats: self.allow_repeats,
            roll: Roll {
                count: self.roll.count,
                size: self.roll.size.unwrap_or(Size(32 << 20)),
                interval: self.roll.interval.unwrap_or(Interval::seconds(5)),
                idle: self.roll.idle.unwrap_or(Interval::seconds(0)),
            },
            rejected_destination: rejected.transpose()?.unwrap_or_default(),
            rejected_folder: None,
            rejected_format: section.parse_some::<RejectedOptions>()?,
            rejected_keys: None,
            audit: section.parse_some::<AuditOptions>()?,
            store,
        })
    }
}

impl ClickHouseSink {
    /// Returns the table and its server as the ledger records them, without any secret.
    pub fn destination(&self) -> Destination {
        Destination { url: self.table.to_string(), endpoint: Some(self.endpoint.origin()) }
    }

    /// Returns the sink that plans the batches, and names them `WRITER.NUMBER`.
    pub fn object_sink(&self, format: Format, writer_id: u64) -> ObjectSink {
        let rejected = self.rejected_destination.clone();
        let root = Some(self.destination());
        ObjectSink {
            file_suffix: Some(Default::default()),
            store: self.store.clone(),
            roll: self.roll,
            rejected_format: self.rejected_format,
            rejected_keys: self.rejected_keys.clone(),
            audit: self.audit.clone().map(|audit| Audit { root, ..audit }),
            ..ObjectSink::flat(self.destination(), rejected, format, &format!("{writer_id:016x}"))
        }
    }
}
