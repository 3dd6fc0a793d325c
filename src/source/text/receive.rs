//! A buffer for a connection that takes no more memory than the bytes in it need.

use std::io;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Poll, ready};

use bytes::BytesMut;
use tokio::io::{AsyncRead, ReadBuf};

pub(super) const RECEIVE_BYTES: usize = 64 << 10;

/// Adds whatever `stream` has ready. Zero means that it has ended. Safe to cancel.
///
/// It reads by way of the stack, so that a silent connection needs no room to read into.
pub async fn receive(
    stream: &mut (impl AsyncRead + Unpin),
    buffer: &mut BytesMut,
) -> io::Result<usize> {
    std::future::poll_fn(|context| {
        let mut room = [MaybeUninit::uninit(); RECEIVE_BYTES];
        let mut read = ReadBuf::uninit(&mut room);
        ready!(Pin::new(&mut *stream).poll_read(context, &mut read))?;
        buffer.extend_from_slice(read.filled());
        Poll::Ready(Ok(read.filled().len()))
    })
    .await
}

/// Lets go of the memory that the messages taken from `buffer` had. Gives the bytes still held.
pub fn compact(buffer: &mut BytesMut) -> usize {
    // A longer rest is one message that is still growing.
    if buffer.len() <= RECEIVE_BYTES {
        *buffer = BytesMut::from(&buffer[..]);
    }
    buffer.len()
}
