//! Tables: what engines read, and what metastores and webhooks are told.

#[path = "../support/mod.rs"]
mod support;

#[cfg(feature = "iceberg")]
mod catalog;
mod ddl;
mod engines;
mod hive;
#[cfg(feature = "iceberg")]
mod iceberg;
mod metastore;
mod readers;
mod webhook;
