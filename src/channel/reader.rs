//! Reads synced frames, in order or by extent. Damage is reported and passed over.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use bytes::BytesMut;

use super::frame::{Frame, Header};
use super::log::Channel;
use super::segment::{FrameOrGap, Segment};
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

impl Extent {
    fn assert_within(self, frame: &Header) {
        assert!(self.end <= frame.data_len, "{self:?} reaches past the end of {frame:?}");
    }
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
    pub fn frame_or_gap_at(&mut self, offset: u64) -> io::Result<Option<FrameOrGap>> {
        let item = self.peek(offset)?;
        if let Some(FrameOrGap::Gap(gap)) = &item {
            self.channel.damage.report_range(self.segment.as_ref(), gap.clone());
        }
        Ok(item)
    }

    /// The same, without reporting a gap. For offsets that every sink may have passed, where a
    /// gap loses nothing.
    pub fn peek(&mut self, offset: u64) -> io::Result<Option<FrameOrGap>> {
        let synced = self.channel.progress().synced.offset;
        if offset >= synced {
            return Ok(None);
        }
        let limit = self.seek(offset)?.min(synced);
        Ok(Some(match &self.segment {
            Some(segment) => segment.frame_or_gap_at(offset, limit, &mut self.buffer)?,
            None => FrameOrGap::Gap(offset..limit),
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
            let found = self.frame_or_gap_at(extent.frame)?;
            let FrameOrGap::Frame(frame) = found.expect("an extent lies in the synced log") else {
                return Ok(None);
            };
            if self.checked.len() >= CHECKED_FRAMES_MAX {
                self.checked.clear();
            }
            let summary = (frame.header, frame.batch.layout, frame.batch.common.clone());
            self.checked.insert(extent.frame, summary);
            self.last = Some(frame);
        }
        let frame = self.last.as_ref().expect("the extent's frame has been read");
        extent.assert_within(&frame.header);
        Ok(Some((frame.batch.slice(range), frame.header.arrival_ms)))
    }

    fn extent_of_checked_frame(&mut self, extent: Extent) -> io::Result<Option<(Batch, i64)>> {
        let Some((header, layout, common)) = self.checked.get(&extent.frame).cloned() else {
            return Ok(None);
        };
        extent.assert_within(&header);
        self.seek(extent.frame)?;
        let Some(segment) = &self.segment else { return Ok(None) };
        let len = (extent.end - extent.start) as usize;
        let data =
            segment.read(header.data_offset() + u64::from(extent.start), len, &mut self.buffer)?;
        Ok((data.len() == len).then(|| (Batch::new(layout, data, common), header.arrival_ms)))
    }

    /// Opens the segment that holds `offset`, if there is one. Gives where the next one starts.
    fn seek(&mut self, offset: u64) -> io::Result<u64> {
        let (name, next_base) = self.channel.locate(offset);
        if self.segment.as_ref().map(|segment| segment.name) != name {
            self.segment = match name {
                Some(name) => self.channel.open_segment(name)?,
                None => None,
            };
        }
        Ok(next_base)
    }
}
