//! Places each event: decides its bucket, from the event and the sink's settings alone.
//!
//! Rendering a name is slow. So the placer builds a short key from everything that the name depends
//! on, and remembers the placement for each key.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::ahead::{self, BLANK_JSON, ROW_BYTES_AT_ONCE, Screened};
use crate::base::varint;
use crate::event::{Batch, Event, Events, Layout, Run, TIMESTAMP};
use crate::fields::document::BatchIndex;
use crate::fields::integer;
use crate::format::{Format, Observations, Screening};
use crate::sink::object::markers::Folder;
use crate::sink::object::naming::{Calendar, HostWord, NULL_PARTITION, Template, Unit};
use crate::sink::object::options::{ObjectSink, TimeSource};
use crate::sink::object::state::Bucket;
use crate::sink::rejected::RejectedFormat;
use crate::telemetry::Stats;

const RUNS_AT_ONCE: usize = 4096;
const REMEMBERED_MAX: usize = 20_000;
/// File systems allow 255 bytes in a segment. S3 allows 1024 in a key, including the prefix from
/// `url`.
const SEGMENT_BYTES_MAX: usize = 255;
const NAME_BYTES_MAX: usize = 800;

/// A bucket, with everything else that the planner needs to know about the bucket's events.
#[derive(Default)]
pub struct Placement {
    pub bucket: Bucket,
    /// When the bucket ends, if the events were placed by their arrival time.
    pub ends_ms: Option<i64>,
    /// The folder that the bucket's marker would go in, if the sink writes markers or keeps books.
    pub folder: Option<Folder>,
    /// For rejected events, the end of the time bucket that they would be in.
    pub missed_bucket_ends_ms: Option<i64>,
    pub has_null_partition: bool,
    /// Whether the events are blank lines of JSON Lines, which go into no object.
    pub is_blank: bool,
    /// The partition key that screening gave the events, if the format makes rows. The key is empty
    /// unless the objects are for a table.
    pub partition_key: Option<Vec<u8>>,
    /// The roller's id for the object that last took events of this bucket. That object may have
    /// been sealed since.
    pub last_object: Cell<u64>,
}

/// A run of consecutive events that have the same bucket.
pub struct Placed {
    placement: usize,
    pub run: Run,
    rows: Range<usize>,
    /// Where the run ends in its batch's data.
    end: usize,
}

/// The stretch of time that an event falls in. Times in the same cell give the same object name.
#[derive(Clone, Copy, PartialEq)]
struct TimeCell {
    /// Whether the time is the event's own, and not that of its arrival.
    is_own: bool,
    /// What [`Calendar::cell`] returns, or zeros if names show no time.
    cell: (i64, i32),
}

pub struct Placer {
    stem: Template,
    /// The text between the stem and the number. It is `None` if file names begin with their
    /// number, and `stem` then ends in a stand-in for the number.
    separator: Option<String>,
    suffix: Template,
    headers: Vec<String>,
    /// The calendar of the time in names, or `None` if names show no time.
    calendar: Option<Calendar>,
    /// The calendar of days, by which rejected events are placed.
    days: Calendar,
    /// The template and calendar of `path` alone, if the sink writes markers or keeps books.
    marker_path: Option<(Template, Calendar)>,
    time: TimeSource,
    format: Format,
    screening: Screening,
    /// The screenings that other cores use.
    helpers: Vec<Screening>,
    /// Whether the sink is so far behind that other cores should help with screening.
    pub wants_help: bool,
    /// The index that the source has made of the current frame's JSON, if it was handed over.
    pub index: Option<Arc<BatchIndex>>,
    rejected_prefix: String,
    rejected_format: RejectedFormat,
    /// When the current batch first arrived, if it is being replayed. That time places its events
    /// as a time of their own would.
    first_arrival_ms: Option<i64>,
    placements: Vec<Placement>,
    /// The index in `placements` for each key that has been seen.
    remembered: HashMap<Vec<u8>, usize>,
    /// The cell and the placement of the last event whose bucket depended only on its time. The next
    /// event is usually in the same cell, and then needs no key and no lookup.
    last_by_time: Option<(TimeCell, usize)>,
    /// The day of the latest arrival.
    day: Option<(i64, i32)>,
    /// The key of the event that is being placed.
    key: Vec<u8>,
}

