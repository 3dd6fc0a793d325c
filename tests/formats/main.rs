//! Formats and interceptors in the real binary, read back by readers that we did not write.

mod containers;
mod crashes;
mod exports;
mod inferred;
mod parquet;
mod placing;
mod stash;
