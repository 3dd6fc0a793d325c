//! A sample as one TCP connection, for `spoolway try`.

use jiff::Timestamp;

use super::options::Syslog;
use super::splitter::{MessageSplitter, Received};
use crate::event::{BatchBuilder, HeaderBuf};
use crate::source::sample::{Sample, SampleLine};
use crate::source::text::Refusal;

/// Messages are numbered in their order.
pub fn read(syslog: &Syslog, text: &[u8]) -> Sample {
    let mut splitter = MessageSplitter::new(syslog.max_line.0 as usize);
    splitter.buffer.extend_from_slice(text);
    let lines = std::iter::from_fn(|| splitter.next(true)).map(|received| {
        let Received::Message(raw) = received else { return SampleLine::Refused(Refusal::TooLong) };
        let mut events = BatchBuilder::default();
        syslog.add(&raw, HeaderBuf::default(), Timestamp::now(), &mut events);
        match events.finish(syslog.client_headers.of_example()) {
            batch if batch.events == 0 => SampleLine::Skipped,
            batch => SampleLine::Event(batch),
        }
    });
    (1..).zip(lines).collect()
}