impl Placer {
    pub fn new(
        options: &ObjectSink,
        host: &dyn Fn(HostWord) -> anyhow::Result<String>,
    ) -> anyhow::Result<Self> {
        let is_bare = options.file_prefix.is_empty() && options.file_separator.is_empty();
        let prefix = if is_bare { &Template::literal("0") } else { &options.file_prefix };
        let mut stem = Template::join(&options.path, prefix);
        let default_suffix = || Template::literal(&options.format.suffix());
        let mut suffix = options.file_suffix.clone().unwrap_or_else(default_suffix);
        stem.bind_host(host)?;
        suffix.bind_host(host)?;
        let zone = &options.time_zone.0;
        let mut path = options.path.as_folders();
        path.bind_host(host)?;
        let needs_folders = options.success.is_some() || options.audit.is_some();
        let marker_unit = if needs_folders { path.unit() } else { None };
        let unit = stem.unit().into_iter().chain(suffix.unit()).min();
        Ok(Self {
            headers: stem.headers().chain(suffix.headers()).map(str::to_owned).collect(),
            stem,
            separator: if is_bare { None } else { Some(options.file_separator.clone()) },
            suffix,
            calendar: unit.map(|unit| Calendar::new(zone.clone(), options.round, unit)),
            days: Calendar::new(zone.clone(), None, Unit::Day),
            marker_path: marker_unit
                .map(|unit| (path, Calendar::new(zone.clone(), options.round, unit))),
            time: options.time,
            format: options.format.clone(),
            screening: Screening::counting_dropped_keys(),
            helpers: Vec::new(),
            wants_help: false,
            index: None,
            rejected_prefix: host(HostWord::Name)?.replace('/', "-"),
            rejected_format: options.rejected_format,
            first_arrival_ms: None,
            placements: Vec::new(),
            remembered: HashMap::default(),
            last_by_time: None,
            day: None,
            key: Vec::new(),
        })
    }

    /// Cuts the start of the batch, or all of it, into runs that each have one bucket. Only a
    /// serializer can cause an error, and a later try may succeed.
    pub fn split(&mut self, batch: &Batch, arrival_ms: i64) -> anyhow::Result<Vec<Placed>> {
        self.first_arrival_ms = batch.common.view().first_arrival_ms();
        self.begin(arrival_ms);
        if batch.layout == Layout::Lines && !self.format.is_selective() {
            let any = Event { common: batch.common.view(), ..Event::default() };
            let placement = self.screen_and_place(&any, arrival_ms);
            let run = batch.run_until(u64::MAX, u64::MAX);
            return Ok(vec![Placed { placement, run, rows: 0..0, end: run.len }]);
        }
        if self.format.has_rows() {
            return Ok(self.split_into_rows(batch, arrival_ms));
        }
        let unrejected = || batch.iter().filter(|event| event.rejected.is_none());
        let verdicts = self.format.serializer().map(|serializer| serializer.screen(unrejected()));
        let mut verdicts = verdicts.transpose()?.map(Vec::into_iter);
        let mut runs = Vec::new();
        let mut events = batch.iter();
        let is_selective = self.format.is_selective();
        let mut last_headers = None;
        let mut placement = 0;
        while runs.len() < RUNS_AT_ONCE
            && let Some(event) = events.next()
        {
            // Unless the format reads the body, the same headers mean the same bucket.
            let goes_by_headers = !is_selective && event.rejected.is_none();
            let headers = if goes_by_headers { Some(event.own.encoded()) } else { None };
            let is_as_last = headers.is_some() && headers == last_headers;
            last_headers = headers;
            placement = match &mut verdicts {
                Some(verdicts) if event.rejected.is_none() => {
                    let Some(verdict) = verdicts.next() else { break };
                    self.key.clear();
                    self.place_screened(&event, verdict.map(|why| why.reason), arrival_ms)
                }
                _ if is_as_last => placement,
                _ => self.screen_and_place(&event, arrival_ms),
            };
            self.add_to_runs(&mut runs, placement, &event, batch, &events);
        }
        Ok(runs)
    }

