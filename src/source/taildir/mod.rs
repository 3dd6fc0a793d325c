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

use std::path::Path;
use std::sync::Arc;

use super::SourceOptions;
use super::outlet::{Driver, Outlet};
use super::sample::{self, Sample};
use crate::part::{Context, Runner};
pub use options::{Taildir, TaildirOptions};
use tailer::Tailer;

impl SourceOptions for Taildir {
    fn describe(&self) -> String {
        let mut folders: Vec<_> =
            self.selectors.iter().map(|(selector, _)| selector.base.to_string_lossy()).collect();
        folders.dedup();
        format!("growing files in {}", folders.join(", "))
    }

    fn read_sample(&self, text: &[u8], path: &Path) -> anyhow::Result<Sample> {
        let mut headers = self.group_of(path).cloned().unwrap_or_default();
        let (file, basename) = (self.file_header.as_deref(), self.basename_header.as_deref());
        sample::add_file_headers(&mut headers, path, file, basename);
        Ok(sample::lines(self.lines.clone(), text, &headers))
    }

    fn open(&self, context: Context, outlet: Arc<Outlet>) -> anyhow::Result<Runner> {
        let tailer =
            Tailer::open(self.clone(), context.disk.clone(), outlet.clone(), context.once)?;
        Ok(Driver::new(tailer, outlet).into_runner(context))
    }
}
