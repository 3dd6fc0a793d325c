//! Tables: what engines read, and what metastores and webhooks are told.

mod audit;
mod clickhouse;
mod ddl;
mod hive;
#[cfg(feature = "iceberg")]
mod iceberg;
#[cfg(feature = "iceberg")]
mod iceberg_changes;
#[cfg(feature = "iceberg")]
mod iceberg_hosted;
#[cfg(feature = "iceberg")]
mod iceberg_inferred;
mod metastore;
mod readers;
#[cfg(feature = "iceberg")]
mod upgrade;
mod webhook;
