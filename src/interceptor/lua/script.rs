//! Gives each event of a batch to the script, and builds a new batch from the results.

use std::sync::Arc;

use super::meter::Overrun;
use super::returned::{Returned, size_of_event};
use super::sandbox::{OUT_OF_MEMORY, Program, Sandbox};
use crate::event::{Batch, BatchBuilder, Event, Fact, HeaderBuf, LineNumbers};
use crate::fields::Rejection;
use crate::interceptor::chain::limits::BatchLimits;
use crate::interceptor::chain::pieces::lines_of;
use crate::interceptor::chain::rewrite::reject;
use crate::interceptor::chain::{Interceptor, InterceptorOptions, Pass, Sharing, TryAgain};

/// An event may always grow to this many times its size. Only what goes beyond counts towards
/// `max_growth`, so an event that takes all of that does not get ordinary events rejected.
const FREE_GROWTH_FACTOR: usize = 4;

impl InterceptorOptions for Program {
    fn build(&self) -> anyhow::Result<Box<dyn Interceptor>> {
        Ok(Box::new(Script { sandbox: new_sandbox(self)?, has_warned: false }))
    }
}

fn new_sandbox(program: &Program) -> anyhow::Result<Sandbox> {
    Sandbox::new(program).map_err(|why| anyhow::anyhow!(why.detail))
}

struct Script {
    sandbox: Sandbox,
    /// Whether the log has said that the script leaks memory.
    has_warned: bool,
}

impl Script {
    /// Calls the script, and leaves its events in `returned`.
    fn call(
        &self,
        event: &Event<'_>,
        limits: &BatchLimits,
        returned: &mut Returned,
    ) -> Result<(), Rejection> {
        let growth_max = self.sandbox.program.growth_bytes_max;
        let free_bytes = FREE_GROWTH_FACTOR * size_of_event(event);
        let bytes_max = free_bytes.saturating_add(growth_max);
        let read = self.sandbox.process(event, returned, bytes_max);
        if read.map_err(|error| self.sandbox.explain(&error))? {
            let growth = returned.size_bytes().saturating_sub(free_bytes);
            if growth == 0 || limits.try_grow(growth, growth_max) {
                return Ok(());
            }
        }
        let detail = "the script's results would add more than `max_growth` to one batch";
        Err(Rejection::new(OUT_OF_MEMORY, detail))
    }

    /// Calls the script. If it runs out of memory, the event is tried again in a new sandbox, so
    /// that it is not rejected for what earlier events have left there.
    fn run(
        &mut self,
        event: &Event<'_>,
        limits: &Arc<BatchLimits>,
        returned: &mut Returned,
    ) -> Result<Result<(), Rejection>, TryAgain> {
        let mut outcome = self.call(event, limits, returned);
        if outcome.as_ref().is_err_and(Sandbox::is_out_of_memory) {
            self.renew(limits)?;
            outcome = self.call(event, limits, returned);
            if outcome.is_ok() && !std::mem::replace(&mut self.has_warned, true) {
                tracing::warn!(
                    "what the script {:?} keeps between events has filled `max_memory`, so it was \
                     started again; use local variables in `process`",
                    self.sandbox.program.name
                );
            }
            // Lua collects only while it runs, so an idle script would keep the memory.
            if outcome.as_ref().is_err_and(Sandbox::is_out_of_memory) {
                self.renew(limits)?;
            }
        }
        if limits.is_interrupted() || self.sandbox.meter.overrun() == Some(Overrun::Interrupted) {
            return Err(TryAgain(anyhow::anyhow!(Overrun::Interrupted.explanation())));
        }
        Ok(outcome)
    }

    fn renew(&mut self, limits: &Arc<BatchLimits>) -> Result<(), TryAgain> {
        self.sandbox = new_sandbox(&self.sandbox.program).map_err(TryAgain)?;
        self.sandbox.meter.begin_batch(limits);
        Ok(())
    }
}

impl Interceptor for Script {
    fn apply(&mut self, batch: Batch, pass: &mut Pass) -> Result<Batch, TryAgain> {
        let steps = batch.common.view().fact(Fact::Steps).unwrap_or_default();
        let all_lines = lines_of(&batch);
        let mut new_lines = LineNumbers::default();
        let mut lines = all_lines.each(batch.events);
        let mut out = BatchBuilder::with_capacity(batch.data.len());
        let mut own = HeaderBuf::default();
        let mut returned = Returned::default();
        self.sandbox.meter.begin_batch(&pass.limits);
        for event in batch.iter() {
            let line = lines.as_mut().and_then(Iterator::next);
            let outcome = match event.rejected {
                Some(_) => None,
                None => Some(self.run(&event, &pass.limits, &mut returned)?),
            };
            let is_accepted = matches!(outcome, Some(Ok(())));
            let count = if is_accepted { returned.events } else { 1 };
            pass.filtered += u32::from(count == 0);
            if let Some(line) = line {
                (0..count).for_each(|_| new_lines.push(line));
            }
            if is_accepted {
                returned.iter().for_each(|(body, own)| out.push(Event { body, own, ..event }));
                continue;
            }
            own.clear();
            event.headers().for_each(|(name, value)| own.push_new(name, value));
            let event = Event { own: own.view(), ..event };
            match outcome {
                Some(Err(why)) => reject(event, &why, steps, line, &mut out),
                _ => out.push(event),
            }
        }
        // The script may have removed any header from any event, so the new events have no headers
        // in common.
        let mut common = batch.common.clone();
        batch.common.view().iter().for_each(|(name, _)| common.remove(name));
        if lines.is_some() {
            common.set_fact(Fact::Lines, &new_lines.text());
        }
        Ok(out.finish(common))
    }

    fn sharing(&self) -> Sharing {
        Sharing::Worthwhile
    }
}
