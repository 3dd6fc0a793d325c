//! Makes a sender's events fit for this agent's channels. Nothing in them is taken on trust.

use std::collections::BTreeSet;

use parking_lot::Mutex;

use crate::channel::totals::Stamp;
use crate::event::{Batch, BatchBuilder, Event, Fact, HeaderBuf, Headers, Layout};
use crate::protocol::avro::HEADERS_MAX;
use crate::protocol::hop::Piece;

/// The limit on distinct reasons, since each reason becomes a file's name and a metric's label.
const REASONS_MAX: usize = 128;
const REASON_BYTES_MAX: usize = 40;
/// The reason that replaces one which is malformed or past the limit.
const OTHER: &str = "other";
/// The last millisecond of the year 9998.
const ARRIVAL_MS_MAX: i64 = 253_370_764_799_999;

/// The reasons for which senders have rejected events.
#[derive(Default)]
pub struct Reasons(Mutex<BTreeSet<String>>);

impl Reasons {
    fn admit<'r>(&self, reason: &'r str) -> &'r str {
        let is_word = (1..=REASON_BYTES_MAX).contains(&reason.len())
            && reason.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        let mut known = self.0.lock();
        if is_word && known.len() < REASONS_MAX && !known.contains(reason) {
            known.insert(reason.to_owned());
        }
        if known.contains(reason) { reason } else { OTHER }
    }
}

/// Returns the piece's events with only the facts that apply here, or `None` if an event has too
/// many headers.
pub fn admit(piece: Piece, host: &str, reasons: &Reasons) -> Option<Batch> {
    let Piece { arrival_ms, batch, .. } = piece;
    let theirs = batch.common.view();
    let is_crowded = |headers: Headers<'_>| headers.iter().nth(HEADERS_MAX).is_some();
    if is_crowded(theirs) {
        return None;
    }
    // The other facts are dropped, since they describe the sender's own interceptors, sinks and
    // receipts.
    let mut common = HeaderBuf::default();
    common.set_all(&batch.common);
    for fact in [Fact::File, Fact::Lines] {
        theirs.fact(fact).iter().for_each(|value| common.set_fact(fact, value));
    }
    if let Some(stamp) = Stamp::of(theirs) {
        common.set_fact(Fact::Stamp, &stamp.to_string());
    }
    common.set_fact(Fact::Host, theirs.fact(Fact::Host).unwrap_or(host));
    let arrival_ms = theirs.first_arrival_ms().unwrap_or(arrival_ms).clamp(0, ARRIVAL_MS_MAX);
    common.set_fact(Fact::FirstArrival, itoa::Buffer::new().format(arrival_ms));

    let mut has_rejected = false;
    if batch.layout == Layout::Records {
        for event in batch.iter() {
            has_rejected |= event.rejected.is_some();
            if event.own.encoded().len() > 2 * HEADERS_MAX && is_crowded(event.own) {
                return None;
            }
        }
    }
    if !has_rejected {
        return Some(Batch { common, ..batch });
    }
    let mut out = BatchBuilder::with_capacity(batch.data.len());
    for event in batch.iter() {
        let Some(reason) = event.rejected else {
            out.push(event);
            continue;
        };
        let source = event.fact(Fact::Source).unwrap_or_default();
        let source = &source[..source.floor_char_boundary(REASON_BYTES_MAX)];
        let event = Event { rejected: Some(reasons.admit(reason)), ..event };
        // A replay goes by the sender's interceptors, and by this agent's channels.
        let facts = [
            (Fact::Source, source),
            (Fact::Steps, event.fact(Fact::Steps).unwrap_or_default()),
            (Fact::Channels, ""),
            (
                Fact::Upstream,
                if event.fact(Fact::Upstream).is_some() { "relayed" } else { "direct" },
            ),
        ];
        out.push_with_facts(event, &facts);
    }
    Some(out.finish(common))
}
