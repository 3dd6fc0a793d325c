//! Small things that every other module uses, and that use no other.

pub mod backoff;
pub mod checksum;
pub mod clock;
pub mod cores;
pub mod disk;
pub mod hadoop;
pub mod host;
pub mod ports;
pub mod tagged;
pub mod varint;
