//! Sockets: listeners with their limits, and TLS for both ends.

mod address;
mod client_errors;
mod client_tls;
mod datagrams;
mod idle;
mod listener;
mod pem;
mod server_tls;
mod stream;

pub use address::Address;
pub use client_errors::ClientErrors;
pub use client_tls::{ClientTls, Connector};
pub use datagrams::Datagrams;
pub use listener::{Connection, IDLE_TIMEOUT, Listen, MAX_CONNECTIONS};
pub use server_tls::ServerTls;
pub use stream::Stream;
