//! The keys of an `iceberg` sink.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::rest::CatalogOptions;
use super::schema::{PartitionBy, new_table};
use crate::format::{Format, RowOptions};
use crate::interceptor::RejectedKeys;
use crate::options::{Interval, KeySet, OneOrMany, Options, Problem, Section};
use crate::sink::object::{Audit, AuditOptions, Roll};
use crate::sink::rejected::{RejectedFormat, RejectedOptions};
use crate::store::{Destination, StoreOptions};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct IcebergOptions {
    /// The REST catalog, and how to log in to it.
    catalog: CatalogOptions,
    /// The table, as "namespace.table".
    table: String,
    /// The partitions of a table that is created from `columns`, such as ["day(time)", "bucket(16,
    /// id)"].
    #[serde(default)]
    partition_by: OneOrMany<PartitionBy>,
    /// The folder of a table that the sink creates. Unless set, the catalog chooses.
    location: Option<String>,
    /// Whether to expire old snapshots. Unless set, only in a table that a sink has created.
    expire_snapshots: Option<bool>,
    /// How long a published file may wait, so that others share its snapshot. A minute unless set.
    commit_interval: Option<Interval>,
    /// When a file is sealed. The first limit that is reached counts, and zero turns a limit off.
    #[serde(default)]
    roll: Roll,
    /// Where rejected events go. Unless set, `_rejected` in the table's folder.
    rejected_url: Option<String>,
    /// How to reach the table's store.
    #[serde(default)]
    store: StoreOptions,
}

#[derive(Clone)]
pub struct IcebergSink {
    pub catalog: CatalogOptions,
    pub table: String,
    pub rows: RowOptions,
    /// The request that creates the table. There is none with `infer = false` and no `columns`.
    pub creation: Option<Json>,
    pub expire_snapshots: Option<bool>,
    pub commit_interval: Duration,
    pub roll: Roll,
    pub rejected_destination: Option<Destination>,
    pub rejected_format: RejectedFormat,
    pub audit: Option<Audit>,
    pub rejected_keys: Option<Arc<RejectedKeys>>,
    pub store: StoreOptions,
}

impl Options for IcebergOptions {
    type Resolved = IcebergSink;

    const ALSO: &'static [KeySet] = &[
        KeySet::of::<RowOptions>(),
        KeySet::of::<RejectedOptions>(),
        KeySet::of::<AuditOptions>(),
    ];

    fn resolve(self, section: &Section<'_>) -> Result<IcebergSink, Problem> {
        let table = self.table.trim().to_owned();
        if !table.contains('.') || table.split('.').any(str::is_empty) {
            return Err(section.problem("table", "expected a name such as \"shop.purchases\""));
        }
        let rows = section.parse_some::<RowOptions>()?;
        if section.has("partition_by") && !rows.has_columns() {
            let message = "`partition_by` is for a table that is created from `columns`; list its \
                           columns there, and set `infer = true` to have the others inferred";
            return Err(section.problem("partition_by", message));
        }
        let creation = Format::of_rows(&rows).map(|own| new_table(&own, &self.partition_by.0));
        let mut creation =
            creation.transpose().map_err(|why| section.problem("partition_by", why))?;
        if let Some(location) = &self.location {
            let message = "`location` is for a table that is created from `columns` or inferred";
            let request = creation.as_mut().ok_or_else(|| section.problem("location", message))?;
            request["location"] = location.trim().trim_end_matches('/').into();
        }
        let catalog = self.catalog.resolve(section)?;
        let audit = section.parse_some::<AuditOptions>()?;
        let is_s3_tables = catalog.signing_name.as_deref() == Some("s3tables");
        if is_s3_tables && audit.is_some() {
            let message = "S3 Tables deletes unknown files in a table's folder, where the audit \
                           keeps its books; take out `audit`";
            return Err(section.problem("audit", message));
        }
        if is_s3_tables && self.rejected_url.is_none() {
            let message = "S3 Tables deletes unknown files in a table's folder, so set \
                           `rejected_url` to a folder in an ordinary bucket";
            return Err(section.problem("catalog", message));
        }
        let mut store = self.store.resolve(section)?;
        // An AWS catalog's tables are in its own region, unless something says otherwise.
        let is_set = |variable: &&str| std::env::var_os(variable).is_some();
        if store.region.is_none() && !["AWS_REGION", "AWS_DEFAULT_REGION"].iter().any(is_set) {
            store.region.clone_from(&catalog.signing_region);
        }
        let rejected =
            self.rejected_url.map(|url| Destination::parse(section, "rejected_url", &url, &store));
        Ok(IcebergSink {
            rejected_keys: None,
            catalog,
            table,
            rows,
            creation,
            expire_snapshots: self.expire_snapshots,
            commit_interval: self.commit_interval.unwrap_or(Interval::seconds(60)).0,
            roll: self.roll,
            rejected_destination: rejected.transpose()?,
            rejected_format: section.parse_some::<RejectedOptions>()?,
            audit,
            store,
        })
    }
}
