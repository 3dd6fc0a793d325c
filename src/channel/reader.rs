//! Reads synced frames, in order or by extent. Damage is reported and passed over.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use bytes::BytesMut;

use super::segment::Name;
use super::{Channel, Frame, Header, Piece, Segment};
use crate::base::disk::{Access, absent_is_none};
use crate::event::{Batch, HeaderBuf, Layout};

/// Bounds what a reader remembers about frames that it has checked.
const CHECKED_FRAMES_MAX: usize = 16_384;

/// A run of whole events: a range of the data of the frame at offset `frame`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Extent {
    pub frame: u64,
    pub start: u32,
    pub end: u32,
}

pub struct Reader {
    channel: Arc<Channel>,
    segment: Option<Segment>,
    buffer: BytesMut,
    last: Option<Frame>,
    checked: HashMap<u64, (Header, Layout, HeaderBuf)>,
}

impl Reader {
    pub fn new(channel: Arc<Channel>) -> Self {
        Self {
            channel,
            segment: None,
            buffer: BytesMut::new(),
            last: None,
            checked: HashMap::new(),
        }
    }

    /// What is at `offset`, or `None` if the synced log ends there.
    pub fn piece_at(&mut self, offset: u64) -> io::Result<Option<Piece>> {
        let piece = self.peek(offset)?;
        if let Some(Piece::Gap(gap)) = &piece {
            self.channel.damage.report_range(self.segment.as_ref(), gap.clone());
        }
        Ok(piece)
    }

    /// The same, without reporting a gap. A segment that every sink has passed may hold anything.
    pub fn peek(&mut self, offset: u64) -> io::Result<Option<Piece>> {
        let synced = self.channel.progress().synced.offset;
        if offset >= synced {
            return Ok(None);
        }
        let limit = self.seek(offset)?.min(synced);
        Ok(Some(match &self.segment {
            Some(segment) => segment.piece_at(offset, limit, &mut self.buffer)?,
            None => Piece::Gap(offset..limit),
        }))
    }

    /// The events of an extent and their arrival time, or `None` if its frame is damaged.
    ///
    /// A frame is read whole and checked the first time. Later extents of it are read alone, so
    /// events scattered over many objects cost no more than their own size.
    pub fn extent(&mut self, extent: Extent) -> io::Result<Option<(Batch, i64)>> {
        let range = extent.start as usize..extent.end as usize;
        if self.last.as_ref().is_none_or(|last| last.header.start.offset != extent.frame) {
            self.last = None;
            if let Some(found) = self.extent_of_checked_frame(extent)? {
                return Ok(Some(found));
            }
            let Some(Piece::Frame(frame)) = self.piece_at(extent.frame)? else { return Ok(None) };
            if self.checked.len() >= CHECKED_FRAMES_MAX {
                self.checked.clear();
            }
            let summary = (frame.header, frame.batch.layout, frame.batch.common.clone());
            self.checked.insert(extent.frame, summary);
            self.last = Some(frame);
        }
        let frame = self.last.as_ref().filter(|frame| range.end <= frame.batch.data.len());
        Ok(frame.map(|frame| (frame.batch.slice(range), frame.header.arrival_ms)))
    }

    fn extent_of_checked_frame(&mut self, extent: Extent) -> io::Result<Option<(Batch, i64)>> {
        let Some((header, layout, common)) = self.checked.get(&extent.frame).cloned() else {
            return Ok(None);
        };
        self.seek(extent.frame)?;
        let Some(segment) = &self.segment else { return Ok(None) };
        let len = (extent.end - extent.start) as usize;
        let data =
            segment.read(header.data_offset() + u64::from(extent.start), len, &mut self.buffer)?;
        Ok((data.len() == len).then(|| (Batch::new(layout, data, common), header.arrival_ms)))
    }

    /// Opens the segment that holds `offset`, if there is one. Gives where the next one starts.
    fn seek(&mut self, offset: u64) -> io::Result<u64> {
        let (base, next_base) = {
            let bases = &self.channel.retention.lock().bases;
            let next = bases.partition_point(|&base| base <= offset);
            (next.checked_sub(1).map(|index| bases[index]), bases.get(next).copied())
        };
        if self.segment.as_ref().map(|segment| segment.name.base) != base {
            self.segment = None;
            if let Some(base) = base {
                let (setup, name) =
                    (&self.channel.setup, Name { base, channel_id: self.channel.id });
                let opened = Segment::open(&*setup.disk, &setup.folder, name, Access::Read);
                self.segment = absent_is_none(opened)?;
            }
        }
        Ok(next_base.unwrap_or(u64::MAX))
    }
}
