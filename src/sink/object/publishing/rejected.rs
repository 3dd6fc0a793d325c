//! Builds an object of rejected events, and shows such events in the status before they have one.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::channel::{Extent, FrameOrGap, Header, Reader};
use crate::event::{Batch, Event, Run, TIMESTAMP};
use crate::format::Format;
use crate::interceptor::RejectedKeys;
use crate::jvm::JAVA_EXCEPTION;
use crate::sink::object::state::Intent;
use crate::sink::rejected::{Masked, RecordWriter, Refused, RejectedFormat};
use crate::telemetry::{RejectedExample, RejectedTally};

/// Lines are gathered up to this size before they are written.
const GATHERED_BYTES: usize = 256 << 10;
const QUOTED_CHARS_MAX: usize = 64;

pub struct RejectedBuilder {
    records: RecordWriter,
    /// The format of the running config. Screening an event with it again yields the detail.
    format: Format,
    /// The keys for the events that show only what the format's columns keep.
    pub keys: Option<Arc<RejectedKeys>>,
}

impl RejectedBuilder {
    pub fn new(format: &Format, records: RecordWriter) -> Self {
        Self { records, format: format.clone(), keys: None }
    }

    /// Writes the intent's events to `out`, and returns their tally. The events of a damaged frame
    /// are left out.
    pub fn build(
        &self,
        intent: &Intent,
        reason: &str,
        reader: &mut Reader,
        out: &mut impl Write,
    ) -> Result<RejectedTally> {
        let format = RejectedFormat::of(&intent.bucket.suffix);
        let extents: Vec<Extent> = intent.extents.iter().collect();
        let kept = self.format.kept();
        let mut encryptor = self.keys.as_deref().map(RejectedKeys::encryptor);
        let mut tally = RejectedTally::default();
        let mut is_first = true;
        let mut lines = Vec::new();
        for mut in_frame in extents.chunk_by(|one, next| one.frame == next.frame) {
            let found =
                reader.frame_or_gap_at(in_frame[0].frame).context("cannot read the channel")?;
            let Some(FrameOrGap::Frame(frame)) = found else { continue };
            let batch = &frame.batch;
            let arrival_ms = frame.header.arrival_ms;
            // The frame is walked from its start, since an event's index gives its line number.
            let mut events = batch.iter();
            let mut index = 0;
            while let [extent, later @ ..] = in_frame {
                let at = (batch.data.len() - events.bytes_left()) as u32;
                if at >= extent.end {
                    in_frame = later;
                    continue;
                }
                let event = events.next().expect("an extent lies within its frame");
                if at >= extent.start {
                    let origin = self.records.origin_key(&event, reason);
                    let needs_detail = (format == RejectedFormat::Json) || tally.is_new(origin);
                    let detail =
                        &if needs_detail { self.detail(&event, reason)? } else { String::new() };
                    let frame_events = batch.events;
                    let refused =
                        Refused { event, reason, detail, index, frame_events, arrival_ms };
                    let masked = match (&kept, &mut encryptor) {
                        (Some(kept), Some(encryptor)) => Masked::new(&refused, kept, encryptor)?,
                        _ => None,
                    };
                    let refused = match &masked {
                        Some(masked) => masked.in_place_of(refused),
                        None => refused,
                    };
                    self.records.write(&refused, format, &mut lines);
                    if is_first {
                        self.records.show(&refused);
                    }
                    is_first = false;
                    tally.add(origin, 1, || self.records.example(&refused));
                }
                index += 1;
                if lines.len() >= GATHERED_BYTES {
                    out.write_all(&std::mem::take(&mut lines))?;
                }
            }
        }
        out.write_all(&lines)?;
        Ok(tally)
    }

    /// Counts the run at the start of `unplaced`, which is the rest of a frame, as unstored.
    pub fn note_placed(&self, reason: &str, frame: &Header, unplaced: &Batch, run: Run) {
        let Header { events: frame_events, arrival_ms, .. } = *frame;
        let first_index = (frame_events - unplaced.events) as usize;
        self.records.stats().with_unreplayed(|unreplayed| {
            for (index, event) in (first_index..).zip(unplaced.iter().take(run.events as usize)) {
                unreplayed.unstored.add(self.records.origin_key(&event, reason), 1, || {
                    let detail = &explain(&self.format, &event, reason);
                    self.show(Refused { event, reason, detail, index, frame_events, arrival_ms })
                });
            }
        });
    }

    /// Shows in the status what the event's record will show, and returns the same as an example.
    fn show(&self, refused: Refused<'_>) -> RejectedExample {
        let masked = match (self.format.kept(), self.keys.as_deref()) {
            (Some(kept), Some(keys)) => Masked::new(&refused, &kept, &mut keys.encryptor()),
            _ => Ok(None),
        };
        // Building the object meets the same error, and reports it.
        let Ok(masked) = masked else { return RejectedExample::default() };
        let refused = match &masked {
            Some(masked) => masked.in_place_of(refused),
            None => refused,
        };
        self.records.show(&refused);
        self.records.example(&refused)
    }

    /// Returns the detail of an event's rejection. If a serializer's JVM fails, so does this
    /// function, so that the object is built again and does not go out without the detail.
    fn detail(&self, event: &Event<'_>, reason: &str) -> Result<String> {
        match self.format.serializer() {
            Some(serializer) if reason == JAVA_EXCEPTION && event.rejected.is_none() => {
                let why = serializer.screen([*event])?.pop().flatten();
                Ok(why.map(|why| why.detail).unwrap_or_default())
            }
            _ => Ok(explain(&self.format, event, reason)),
        }
    }
}

/// Explains in words why the sink has rejected the event for `reason`.
pub fn explain(format: &Format, event: &Event<'_>, reason: &str) -> String {
    match reason {
        _ if event.rejected.is_some() => event.detail().to_owned(),
        "bad_timestamp" => {
            let value = String::from_utf8_lossy(event.header(TIMESTAMP).unwrap_or_default());
            let value: String = value.chars().take(QUOTED_CHARS_MAX).collect();
            format!("the header `{TIMESTAMP}` is {value:?}, which is no time in epoch milliseconds")
        }
        "name_too_long" => "its headers make the object's name too long".to_owned(),
        _ => format.screen(event).err().map(|why| why.detail).unwrap_or_default(),
    }
}
