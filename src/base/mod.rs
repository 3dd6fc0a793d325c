//! The building blocks that the other folders share, such as the disk, the clock, checksums and the
//! pool of threads. Nothing here imports another folder. Each file stands alone; `disk` is the one
//! that most code depends on.

pub mod backoff;
pub mod checksum;
pub mod clock;
pub mod cores;
pub mod descriptors;
pub mod disk;
pub mod file_name;
pub mod hadoop;
pub mod host;
pub mod ports;
pub mod secrets;
pub mod tagged;
pub mod varint;
