//! Repeatable steps that follow publishing: markers, announcements and commits to a table.
//!
//! A [`Follower`] finds its work in the ledger's outbox, and acknowledges each message once the work
//! is done. A crash in between repeats the work, so every step must be safe to repeat.
//!
//! Each follower has a thread of its own, and does not hold the ledger's lock while it waits. So a
//! server that is down or hangs holds up no object. All followers share one retry loop, which is the
//! function `follow`.

use std::io;
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context as _, Result};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::ledger::Ledger;
use crate::base::backoff::Backoff;
use crate::part::Context;
use crate::telemetry::in_current_span;

pub const REGISTERING: &str = "registering partitions";
pub const ANNOUNCING: &str = "calling the webhook";
pub const RECORDING: &str = "recording for the audit";
/// A sink that fails only at these tasks still takes events.
pub const BESIDE_DELIVERY: &[&str] = &[REGISTERING, ANNOUNCING, RECORDING];

pub trait Follower: Send {
    /// Returns the name under which the status shows a failure of this follower.
    fn task(&self) -> &'static str;

    /// Does all the work that is waiting. After an error it is called again, with backoff.
    fn step(&mut self, ledger: &LedgerLoan) -> Result<NextStep>;
}

/// When a follower wants its next step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NextStep {
    /// The next step comes this long after something has been published or posted.
    WhenWoken { pause: Duration },
    /// The next step comes after this pause, whether or not anything has happened.
    After(Duration),
    /// The follower waits for someone else, and looks again with backoff.
    WithBackoff,
}

/// Access to a ledger for as long as its sink runs.
pub struct LedgerLoan(Weak<Mutex<Ledger>>);

/// The threads of a sink's followers. Dropping this lets each end after the step that it is in.
pub struct Followers {
    wake: watch::Sender<()>,
    /// The value becomes true once nothing more will be published.
    is_finishing: watch::Sender<bool>,
    threads: Vec<JoinHandle<()>>,
}

/// A follower's side of [`Followers`].
struct Signals {
    wake: watch::Receiver<()>,
    is_finishing: watch::Receiver<bool>,
    stepped: Arc<Notify>,
}

impl LedgerLoan {
    pub fn new(ledger: &Arc<Mutex<Ledger>>) -> Self {
        Self(Arc::downgrade(ledger))
    }

    /// Runs `work` under the ledger's lock. Publishing waits meanwhile, so `work` must be brief.
    pub fn with<T>(&self, work: impl FnOnce(&mut Ledger) -> io::Result<T>) -> Result<T> {
        let ledger = self.0.upgrade().context("the sink has stopped")?;
        work(&mut ledger.lock()).context("cannot save its state")
    }
}

impl Followers {
    /// Starts a thread for each follower. `stepped` is notified after every step.
    pub fn start(
        followers: Vec<Box<dyn Follower>>,
        ledger: &Arc<Mutex<Ledger>>,
        stepped: &Arc<Notify>,
        context: &Context,
    ) -> io::Result<Self> {
        let wake = ledger.lock().post_signal();
        let is_finishing = watch::Sender::new(false);
        let mut threads = Vec::new();
        for follower in followers {
            let ledger = LedgerLoan::new(ledger);
            let signals = Signals {
                wake: wake.subscribe(),
                is_finishing: is_finishing.subscribe(),
                stepped: stepped.clone(),
            };
            let context = context.clone();
            let run = in_current_span(move || follow(follower, &ledger, signals, &context));
            threads.push(std::thread::Builder::new().name("follow".to_owned()).spawn(run)?);
        }
        Ok(Self { wake, is_finishing, threads })
    }

    /// Wakes the followers, even if the objects that were published have posted no message.
    pub fn note_published(&self) {
        self.wake.send_replace(());
    }

    /// Gives each follower one more step, and waits for those steps unless the sink is halted.
    pub fn finish(&mut self, context: &Context) {
        self.is_finishing.send_replace(true);
        context.runtime.block_on(context.halt.run_until_cancelled(self.is_finishing.closed()));
        if context.halt.is_cancelled() {
            return;
        }
        for thread in self.threads.drain(..) {
            if let Err(panic) = thread.join() {
                std::panic::resume_unwind(panic);
            }
        }
    }
}

impl Signals {
    fn has_sink_ended(&self) -> bool {
        self.is_finishing.has_changed().is_err()
    }

    /// Waits until the next step is due, or until the sink finishes or ends.
    async fn wait(&mut self, needs_waking: bool, pause: Duration) {
        let until_due = async {
            if needs_waking {
                let _ = self.wake.changed().await;
            }
            tokio::time::sleep(pause).await;
        };
        tokio::select! {
            () = until_due => {}
            _ = self.is_finishing.wait_for(|is_finishing| *is_finishing) => {}
        }
    }
}

fn follow(
    mut follower: Box<dyn Follower>,
    ledger: &LedgerLoan,
    mut signals: Signals,
    context: &Context,
) {
    let mut backoff = Backoff::default();
    while !signals.has_sink_ended() {
        let is_last = *signals.is_finishing.borrow();
        signals.wake.mark_unchanged();
        let outcome = follower.step(ledger);
        if signals.has_sink_ended() {
            return;
        }
        let next_step = match outcome {
            Ok(next_step) => {
                context.stats.recover(follower.task());
                next_step
            }
            Err(error) => {
                let next = if is_last { "the next run tries again" } else { "trying again" };
                context.stats.fail(follower.task(), format!("{error:#}; {next}"));
                NextStep::WithBackoff
            }
        };
        signals.stepped.notify_one();
        if is_last {
            return;
        }
        let pause = match next_step {
            NextStep::WithBackoff => backoff.next_delay(),
            NextStep::WhenWoken { pause } | NextStep::After(pause) => {
                backoff = Backoff::default();
                pause
            }
        };
        let needs_waking = matches!(next_step, NextStep::WhenWoken { .. });
        context.runtime.block_on(signals.wait(needs_waking, pause));
    }
}
