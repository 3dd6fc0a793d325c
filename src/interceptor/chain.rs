//! What an interceptor is, and a source's chain of them.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::event::{Batch, Fact};

pub trait InterceptorOptions: Send + Sync {
    /// Makes an instance for one worker.
    fn build(&self) -> anyhow::Result<Box<dyn Interceptor>>;

    /// The same for interceptors of one type with the same keys. Each that a config names has one.
    fn id(&self) -> &str {
        "unnamed"
    }
}

/// An instance sees one batch at a time, so it can keep buffers, or a script's state.
pub trait Interceptor: Send {
    /// Gives any number of events for each that comes in. One that cannot be handled is marked as
    /// rejected and goes on. The outcome for an event depends on that event alone, so that reading
    /// it again after a crash gives the same.
    fn apply(&mut self, batch: Batch, pass: &mut Pass) -> Result<Batch, TryAgain>;
}

/// Options that are all an interceptor needs are that interceptor.
impl<T: Interceptor + Clone + Sync + 'static> InterceptorOptions for T {
    fn build(&self) -> anyhow::Result<Box<dyn Interceptor>> {
        Ok(Box::new(self.clone()))
    }
}

/// One batch's way through the chain.
#[derive(Default)]
pub struct Pass {
    pub now_ms: i64,
    /// The events that interceptors were told to drop.
    pub filtered: u32,
    /// The events in which a `regex_extractor` found no match, and which it let pass.
    pub unmatched: u32,
}

/// The fault is not in the events. The source keeps its cursor and offers the same batch again.
#[derive(Debug)]
pub struct TryAgain(pub anyhow::Error);

type Instances = Vec<Box<dyn Interceptor>>;

/// Each worker borrows a set of instances, so there are as many sets as workers at once.
pub struct Chain {
    options: Vec<Arc<dyn InterceptorOptions>>,
    /// For each interceptor, the ids up to its own.
    steps: Vec<String>,
    idle: Mutex<Vec<Instances>>,
}

impl Chain {
    /// Builds the first set at once, so that an interceptor that cannot work stops the start.
    pub fn new(options: Vec<Arc<dyn InterceptorOptions>>) -> anyhow::Result<Self> {
        let ids: Vec<_> = options.iter().map(|options| options.id()).collect();
        let steps = (1..=ids.len()).map(|count| ids[..count].join(" ")).collect();
        let chain = Self { options, steps, idle: Mutex::default() };
        let first = chain.build()?;
        chain.idle.lock().push(first);
        Ok(chain)
    }

    pub fn apply(&self, batch: Batch, pass: &mut Pass) -> Result<Batch, TryAgain> {
        if self.options.is_empty() || batch.events == 0 {
            return Ok(batch);
        }
        let idle = self.idle.lock().pop();
        let mut instances = match idle {
            Some(instances) => instances,
            None => self.build().map_err(TryAgain)?,
        };
        let outcome =
            instances.iter_mut().zip(&self.steps).try_fold(batch, |mut batch, (next, steps)| {
                batch.common.set_fact(Fact::Steps, steps);
                next.apply(batch, pass)
            });
        self.idle.lock().push(instances);
        outcome
    }

    fn build(&self) -> anyhow::Result<Instances> {
        self.options.iter().map(|options| options.build()).collect()
    }
}
