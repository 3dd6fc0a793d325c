//! An `object_store` sink whose threads take turns.

use std::io;
use std::sync::Arc;

use anyhow::Result;

use super::Stepped;
use crate::channel::{Channel, Reader};
use crate::part::Context;
use crate::simulation::chance;
use crate::simulation::site::Site;
use crate::sink::Inlet;
use crate::sink::follow::LedgerLoan;
use crate::sink::ledger::MessageId;
use crate::sink::object::state::{MARKERS, Marker};
use crate::sink::object::{ObjectSink, Parts};

/// The number of workers that can each hold a bundle.
const WORKERS: usize = 3;

pub struct ObjectPart {
    pub parts: Parts,
    pub channel: Arc<Channel>,
    /// A slow sink's workers seldom get a turn, so its channel fills.
    pub is_slow: bool,
    /// This makes the planner seal all that is open, as it does when the sink is told to stop.
    pub seals_everything: bool,
    /// The intents that the last step sealed.
    pub newly_sealed: Vec<u64>,
    /// The markers that the last step posted to the outbox.
    pub newly_posted: Vec<(MessageId, Marker)>,
    /// The bundles that have been handed to a worker which has not run yet.
    bundles: Vec<Vec<u64>>,
}

impl ObjectPart {
    pub fn open(
        options: &ObjectSink,
        site: &Site,
        context: &Context,
        inlet: Inlet,
    ) -> Result<Self> {
        let channel = inlet.channel.clone();
        let open_store = site.store_opener(inlet.ledger.state().writer_id);
        let parts =
            options.assemble(inlet, context.clock.clone(), context.stats.clone(), open_store)?;
        Ok(Self {
            parts,
            channel,
            is_slow: false,
            seals_everything: false,
            newly_sealed: Vec::new(),
            newly_posted: Vec::new(),
            bundles: Vec::new(),
        })
    }

    /// Takes one turn of the sink's main loop. Returns true where that loop would return.
    fn plan(&mut self, context: &Context) -> io::Result<bool> {
        let Parts { planner, schedule, publisher, .. } = &mut self.parts;
        if context.halt.is_cancelled() {
            planner.upkeep()?;
            return Ok(true);
        }
        // Bundles are made before sealing, so that an audit sees each intent before a worker has it.
        if self.bundles.len() < WORKERS && chance(0.7) {
            self.bundles.extend(schedule.next_bundle(context.clock.elapsed()));
        }
        let is_stopping = context.stop.is_cancelled();
        let markers = || publisher.ledger.lock().state().outbox.messages(MARKERS);
        let last_id = markers()?.pop().map(|(id, _)| id);
        let outcome = planner.step(is_stopping || self.seals_everything, &mut self.newly_sealed);
        self.newly_posted = markers()?;
        self.newly_posted.retain(|(id, _)| Some(*id) > last_id);
        outcome?;
        schedule.ready.extend(&self.newly_sealed);
        let is_finished = is_stopping && self.bundles.is_empty() && planner.is_drained();
        if is_finished {
            // As in the real sink, each follower gets one last step.
            (0..self.parts.followers.len()).for_each(|index| self.follow(index, context));
            self.parts.publisher.close_books();
            self.parts.planner.upkeep()?;
        }
        Ok(is_finished)
    }

    /// Gives one follower a turn. A follower that fails tries again at its next turn.
    fn follow(&mut self, index: usize, context: &Context) {
        let follower = &mut self.parts.followers[index];
        match follower.step(&LedgerLoan::new(&self.parts.publisher.ledger)) {
            Ok(_) => context.stats.recover(follower.task()),
            Err(error) => context.stats.fail(follower.task(), format!("{error:#}")),
        }
    }

    /// Lets one worker publish its bundle.
    fn publish(&mut self, context: &Context) -> io::Result<()> {
        if self.bundles.is_empty() || (self.is_slow && chance(0.97)) {
            return Ok(());
        }
        let bundle = self.bundles.swap_remove(fastrand::usize(..self.bundles.len()));
        let mut reader = Reader::new(self.channel.clone());
        let outcomes = self.parts.publisher.publish(&bundle, &mut reader)?;
        self.parts.schedule.settle(outcomes, context.clock.elapsed());
        Ok(())
    }
}

impl Stepped for ObjectPart {
    fn step(&mut self, context: &Context) -> io::Result<bool> {
        self.newly_sealed.clear();
        self.newly_posted.clear();
        for index in 0..self.parts.followers.len() {
            if chance(0.1) {
                self.follow(index, context);
            }
        }
        if chance(0.6) {
            return self.plan(context);
        }
        self.publish(context)?;
        Ok(false)
    }
}
