//! Sockets. `listener` accepts clients within limits, and is the place to start reading. `memory`
//! bounds what those clients' messages take, and `tls` serves both ends of a connection.

mod address;
mod listener;
mod memory;
mod tls;

pub use address::Address;
pub use listener::{
    ClientErrors, Connection, ConnectionKind, Datagrams, IDLE_TIMEOUT, Listen, ProtocolLimits,
    close_after, events_max, leaves_descriptors, turn_away,
};
pub use memory::{Account, Metered, Turn, is_crowded_out, make_room};
pub use tls::{ClientTls, Connector, Stream};
