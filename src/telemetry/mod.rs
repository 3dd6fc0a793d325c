//! What each part says about itself: figures, and what is failing.
//!
//! Trouble is logged when it starts and when it ends, not each time it is met.

mod metric;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

pub use metric::Metric;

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
    last_object: Mutex<Option<String>>,
}

impl Stats {
    pub fn new(role: Role, name: &str) -> Arc<Self> {
        Arc::new(Self {
            role,
            name: name.to_owned(),
            figures: std::array::from_fn(|_| AtomicU64::new(0)),
            rejected: Mutex::default(),
            troubles: Mutex::default(),
            last_object: Mutex::default(),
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

    pub fn reject(&self, reason: &str, events: u64) {
        *self.rejected.lock().entry(reason.to_owned()).or_default() += events;
    }

    /// Rejected events by reason.
    pub fn rejected(&self) -> BTreeMap<String, u64> {
        self.rejected.lock().clone()
    }

    pub fn set_last_object(&self, url: String) {
        *self.last_object.lock() = Some(url);
    }

    pub fn last_object(&self) -> Option<String> {
        self.last_object.lock().clone()
    }

    /// Marks the part as failing at `task` until `recover` is called for it.
    pub fn fail(&self, task: &'static str, cause: impl fmt::Display) {
        let cause = one_line(&format!("{cause:#}"));
        match self.role {
            Role::Source => self.add(Metric::SourceErrors, 1),
            Role::Sink => self.add(Metric::SinkErrors, 1),
            Role::Channel => {}
        }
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
        self.troubles.lock().values().cloned().collect()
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
