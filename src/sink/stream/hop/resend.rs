//! Sends acknowledged events again, when their receiver has lost them before publishing them.

use crate::channel::Position;
use crate::protocol::hop::ReceiverPosition;
use crate::sink::stream::Fault;
use crate::sink::stream::backlog::Backlog;
use crate::sink::stream::backlog::grants::Range;
use crate::sink::stream::backlog::slice::{count_events, split};
use crate::sink::stream::backlog::unpublished::{Change, Entry, Receiver, Span, Unpublished};
use crate::telemetry::{Metric, Stats};

/// The events of a receiver that are sent again, and those that the channel has not kept.
#[derive(Default)]
struct Recalled {
    events: u64,
    lost: u64,
}

/// Compares a welcome with what the member has acknowledged, and frees for any member the events
/// that it has lost. `peer` is its address, or `None` for a buffer, which shares this agent's disk.
pub fn review_welcome(
    backlog: &mut Backlog,
    member: &str,
    peer: Option<&str>,
    position: ReceiverPosition,
    stats: &Stats,
) -> Result<(), Fault> {
    let ReceiverPosition { least, published, receiver_id: id, .. } = position;
    let known = backlog.ledger.state().unpublished().members.get(member).cloned();
    let is_replaced = known.as_ref().is_some_and(|known| known.id != id && least == 0);
    let has_gone_back = known.as_ref().is_some_and(|known| least < known.acknowledged);
    if let (Some(known), Some(peer)) = (&known, peer)
        && (is_replaced || has_gone_back)
    {
        let mut recalled = recall(backlog, known, least)?;
        // The unacknowledged ranges are sent again too. They count as possible repeats, since the
        // receiver may have published them before it lost its data folder.
        recalled.events += backlog.ranges_of(member).map(|range| range.events).sum::<u64>();
        if least == 0 || known.id != id {
            recalled
                .report(&format!("{peer} has lost its data folder, or is another agent"), stats);
        } else {
            tracing::warn!(
                "{stats}: {peer} was restored from a copy, and may publish the copy's events twice"
            );
            recalled.report(&format!("{peer} was restored from a copy"), stats);
        }
    }
    let is_news = known.is_none_or(|known| known.id != id || known.has_failed) || has_gone_back;
    if published.is_none() {
        forget(backlog, member)?;
    } else if is_news {
        let change = Change::Welcomed { id, stream_offset: least };
        backlog.ledger.record(Entry::Change(member.to_owned(), change))?;
        // Otherwise a crash after the next send would hide that the receiver had gone back.
        backlog.save_before_sending();
    }
    Ok(Unpublished::note_published(&mut backlog.ledger, member, published)?)
}

/// Ends the record of a member that has left the config. If it was failing, it is taken to be gone
/// for good. Otherwise it is trusted to publish what it has.
pub fn part_with(backlog: &mut Backlog, member: &str, stats: &Stats) -> Result<(), Fault> {
    let Some(known) = backlog.ledger.state().unpublished().members.get(member).cloned() else {
        return Ok(());
    };
    let who = if member.is_empty() { "its peer".to_owned() } else { format!("member {member}") };
    if !known.has_failed {
        return leave_to_peer(backlog, member, &format!("{who} has left the config"), stats);
    }
    recall(backlog, &known, 0)?.report(&format!("{who} failed and has not returned"), stats);
    forget(backlog, member)
}

/// Stops keeping a member's unpublished events, because no report of them can come any more.
pub fn leave_to_peer(
    backlog: &mut Backlog,
    member: &str,
    cause: &str,
    stats: &Stats,
) -> Result<(), Fault> {
    let known = backlog.ledger.state().unpublished().members.get(member);
    // Only a remote agent has an id. A buffer's events stay on this agent's disk.
    if let Some(known @ Receiver { id: Some(_), .. }) = known
        && let events @ 1.. = known.events()
    {
        tracing::warn!(
            events,
            "{stats}: {cause}; {events} events are no longer kept for the agent that acknowledged \
             them, so keep that agent's data folder until it has published them"
        );
    }
    forget(backlog, member)
}

fn forget(backlog: &mut Backlog, member: &str) -> Result<(), Fault> {
    if backlog.ledger.state().unpublished().members.contains_key(member) {
        backlog.ledger.record(Entry::Forget(member.to_owned()))?;
        backlog.save_before_sending();
    }
    Ok(())
}

/// Makes ranges, free for any member, of the receiver's unpublished events after `stream_offset`.
fn recall(backlog: &mut Backlog, known: &Receiver, stream_offset: u64) -> Result<Recalled, Fault> {
    let from = stream_offset.max(known.published);
    let mut recalled = Recalled::default();
    let mut ranges = Vec::new();
    for span in known.spans.iter().filter(|span| span.end + span.shift > from) {
        let (range, lost) = kept_part(backlog, span, from.saturating_sub(span.shift))?;
        recalled.lost += lost;
        if let Some(range) = range {
            recalled.events += range.events;
            ranges.push(Range { is_tallied: true, ..range });
        }
    }
    // The ranges are listed only now, so that a failed read leaves nothing half done.
    backlog.grants.ranges.extend(ranges);
    Ok(recalled)
}

/// Returns what the channel has of the span from the log offset `from` on, and an upper bound on
/// the number of those events that it lacks.
fn kept_part(backlog: &mut Backlog, span: &Span, from: u64) -> Result<(Option<Range>, u64), Fault> {
    let Span { start, end, shift, events, arrival_ms, is_only_counted } = *span;
    let oldest = backlog.ledger.need_again(start.frame.offset);
    if is_only_counted || end <= oldest {
        return Ok((None, events));
    }
    let number = backlog.grants.next_number();
    let mut range = Range { number, start, end, shift, events, arrival_ms, ..Range::default() };
    let is_whole = start.frame.offset >= oldest;
    if is_whole && start.log_offset() >= from {
        return Ok((Some(range), 0));
    }
    if !is_whole {
        range.start = Position { offset: oldest, ..start.frame }.into();
    }
    let slices = backlog.read(&range)?.slices;
    let lost =
        if is_whole || from >= oldest { 0 } else { events.saturating_sub(count_events(&slices)) };
    let slices = split(slices.clone(), from).map_or(slices, |(_, later)| later);
    Ok((backlog.new_range(&slices, None, shift), lost))
}

impl Recalled {
    fn report(self, cause: &str, stats: &Stats) {
        let Self { events, lost } = self;
        if events > 0 {
            stats.add(Metric::SinkPossibleRepeats, events);
            tracing::warn!(
                events,
                "{stats}: {cause}; {events} events that it had not reported as published are sent \
                 again and may arrive twice"
            );
        }
        if lost > 0 {
            stats.add(Metric::SinkLostEvents, lost);
            tracing::error!(
                events = lost,
                "{stats}: {cause}; up to {lost} events that it had not reported as published are \
                 lost, because the channel had no room to keep them; raise the channel's `capacity`"
            );
        }
    }
}
