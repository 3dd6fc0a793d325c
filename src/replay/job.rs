//! Runs one replay: reads each of the sink's objects of rejected events, and sends, drops or leaves
//! each record.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::frames::{PendingFrames, Writer};
use super::recount::Recount;
use super::report::Report;
use super::request::Request;
use super::route::{Route, Shares};
use super::source::NotSent;
use super::spent::{self, Block, Spent};
use crate::channel::{Channel, Cursors};
use crate::event::Batch;
use crate::sink::rejected::{Record, RejectedFormat, RejectedStore};
use crate::store::Setup;
use crate::telemetry::Stats;

const KEPT_AS_TEXT: &str = "they were kept as text, which does not tell their headers, their \
    arrival or what has already rewritten them; remove `rejected_format` for those to come";
const LINES_CHANGED: &str = "lines were added to their object or taken out since its last replay, \
    so it is unknown which were sent; put it back as it was";

/// The state of the data folder that a replay starts from.
pub struct JobContext {
    pub setup: Setup,
    /// The writer id of each sink that reads the replayed sink's channel, by the sink's name.
    pub writer_ids: BTreeMap<String, u64>,
    /// The cursors of the replayed sink's channel.
    pub cursors: Cursors,
    /// Every channel by name, or `None` for a dry run.
    pub channels: Option<BTreeMap<String, Arc<Channel>>>,
}

pub struct Job {
    request: Request,
    route: Route,
    rejected_store: Box<dyn RejectedStore>,
    setup: Setup,
    writer_id: u64,
    /// The channel's cursors as they were at the start. Each line is looked at only once, so they
    /// need no update.
    cursors: Cursors,
    /// The writer to the channels, or `None` for a dry run.
    writer: Option<Writer>,
    report: Report,
    recount: Option<Recount>,
}

/// One line of an object.
struct Line<'a> {
    object_name: &'a str,
    index: u64,
    text: &'a [u8],
}

impl Job {
    pub fn new(
        request: Request,
        route: Route,
        rejected_store: Box<dyn RejectedStore>,
        state: JobContext,
    ) -> Self {
        let JobContext { setup, mut writer_ids, cursors, channels } = state;
        // A sink that has never run has no id, and no records of its own.
        let names = [Some(&route.sink.name), route.sink.renamed_from.as_ref()];
        let writer_id = names.into_iter().flatten().find_map(|name| writer_ids.remove(name));
        let writer_id = writer_id.unwrap_or_default();
        let others: Vec<_> = writer_ids.values().map(u64::to_string).collect();
        let writer = channels.map(|channels| Writer {
            channels,
            home: route.channel.clone(),
            not_for: others.join(" "),
            writer_id,
            cancel: setup.halt.clone(),
        });
        let report = Report { location: rejected_store.location(), ..Report::default() };
        Self {
            request,
            route,
            rejected_store,
            setup,
            writer_id,
            cursors,
            writer,
            report,
            recount: None,
        }
    }

    /// Makes the replay update the count of unreplayed events in the running sink's `stats`.
    pub fn recounting(self, stats: Arc<Stats>) -> Self {
        Self { recount: Some(Recount::new(stats)), ..self }
    }

    /// Runs the replay, and blocks until it ends. By then, every event that the report counts as
    /// sent is synced.
    pub fn run(mut self) -> Result<Report> {
        let location = self.rejected_store.location();
        let mut names =
            self.rejected_store.list().with_context(|| format!("cannot list {location}"))?;
        self.report.other_reasons = self.request.reasons_instead(&names);
        if names.iter().any(|name| self.request.passes_over(name)) {
            self.recount.iter_mut().for_each(|recount| recount.is_partial = true);
        }
        names.retain(|name| self.request.selects(name));
        names.sort();
        for name in names {
            self.report.objects += 1;
            self.replay_object(&name)
                .with_context(|| format!("cannot replay {location}/{name}"))?;
        }
        if let Some(writer) = &self.writer {
            writer.sync(&writer.home)?;
        }
        if let Some(recount) = self.recount {
            recount.finish();
        }
        Ok(self.report)
    }

    fn replay_object(&mut self, name: &str) -> Result<()> {
        let is_json = RejectedFormat::of(name) == RejectedFormat::Json;
        let is_sent = is_json && self.writer.is_some();
        let name = &if is_sent { self.rejected_store.seal(name)? } else { name.to_owned() };
        let (file, lines) = self.fetch(name)?;
        let key = spent::object_key(self.writer_id, name);
        if !is_json || !spent::is_line_count_unchanged(&self.cursors, &key, lines) {
            let why = if is_json { LINES_CHANGED } else { KEPT_AS_TEXT };
            self.report.impossible.add(why, lines, || name.clone());
            self.recount.iter_mut().for_each(|recount| recount.is_partial = true);
            return Ok(());
        }

        let mut current = None::<(PendingFrames, Spent)>;
        let mut is_all_spent = true;
        for (index, text) in (0..).zip(BufReader::new(file).split(b'\n')) {
            let block = Block::of(&key, lines, index);
            if let Some((pending, _)) = current.take_if(|(pending, _)| pending.block != block) {
                self.write(pending)?;
            }
            let (pending, spent_before) = current.get_or_insert_with(|| {
                (PendingFrames::new(block.clone()), block.spent_in(&self.cursors))
            });
            if spent_before.contains(index) {
                self.report.earlier += 1;
            } else {
                let line = Line { object_name: name, index, text: &text? };
                is_all_spent &= self.settle(&line, pending)?;
            }
        }
        if let Some((pending, _)) = current {
            self.write(pending)?;
        }
        if is_all_spent { self.discard(name, &key) } else { Ok(()) }
    }

