//! What each part says about itself: its metrics, and what is failing.
//!
//! A failure is logged when it starts and when it ends, and not at each retry.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tracing::Span;

use super::busy::{BusyPeriod, BusyPeriods};
use super::inference::Inference;
use super::metric::Metric;
use super::one_line;
use super::peers::{Fleet, MemberStatus};
use super::plugin_counters::PluginCounters;
use super::recent::Recent;
use super::span::part_span;
use super::tap::Tap;
use super::timing::{Histogram, Timing};
use super::unreplayed::Unreplayed;

/// The length of a busy period beyond which its part counts as hung.
const HUNG_AFTER: Duration = Duration::from_secs(60);

/// The most keys whose dropped values are counted by name. The rest count under `OTHER_KEYS`.
pub const DROPPED_KEYS_MAX: usize = 100;
pub const OTHER_KEYS: &str = "(other keys)";

/// The three kinds of part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Source,
    Channel,
    Sink,
}

impl Role {
    pub fn word(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Channel => "channel",
            Self::Sink => "sink",
        }
    }
}

/// The metrics and the health of one source, channel or sink.
pub struct Stats {
    pub role: Role,
    pub name: String,
    pub tap: Tap,
    pub plugin_counters: Mutex<PluginCounters>,
    pub(super) inference: Mutex<Inference>,
    pub(super) unreplayed: Mutex<Unreplayed>,
    /// Where each column that has had a value in some object takes its values from.
    pub filled_columns: Mutex<BTreeSet<String>>,
    span: Span,
    metrics: [AtomicU64; Metric::ALL.len()],
    /// The share of each metric that the parts before a reload have counted.
    inherited: [AtomicU64; Metric::ALL.len()],
    timings: [Histogram; Timing::ALL.len()],
    rejected: Mutex<BTreeMap<String, u64>>,
    dropped_keys: Mutex<BTreeMap<String, u64>>,
    troubles: Mutex<BTreeMap<&'static str, String>>,
    notices: Mutex<BTreeMap<&'static str, String>>,
    recent: Mutex<Recent>,
    members: Mutex<Vec<MemberStatus>>,
    fleet: OnceLock<Weak<dyn Fleet>>,
    is_full: OnceLock<Box<dyn Fn() -> bool + Send + Sync>>,
    busy_periods: BusyPeriods,
}

impl Stats {
    pub fn new(role: Role, name: &str) -> Arc<Self> {
        Arc::new(Self {
            role,
            name: name.to_owned(),
            tap: Tap::default(),
            plugin_counters: Mutex::default(),
            inference: Mutex::default(),
            unreplayed: Mutex::default(),
            filled_columns: Mutex::default(),
            span: part_span(role, name),
            metrics: std::array::from_fn(|_| AtomicU64::new(0)),
            inherited: std::array::from_fn(|_| AtomicU64::new(0)),
            timings: Default::default(),
            rejected: Mutex::default(),
            dropped_keys: Mutex::default(),
            troubles: Mutex::default(),
            notices: Mutex::default(),
            recent: Mutex::default(),
            members: Mutex::default(),
            fleet: OnceLock::new(),
            is_full: OnceLock::new(),
            busy_periods: BusyPeriods::default(),
        })
    }

    /// Returns the part's span. Whatever is logged inside it carries the part's role and name as
    /// fields.
    pub fn span(&self) -> &Span {
        &self.span
    }

    pub fn add(&self, metric: Metric, amount: u64) {
        self.metrics[metric as usize].fetch_add(amount, Relaxed);
    }

    pub fn set(&self, metric: Metric, value: u64) {
        self.metrics[metric as usize].store(value, Relaxed);
    }

    pub fn get(&self, metric: Metric) -> u64 {
        self.metrics[metric as usize].load(Relaxed)
    }

    /// Returns what this part has counted itself. During `inherit` the answer may be too low.
    pub fn get_uninherited(&self, metric: Metric) -> u64 {
        let all = self.metrics[metric as usize].load(SeqCst);
        all.saturating_sub(self.inherited[metric as usize].load(SeqCst))
    }

