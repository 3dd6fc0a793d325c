//! Where messages go: to the journal if standard error leads there, else to standard error.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tracing_journald::{Priority, PriorityMappings};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, fmt};

use crate::config::Invalid;

static IS_JOURNAL: AtomicBool = AtomicBool::new(false);

pub fn set_up() {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| {
        EnvFilter::new("warn,spoolway=info,hdfs_native=off,zookeeper_client=off")
    });
    let journal = stderr_is_journal().then(tracing_journald::layer).and_then(Result::ok);
    let priorities = PriorityMappings {
        info: Priority::Informational,
        debug: Priority::Debug,
        ..<_>::default()
    };
    let journal = journal.map(|layer| layer.with_priority_mappings(priorities));
    IS_JOURNAL.store(journal.is_some(), Relaxed);
    let text = journal.is_none().then(|| {
        let layer = fmt::layer().with_target(false).log_internal_errors(false);
        layer.with_writer(io::stderr).with_ansi(io::stderr().is_terminal())
    });
    tracing_subscriber::registry().with(filter).with(journal).with(text).init();
}

/// The variable is inherited, so it counts only if it names this very stream.
fn stderr_is_journal() -> bool {
    let stream =
        rustix::fs::fstat(io::stderr()).map(|stat| format!("{}:{}", stat.st_dev, stat.st_ino));
    stream.is_ok_and(|stream| std::env::var("JOURNAL_STREAM") == Ok(stream))
}

/// Shows a message of one line or many. Unlike `eprintln!`, does not panic when nobody listens.
pub fn complain(text: &str) {
    if !IS_JOURNAL.load(Relaxed) {
        let _ = writeln!(io::stderr(), "{text}");
    } else if text.starts_with("error") {
        tracing::error!("{text}");
    } else {
        tracing::warn!("{text}");
    }
}

/// An error as it is shown.
pub fn describe(error: &anyhow::Error) -> String {
    match error.downcast_ref::<Invalid>() {
        Some(invalid) => invalid.0.clone(),
        None => format!("error: {error:#}"),
    }
}
