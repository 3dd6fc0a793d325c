//! The interceptors that only one of a source's channels has.
//!
//! A *branch* lists every step on the way into its channel: the source's common steps, a boundary,
//! and the channel's own steps. So an event's list of passed steps tells whether the event was
//! rejected before the selector or after it, and a mask knows the parser that came before it.

use std::sync::Arc;

use super::effect::Effect;
use super::step::kind_of;
use super::{Chain, Interceptor, InterceptorOptions, Pass, Sharing, TryAgain};
use crate::base::checksum;
use crate::event::Batch;

/// The type in the id of a boundary. No config can name this type.
pub const BOUNDARY_KIND: &str = "channel";

#[derive(Clone)]
pub struct Branch {
    pub steps: Vec<Arc<dyn InterceptorOptions>>,
    /// The index in `steps` of the first of the channel's own.
    pub first_own: usize,
}

/// A step that does nothing, and whose id stands for a channel.
struct Boundary(String);

struct Unchanged;

/// Returns the id of the boundary before this channel's steps. An id has no spaces, as a name may.
pub fn boundary_id(channel: &str) -> String {
    format!("{BOUNDARY_KIND}:{:08x}", checksum::of(channel.as_bytes()))
}

/// Returns the boundary among the ids of the steps that an event has passed, if there is one.
pub fn boundary_in(passed: &[String]) -> Option<&str> {
    passed.iter().map(String::as_str).find(|id| kind_of(id) == BOUNDARY_KIND)
}

impl Branch {
    pub fn new(
        common: &[Arc<dyn InterceptorOptions>],
        channel: &str,
        own: Vec<Arc<dyn InterceptorOptions>>,
    ) -> Self {
        let mut steps = common.to_vec();
        steps.push(Arc::new(Boundary(boundary_id(channel))));
        let first_own = steps.len();
        steps.extend(own);
        Self { steps, first_own }
    }

    pub fn own_steps(&self) -> &[Arc<dyn InterceptorOptions>] {
        &self.steps[self.first_own..]
    }

    /// Builds the chain for the channel's share of a batch that has been through the common steps.
    pub fn chain(&self) -> anyhow::Result<Chain> {
        Chain::from_step(self.steps.clone(), self.first_own)
    }
}

impl InterceptorOptions for Boundary {
    fn build(&self) -> anyhow::Result<Box<dyn Interceptor>> {
        Ok(Box::new(Unchanged))
    }

    fn id(&self) -> &str {
        &self.0
    }
}

impl Interceptor for Unchanged {
    fn apply(&mut self, batch: Batch, _: &mut Pass) -> Result<Batch, TryAgain> {
        Ok(batch)
    }

    fn sharing(&self) -> Sharing {
        Sharing::Allowed
    }

    fn describe(&self) -> Effect {
        Effect::none()
    }
}
