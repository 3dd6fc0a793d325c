//! One type for plain and encrypted connections.

use tokio::io::{AsyncRead, AsyncWrite};

/// A connection, with or without TLS. Flush after writing.
pub type Stream = Box<dyn Duplex>;

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}
