//! `seq`: the numbers 0, 1, 2 and on, each exactly once. For trying out a pipeline.

use std::io::Write;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Outlet, Sender, SourceOptions};
use crate::channel::Cursor;
use crate::event::{Batch, HeaderBuf, Layout};
use crate::options::Options;
use crate::part::{Context, Runner};

const KEY: &[u8] = b"seq";
const LONGEST_LINE: usize = 21;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Seq {
    /// How many numbers to give, over all runs. Without it they never end.
    pub count: Option<u64>,
}

impl Options for Seq {}

impl SourceOptions for Seq {
    fn describe(&self) -> String {
        self.count.map_or("endless numbers".to_owned(), |count| format!("{count} numbers"))
    }

    fn open(&self, context: Context, outlet: Outlet) -> anyhow::Result<Runner> {
        let end = self.count.unwrap_or(if context.once { 0 } else { u64::MAX });
        let sender = Sender::new(outlet, &context);
        Ok(sender.runner(&context, count_to(end, sender.clone())))
    }
}

async fn count_to(end: u64, sender: Sender) -> anyhow::Result<()> {
    let (least, stops) =
        sender.outlet.resume(KEY).map(|at| (at.least, at.stops)).unwrap_or_default();
    let mut next = least.map_or(0, |cursor| cursor.position);
    let per_batch = (sender.outlet.batch_bytes() / LONGEST_LINE).max(1) as u64;
    while next < end && !sender.is_stopping() {
        let later = stops.iter().copied().filter(|&stop| stop > next);
        let position = later.fold(end.min(next.saturating_add(per_batch)), u64::min);
        let mut lines = Vec::new();
        (next..position).try_for_each(|number| writeln!(lines, "{number}"))?;
        let batch = Batch::new(Layout::Lines, lines.into(), HeaderBuf::default());
        let cursor = Cursor { position, state: Vec::new() };
        if sender.write(batch, vec![(KEY.to_vec(), Some(cursor))]).await.is_err() {
            break;
        }
        next = position;
    }
    Ok(())
}
