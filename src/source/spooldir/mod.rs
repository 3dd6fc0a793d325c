//! `spooldir`: reads finished files from a folder, oldest first, and retires them.
//!
//! File events only bring the next scan forward. The scan is the truth.

mod input;
mod names;
mod options;
mod record;
mod retire;
mod scan;
mod spooler;
mod stream;
mod takeover;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context as _;
use notify::event::{AccessKind, AccessMode, ModifyKind, RenameMode};
use notify::{EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

use super::{Outlet, SourceOptions};
use crate::base::disk;
use crate::part::{Context, Runner};
pub use options::Spooldir;
pub use spooler::{Spooler, Step};

const SCAN_EVERY: Duration = Duration::from_secs(1);
/// A full disk gives no signal when it has room again.
const RETRY_BLOCKED_EVERY: Duration = Duration::from_millis(250);

impl SourceOptions for Spooldir {
    fn describe(&self) -> String {
        format!("files in {}", self.dir.display())
    }

    fn open(&self, context: Context, outlet: Outlet) -> anyhow::Result<Runner> {
        let options = self.clone();
        Ok(Box::new(move || run(&options, &context, outlet)))
    }

    fn exclusive_input(&self) -> Option<String> {
        (self.selects_all() && self.on_complete != options::OnComplete::Keep)
            .then(|| self.describe())
    }
}

fn run(options: &Spooldir, context: &Context, outlet: Outlet) -> anyhow::Result<()> {
    let mut progress: Vec<_> = outlet.channels.iter().map(|channel| channel.watch()).collect();
    let mut spooler =
        Spooler::new(options.clone(), context.disk.clone(), outlet, disk::files_at_once());
    let mut watcher = FolderWatcher::default();
    let mut has_named_writer = false;
    loop {
        if !context.once {
            watcher.attach(options, context);
        }
        let began = Instant::now();
        spooler.scan(context.once);
        let scan_took = began.elapsed();
        loop {
            if context.stop.is_cancelled() {
                spooler.wind_down();
            }
            match spooler.step().context("cannot write to its channel")? {
                Step::Worked => {}
                Step::Blocked => {
                    let changes = progress.iter_mut().map(|watch| Box::pin(watch.changed()));
                    context.wait(RETRY_BLOCKED_EVERY, futures::future::select_all(changes));
                }
                Step::Idle => break,
            }
        }
        let round = spooler.round();
        if context.stop.is_cancelled() {
            return Ok(());
        }
        if context.once {
            match &round.being_written {
                None if round.rescan_in.is_none() => return Ok(()),
                Some(path) if !std::mem::replace(&mut has_named_writer, true) => {
                    tracing::info!("{}: waiting for the writer of {path:?}", context.stats);
                }
                _ => {}
            }
        }
        // However large the folder, scanning takes a small share of the time.
        let rest = (scan_took * 8).max(Duration::from_millis(5)).saturating_sub(began.elapsed());
        let rested = Instant::now() + rest;
        let due = round.rescan_in.unwrap_or(SCAN_EVERY).min(SCAN_EVERY);
        context.wait(due.max(rest), async {
            watcher.rung.notified().await;
            if Instant::now() < rested {
                tokio::time::sleep_until(rested.into()).await;
            }
        });
    }
}

/// Rings when a file may have become ready.
#[derive(Default)]
struct FolderWatcher {
    rung: Arc<Notify>,
    folder: Option<(u64, Option<i64>)>,
    watcher: Option<RecommendedWatcher>,
}

impl FolderWatcher {
    /// Watches the folder, anew if it was removed and made again.
    fn attach(&mut self, options: &Spooldir, context: &Context) {
        let folder = context.disk.stat(&options.dir).ok().map(|stat| (stat.inode, stat.born_ns));
        if std::mem::replace(&mut self.folder, folder) == folder || folder.is_none() {
            return;
        }
        let (rung, suffix) = (self.rung.clone(), options.completed_suffix.clone());
        let ring = move |event: notify::Result<notify::Event>| {
            if event.is_ok_and(|event| event.need_rescan() || is_arrival(&event, &suffix)) {
                rung.notify_one();
            }
        };
        let kinds =
            EventKindMask::CREATE | EventKindMask::MODIFY_NAME | EventKindMask::ACCESS_CLOSE;
        let depth =
            if options.recursive { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive };
        self.watcher =
            RecommendedWatcher::new(ring, notify::Config::default().with_event_kinds(kinds))
                .and_then(|mut watcher| watcher.watch(&options.dir, depth).map(|()| watcher))
                .inspect_err(|error| {
                    tracing::warn!(
                        "{}: no file events ({error}); scanning each second",
                        context.stats
                    );
                })
                .ok();
    }
}

fn is_arrival(event: &notify::Event, completed_suffix: &str) -> bool {
    let mut file_names = event.paths.iter().filter_map(|path| path.file_name());
    matches!(
        event.kind,
        EventKind::Create(_)
            | EventKind::Modify(ModifyKind::Name(RenameMode::To))
            | EventKind::Access(AccessKind::Close(AccessMode::Write))
    ) && file_names
        .any(|name| !names::is_hidden(name) && !names::is_retired(name, completed_suffix))
}
