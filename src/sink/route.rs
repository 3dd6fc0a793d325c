//! The ways by which a streaming sink or a group can send events on.

use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::rejected::RejectedFormat;
use super::transport::{Link, Transport};
use crate::part::Context;

/// A streaming sink or a group, as the driver in `stream` sees it.
pub trait Routed: Send + Sync {
    /// Where the events go, in a few words. Opens no socket.
    fn describe(&self) -> String;

    /// Needs no peer: one that is down must not stop the start.
    fn routes(&self, context: &Context) -> Result<Routes>;

    fn rejected_format(&self) -> RejectedFormat {
        RejectedFormat::default()
    }
}

pub struct Routes {
    pub members: Vec<Route>,
    /// `None` for a sink that is no group.
    pub rules: Option<GroupRules>,
}

/// One way out. With both, the link finds out which of them the peer can take.
pub struct Route {
    /// Empty for a sink that is no group.
    pub name: String,
    pub transport: Option<Box<dyn Transport>>,
    pub link: Option<Box<dyn Link>>,
}

#[derive(Clone, Copy)]
pub struct GroupRules {
    pub policy: Policy,
    pub longest_pause: Duration,
    /// Zero is never.
    pub in_doubt_timeout: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Policy {
    /// The first in `sinks` that works.
    Failover,
    /// Each in turn.
    RoundRobin,
    /// Any that works.
    Random,
}

impl Routes {
    pub fn alone(transport: Option<Box<dyn Transport>>, link: Option<Box<dyn Link>>) -> Self {
        Self { members: vec![Route { name: String::new(), transport, link }], rules: None }
    }
}
