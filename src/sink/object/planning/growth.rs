//! Lets a sink's inferred columns grow, and holds sealed objects back until their schema is agreed.
//!
//! Rows are made under a *draft*: the agreed schema, with the columns that the lines read since call
//! for. A draft may change its mind about a type, since no object has it. Its columns are agreed as
//! late as possible, so that their types rest on many lines, and so that all objects of a backlog
//! have the same columns.
//!
//! - No event's bucket depends on the inferred columns. So a new draft keeps every object, and drops
//!   only their rows, which are then read again from the log.
//! - Every row that an open or held object has was made under the current draft.
//! - A held object is not in the ledger, so after a crash its events are placed again.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::placer::Placer;
use super::roller::{Roller, SealedObject};
use crate::base::clock::Clock;
use crate::format::{Format, InferredSchema, Limits, Observations};
use crate::sink::ledger::{EventPosition, Ledger};
use crate::sink::object::inference::Agreements;
use crate::sink::object::options::ObjectSink;
use crate::sink::object::publishing::{Publisher, Rows};
use crate::sink::object::state::Output;
use crate::telemetry::{NewColumn, Stats};

/// The longest time for which an object is held while more input is read.
const HOLD_MAX: Duration = Duration::from_secs(60);
/// A new draft is due whenever the number of unfitting lines has doubled, or has risen by this much.
const REDRAFT_LINES_MAX: u64 = 1 << 16;

pub struct Growth {
    agreements: Agreements,
    clock: Arc<dyn Clock>,
    limits: Limits,
    /// The format with the agreed columns.
    agreed: Format,
    /// The ledger's index of the output that has `agreed`, once it has been recorded.
    output: Option<usize>,
    draft: InferredSchema,
    /// The room that the draft's format takes in the ledger.
    draft_bytes: usize,
    /// The number of unfitting lines that had been tallied when the draft was last worked out.
    drafted_at_lines: u64,
    phase: Phase,
    objects: Vec<SealedObject>,
    held: Held,
    held_since: Duration,
    expects_end: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The schema is being read for the first time. The planner reads no event meanwhile.
    Loading,
    Drafting,
    /// The draft has been sent to the schema's store. The planner reads no event meanwhile.
    Agreeing,
    /// The agreed schema covers every event that has been read, so the held objects may go.
    Agreed,
}

/// The totals of the held objects.
#[derive(Clone, Copy, Default)]
pub struct Held {
    pub objects: usize,
    pub events: u64,
    pub size_bytes: usize,
    /// The position of their first event in the log.
    pub start: Option<EventPosition>,
    pub first_arrival_ms: Option<i64>,
}

impl Growth {
    pub fn new(options: &ObjectSink, agreements: Agreements, clock: Arc<dyn Clock>) -> Self {
        agreements.ask(InferredSchema::default());
        Self {
            agreements,
            clock,
            limits: options.inference_limits(),
            agreed: options.format.clone(),
            output: None,
            draft: InferredSchema::default(),
            draft_bytes: 0,
            drafted_at_lines: 0,
            phase: Phase::Loading,
            objects: Vec::new(),
            held: Held::default(),
            held_since: Duration::ZERO,
            expects_end: false,
        }
    }

    pub fn expect_end(&mut self) {
        self.expects_end = true;
    }

    /// Returns whether the planner must read no event, because the schema's store has not answered.
    /// The step that takes the answer reads none either, if it has objects to release.
    pub fn is_agreeing(&self) -> bool {
        self.phase != Phase::Drafting
    }

    pub fn held(&self) -> Held {
        self.held
    }

    pub fn rows(&mut self) -> impl Iterator<Item = &mut Option<Rows>> {
        self.objects.iter_mut().map(|object| &mut object.rows)
    }

    /// Returns the room that the ledger must have for a schema that it has not recorded.
    pub fn unrecorded_bytes(&self) -> usize {
        let is_recorded = self.output.is_some() && self.draft == *self.agreed_schema();
        if is_recorded { 0 } else { self.draft_bytes }
    }

    /// Returns whether waiting for more lines has stopped being worth the delay to the held objects.
    pub fn has_held_long_enough(&self, has_backlog: bool) -> bool {
        !(has_backlog || self.expects_end) || self.clock.elapsed() >= self.held_since + HOLD_MAX
    }

    /// Sends the draft to the schema's store, unless an answer is awaited already.
    pub fn ask_for_agreement(&mut self, placer: &mut Placer, roller: &mut Roller) {
        if self.phase == Phase::Drafting {
            self.redraft(placer, roller);
            self.agreements.ask(self.draft.clone());
            self.phase = Phase::Agreeing;
        }
    }

