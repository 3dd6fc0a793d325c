//! A client of a source that answers requests, as `http` and `avro` do.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use super::line::{Fate, Lines};
use super::sabotage::Sabotage;
use crate::event::{BatchBuilder, Event, HeaderBuf};
use crate::source::outlet::{Outlet, WriteId, WriteQueue};

pub struct Client {
    outlet: Arc<Outlet>,
    queue: WriteQueue,
    /// Requests that are written, and not yet synced.
    unanswered: VecDeque<(WriteId, Vec<String>)>,
}

impl Client {
    pub fn new(outlet: Arc<Outlet>) -> Self {
        Self { queue: WriteQueue::new(outlet.clone()), outlet, unanswered: VecDeque::new() }
    }

    /// Sends one request, which is refused unless it is written at once, and takes the answers to
    /// earlier ones.
    pub fn post(&mut self, lines: &mut Lines, sabotage: Sabotage) -> io::Result<()> {
        let now_ms = self.outlet.clock.wall_ms();
        let texts: Vec<_> =
            (0..fastrand::u32(1..5)).map(|_| lines.make(Fate::AtMostOnce, now_ms, None)).collect();
        let mut builder = BatchBuilder::default();
        texts
            .iter()
            .for_each(|text| builder.push(Event { body: text.as_bytes(), ..Event::default() }));
        let batch = builder.finish(HeaderBuf::default());
        let write = self.queue.push(batch.clone(), Vec::new());
        self.queue.flush()?;
        if self.queue.is_written() {
            self.unanswered.push_back((write, texts));
        } else {
            self.queue.discard_unwritten();
            lines.set_fate(&texts, Fate::Never);
            sabotage.after_refusing(&batch, &self.outlet)?;
        }
        while let Some((write, texts)) = self.unanswered.front()
            && self.queue.has_synced(*write)
        {
            lines.set_fate(texts, Fate::Once);
            self.unanswered.pop_front();
        }
        Ok(())
    }
}
