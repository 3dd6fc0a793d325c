//! The hop's requests and replies. Each is the payload of one frame, and its serialized names are a
//! public contract.

use std::io;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::piece::{HopCursor, PIECES_MAX, Piece};
use crate::base::{tagged, varint};
use crate::channel::Cursor;
use crate::channel::totals::Account;

/// The latest version of the hop that this build speaks. A source names it in its Avro handshake.
pub const VERSION: u8 = 1;
/// The bytes that begin a hello, before the version. No Avro number is this long, so no call of
/// Flume's begins with them.
const MAGIC: [u8; 10] = [0xff; 10];
/// The limit on the tagged part of a request, which is all but its pieces.
const HEAD_BYTES_MAX: usize = 4 << 10;
/// The most bytes that a request of totals takes apart from its accounts.
const TOTALS_HEAD_BYTES: usize = 16;
/// The limit on a member's name, which a receiver stores. Every part's name has the same limit.
const MEMBER_BYTES_MAX: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    Hello(Hello),
    /// Carries pieces in rising order of stream offset. They are encoded after the tagged part.
    Events {
        #[serde(skip)]
        pieces: Vec<Piece>,
    },
    Report(Report),
    /// Carries running totals that have changed. It is sent only if the welcome has asked for it.
    Totals(Vec<Account>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hello {
    pub channel_id: u64,
    pub sender_id: u64,
    /// The member's name in the sender's group, or empty without a group. Two members that lead to
    /// the same receiver get a cursor each.
    pub member: String,
    /// A random number for each start of the sink, which tells two live copies of a data folder
    /// apart.
    pub run: u64,
    pub host: String,
    pub sink: String,
    /// The stream offset that the receiver has acknowledged earlier. A receiver that has less has
    /// lost its data folder, or was restored.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub acknowledged: u64,
}

/// The sender's progress. A sender reports each second, which also shows that it is alive.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// Every event that the sender's inputs had by this time has been acknowledged, by whichever
    /// member received it.
    pub watermark_ms: Option<i64>,
    pub lag_events: u64,
    pub lag_seconds: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    Welcome {
        #[serde(rename = "standing")]
        position: ReceiverPosition,
        /// How long the receiver's markers wait for a silent sender.
        #[serde(rename = "patience_ms")]
        forget_sender_after_ms: u64,
        /// Whether the receiver knows [`Request::Totals`].
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        takes_totals: bool,
    },
    /// Says that every channel durably holds all that was sent up to this offset.
    Synced {
        #[serde(rename = "place")]
        stream_offset: u64,
        /// See [`ReceiverPosition::published`].
        #[serde(default, skip_serializing_if = "Option::is_none")]
        published: Option<u64>,
    },
    /// Ends the connection. If `position` is given, nothing that was sent beyond it will ever be
    /// written.
    Closing {
        cause: String,
        #[serde(rename = "standing")]
        position: Option<ReceiverPosition>,
    },
}

/// The least and the furthest of the stream offsets that a receiver's channels durably hold for one
/// sender. After a crash the two may differ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReceiverPosition {
    pub least: u64,
    pub furthest: u64,
    /// The digest of the piece that ended at `furthest`.
    #[serde(rename = "mark")]
    pub frame_digest: u64,
    /// The stream offset up to which the events depend on no agent's disk, in any later tier. A
    /// receiver that has just started gives less, and one of an earlier release gives nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub published: Option<u64>,
    /// A number that changes when the receiver's data folder is replaced by an empty one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub receiver_id: Option<u64>,
}

fn is_zero(offset: &u64) -> bool {
    *offset == 0
}

pub fn is_hello(payload: &[u8]) -> bool {
    payload.starts_with(&MAGIC)
}

impl Request {
    #[cfg(test)]
    pub fn encode(&self) -> io::Result<Vec<u8>> {
        Ok(self.parts()?.concat())
    }

    /// Packs accounts into requests of at most `bytes_max`. An account that fits no request is left
    /// out, and an audit then shows its events as unchecked.
    pub fn of_totals(accounts: Vec<Account>, bytes_max: usize) -> io::Result<Vec<Self>> {
        let room = bytes_max.min(HEAD_BYTES_MAX).saturating_sub(TOTALS_HEAD_BYTES);
        let mut requests: Vec<Vec<Account>> = Vec::new();
        let mut used = 0;
        for account in accounts {
            let bytes = tagged::encode(&account)?.len();
            match requests.last_mut() {
                _ if bytes > room => continue,
                Some(last) if used + bytes <= room => last.push(account),
                _ => {
                    requests.push(vec![account]);
                    used = 0;
                }
            }
            used += bytes;
        }
        Ok(requests.into_iter().map(Self::Totals).collect())
    }

    /// Encodes the payload in parts, which share the events' memory instead of copying it.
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

    /// Decodes a payload. The pieces share the payload's memory, and hold only whole events.
    pub fn decode(payload: &Bytes) -> Result<Self, String> {
        let mut input = match payload.strip_prefix(&MAGIC) {
            None => &payload[..],
            Some([VERSION, rest @ ..]) => rest,
            Some(_) => return Err(format!("only version {VERSION} of the hop is spoken here")),
        };
        let head = varint::take_bytes(&mut input).filter(|head| head.len() <= HEAD_BYTES_MAX);
        let malformed = || "not a request of the hop".to_owned();
        let request = head.and_then(|head| tagged::decode_foreign(head).ok());
        let mut request: Self = request.ok_or_else(malformed)?;
        if matches!(&request, Self::Hello(hello) if hello.member.len() > MEMBER_BYTES_MAX) {
            return Err(malformed());
        }
        while let Self::Events { pieces } = &mut request
            && !input.is_empty()
        {
            if pieces.len() == PIECES_MAX {
                return Err(format!("a request has over {PIECES_MAX} pieces"));
            }
            let piece = Piece::take(&mut input, payload).ok_or("a piece is malformed")?;
            pieces.push(piece);
        }
        if input.is_empty() { Ok(request) } else { Err(malformed()) }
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

impl ReceiverPosition {
    pub fn of(least: Option<&Cursor>, furthest: Option<&Cursor>) -> Self {
        let stream_offset = |cursor: Option<&Cursor>| cursor.map_or(0, |cursor| cursor.position);
        let frame_digest =
            furthest.and_then(Cursor::state).map_or(0, |HopCursor { frame_digest }| frame_digest);
        Self {
            least: stream_offset(least),
            furthest: stream_offset(furthest),
            frame_digest,
            ..Self::default()
        }
    }
}