    /// Adopts the answer of the schema's store, if one has come.
    pub fn take_agreement(&mut self, placer: &mut Placer, roller: &mut Roller, stats: &Stats) {
        if !self.is_agreeing() {
            return;
        }
        let Some(format) = self.agreements.take_answer() else { return };
        let known: HashSet<_> =
            self.agreed_schema().paths().into_iter().map(|(path, _)| path).collect();
        self.agreed = format.clone();
        self.output = None;
        if self.phase == Phase::Agreeing {
            let paths = self.agreed_schema().paths().into_iter();
            let new = paths.filter(|(path, _)| !known.contains(path));
            let new = new.map(|(name, kind)| NewColumn { name, kind: kind.to_string() });
            stats.note_new_columns(new.collect());
        }
        self.adopt(format, placer, roller);
        self.phase = if self.objects.is_empty() { Phase::Drafting } else { Phase::Agreed };
    }

    /// Works the draft out again if enough lines have not fitted it. Returns whether it changed.
    pub fn redraft_if_due(&mut self, placer: &mut Placer, roller: &mut Roller) -> bool {
        let lines = placer.observations().as_ref().map_or(0, Observations::unfitting_lines);
        let due_at = self.drafted_at_lines + self.drafted_at_lines.min(REDRAFT_LINES_MAX);
        if lines < due_at {
            return false;
        }
        self.redraft(placer, roller)
    }

    /// Takes the roller's sealed objects. Returns those that may be recorded, each with its output,
    /// and holds the others.
    pub fn release(
        &mut self,
        placer: &mut Placer,
        roller: &mut Roller,
        publisher: &Publisher,
        ledger: &mut Ledger,
    ) -> io::Result<Vec<SealedObject>> {
        let mut ready = Vec::new();
        let has_sealed = !roller.sealed.is_empty();
        for mut object in std::mem::take(&mut roller.sealed) {
            if object.intent.bucket.rejected.is_some() {
                object.intent.output = publisher.output_for(&object.intent);
                ready.push(object);
            } else {
                self.hold(object);
            }
        }
        if self.phase == Phase::Drafting && has_sealed && self.draft == *self.agreed_schema() {
            self.redraft(placer, roller);
        }
        let may_go = match self.phase {
            Phase::Agreed => true,
            Phase::Drafting => self.is_up_to_date(placer) && self.draft == *self.agreed_schema(),
            Phase::Loading | Phase::Agreeing => false,
        };
        if may_go && !self.objects.is_empty() {
            let output = self.record_output(publisher, ledger)?;
            self.objects.iter_mut().for_each(|object| object.intent.output = output);
            ready.append(&mut self.objects);
            self.held = Held::default();
            self.phase = Phase::Drafting;
        }
        Ok(ready)
    }

    fn hold(&mut self, object: SealedObject) {
        let SealedObject { intent, start, .. } = &object;
        if self.objects.is_empty() {
            self.held_since = self.clock.elapsed();
        }
        let held = &mut self.held;
        held.objects += 1;
        held.events += intent.events;
        held.size_bytes += intent.size_bytes();
        held.start = held.start.into_iter().chain([*start]).min();
        held.first_arrival_ms =
            held.first_arrival_ms.into_iter().chain([intent.first_arrival_ms]).min();
        self.objects.push(object);
    }

    fn record_output(&mut self, publisher: &Publisher, ledger: &mut Ledger) -> io::Result<usize> {
        if let Some(output) = self.output {
            return Ok(output);
        }
        let destination = ledger.objects().outputs[publisher.accepted].destination.clone();
        ledger.forget_unused_schemas()?;
        let schema = ledger.schema_version(serde_json::to_string(&self.agreed)?)?;
        Ok(*self.output.insert(ledger.output_index(Output { destination, schema })?))
    }

    fn agreed_schema(&self) -> &InferredSchema {
        self.agreed.inferred().expect("only a format that infers columns grows")
    }

    /// Returns whether the draft has taken every unfitting line into account.
    fn is_up_to_date(&self, placer: &mut Placer) -> bool {
        placer
            .observations()
            .as_ref()
            .is_none_or(|it| it.unfitting_lines() == self.drafted_at_lines)
    }

    /// Works the draft out from the tallies, and returns whether it changed.
    fn redraft(&mut self, placer: &mut Placer, roller: &mut Roller) -> bool {
        if self.is_up_to_date(placer) {
            return false;
        }
        let Some(observations) = placer.observations() else { return false };
        self.drafted_at_lines = observations.unfitting_lines();
        let draft = observations.propose(self.agreed_schema(), &self.limits);
        if draft == self.draft {
            return false;
        }
        let format = self.agreed.with_inferred(draft).expect("a proposal extends a valid schema");
        self.adopt(format, placer, roller);
        true
    }

    /// Makes the format's columns the draft.
    fn adopt(&mut self, format: Format, placer: &mut Placer, roller: &mut Roller) {
        let schema = format.inferred().expect("only a format that infers columns grows");
        if *schema != self.draft {
            self.draft = schema.clone();
            roller.rows().chain(self.rows()).for_each(|rows| *rows = None);
        }
        self.draft_bytes = serde_json::to_vec(&format).map_or(0, |json| json.len());
        placer.set_format(format);
    }
}
