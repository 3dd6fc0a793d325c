//! Counts how many events of a marked input are meant for each channel.
//!
//! The counts are part of the input's cursor, so they commit with the events that they count.

use std::borrow::Cow;
use std::sync::Arc;

use crate::channel::{Change, Channel, Cursor};
use crate::event::Batch;

/// `shares` are what each channel gets of `taken`. `before` gives an input's cursor at the batch's
/// start. A batch without a mark passes untouched.
pub fn count<'c>(
    taken: &Batch,
    shares: &[Batch],
    channels: &[Arc<Channel>],
    changes: &'c [Change],
    before: impl Fn(&[u8]) -> Option<Cursor>,
) -> Cow<'c, [Change]> {
    let Some(input) = taken.common.view().input() else { return changes.into() };
    let key = input.to_be_bytes();
    let mut given = before(&key).map(|cursor| cursor.given).unwrap_or_default();
    for (channel, share) in channels.iter().zip(shares) {
        *given.entry(channel.id()).or_default() += u64::from(share.events);
    }
    let mut changes = changes.to_vec();
    if let Some((_, Some(cursor))) = changes.iter_mut().find(|(changed, _)| *changed == key) {
        cursor.given = given;
    }
    changes.into()
}
