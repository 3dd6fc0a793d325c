//! Create-only publishing. An object appears whole or not at all, and nothing is overwritten.

mod azure;
mod browse;
mod destination;
mod fingerprint;
mod gcs;
mod hdfs;
mod hdfs_browse;
mod hdfs_session;
mod hdfs_write;
mod http;
mod interface;
mod link;
mod local;
mod options;
mod pace;
mod progress;
mod refusal;
mod remote;
mod remote_browse;
mod s3;
mod s3_address;
mod setup;
mod staged;
mod upload;

pub use browse::{Browse, Folder};
pub use destination::Destination;
pub use fingerprint::Fingerprint;
pub use interface::{BundleLimit, Created, Found, Store};
#[cfg(test)]
pub use local::LocalStore;
pub use options::StoreOptions;
pub use setup::Setup;
pub use staged::Staged;
pub use upload::REPLY_WITHIN;
