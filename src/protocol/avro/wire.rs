//! The frames of Avro's Netty transport, plain or deflated.
//!
//! A frame is a serial, a count of buffers, and each buffer after its length; the numbers are
//! big-endian and four bytes long. Where one buffer ends means nothing. Deflate is one zlib stream
//! each way, around all the frames of a connection.

use std::io::{self, ErrorKind, Write};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use flate2::write::ZlibEncoder;
use flate2::{Decompress, FlushDecompress, Status};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::{
    AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader,
    ReadBuf,
};

/// What a frame of one buffer has before its payload.
const HEAD_BYTES: usize = 12;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Compression {
    #[default]
    None,
    Deflate,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Packet {
    /// A reply has the same number as its call.
    pub serial: u32,
    pub payload: Vec<u8>,
}

pub struct Wire<S> {
    input: BufReader<Inflating<S>>,
    deflater: Option<ZlibEncoder<Vec<u8>>>,
}

struct Inflating<S> {
    stream: BufReader<S>,
    inflater: Option<Decompress>,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Wire<S> {
    /// `level` is zlib's, for what this end sends.
    pub fn new(stream: S, compression: Compression, level: u32) -> Self {
        let is_deflated = compression == Compression::Deflate;
        let inflater = is_deflated.then(|| Decompress::new(true));
        Self {
            input: BufReader::new(Inflating { stream: BufReader::new(stream), inflater }),
            deflater: is_deflated
                .then(|| ZlibEncoder::new(Vec::new(), flate2::Compression::new(level))),
        }
    }

    /// Waits for the start of a frame. False if the peer has left or stays silent too long.
    pub async fn has_more(&mut self) -> io::Result<bool> {
        match self.input.fill_buf().await {
            Err(error) if error.kind() == ErrorKind::InvalidData => Err(error),
            outcome => Ok(outcome.is_ok_and(|bytes| !bytes.is_empty())),
        }
    }

    /// Allocates as bytes arrive, so that a forged length cannot use up memory.
    pub async fn read(&mut self, payload_bytes_max: usize) -> io::Result<Packet> {
        let (serial, buffers) = (self.input.read_u32().await?, self.input.read_u32().await?);
        // Real buffers are large. This keeps a run of empty ones from going on for long.
        if buffers as usize > payload_bytes_max / 4 {
            return Err(invalid("not an Avro frame; do both ends agree on compression and TLS?"));
        }
        let mut payload = Vec::new();
        for _ in 0..buffers {
            let len = self.input.read_u32().await? as usize;
            if len > payload_bytes_max - payload.len() {
                let limit = bytesize::ByteSize(payload_bytes_max as u64);
                return Err(invalid(format!("a frame is over the limit of {limit}")));
            }
            if (&mut self.input).take(len as u64).read_to_end(&mut payload).await? < len {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(Packet { serial, payload })
    }

    pub async fn write(&mut self, serial: u32, payload: &[u8]) -> io::Result<()> {
        let len = u32::try_from(payload.len()).map_err(io::Error::other)?;
        let head = [serial, 1, len].map(u32::to_be_bytes);
        let mut frame = Vec::new();
        match &mut self.deflater {
            None => {
                frame.reserve(HEAD_BYTES + payload.len());
                frame.extend_from_slice(head.as_flattened());
                frame.extend_from_slice(payload);
            }
            Some(deflater) => {
                deflater.write_all(head.as_flattened())?;
                deflater.write_all(payload)?;
                deflater.flush()?;
                frame = std::mem::take(deflater.get_mut());
            }
        }
        let stream = self.input.get_mut().stream.get_mut();
        stream.write_all(&frame).await?;
        stream.flush().await
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Inflating<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { stream, inflater } = self.get_mut();
        let Some(inflater) = inflater else { return Pin::new(stream).poll_read(context, out) };
        // Zlib may hold output for input that it has taken already, so it is asked first.
        loop {
            let (taken_before, made_before) = (inflater.total_in(), inflater.total_out());
            let room = out.initialize_unfilled_to(out.remaining().min(1 << 16));
            let status = (inflater.decompress(stream.buffer(), room, FlushDecompress::None))
                .map_err(|_| invalid("not deflate; do both ends agree on compression and TLS?"))?;
            Pin::new(&mut *stream).consume((inflater.total_in() - taken_before) as usize);
            let made = (inflater.total_out() - made_before) as usize;
            out.advance(made);
            if made > 0 || status == Status::StreamEnd || out.remaining() == 0 {
                return Poll::Ready(Ok(()));
            }
            if ready!(Pin::new(&mut *stream).poll_fill_buf(context))?.is_empty() {
                return Poll::Ready(Ok(()));
            }
        }
    }
}

fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, message.into())
}
