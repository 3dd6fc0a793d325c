//! The threads of an object sink: the loop that plans, the workers that publish, and the followers.

use std::io;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Parts;
use super::publishing::{Outcome, Publisher};
use crate::base::cores;
use crate::channel::{Channel, Reader};
use crate::part::Context;
use crate::sink::follow::{Follower, Followers};
use crate::sink::ledger::Ledger;
use crate::telemetry::in_current_span;

/// This many workers overlap building, syncing and uploading, within the memory budget.
const WORKERS: usize = 4;
/// How long a sink sleeps once it has had nothing to do for a whole wait.
const IDLE_WAIT: Duration = Duration::from_secs(2);

/// The numbers of a bundle of intents, with the publisher that is to try them.
type Job = (Arc<Publisher>, Vec<u64>);
type Report = io::Result<Vec<(u64, Outcome)>>;

/// Dropping the driver lets each thread end after the work that it has in hand.
pub struct Driver {
    channel: Arc<Channel>,
    context: Context,
    followers: Followers,
    workers: Workers,
    jobs: mpsc::Sender<Job>,
    reports: mpsc::Receiver<Report>,
    /// Is notified when a worker has sent a report, or a follower has made a step.
    progressed: Arc<Notify>,
}

/// What a new worker needs. All but the first start only when there is work for them.
#[derive(Clone)]
struct Workers {
    started: usize,
    channel: Arc<Channel>,
    waiting_jobs: Arc<Mutex<mpsc::Receiver<Job>>>,
    reporter: mpsc::Sender<Report>,
    progressed: Arc<Notify>,
}

/// Why [`Driver::run`] has returned.
#[derive(PartialEq)]
pub enum Ending {
    /// The sink has delivered everything and was told to stop, or was told to halt.
    Stopped,
    /// The schema has changed, and no worker is busy. The driver can run on with new parts, which
    /// place the events of the open objects again and publish the sealed ones as they were sealed.
    SchemaChanged,
}

impl Driver {
    pub fn start(
        followers: Vec<Box<dyn Follower>>,
        ledger: &Arc<Mutex<Ledger>>,
        channel: Arc<Channel>,
        context: Context,
    ) -> io::Result<Self> {
        let progressed = Arc::new(Notify::new());
        let followers = Followers::start(followers, ledger, &progressed, &context)?;
        let (jobs, waiting_jobs) = mpsc::channel::<Job>();
        let (reporter, reports) = mpsc::channel();
        let mut workers = Workers {
            started: 0,
            channel: channel.clone(),
            waiting_jobs: Arc::new(Mutex::new(waiting_jobs)),
            reporter,
            progressed: progressed.clone(),
        };
        workers.start_one()?;
        Ok(Self { channel, context, followers, workers, jobs, reports, progressed })
    }

    /// Plans and publishes until the sink stops, or `has_schema_changed` returns true. An error
    /// means that writing the ledger failed.
    pub fn run(
        &mut self,
        parts: Parts,
        has_schema_changed: impl Fn() -> bool,
    ) -> io::Result<Ending> {
        let Parts { mut planner, mut schedule, publisher, mut writers, followers } = parts;
        let context = &self.context;
        // The followers that are still among the parts last only as long as the parts do.
        let mut own_followers =
            Followers::start(followers, &publisher.ledger, &self.progressed, context)?;
        let mut progress = self.channel.watch();
        let mut busy_workers = 0;
        let mut was_idle = false;
        let mut core = None;
        loop {
            let busy_period = context.stats.busy();
            for report in self.reports.try_iter() {
                schedule.settle(report?, context.clock.elapsed());
                self.followers.note_published();
                busy_workers -= 1;
            }
            schedule.watch_for_hang();
            progress.mark_unchanged();
            let is_draining = context.stop.is_cancelled();
            if context.halt.is_cancelled() {
                // Each worker ends once it has published its current bundle.
                planner.upkeep()?;
                return Ok(Ending::Stopped);
            }
            if has_schema_changed() {
                drop(busy_period);
                if busy_workers == 0 {
                    planner.upkeep()?;
                    return Ok(Ending::SchemaChanged);
                }
                context.wait(IDLE_WAIT, self.progressed.notified());
                continue;
            }
            let has_read = planner.step(is_draining, &mut schedule.ready)?;
            // The sink reserves a core while it has a backlog. A source that used the core for its
            // interceptors would only make the backlog longer.
            core = if has_read { core.or_else(cores::take_free) } else { None };
            // Intents pile up while every worker is busy, so bundles grow with the load.
            while busy_workers < WORKERS
                && let Some(bundle) = schedule.next_bundle(context.clock.elapsed())
            {
                if self.workers.started == busy_workers {
                    // If the host allows no more threads, the job waits for a busy worker.
                    let _ = self.workers.start_one();
                }
                let job = (publisher.clone(), bundle);
                self.jobs.send(job).expect("the driver itself holds the receiver");
                busy_workers += 1;
            }
            if is_draining && busy_workers == 0 && planner.is_drained() {
                if let Some(writers) = writers.take() {
                    drop(busy_period);
                    // One more exchange may let the planner mark further buckets. If it fails, so
                    // does the follower's last step, which reports the failure.
                    let _ = writers.exchange();
                    continue;
                }
                planner.upkeep()?;
                drop(busy_period);
                self.followers.finish(context);
                own_followers.finish(context);
                if !context.halt.is_cancelled() {
                    publisher.close_books();
                }
                planner.upkeep()?;
                return Ok(Ending::Stopped);
            }
            let is_idle = !has_read && busy_workers == 0 && planner.is_drained();
            let due = if was_idle && is_idle { IDLE_WAIT } else { planner.next_due() };
            was_idle = is_idle;
            drop(busy_period);
            if !has_read && is_draining == context.stop.is_cancelled() {
                context.wait(due, async {
                    tokio::select! {
                        _ = progress.changed() => {}
                        () = self.progressed.notified() => {}
                    }
                });
            }
        }
    }
}

impl Workers {
    fn start_one(&mut self) -> io::Result<()> {
        let Self { channel, waiting_jobs, reporter, progressed, .. } = self.clone();
        let work = move || {
            let next_job = || waiting_jobs.lock().recv();
            while let Ok((publisher, bundle)) = next_job() {
                let report = publisher.publish(&bundle, &mut Reader::new(channel.clone()));
                let _ = reporter.send(report);
                progressed.notify_one();
            }
        };
        std::thread::Builder::new().name("publish".to_owned()).spawn(in_current_span(work))?;
        self.started += 1;
        Ok(())
    }
}