    /// Does what `split` does, for a format that makes rows.
    fn split_into_rows(&mut self, batch: &Batch, arrival_ms: i64) -> Vec<Placed> {
        self.screening.use_index(self.index.clone());
        let (mut own_events, parts) = if self.wants_help {
            ahead::start(&self.format, batch, self.index.as_ref(), RUNS_AT_ONCE, &mut self.helpers)
        } else {
            (RUNS_AT_ONCE, Vec::new())
        };
        let mut runs = Vec::new();
        let mut events = batch.iter();
        while own_events > 0
            && self.screening.rows.len() < ROW_BYTES_AT_ONCE
            && let Some(event) = events.next()
        {
            let placement = self.screen_and_place(&event, arrival_ms);
            self.add_to_runs(&mut runs, placement, &event, batch, &events);
            own_events -= 1;
        }
        let mut has_reached_part = own_events == 0;
        for part in parts {
            let part = part.join();
            // An earlier part has stopped short, so these events will be screened again. This part's
            // counts of keys are dropped, or they would count twice.
            if !has_reached_part {
                continue;
            }
            for screened in part.events() {
                let event = events.next().expect("a part has only events of the batch");
                let placement = self.place_ahead(&event, &screened, arrival_ms);
                self.add_to_runs(&mut runs, placement, &event, batch, &events);
            }
            has_reached_part = part.is_whole;
            self.helpers.push(part.screening);
        }
        self.screening.use_index(None);
        runs
    }

    /// Takes the row of an event that another core has screened, and returns its placement.
    #[inline]
    fn place_ahead(
        &mut self,
        event: &Event<'_>,
        screened: &Screened<'_>,
        arrival_ms: i64,
    ) -> usize {
        let rejected = event.rejected.or(screened.rejected);
        if rejected.is_none()
            && let Some(observations) = &mut self.screening.observations
            && !observations.pass_over_fitting_line()
        {
            return self.screen_and_place(event, arrival_ms);
        }
        self.screening.rows.extend_from_slice(screened.row);
        self.key.clear();
        self.key.extend_from_slice(screened.key);
        self.place_screened(event, rejected, arrival_ms)
    }

    /// Adds an event of `batch`, with its row, to the last run or to a new one. `later` has the
    /// batch's events after this one.
    #[inline(always)]
    fn add_to_runs(
        &self,
        runs: &mut Vec<Placed>,
        placement: usize,
        event: &Event<'_>,
        batch: &Batch,
        later: &Events<'_>,
    ) {
        let end = batch.data.len() - later.bytes_left();
        let len = end - runs.last().map_or(0, |last| last.end);
        let rows = runs.last().map_or(0, |last| last.rows.end)..self.screening.rows.len();
        let body_bytes = event.body.len() as u64;
        match runs.last_mut() {
            Some(last) if last.placement == placement => {
                last.run.events += 1;
                last.run.len += len;
                last.run.body_bytes += body_bytes;
                last.rows.end = rows.end;
                last.end = end;
            }
            _ => {
                runs.push(Placed { placement, run: Run { events: 1, len, body_bytes }, rows, end })
            }
        }
    }

    /// Returns the placement of a run from the last split, and the run's typed rows if the format
    /// has any.
    #[inline]
    pub fn outcome(&self, placed: &Placed) -> (&Placement, &[u8]) {
        (&self.placements[placed.placement], &self.screening.rows[placed.rows.clone()])
    }

    pub fn place(&mut self, event: &Event<'_>, arrival_ms: i64) -> &Placement {
        self.begin(arrival_ms);
        let index = self.screen_and_place(event, arrival_ms);
        &self.placements[index]
    }

    pub fn makes_rows(&self) -> bool {
        self.format.has_rows()
    }

    /// Makes rows in a format with other inferred columns. Events keep their buckets.
    pub fn set_format(&mut self, format: Format) {
        let observations = self.screening.observations.take();
        self.screening = Screening::counting_dropped_keys();
        self.screening.observations = observations;
        self.helpers.clear();
        self.format = format;
    }

    /// Returns the slot for the tallies of inference. Lines are tallied while the slot is filled.
    pub fn observations(&mut self) -> &mut Option<Observations> {
        &mut self.screening.observations
    }

    /// Adds to `stats` the JSON keys that no column has taken since the last call.
    pub fn report_dropped_keys(&mut self, stats: &Stats) {
        for screening in std::iter::once(&mut self.screening).chain(&mut self.helpers) {
            screening.take_dropped_keys().for_each(|(key, values)| stats.drop_key(key, values));
        }
    }

