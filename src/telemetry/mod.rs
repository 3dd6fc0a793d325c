//! What each part says about itself: figures, and what is failing.
//!
//! Trouble is logged when it starts and when it ends, not each time it is met.

mod busy;
mod metric;
mod recent;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

use busy::{BusyPeriod, BusyPeriods};
pub use metric::Metric;
pub use recent::{PublishedObject, RECENT_MAX, Recent, RecentError};

/// A busy period that takes this long makes its part unhealthy.
const HUNG_AFTER: Duration = Duration::from_secs(60);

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

pub struct Stats {
    pub role: Role,
    pub name: String,
    figures: [AtomicU64; Metric::ALL.len()],
    rejected: Mutex<BTreeMap<String, u64>>,
    troubles: Mutex<BTreeMap<&'static str, String>>,
    recent: Mutex<Recent>,
    busy_periods: BusyPeriods,
}

impl Stats {
    pub fn new(role: Role, name: &str) -> Arc<Self> {
        Arc::new(Self {
            role,
            name: name.to_owned(),
            figures: std::array::from_fn(|_| AtomicU64::new(0)),
            rejected: Mutex::default(),
            troubles: Mutex::default(),
            recent: Mutex::default(),
            busy_periods: BusyPeriods::default(),
        })
    }

    pub fn add(&self, metric: Metric, amount: u64) {
        self.figures[metric as usize].fetch_add(amount, Relaxed);
    }

    pub fn set(&self, metric: Metric, value: u64) {
        self.figures[metric as usize].store(value, Relaxed);
    }

    pub fn get(&self, metric: Metric) -> u64 {
        self.figures[metric as usize].load(Relaxed)
    }

    /// What a source has read, or a sink has published.
    pub fn events(&self) -> u64 {
        self.get(Metric::SourceEvents) + self.get(Metric::SinkEvents)
    }

    pub fn reject(&self, reason: &str, events: u64) {
        *self.rejected.lock().entry(reason.to_owned()).or_default() += events;
    }

    /// Rejected events by reason.
    pub fn rejected(&self) -> BTreeMap<String, u64> {
        self.rejected.lock().clone()
    }

    pub fn note_object(&self, url: String, events: u64, bytes: u64) {
        self.recent.lock().add_object(url, events, bytes);
    }

    /// Logs an error that is over and done with, and keeps it for the status.
    pub fn note_error(&self, message: impl fmt::Display) {
        let message = one_line(&format!("{message:#}"));
        tracing::error!("{self}: {message}");
        self.recent.lock().add_error(message);
    }

    pub fn set_failed_files(&self, paths: Vec<String>) {
        self.recent.lock().failed_files = paths;
    }

    pub fn recent(&self) -> Recent {
        self.recent.lock().clone()
    }

    pub fn last_object(&self) -> Option<String> {
        self.recent.lock().objects.front().map(|object| object.url.clone())
    }

    /// Marks a step that needs only this machine. The watchdog ends an agent that hangs in one.
    pub fn busy(&self) -> BusyPeriod<'_> {
        self.busy_periods.begin()
    }

    /// How long the oldest busy period under way has lasted.
    pub fn stuck_for(&self) -> Duration {
        self.busy_periods.longest()
    }

    /// Counts on from the part that a reload has replaced with this one.
    pub fn inherit(&self, old: &Self) {
        for &metric in Metric::ALL.iter().filter(|metric| metric.describe().1.ends_with("_total")) {
            self.add(metric, old.get(metric));
        }
        old.rejected().iter().for_each(|(reason, events)| self.reject(reason, *events));
        self.recent.lock().append_older(old.recent());
    }

    /// Marks the part as failing at `task` until `recover` is called for it.
    pub fn fail(&self, task: &'static str, cause: impl fmt::Display) {
        let cause = one_line(&format!("{cause:#}"));
        match self.role {
            Role::Source => self.add(Metric::SourceErrors, 1),
            Role::Sink => self.add(Metric::SinkErrors, 1),
            Role::Channel => {}
        }
        self.recent.lock().add_error(cause.clone());
        if self.troubles.lock().insert(task, cause.clone()).is_none() {
            tracing::error!("{self}: {cause}");
        } else {
            tracing::debug!("{self}: {cause}");
        }
    }

    pub fn recover(&self, task: &'static str) {
        if self.troubles.lock().remove(task).is_some() {
            tracing::info!("{self}: {task} works again");
        }
    }

    pub fn troubles(&self) -> Vec<String> {
        let stuck = self.stuck_for();
        let hang = (stuck > HUNG_AFTER)
            .then(|| format!("one step has taken {} s so far; check the disks", stuck.as_secs()));
        self.troubles.lock().values().cloned().chain(hang).collect()
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.role.word(), self.name)
    }
}

/// Text from outside, such as a server's reply, made safe for one log line.
pub fn one_line(text: &str) -> String {
    text.chars().take(2000).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
