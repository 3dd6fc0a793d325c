//! Tables: what engines read, and what metastores and webhooks are told.

#[path = "../support/mod.rs"]
mod support;

mod ddl;
mod engines;
mod hive;
mod metastore;
mod readers;
mod webhook;
