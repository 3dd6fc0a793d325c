//! One record of the log: a header, then metadata, then a batch's data.
//!
//! The header's checksum covers the channel's random id and the frame's own offset, so neither a
//! stale frame in a reused file nor one inside an event's body passes for real.

use std::io;

use bytes::{Buf, BufMut, Bytes};

use super::Position;
use super::cursor::Update;
use crate::base::checksum;
use crate::event::{Batch, Headers, Layout};

pub const MAGIC: [u8; 4] = *b"SPW\x01";
pub const HEADER_BYTES: usize = 56;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub start: Position,
    /// How far the log was synced when this frame was written.
    pub synced_offset: u64,
    pub arrival_ms: i64,
    pub events: u32,
    pub meta_len: u32,
    pub data_len: u32,
    pub payload_crc: u32,
}

#[derive(Clone, Debug)]
pub struct Frame {
    pub header: Header,
    pub batch: Batch,
    encoded_update: Bytes,
}

/// A frame short of its place in the log. Making one needs no lock.
pub struct Draft {
    header: Header,
    meta: Vec<u8>,
    pub data: Bytes,
    pub update: Update,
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

    pub fn decode(bytes: &[u8], channel_id: u64, offset: u64) -> Option<Self> {
        let mut fields = bytes.get(..HEADER_BYTES)?.strip_prefix(&MAGIC)?;
        if fields.get_u32_le() != salted(channel_id, fields) {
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
        [&MAGIC[..], &salted(channel_id, &fields).to_le_bytes(), &fields].concat()
    }
}

pub fn salted(channel_id: u64, bytes: &[u8]) -> u32 {
    checksum::extend(checksum::of(&channel_id.to_le_bytes()), bytes)
}

impl Frame {
    pub fn decode(header: Header, mut payload: Bytes) -> Option<Self> {
        if payload.len() != header.payload_len() || checksum::of(&payload) != header.payload_crc {
            return None;
        }
        let meta = payload.split_to(header.meta_len as usize);
        let ((layout, common), update) =
            postcard::take_from_bytes::<(Layout, &[u8])>(&meta).ok()?;
        let common = Headers::from_encoded(common).into();
        let batch = Batch { layout, data: payload, events: header.events, common };
        Some(Self { header, batch, encoded_update: meta.slice_ref(update) })
    }

    pub fn update(&self) -> io::Result<Update> {
        postcard::from_bytes(&self.encoded_update).map_err(io::Error::other)
    }
}

impl Draft {
    pub fn new(batch: &Batch, update: Update) -> io::Result<Self> {
        let meta = postcard::to_stdvec(&(batch.layout, batch.common.view().encoded(), &update))
            .map_err(io::Error::other)?;
        let header = Header {
            events: batch.events,
            meta_len: meta.len().try_into().map_err(io::Error::other)?,
            data_len: batch.data.len().try_into().map_err(io::Error::other)?,
            payload_crc: checksum::extend(checksum::of(&meta), &batch.data),
            ..Header::default()
        };
        Ok(Self { header, meta, data: batch.data.clone(), update })
    }

    pub fn bytes(&self) -> u64 {
        (HEADER_BYTES + self.header.payload_len()) as u64
    }

    /// The frame's header, and its bytes up to where the data starts.
    pub fn place(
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
