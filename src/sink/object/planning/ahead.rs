//! Screens the later parts of a batch on other cores, while the placer is busy with the first part.
//!
//! The placer then takes their verdicts and rows in order, so the outcome is that of one thread.

use std::sync::{Arc, LazyLock};

use crate::base::cores::{CORES, Permits, Task};
use crate::event::{Batch, Event};
use crate::fields::Reason;
use crate::fields::document::BatchIndex;
use crate::format::{Format, Screening};

/// Stands in for a reason where an event is a blank line of JSON Lines. No real reason is empty.
pub const BLANK_JSON: &str = "";
/// A split ends at this many bytes of rows, since rows can be far larger than their lines.
pub const ROW_BYTES_AT_ONCE: usize = 1 << 20;
/// The smallest part that is worth handing to another thread.
const PART_BYTES_MIN: usize = 64 << 10;
/// With more parts than this, the placer's own work on their events would set the pace.
const PARTS_MAX: usize = 4;

/// The permits of all sinks' helpers, which leave one core to the sinks' own threads.
static HELPERS: LazyLock<Permits> = LazyLock::new(|| Permits::new(*CORES - 1));

/// The first events of a part of a batch, screened.
pub struct Part {
    pub screening: Screening,
    /// The partition keys of the events, one after the other.
    keys: Vec<u8>,
    verdicts: Vec<Verdict>,
    /// Whether each of the part's events has a verdict.
    pub is_whole: bool,
}

struct Verdict {
    rejected: Option<Reason>,
    key_end: usize,
    row_end: usize,
}

/// What screening has made of one event.
pub struct Screened<'a> {
    pub rejected: Option<Reason>,
    pub key: &'a [u8],
    pub row: &'a [u8],
}

/// Screens an event as `Format::screen_into` does, and returns the reason to reject it, if any.
#[inline]
pub fn screen(
    format: &Format,
    event: &Event<'_>,
    key: &mut Vec<u8>,
    screening: &mut Screening,
) -> Option<Reason> {
    let why = format.screen_into(event, key, screening).err()?;
    Some(if why.is_blank_json() { BLANK_JSON } else { why.reason })
}

/// Shares up to `events_max` of a batch's events among the caller and the free helpers, which use the
/// `spare` screenings. Returns how many events the caller must screen, and the parts after those.
pub fn start(
    format: &Format,
    batch: &Batch,
    index: Option<&Arc<BatchIndex>>,
    events_max: usize,
    spare: &mut Vec<Screening>,
) -> (usize, Vec<Task<Part>>) {
    let events = events_max.min(batch.events as usize);
    let parts_max = (batch.data.len() / PART_BYTES_MIN).min(events).min(PARTS_MAX);
    let permits: Vec<_> = (1..parts_max).map_while(|_| HELPERS.try_take()).collect();
    let part_events = events.div_ceil(permits.len() + 1);
    let mut rest = batch.clone();
    let tasks = permits.into_iter().map(|permit| {
        rest.drop_front(rest.run_until(part_events as u64, u64::MAX));
        let format = format.clone();
        let batch = rest.clone();
        let mut screening = spare.pop().unwrap_or_else(Screening::counting_dropped_keys);
        screening.use_index(index.cloned());
        Task::spawn(Some(permit), move || Part::new(&format, &batch, part_events, screening))
    });
    (part_events, tasks.collect())
}

impl Part {
    fn new(format: &Format, batch: &Batch, events: usize, mut screening: Screening) -> Self {
        screening.rows.clear();
        screening.rows.shrink_to(2 * ROW_BYTES_AT_ONCE);
        let mut keys = Vec::new();
        let mut key = Vec::new();
        let mut verdicts = Vec::with_capacity(events);
        for event in batch.iter().take(events) {
            if screening.rows.len() >= ROW_BYTES_AT_ONCE {
                break;
            }
            key.clear();
            let mut rejected = None;
            if event.rejected.is_none() {
                rejected = screen(format, &event, &mut key, &mut screening);
                // The work stops at a line that needs new columns. Only the placer can tally that
                // line, and the next lines probably need those columns too.
                if rejected.is_none() && screening.has_misfit() {
                    break;
                }
            }
            keys.extend_from_slice(&key);
            verdicts.push(Verdict { rejected, key_end: keys.len(), row_end: screening.rows.len() });
        }
        screening.use_index(None);
        Self { screening, keys, is_whole: verdicts.len() == events, verdicts }
    }

    pub fn events(&self) -> impl Iterator<Item = Screened<'_>> {
        let mut key_start = 0;
        let mut row_start = 0;
        self.verdicts.iter().map(move |&Verdict { rejected, key_end, row_end }| Screened {
            rejected,
            key: &self.keys[std::mem::replace(&mut key_start, key_end)..key_end],
            row: &self.screening.rows[std::mem::replace(&mut row_start, row_end)..row_end],
        })
    }
}
