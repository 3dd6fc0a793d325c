//! `taildir`: follows growing files, exactly once through rotation and restarts.
//!
//! A cursor belongs to a run of content, not to a name or an inode. A rename keeps it. When its
//! file is truncated or compressed, it moves to the copy, and what the file holds next gets a new
//! one.

mod copies;
mod listing;
mod options;
mod scan;
mod selector;
mod signature;
mod start;
mod tail;
mod tailer;
mod turn;

use std::time::{Duration, Instant};

use anyhow::Context as _;

use super::spooldir::Step;
use super::{Outlet, SourceOptions};
use crate::part::{Context, Runner};
pub use options::Taildir;
use tailer::Tailer;

/// However large the folders, listing them takes at most this share of the time.
const LISTING_ONE_PART_IN: u32 = 10;
const POLL_ONCE_EVERY: Duration = Duration::from_millis(20);

impl SourceOptions for Taildir {
    fn describe(&self) -> String {
        let mut folders: Vec<_> =
            self.selectors.iter().map(|(selector, _)| selector.base.to_string_lossy()).collect();
        folders.dedup();
        format!("growing files in {}", folders.join(", "))
    }

    fn open(&self, context: Context, outlet: Outlet) -> anyhow::Result<Runner> {
        let tailer = Tailer::open(self.clone(), context.disk.clone(), outlet, context.once)?;
        Ok(Box::new(move || run(tailer, &context).context("cannot write to its channel")))
    }
}

fn run(mut tailer: Tailer, context: &Context) -> std::io::Result<()> {
    let mut progress: Vec<_> =
        tailer.outlet.channels.iter().map(|channel| channel.watch()).collect();
    while !context.stop.is_cancelled() {
        let (busy_period, began) = (context.stats.busy(), Instant::now());
        let listing = tailer.list();
        let rest = tailer.options.poll_interval.0.max(began.elapsed() * LISTING_ONE_PART_IN);
        tailer.begin_poll();
        tailer.scan(&listing);
        tailer.queue_due()?;
        drop((busy_period, listing));

        let next_poll = Instant::now() + rest;
        while !context.stop.is_cancelled()
            && let Some(left) = next_poll.checked_duration_since(Instant::now())
        {
            let busy_period = context.stats.busy();
            let step = tailer.step()?;
            drop(busy_period);
            match step {
                Step::Worked => {}
                Step::Blocked => {
                    let changes = progress.iter_mut().map(|watch| Box::pin(watch.changed()));
                    context.wait(left, futures::future::select_all(changes));
                }
                Step::Idle if context.once && !tailer.is_settling => return Ok(()),
                Step::Idle => {
                    let wait = if context.once { POLL_ONCE_EVERY } else { left };
                    context.wait(wait, std::future::pending::<()>());
                    break;
                }
            }
        }
    }
    // What a full channel refuses is read again at the next start.
    tailer.write().map(drop)
}
