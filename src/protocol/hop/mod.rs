//! The hop: what two agents say to each other in place of Flume's calls, in the same frames.
//!
//! - Each event has a *place*, a number of bytes that only rises for one sender. The receiver keeps
//!   the last place as a cursor that commits with the events, and passes over what lies before it.
//! - A sender opens with [`Hello`], and sends events only after the welcome. Each request gets one
//!   reply, in order, once all before it is synced. Several requests may be in flight.
//! - A later hello ends the sender's earlier connection, so only one can move its cursor.
//!
//! Messages are tagged, so they can gain fields that have a default. Anything else needs a new
//! [`VERSION`].

mod message;
mod piece;
#[cfg(test)]
mod tests;

pub use message::{Hello, Reply, Report, Request, Standing, VERSION, is_hello};
pub use piece::{PIECE_HEAD_BYTES, PIECES_MAX, Piece};
