//! `hive`: registers each folder as a partition of a table, and gives the table the columns that
//! the sink infers.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::delivery::{Answer, Listener, tell_all};
use super::hive_growth::{
    ReadFormat, grow_partition, grow_table, grown_type, plain_type, refuse_by_position,
};
use crate::format::{Engine, Format};
use crate::options::{Interval, OneOrMany, Problem, Section};
use crate::protocol::hive::{Client, Login, Refusal, Table, TableName};
use crate::protocol::net::Address;
use crate::sink::follow::{Follower, LedgerLoan, NextStep, REGISTERING};
use crate::sink::object::naming::{HiveColumns, Layout, Level, Template, hadoop_url, locate};
use crate::sink::object::state::Announcement;
use crate::store::Destination;
use crate::telemetry::{Metric, Stats};

const ELSEWHERE: &str = "partitions that lie elsewhere";

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HiveOptions {
    /// The metastore, as "thrift://host:9083". Of several, the first that answers is used.
    metastore: OneOrMany<String>,
    /// The table, as "database.table".
    table: TableName,
    /// Whether a partition is registered after its first object or after its marker.
    #[serde(default)]
    after: After,
    /// The sink's `url` as the metastore and the engines reach it.
    location: Option<String>,
    /// How long the metastore may take to answer. 20 s unless set; zero is no limit.
    timeout: Option<Interval>,
    /// The metastore's Kerberos principal, such as "hive/_HOST@EXAMPLE.COM". Turns Kerberos on.
    metastore_principal: Option<String>,
    /// The principal to log in as, with `kerberos_keytab`. Unless set, the ticket cache is used.
    kerberos_principal: Option<String>,
    /// The file that holds the key of `kerberos_principal`.
    kerberos_keytab: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum After {
    /// A partition is registered after its first object.
    #[default]
    Object,
    /// A partition is registered after its marker, so that queries see only complete buckets.
    Marker,
}

#[derive(Clone)]
pub struct Hive {
    pub table: TableName,
    pub after: After,
    pub layout: Layout,
    /// The URL by which the metastore and the engines reach `destination`.
    pub location: String,
    destination: Destination,
    metastores: Vec<Address>,
    login: Option<Login>,
    timeout: Option<Duration>,
}

/// The follower that registers the waiting folders as partitions.
struct Registrar {
    hive: Hive,
    stats: Arc<Stats>,
    /// Reads the agreed columns, if the sink infers any.
    read_format: Option<ReadFormat>,
}

/// A connection to the metastore, for one round of announcements.
struct Session {
    client: Client,
    table: Table,
    /// Why the metastore has refused the table's new columns, if it has.
    columns_refusal: Option<String>,
}

impl HiveOptions {
    pub fn resolve(
        self,
        section: &Section<'_>,
        (destination, path): (&Destination, &Template),
        has_markers: bool,
    ) -> Result<Hive, Problem> {
        let layout = path.layout().map_err(|error| section.problem("path", error))?;
        if layout.partitions().next().is_none() {
            let message = "`hive` needs a `path` with partitions, such as \"day=%Y-%m-%d\"";
            return Err(section.problem("path", message));
        } else if self.after == After::Marker && !has_markers {
            return Err(section.problem("hive.after", "set `success`, or no marker is written"));
        }
        let uris = self.metastore.0.iter().flat_map(|uris| uris.split(','));
        let addresses = uris.map(|uri| {
            let uri = uri.trim().trim_end_matches('/').to_lowercase();
            uri.strip_prefix("thrift://").unwrap_or(&uri).parse().ok()
        });
        let metastores = addresses.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty());
        let metastores = metastores
            .ok_or_else(|| section.problem("hive.metastore", "expected \"thrift://host:9083\""))?;
        let keytab = self.kerberos_keytab.map(|path| section.absolute_path(&path));
        let login = match (self.metastore_principal, self.kerberos_principal, keytab) {
            (None, None, None) => None,
            (Some(service), None, None) => Some(Login { service, keytab: None }),
            (Some(service), Some(own), Some(path)) => {
                Some(Login { service, keytab: Some((own, path)) })
            }
            _ => {
                let message = "Kerberos needs `metastore_principal`, and both or neither of \
                               `kerberos_principal` and `kerberos_keytab`";
                return Err(section.problem("hive", message));
            }
        };
        let location = match self.location {
            Some(url) if url.contains(":/") => url.trim().trim_end_matches('/').to_owned(),
            Some(_) => {
                let message = "expected a URL with its scheme, such as \"s3a://bucket/logs\"";
                return Err(section.problem("hive.location", message));
            }
            None => hadoop_url(destination).map_err(|error| section.problem("hive", error))?,
        };
        let timeout =
            Some(self.timeout.unwrap_or(Interval::seconds(20)).0).filter(|it| !it.is_zero());
        let table = self.table;
        let after = self.after;
        let destination = destination.clone();
        Ok(Hive { table, after, layout, location, destination, metastores, login, timeout })
    }
}

