//! One record of the log: a header, then metadata, then a batch's data.
//!
//! The header's checksum covers the channel's random id and the frame's own offset, so neither a
//! stale frame in a reused file nor one inside an event's body passes for real.

use std::io;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use serde::{Deserialize, Serialize};

use super::cursor::Update;
use super::format1;
use super::version::Version;
use crate::base::{checksum, tagged};
use crate::event::{Batch, Headers, Layout};
use crate::fields::document::BatchIndex;

pub const HEADER_BYTES: usize = 56;
/// A frame's metadata fits in this many bytes when it changes one cursor, so encoding usually
/// allocates once.
const USUAL_META_BYTES: usize = 512;

/// A point between two frames, as the bytes and the events that the log has had before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub offset: u64,
    pub event: u64,
}

/// The fixed-size start of a frame. `docs/architecture.md` has its layout in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub start: Position,
    /// How far the log was synced when this frame was written. Recovery uses it to tell damage from
    /// a torn tail.
    pub synced_offset: u64,
    pub arrival_ms: i64,
    pub events: u32,
    pub meta_len: u32,
    pub data_len: u32,
    pub payload_crc: u32,
}

/// The start of a frame's metadata. The cursor update follows as a value of its own, so that
/// sinks need not decode it.
///
/// A field that is added here has its default in older frames. Leave it out while it has its
/// default, since every frame pays for it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Meta {
    layout: Layout,
    /// The encoded headers that all events share.
    #[serde(with = "serde_bytes", skip_serializing_if = "Vec::is_empty")]
    common: Vec<u8>,
}

/// A frame that has been read from the log and has passed its checksums.
#[derive(Clone, Debug)]
pub struct Frame {
    pub header: Header,
    pub batch: Batch,
    version: Version,
    encoded_update: Bytes,
}

/// A frame that is encoded but has no offset in the log yet. Making a draft needs no lock, so
/// sources do it in parallel.
pub struct Draft {
    header: Header,
    meta: Vec<u8>,
    pub data: Bytes,
    pub update: Update,
    /// The index of the data's JSON, if the frame is to be handed over to a sink with it.
    pub index: Option<Arc<BatchIndex>>,
}

impl Header {
    pub fn payload_len(&self) -> usize {
        self.meta_len as usize + self.data_len as usize
    }

    pub fn data_offset(&self) -> u64 {
        self.start.offset + HEADER_BYTES as u64 + u64::from(self.meta_len)
    }

    pub fn end(&self) -> Position {
        Position {
            offset: self.data_offset() + u64::from(self.data_len),
            event: self.start.event.saturating_add(self.events.into()),
        }
    }

    /// Returns `None` unless `bytes` start with a valid header for this channel and this offset.
    pub fn decode(bytes: &[u8], version: Version, channel_id: u64, offset: u64) -> Option<Self> {
        let mut fields = bytes.get(..HEADER_BYTES)?.strip_prefix(&magic(version))?;
        if fields.get_u32_le() != salted_checksum(channel_id, fields) {
            return None;
        }
        let header = Self {
            start: Position { offset: fields.get_u64_le(), event: fields.get_u64_le() },
            synced_offset: fields.get_u64_le(),
            arrival_ms: fields.get_i64_le(),
            events: fields.get_u32_le(),
            meta_len: fields.get_u32_le(),
            data_len: fields.get_u32_le(),
            payload_crc: fields.get_u32_le(),
        };
        (header.start.offset == offset).then_some(header)
    }

    fn encode(&self, channel_id: u64) -> Vec<u8> {
        let mut fields = Vec::with_capacity(HEADER_BYTES);
        fields.put_u64_le(self.start.offset);
        fields.put_u64_le(self.start.event);
        fields.put_u64_le(self.synced_offset);
        fields.put_i64_le(self.arrival_ms);
        for field in [self.events, self.meta_len, self.data_len, self.payload_crc] {
            fields.put_u32_le(field);
        }
        let crc = salted_checksum(channel_id, &fields).to_le_bytes();
        [&magic(Version::CURRENT)[..], &crc, &fields].concat()
    }
}

pub fn magic(version: Version) -> [u8; 4] {
    [b'S', b'P', b'W', version.number()]
}

/// Returns a checksum that includes the channel's id, so that it is valid in no other channel.
pub fn salted_checksum(channel_id: u64, bytes: &[u8]) -> u32 {
    checksum::extend(checksum::of(&channel_id.to_le_bytes()), bytes)
}

impl Frame {
    /// Returns `None` if the payload does not match the header's length and checksum.
    pub fn decode(header: Header, version: Version, mut payload: Bytes) -> Option<Self> {
        if payload.len() != header.payload_len() || checksum::of(&payload) != header.payload_crc {
            return None;
        }
        let meta = payload.split_to(header.meta_len as usize);
        Self::of_parts(header, version, meta, payload)
    }

    fn of_parts(header: Header, version: Version, meta: Bytes, data: Bytes) -> Option<Self> {
        let mut unread = &meta[..];
        let (layout, common) = match version {
            Version::One => format1::take_layout_and_headers(&mut unread)?,
            Version::Two => {
                let Meta { layout, common } = tagged::take(&mut unread).ok()?;
                (layout, Headers::from_encoded(&common).into())
            }
        };
        let batch = Batch { layout, data, events: header.events, common };
        Some(Self { header, batch, version, encoded_update: meta.slice_ref(unread) })
    }

    pub fn update(&self) -> io::Result<Update> {
        match self.version {
            Version::One => format1::decode_update(&self.encoded_update),
            Version::Two => tagged::decode(&self.encoded_update),
        }
    }
}

impl Draft {
    pub fn new(batch: &Batch, update: Update) -> io::Result<Self> {
        let common = batch.common.view().encoded().to_vec();
        let mut meta = Vec::with_capacity(USUAL_META_BYTES + common.len());
        tagged::encode_into(&mut meta, &Meta { layout: batch.layout, common })?;
        tagged::encode_into(&mut meta, &update)?;
        let header = Header {
            events: batch.events,
            meta_len: meta.len().try_into().map_err(io::Error::other)?,
            data_len: batch.data.len().try_into().map_err(io::Error::other)?,
            payload_crc: checksum::extend(checksum::of(&meta), &batch.data),
            ..Header::default()
        };
        Ok(Self { header, meta, data: batch.data.clone(), update, index: None })
    }

    /// Returns what a reader would find once the draft is written with this header.
    pub(super) fn to_frame(&self, header: Header) -> Option<Frame> {
        Frame::of_parts(header, Version::CURRENT, self.meta.clone().into(), self.data.clone())
    }

    pub fn bytes(&self) -> u64 {
        (HEADER_BYTES + self.header.payload_len()) as u64
    }

    /// Gives the draft its position in the log. Returns the frame's header, and the frame's bytes
    /// up to where the data starts.
    pub fn encode_at(
        &self,
        channel_id: u64,
        start: Position,
        synced_offset: u64,
        arrival_ms: i64,
    ) -> (Header, Vec<u8>) {
        let header = Header { start, synced_offset, arrival_ms, ..self.header };
        let mut head = header.encode(channel_id);
        head.extend_from_slice(&self.meta);
        (header, head)
    }
}