    /// Drops what only the last split needed.
    fn begin(&mut self, arrival_ms: i64) {
        self.screening.rows.clear();
        self.screening.rows.shrink_to(2 * ROW_BYTES_AT_ONCE);
        // A rejected event is placed by the day of its arrival, which is not in its key. So the
        // remembered placements are good for one day only.
        let day = self.days.cell(arrival_ms);
        if self.day != day || self.placements.len() >= REMEMBERED_MAX {
            self.day = day;
            self.placements.clear();
            self.remembered.clear();
            self.last_by_time = None;
        }
    }

    #[inline]
    fn screen_and_place(&mut self, event: &Event<'_>, arrival_ms: i64) -> usize {
        self.key.clear();
        let screen = || ahead::screen(&self.format, event, &mut self.key, &mut self.screening);
        let rejected = event.rejected.or_else(screen);
        self.place_screened(event, rejected, arrival_ms)
    }

    /// Returns the index of the event's placement. `self.key` holds what screening has put there.
    #[inline]
    fn place_screened(
        &mut self,
        event: &Event<'_>,
        rejected: Option<&str>,
        arrival_ms: i64,
    ) -> usize {
        let screened = self.key.len();
        let time = rejected.map_or_else(|| self.time_of(event, arrival_ms), Err);
        let is_time_enough = screened == 0 && self.headers.is_empty();
        let by_time = if is_time_enough { time.ok().map(|(_, cell)| cell) } else { None };
        if let Some((last, placement)) = self.last_by_time
            && by_time == Some(last)
        {
            return placement;
        }
        match time {
            Ok((_, cell)) => self.complete_key(event, cell),
            Err(reason) => {
                self.key.clear();
                self.key.push(b'!');
                self.key.push(self.rejected_format.for_event(event) as u8);
                let ends_ms = self.missed_bucket_ends_ms(event, arrival_ms);
                self.key.extend(ends_ms.unwrap_or(0).to_le_bytes());
                self.key.extend(reason.as_bytes());
            }
        }
        let known = self.remembered.get(&self.key).copied();
        let own_ms = time.map(|(own_ms, _)| own_ms);
        let placement = known.unwrap_or_else(|| self.remember(event, own_ms, screened, arrival_ms));
        if let Some(cell) = by_time {
            self.last_by_time = Some((cell, placement));
        }
        placement
    }