impl Hive {
    pub fn follower(
        &self,
        stats: Arc<Stats>,
        read_format: Option<ReadFormat>,
    ) -> Box<dyn Follower> {
        Box::new(Registrar { hive: self.clone(), stats, read_format })
    }

    /// Fails unless the table can read what the sink writes. `spoolway check --connect` calls this.
    pub fn probe(&self, format: &Format) -> Result<()> {
        let (_, table) = self.open()?;
        let Some(columns) = format.columns(Engine::Hive) else { return Ok(()) };
        let name = &self.table;
        let input = &table.input_format;
        // Spark describes a table that Hive cannot read in parameters of its own.
        if !input.contains("Parquet") && table.columns.iter().all(|(name, _)| name == "col") {
            return Ok(());
        }
        ensure!(
            input.contains("Parquet"),
            "the table {name} is not stored as Parquet, but {input}"
        );
        if format.inferred().is_some() {
            refuse_by_position(&table)?;
        }
        let keys: Vec<_> = table.partition_keys.iter().map(String::as_str).collect();
        let for_hive = HiveColumns::of(format, &keys);
        let is_as_written =
            |own: &str| columns.iter().any(|(column, _)| column.eq_ignore_ascii_case(own));
        // A table that has only some of the sink's own names goes by name, whatever `ddl` prints.
        let has_other_names = for_hive.declared.iter().any(|(column, _)| {
            !is_as_written(column)
                && table.columns.iter().any(|it| it.0.eq_ignore_ascii_case(column))
        });
        if has_other_names {
            for ((column, written), (own, declared)) in for_hive.declared.iter().zip(&table.columns)
            {
                ensure!(
                    column.eq_ignore_ascii_case(own) && can_read(declared, written),
                    "the table {name} has {own:?} {declared} where the sink has {column:?} \
                     {written}; `spoolway ddl` prints a table that fits"
                );
            }
            return Ok(());
        }
        for (column, written) in columns {
            let declared = table.columns.iter().find(|(it, _)| it.eq_ignore_ascii_case(column));
            let by_ddl = for_hive.declared.iter().find(|(it, _)| it == column);
            let fits = |kind: &str| {
                let fits_ddl = |(_, own): &(String, String)| {
                    // The sink adds the members that a struct of an inferred column still lacks.
                    let grows = format.inferred().is_some();
                    can_read(kind, own) || (grows && can_read(&grown_type(kind, own), own))
                };
                can_read(kind, &written) || by_ddl.is_some_and(fits_ddl)
            };
            if let Some((_, declared)) = declared.filter(|(_, kind)| !fits(kind)) {
                bail!(
                    "column {column:?} is {declared} in the table {name}, and {written} in the sink"
                );
            }
        }
        Ok(())
    }

    /// Connects, and fails unless the table has the partitions of `path`.
    fn open(&self) -> Result<(Client, Table)> {
        let mut failures = Vec::new();
        let name = &self.table;
        let mut found = None;
        for address in &self.metastores {
            let ask = |mut client: Client| client.table(name).map(|table| (client, table));
            match Client::connect(address, self.login.as_ref(), self.timeout).and_then(ask) {
                Ok(answer) => {
                    found = Some(answer);
                    break;
                }
                Err(error) => failures.push(format!("at {address}: {error:#}")),
            }
        }
        let (client, table) = found
            .with_context(|| format!("cannot ask the metastore {}", failures.join(", or ")))?;
        let table = table.with_context(|| {
            format!("the metastore has no table {name}; `spoolway ddl` prints one to create")
        })?;
        ensure!(!table.is_transactional, "{name} is transactional; create an external table");
        let fits = |(level, key): (&Level, &String)| match level {
            Level::Keyed(own) => own.eq_ignore_ascii_case(key),
            _ => true,
        };
        let own: Vec<_> = self.layout.0.iter().filter_map(Level::key).collect();
        ensure!(
            own.len() == table.partition_keys.len()
                && self.layout.partitions().zip(&table.partition_keys).all(fits),
            "the table {name} is partitioned by ({}), and `path` by ({})",
            table.partition_keys.join(", "),
            own.join(", ")
        );
        Ok((client, table))
    }
}