    /// Adds one measurement to a histogram. It takes no lock and allocates nothing.
    pub fn observe(&self, timing: Timing, took: Duration) {
        self.histogram(timing).observe(took);
    }

    pub fn histogram(&self, timing: Timing) -> &Histogram {
        &self.timings[timing as usize]
    }

    /// Returns how many events a source has read, or a sink has published.
    pub fn events(&self) -> u64 {
        self.get(Metric::SourceEvents) + self.get(Metric::SinkEvents)
    }

    /// Counts rejected events. A sink calls this once it has stored them, and a source calls it for
    /// rejected events that reach no channel and so are lost.
    pub fn reject(&self, reason: &str, events: u64) {
        let is_kept = self.role == Role::Sink;
        self.add(if is_kept { Metric::SinkKeptAside } else { Metric::SourceDestroyed }, events);
        self.count_reason(reason, events);
    }

    /// Keeps an example of a reason for the status.
    pub fn note_rejection(&self, reason: String, detail: &str, origin: &str) {
        self.recent.lock().add_rejection(reason, one_line(detail), one_line(origin));
    }

    fn count_reason(&self, reason: &str, events: u64) {
        *self.rejected.lock().entry(reason.to_owned()).or_default() += events;
    }

    /// Returns the number of rejected events for each reason.
    pub fn rejected(&self) -> BTreeMap<String, u64> {
        self.rejected.lock().clone()
    }

    /// Counts values of a JSON key that no column of the sink takes, and logs each new key once.
    pub fn drop_key(&self, key: &str, values: u64) {
        let mut all = self.dropped_keys.lock();
        let key =
            if all.len() < DROPPED_KEYS_MAX || all.contains_key(key) { key } else { OTHER_KEYS };
        if let Some(count) = all.get_mut(key) {
            *count += values;
        } else {
            all.insert(key.to_owned(), values);
            let _entered = self.span.enter();
            tracing::info!("{self}: no column takes {key:?}, so its values are left out");
        }
    }

    /// Returns the number of values that were left out for each JSON key.
    pub fn dropped_keys(&self) -> BTreeMap<String, u64> {
        self.dropped_keys.lock().clone()
    }

    pub fn note_object(&self, url: String, events: u64, bytes: u64) {
        self.recent.lock().add_object(url, events, bytes);
    }

    /// Logs an error that needs no recovery, and keeps it for the status.
    pub fn note_error(&self, message: impl fmt::Display) {
        let message = one_line(&format!("{message:#}"));
        self.span.in_scope(|| tracing::error!("{self}: {message}"));
        self.recent.lock().add_error(message);
    }

    pub fn set_members(&self, members: Vec<MemberStatus>) {
        *self.members.lock() = members;
    }

    /// Returns the members of a sink group, in the order of the config.
    pub fn members(&self) -> Vec<MemberStatus> {
        self.members.lock().clone()
    }

    pub fn set_fleet(&self, fleet: Weak<dyn Fleet>) {
        self.fleet.get_or_init(|| fleet);
    }

    /// Returns the agents that send to this source, if it takes events from any.
    pub fn fleet(&self) -> Option<Arc<dyn Fleet>> {
        self.fleet.get()?.upgrade()
    }

    /// Gives the status a way to ask the channel whether it is full. A stored copy of the answer
    /// could fall behind.
    pub fn ask_fullness_of(&self, is_full: impl Fn() -> bool + Send + Sync + 'static) {
        self.is_full.get_or_init(|| Box::new(is_full));
    }

    pub fn is_full(&self) -> bool {
        self.is_full.get().is_some_and(|is_full| is_full())
    }

    pub fn set_failed_files(&self, paths: Vec<String>) {
        self.recent.lock().failed_files = Some(paths);
    }

