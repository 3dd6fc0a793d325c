//! Connects a source to its interceptors and channels.

use std::sync::Arc;

use anyhow::Result;

use super::data_dir::DataDir;
use super::reconcile::Opened;
use crate::config::SourceConfig;
use crate::interceptor::Chain;
use crate::source::Outlet;
use crate::source::outlet::Rules;
use crate::telemetry::{Role, Stats};

pub fn outlet(data: &DataDir, source: &SourceConfig, opened: &Opened) -> Result<Arc<Outlet>> {
    Ok(Arc::new(Outlet {
        stats: Stats::new(Role::Source, &source.id.name),
        clock: data.clock.clone(),
        rules: rules(source)?.into(),
        channels: source.channels.iter().map(|name| opened.channels[name].clone()).collect(),
    }))
}

pub fn rules(source: &SourceConfig) -> Result<Rules> {
    let _entered = Stats::new(Role::Source, &source.id.name).span().clone().entered();
    Ok(Rules {
        interceptors: Chain::new(source.interceptors.clone())?,
        routing: source.routing.clone(),
        is_paused: false,
    })
}
