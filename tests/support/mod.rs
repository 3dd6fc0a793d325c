//! Drives the real binary from outside, for the tests and the benchmarks.

// Each test binary uses a part of this.
#![allow(dead_code, unused_imports)]

mod audit;
mod crash;
mod hdfs;
mod java;
mod kdc;
mod loop_disk;
mod minio;
mod net;
mod process;
mod records;
mod repeats;
mod site;

pub use audit::{Tally, audit, audit_at_least_once};
pub use crash::crash_rounds;
pub use hdfs::{Hdfs, hadoop_conf, write_site_xml};
pub use java::{Flume, hadoop_fs, java};
pub use kdc::Kdc;
pub use loop_disk::LoopDisk;
pub use minio::Minio;
pub use net::{free_port, http_get, metric, relay};
pub use process::{
    Finished, Running, dies_with_this_thread, status_bytes, wait_for, with_descriptors,
};
pub use records::records;
pub use repeats::{
    PACED_KILLS, PACED_REPEATS_MAX, PACED_REQUEST_LINES, PACED_REQUEST_TIME,
    assert_one_copy_per_run, kill_at_random, kill_paced_sink,
};
pub use site::{BY_COUNT, SPOOLDIR, Site, files_under, spoolway};