    /// Returns the event's own time, or `None` if the event is placed by its arrival, together with
    /// the cell that the event falls in. An error is the reason to reject the event.
    #[inline]
    fn time_of<'e>(
        &self,
        event: &Event<'e>,
        arrival_ms: i64,
    ) -> Result<(Option<i64>, TimeCell), &'e str> {
        const BAD_TIMESTAMP: &str = "bad_timestamp";
        let mut own_ms = self.first_arrival_ms;
        let mut cell = (0, 0);
        if let Some(calendar) = &self.calendar {
            if self.time == TimeSource::Event
                && let Some(text) = event.header(TIMESTAMP)
            {
                own_ms = Some(integer(text).ok_or(BAD_TIMESTAMP)?);
            }
            cell = calendar.cell(own_ms.unwrap_or(arrival_ms)).ok_or(BAD_TIMESTAMP)?;
        }
        Ok((own_ms, TimeCell { is_own: own_ms.is_some(), cell }))
    }

    /// Adds to the event's key its time, and the headers that names show.
    fn complete_key(&mut self, event: &Event<'_>, time: TimeCell) {
        let (wall, offset) = time.cell;
        self.key.push(time.is_own.into());
        self.key.extend_from_slice(&wall.to_le_bytes());
        self.key.extend_from_slice(&offset.to_le_bytes());
        for name in &self.headers {
            let value = event.header(name).unwrap_or_default();
            // A longer value makes the name too long whatever its end is, so the key can leave the
            // end out.
            varint::put_bytes(&mut self.key, &value[..value.len().min(SEGMENT_BYTES_MAX + 1)]);
        }
    }

    /// Works out the placement for a new key, and returns its index. The first `screened` bytes of
    /// the key come from screening.
    #[cold]
    fn remember(
        &mut self,
        event: &Event<'_>,
        time: Result<Option<i64>, &str>,
        screened: usize,
        arrival_ms: i64,
    ) -> usize {
        let named =
            time.and_then(|own_ms| self.name(event, &self.key[..screened], own_ms, arrival_ms));
        self.placements.push(named.unwrap_or_else(|reason| self.reject(event, reason, arrival_ms)));
        self.remembered.insert(self.key.clone(), self.placements.len() - 1);
        self.placements.len() - 1
    }

    /// Renders the bucket's name. An error is the reason to reject the event.
    fn name(
        &self,
        event: &Event<'_>,
        partition_key: &[u8],
        own_ms: Option<i64>,
        arrival_ms: i64,
    ) -> Result<Placement, &'static str> {
        let ms = own_ms.unwrap_or(arrival_ms);
        let rounded =
            self.calendar.as_ref().map(|calendar| calendar.rounded(ms).ok_or("bad_timestamp"));
        let rounded = rounded.transpose()?;
        let time = rounded.as_ref().map(|rounded| (rounded, ms));
        let mut stem = String::new();
        let mut suffix = "0".to_owned();
        self.format.put_partition_folders(partition_key, &mut stem);
        self.stem.render(&mut stem, time, |name| event.header(name));
        match &self.separator {
            Some(separator) => stem += separator,
            None => drop(stem.pop()),
        }
        // The digit stands in for the number that the suffix will follow.
        self.suffix.render(&mut suffix, time, |name| event.header(name));
        let bucket = Bucket { stem, suffix: suffix.split_off(1), ..Bucket::default() };
        let name = bucket.name(u64::MAX);
        if name.len() > NAME_BYTES_MAX || name.split('/').any(|part| part.len() > SEGMENT_BYTES_MAX)
        {
            return Err("name_too_long");
        }
        let ends_ms = match &self.calendar {
            Some(calendar) if own_ms.is_none() => calendar.end(ms),
            _ => None,
        };
        let folder = self.marker_path.as_ref().and_then(|(template, calendar)| {
            let path_at = |ms: i64| {
                let mut path = String::new();
                let time = Some((&calendar.rounded(ms)?, ms));
                template.render(&mut path, time, |name| event.header(name));
                Some(path)
            };
            let path = path_at(ms)?;
            // When the clocks go back, a folder is used again, unless its name shows the offset.
            // Its marker must then wait for the second pass.
            let ends_ms = match calendar.last_ms_of_step(ms) {
                Some(last_ms) if path_at(last_ms).as_ref() == Some(&path) => last_ms + 1,
                _ => calendar.end(ms)?,
            };
            Some(Folder { path, ends_ms })
        });
        let has_null_partition = bucket.stem.contains(NULL_PARTITION);
        let partition_key =
            if self.format.has_rows() { Some(partition_key.to_vec()) } else { None };
        Ok(Placement {
            bucket,
            ends_ms,
            folder,
            has_null_partition,
            partition_key,
            ..Placement::default()
        })
    }

    fn reject(&self, event: &Event<'_>, reason: &str, arrival_ms: i64) -> Placement {
        if reason == BLANK_JSON {
            return Placement { is_blank: true, ..Placement::default() };
        }
        let date = self.days.rounded(arrival_ms).map(|time| time.date()).unwrap_or_default();
        let stem = format!("{date}/{reason}-{}.", self.rejected_prefix);
        let is_json = self.rejected_format.for_event(event) == RejectedFormat::Json;
        let suffix = if is_json { RejectedFormat::JSON_SUFFIX } else { "" }.to_owned();
        let bucket = Bucket { stem, suffix, rejected: Some(reason.to_owned()) };
        Placement {
            bucket,
            ends_ms: self.days.end(arrival_ms),
            missed_bucket_ends_ms: self.missed_bucket_ends_ms(event, arrival_ms),
            ..Placement::default()
        }
    }

    /// Returns the end of the time bucket that a rejected event would be in. An event whose own
    /// time is unknown counts for the time of its arrival.
    fn missed_bucket_ends_ms(&self, event: &Event<'_>, arrival_ms: i64) -> Option<i64> {
        let (_, calendar) = self.marker_path.as_ref()?;
        let header = if self.time == TimeSource::Event { event.header(TIMESTAMP) } else { None };
        let own_end_ms = header.and_then(integer).and_then(|ms| calendar.end(ms));
        own_end_ms.or_else(|| calendar.end(self.first_arrival_ms.unwrap_or(arrival_ms)))
    }
}