/// Returns whether Hive can read a column of the `written` type through one of the `declared` type.
fn can_read(declared: &str, written: &str) -> bool {
    match (&*plain_type(declared), &*plain_type(written)) {
        (text, "string") if text.starts_with("varchar(") || text.starts_with("char(") => true,
        ("bigint", "int") | ("double", "float") => true,
        (declared, written) => declared == written,
    }
}

impl Registrar {
    /// Connects, and gives the table the columns that it lacks.
    fn begin(&mut self) -> Result<Session> {
        let (mut client, mut table) = self.hive.open()?;
        let mut columns_refusal = None;
        if let Some(read_format) = &mut self.read_format {
            let grown = grow_table(&mut client, &mut table, read_format, &self.stats);
            match grown.with_context(|| format!("cannot add columns to {}", self.hive.table)) {
                Err(error) if error.is::<Refusal>() => columns_refusal = Some(format!("{error:#}")),
                outcome => outcome?,
            }
        }
        Ok(Session { client, table, columns_refusal })
    }

    fn register(
        &self,
        client: &mut Client,
        table: &Table,
        announcement: &Announcement,
    ) -> Result<()> {
        let Self { hive, stats, read_format } = self;
        let folder = &announcement.folder;
        let Some(values) = hive.layout.values(folder) else {
            stats.add(Metric::SinkAnnouncementsDropped, 1);
            stats.note_error(format!(
                "the folder {folder:?} is not registered as a partition, since `path` has changed"
            ));
            return Ok(());
        };
        let location = if announcement.destination == hive.destination {
            locate(&hive.location, folder)
        } else {
            locate(&hadoop_url(&announcement.destination)?, folder)
        };
        match client.partition(table, &values)?.map(|partition| partition.location()) {
            None => {
                client.add_partition(table, &values, &location)?;
                stats.add(Metric::SinkPartitions, 1);
                tracing::debug!(location, "{stats}: registered {folder:?} in {}", hive.table);
            }
            Some(found) if path_of(&found) == path_of(&location) => {}
            Some(found) => {
                let text = format!(
                    "{} has the partition of {folder:?} at {found:?}, so queries miss the objects \
                     in {location:?}; move them, or change the partition's location",
                    hive.table
                );
                stats.warn_with_notice(ELSEWHERE, Some(text));
                return Ok(());
            }
        }
        if read_format.is_some() {
            grow_partition(client, table, &values)?;
        }
        Ok(())
    }
}

/// Returns the parts of a URL that can be compared. A metastore rewrites the start of a URL, as
/// from `file:///` to `file:/`, or by adding a port.
fn path_of(url: &str) -> Vec<&str> {
    let rest = url.split_once(':').map_or(url, |(_, rest)| rest);
    let mut parts: Vec<_> = rest.split('/').filter(|part| !part.is_empty()).collect();
    if url.starts_with("hdfs:")
        && let Some(host) = parts.first_mut()
    {
        *host = host.split(':').next().unwrap_or_default();
    }
    parts
}

impl Follower for Registrar {
    fn task(&self) -> &'static str {
        REGISTERING
    }

    fn step(&mut self, ledger: &LedgerLoan) -> Result<NextStep> {
        let mut session = None;
        let stats = self.stats.clone();
        tell_all(Listener::Hive, ledger, &stats, |announcement| {
            // The metastore is not asked unless an announcement waits.
            let Session { client, table, columns_refusal } = match &mut session {
                Some(session) => session,
                none => none.insert(self.begin()?),
            };
            let failed =
                || format!("cannot register {:?} in {}", announcement.folder, self.hive.table);
            match self.register(client, table, announcement).with_context(failed) {
                Err(error) if error.is::<Refusal>() => return Ok(Answer::Refused(error)),
                outcome => outcome?,
            }
            // The announcement stays in the outbox, so that the columns are tried again.
            Ok(columns_refusal.clone().map_or(Answer::Taken, |why| Answer::Refused(anyhow!(why))))
        })
    }
}
