//! Builds the parts from a config.
//!
//! A part's error has its `Stats` as context, which names it in the message and in the log's fields.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use tokio_util::sync::CancellationToken;

use super::data_dir::DataDir;
use super::outlet::outlet;
use super::reconcile::open;
use crate::base::disk::absent_is_none;
use crate::channel::Channel;
use crate::config::Config;
use crate::part::{Context, Runner};
use crate::sink::Inlet;
use crate::telemetry::{Role, Stats};

/// Where a config is tried out, in the data folder.
const REHEARSAL: &str = ".rehearsal";

/// Every part, open and not yet running.
pub struct Assembly {
    pub parts: Vec<(Arc<Stats>, Runner)>,
    pub channels: Vec<Arc<Channel>>,
    pub stop_sources: CancellationToken,
    pub stop_sinks: CancellationToken,
    pub halt: CancellationToken,
}

impl Assembly {
    pub fn open(
        data: &DataDir,
        config: &Config,
        runtime: &tokio::runtime::Handle,
        once: bool,
    ) -> Result<Self> {
        let mut opened = open(data, config)?;
        let halt = CancellationToken::new();
        let (stop_sources, stop_sinks) = (halt.child_token(), halt.child_token());
        let context = |stats: &Arc<Stats>, stop: &CancellationToken| Context {
            disk: data.disk.clone(),
            clock: data.clock.clone(),
            stats: stats.clone(),
            runtime: runtime.clone(),
            stop: stop.clone(),
            halt: halt.clone(),
            once,
        };
        let mut parts: Vec<(Arc<Stats>, Runner)> = Vec::new();
        for source in &config.sources {
            let outlet = outlet(data, source, &opened)
                .with_context(|| Stats::new(Role::Source, &source.id.name))?;
            let stats = outlet.stats.clone();
            let _entered = stats.span().enter();
            let runner = source.options.open(context(&stats, &stop_sources), outlet);
            parts.push((stats.clone(), runner.context(stats.clone())?));
        }
        for channel in opened.channels.values() {
            let (channel, stats) = (channel.clone(), channel.stats().clone());
            parts.push((
                stats,
                Box::new(move || channel.sync_until_closed().context("cannot sync")),
            ));
        }
        for sink in &config.sinks {
            let stats = Stats::new(Role::Sink, &sink.id.name);
            let inlet = Inlet {
                channel: opened.channels[&sink.channel].clone(),
                ledger: opened.ledgers.remove(&sink.id.name).context("a sink has no ledger")?,
                scratch_folder: data.root.clone(),
            };
            let _entered = stats.span().enter();
            let runner = sink.options.open(context(&stats, &stop_sinks), inlet);
            parts.push((stats.clone(), runner.context(stats.clone())?));
        }
        let channels = opened.channels.into_values().collect();
        Ok(Self { parts, channels, stop_sources, stop_sinks, halt })
    }
}

/// Opens every part on empty channels and closes it again. Opening adds, renames and removes
/// state, so a config that failed halfway would leave the one before it unable to start.
pub fn rehearse(data: &DataDir, config: &Config, runtime: &tokio::runtime::Handle) -> Result<()> {
    let scratch = DataDir { root: data.root.join(REHEARSAL), ..data.clone() };
    let clear = || {
        absent_is_none(data.disk.remove_tree(&scratch.root))
            .with_context(|| format!("cannot remove {:?}", scratch.root))
    };
    clear()?;
    let silence = tracing::subscriber::NoSubscriber::default();
    let outcome = tracing::subscriber::with_default(silence, || {
        Assembly::open(&scratch, config, runtime, false).map(|assembly| assembly.halt.cancel())
    });
    clear().and(outcome)
}
