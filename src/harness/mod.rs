//! Drives the real binary and real servers from outside, for the tests and the benchmarks.
//!
//! It lies in the library so that each test and benchmark can import it. The program never calls
//! it, so the linker leaves it out. Start at [`Site`], a temporary folder with a config.

mod audit;
mod azurite;
mod books;
#[cfg(feature = "kafka")]
pub mod broker;
pub mod catalog;
mod clickhouse;
mod crash;
pub mod drift;
pub mod engines;
mod hdfs;
mod java;
mod kdc;
pub mod kubernetes;
mod loop_disk;
mod minio;
mod net;
mod opensearch;
pub mod otlp;
pub mod plugins;
mod process;
pub mod readers;
mod records;
mod repeats;
mod site;

use std::path::PathBuf;

pub use audit::{Tally, audit, audit_at_least_once};
pub use azurite::Azurite;
pub use books::Books;
pub use clickhouse::ClickHouse;
pub use crash::{crash_rounds, crash_rounds_with};
pub use hdfs::{Hdfs, hadoop_conf, write_site_xml};
pub use java::{Flume, hadoop_fs, java};
pub use kdc::Kdc;
pub use loop_disk::LoopDisk;
pub use minio::Minio;
pub use net::{certificate, free_port, http_get, metric, relay};
pub use opensearch::OpenSearch;
pub use process::{
    Finished, Running, dies_with_this_thread, status_bytes, wait_for, with_descriptors,
};
pub use records::records;
pub use repeats::{
    PACED_KILLS, PACED_REPEATS_MAX, PACED_REQUEST_LINES, PACED_REQUEST_TIME,
    assert_one_copy_per_run, kill_at_random, kill_paced_sink,
};
pub use site::{
    BY_COUNT, SPOOLDIR, Site, bodies_in, bodies_under, copy_folder, files_under, spoolway,
};

/// The folder of this build, such as `target/debug`. Tests and benchmarks run from its `deps`.
fn build_folder() -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned()
}

/// The `spoolway` program that cargo has built along with the running test or benchmark.
pub fn binary() -> PathBuf {
    build_folder().join("spoolway")
}