    /// Returns whether the source lists the failed files that are still in its folder.
    pub fn lists_failed_files(&self) -> bool {
        self.recent.lock().failed_files.is_some()
    }

    pub fn recent(&self) -> Recent {
        self.recent.lock().clone()
    }

    pub fn last_object(&self) -> Option<String> {
        self.recent.lock().objects.front().map(|object| object.url.clone())
    }

    /// Begins a step of work that needs only this machine. The watchdog ends an agent that hangs in
    /// such a step.
    pub fn busy(&self) -> BusyPeriod<'_> {
        self.busy_periods.begin()
    }

    /// Returns how long the oldest busy period under way has lasted.
    pub fn stuck_for(&self) -> Duration {
        self.busy_periods.longest()
    }

    /// Adds the counts of the part that a reload has replaced with this one.
    pub fn inherit(&self, old: &Self) {
        for &metric in Metric::ALL.iter().filter(|metric| metric.describe().1.ends_with("_total")) {
            let amount = old.get(metric);
            self.inherited[metric as usize].fetch_add(amount, SeqCst);
            self.metrics[metric as usize].fetch_add(amount, SeqCst);
        }
        for timing in Timing::ALL {
            self.histogram(timing).add_all(old.histogram(timing));
        }
        old.rejected().iter().for_each(|(reason, events)| self.count_reason(reason, *events));
        self.recent.lock().append_older(old.recent());
    }

    /// Reports the part as failing at `task` until `recover` is called for that task.
    pub fn fail(&self, task: &'static str, cause: impl fmt::Display) {
        let cause = one_line(&format!("{cause:#}"));
        match self.role {
            Role::Source => self.add(Metric::SourceErrors, 1),
            Role::Sink => self.add(Metric::SinkErrors, 1),
            Role::Channel => {}
        }
        self.recent.lock().add_error(cause.clone());
        let _entered = self.span.enter();
        if self.troubles.lock().insert(task, cause.clone()).is_none() {
            tracing::error!(task, "{self}: {cause}");
        } else {
            tracing::debug!(task, "{self}: {cause}");
        }
    }

    pub fn recover(&self, task: &'static str) {
        if self.troubles.lock().remove(task).is_some() {
            self.span.in_scope(|| tracing::info!(task, "{self}: {task} works again"));
        }
    }

    /// Shows in the status something that the part waits for or doubts, but that is no failure.
    /// `None` removes the topic's notice. Returns true if the notice is new, so that the caller can
    /// log it once.
    pub fn set_notice(&self, topic: &'static str, text: Option<String>) -> bool {
        let mut notices = self.notices.lock();
        let Some(text) = text else {
            notices.remove(topic);
            return false;
        };
        notices.insert(topic, one_line(&text)).is_none()
    }

    /// Sets or removes a notice, and logs it as a warning if it is new.
    pub fn warn_with_notice(&self, topic: &'static str, text: Option<String>) {
        if self.set_notice(topic, text.clone()) {
            tracing::warn!("{self}: {}", text.unwrap_or_default());
        }
    }

    pub fn notices(&self) -> Vec<String> {
        self.notices.lock().values().cloned().collect()
    }

    /// Returns the cause of each failure that has not ended.
    pub fn troubles(&self) -> Vec<String> {
        self.troubles_besides(&[])
    }

    /// Does what `troubles` does, but leaves out the failures of `tasks`.
    pub fn troubles_besides(&self, tasks: &[&str]) -> Vec<String> {
        let stuck = self.stuck_for();
        let hang = (stuck > HUNG_AFTER)
            .then(|| format!("one step has taken {} s so far; check the disks", stuck.as_secs()));
        let troubles = self.troubles.lock();
        let others = troubles.iter().filter(|(task, _)| !tasks.contains(task));
        others.map(|(_, cause)| cause.clone()).chain(hang).collect()
    }
}

/// `anyhow` needs `Debug` in order to attach a part's `Stats` to an error as context.
impl fmt::Debug for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.role.word(), self.name)
    }
}
