//! Requests and replies, each the payload of one frame. The names in them are a public contract.

use std::io;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::piece::{Mark, PIECES_MAX, Piece};
use crate::base::{tagged, varint};
use crate::channel::Cursor;

/// The latest that this release speaks. A source names it in its Avro handshake.
pub const VERSION: u8 = 1;
/// Begins a hello, and is followed by the version. No Avro number is this long.
const MAGIC: [u8; 10] = [0xff; 10];
/// For the tagged part of a request.
const HEAD_BYTES_MAX: usize = 4 << 10;
/// As for every part's name. A receiver stores it.
const MEMBER_BYTES_MAX: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    Hello(Hello),
    /// In rising order of place. They follow the tagged part.
    Events {
        #[serde(skip)]
        pieces: Vec<Piece>,
    },
    Report(Report),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hello {
    pub channel_id: u64,
    pub sender_id: u64,
    /// Its name in the sender's group, if any. Two members that lead here get a cursor each.
    pub member: String,
    /// Random for each start of the sink, which tells two live copies of a data folder apart.
    pub run: u64,
    pub host: String,
    pub sink: String,
}

/// How the sender is. It comes each second, and so also shows that the sender lives.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// All that its inputs had by then is acknowledged, by whichever member got it.
    pub watermark_ms: Option<i64>,
    pub lag_events: u64,
    pub lag_seconds: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    Welcome {
        standing: Standing,
        /// How long the receiver's markers wait for a silent sender.
        patience_ms: u64,
    },
    /// Every channel has durably all that was sent up to this place.
    Synced { place: u64 },
    /// The last reply. With `standing`, nothing that was sent beyond it will ever be written.
    Closing { cause: String, standing: Option<Standing> },
}

/// Where a receiver's channels durably stand on one sender. After a crash they may differ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    pub least: u64,
    pub furthest: u64,
    /// Of the piece that ended at `furthest`.
    pub mark: u64,
}

pub fn is_hello(payload: &[u8]) -> bool {
    payload.starts_with(&MAGIC)
}

impl Request {
    #[cfg(test)]
    pub fn encode(&self) -> io::Result<Vec<u8>> {
        Ok(self.parts()?.concat())
    }

    /// The payload, in parts that share the events' memory.
    pub fn parts(&self) -> io::Result<Vec<Bytes>> {
        let mut out = Vec::new();
        if let Self::Hello(_) = self {
            out.extend(MAGIC.into_iter().chain([VERSION]));
        }
        varint::put_bytes(&mut out, &tagged::encode(self)?);
        let mut parts = vec![out.into()];
        if let Self::Events { pieces } = self {
            for piece in pieces {
                parts.extend([piece.head()?.into(), piece.batch.data.clone()]);
            }
        }
        Ok(parts)
    }

    /// The pieces share the payload's memory, and hold only whole events.
    pub fn decode(payload: &Bytes) -> Result<Self, String> {
        let mut input = match payload.strip_prefix(&MAGIC) {
            None => &payload[..],
            Some([VERSION, rest @ ..]) => rest,
            Some(_) => return Err(format!("only version {VERSION} of the hop is spoken here")),
        };
        let head = varint::take_bytes(&mut input).filter(|head| head.len() <= HEAD_BYTES_MAX);
        let mut request = head.and_then(|head| tagged::decode_foreign(head).ok());
        request.take_if(|it| matches!(it, Self::Hello(it) if it.member.len() > MEMBER_BYTES_MAX));
        while let Some(Self::Events { pieces }) = &mut request
            && !input.is_empty()
        {
            if pieces.len() == PIECES_MAX {
                return Err(format!("a request has over {PIECES_MAX} pieces"));
            }
            let piece = Piece::take(&mut input, payload).ok_or("a piece is malformed")?;
            pieces.push(piece);
        }
        request.filter(|_| input.is_empty()).ok_or_else(|| "not a request of the hop".to_owned())
    }
}

impl Reply {
    pub fn encode(&self) -> io::Result<Vec<u8>> {
        tagged::encode(self)
    }

    pub fn decode(payload: &[u8]) -> io::Result<Self> {
        tagged::decode_foreign(payload)
    }
}

impl Standing {
    pub fn of(least: Option<&Cursor>, furthest: Option<&Cursor>) -> Self {
        let place = |cursor: Option<&Cursor>| cursor.map_or(0, |cursor| cursor.position);
        let mark = furthest.and_then(Cursor::state).map_or(0, |Mark { mark }| mark);
        Self { least: place(least), furthest: place(furthest), mark }
    }
}