    /// Copies an object to a temporary file, so that it takes no memory. Returns the file and its
    /// number of lines.
    fn fetch(&self, name: &str) -> Result<(File, u64)> {
        let folder = &self.setup.scratch_folder;
        let mut file =
            tempfile::tempfile_in(folder).with_context(|| format!("cannot write in {folder:?}"))?;
        self.rejected_store.read(name, &mut file)?;
        file.rewind()?;
        let mut reader = BufReader::new(&file);
        let mut lines = 0;
        while reader.skip_until(b'\n')? > 0 {
            lines += 1;
        }
        file.rewind()?;
        Ok((file, lines))
    }

    /// Sends or drops the record on one line, or reports why it stays. Returns whether the line is
    /// now spent.
    fn settle(&mut self, line: &Line<'_>, pending: &mut PendingFrames) -> Result<bool> {
        let location = || format!("{}, line {}", line.object_name, line.index + 1);
        let record = match Record::parse(line.text) {
            Ok(record) => record,
            Err(error) => {
                let example = || format!("{}: {error}", location());
                self.report.impossible.add("their lines are no records", 1, example);
                return Ok(false);
            }
        };
        if !self.is_ours(&record) {
            self.report.foreign += 1;
            return Ok(false);
        }
        let not_sent = match self.route.follow(&record)? {
            Ok(shares) => self.send(&shares, line.index, pending)?,
            Err(not_sent) => Some(not_sent),
        };
        match &not_sent {
            Some(NotSent::Impossible(why)) => self.report.impossible.add(why, 1, location),
            Some(NotSent::Refused { reason, detail }) => {
                let example = || format!("{}: {detail}", record.describe_origin());
                self.report.refused_again.add(reason, 1, example);
            }
            None => {}
        }
        match &mut self.recount {
            Some(recount) if not_sent.is_none() => recount.add_replayed(&record),
            Some(recount) => recount.add_left(&record),
            None => {}
        }
        Ok(not_sent.is_none())
    }

    fn is_ours(&self, record: &Record) -> bool {
        let sink = &self.route.sink;
        let has_name =
            (record.sink == sink.name) || (sink.renamed_from.as_ref() == Some(&record.sink));
        (record.replay.writer == format!("{:016x}", self.writer_id))
            || (self.request.adopt && has_name)
    }

    /// Queues a record's batches, and returns the sink's refusal if it has one. The other channels
    /// get their batches even then.
    fn send(
        &mut self,
        shares: &Shares,
        line: u64,
        pending: &mut PendingFrames,
    ) -> Result<Option<NotSent>> {
        let refusal = shares.own.as_ref().and_then(|batch| self.rejected_store.refusal(batch));
        if let Some(writer) = &self.writer {
            for (channel, batch) in &shares.others {
                pending.add(writer, channel, line, Some(batch))?;
            }
            if refusal.is_none() {
                pending.add(writer, &writer.home, line, shares.own.as_ref())?;
            }
        }
        if let Some((reason, detail)) = refusal {
            return Ok(Some(NotSent::Refused { reason, detail }));
        }
        if let Some(sink) = &shares.left_to {
            *self.report.left_to.entry(sink.clone()).or_default() += 1;
        }
        if shares.own.is_some() || !shares.others.is_empty() {
            self.report.sent += 1;
        } else {
            self.report.not_for_sink += 1;
        }
        Ok(None)
    }

    fn write(&self, mut pending: PendingFrames) -> Result<()> {
        let Some(writer) = &self.writer else { return Ok(()) };
        pending.write(writer)?;
        writer.check_stop()
    }

    /// Deletes an object whose records are all spent, if the store does that, and then the object's
    /// cursors.
    fn discard(&self, name: &str, key: &str) -> Result<()> {
        let Some(writer) = &self.writer else { return Ok(()) };
        if !self.rejected_store.discards() {
            return Ok(());
        }
        writer.sync(&writer.home)?;
        self.rejected_store.discard(name)?;
        for (channel_name, channel) in &writer.channels {
            let changes: Vec<_> = channel.with_cursors(|cursors| {
                spent::cursors_of(cursors, key).map(|(key, _)| (key.clone(), None)).collect()
            });
            if !changes.is_empty() {
                writer.append(channel_name, &Batch::default(), changes)?;
            }
        }
        Ok(())
    }
}
