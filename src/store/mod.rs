//! The places that hold objects: a local folder, S3, Azure, Google Cloud Storage and HDFS.
//!
//! Every store keeps two promises. An object appears whole or not at all, and creating an object
//! never overwrites another. Exactly-once publishing rests on these promises.
//!
//! Read `interface.rs` first, and then `local.rs`, which is the simplest store. `destination.rs`
//! chooses the store for a URL. `contract.rs` holds each store to the interface.

mod cloud;
#[cfg(test)]
mod contract;
mod destination;
mod hdfs;
mod interface;
mod local;
mod network;
mod options;
mod setup;
mod staged;
mod tree;

#[cfg(feature = "iceberg")]
pub use cloud::s3::aws_credentials;
pub use destination::Destination;
pub use interface::{BundleLimit, Created, Found, Listed, Page, Store, Unreadable, WHOLE};
pub use local::LocalStore;
pub use network::REPLY_WITHIN;
pub use options::StoreOptions;
pub use setup::Setup;
pub use staged::{Fingerprint, Staged};
