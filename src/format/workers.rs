//! One thread for each core, shared by all encoders.
//!
//! No job waits in a queue: its encoder does. So the blocks in memory number one for each thread
//! and one for each encoder, however fast the encoders are.

use std::collections::VecDeque;
use std::io;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use crate::base::cores::CORES;

type Job = Box<dyn FnOnce() + Send>;

static WORKERS: LazyLock<SyncSender<Job>> = LazyLock::new(|| {
    let (sender, jobs) = sync_channel::<Job>(0);
    let jobs = Arc::new(Mutex::new(jobs));
    for _ in 0..*CORES {
        let jobs = jobs.clone();
        let next = move || jobs.lock().recv().ok();
        // Fewer threads will do, and with none, sending fails.
        let _ = (std::thread::Builder::new().name("encode".into()))
            .spawn(move || std::iter::from_fn(next).for_each(|job| job()));
    }
    sender
});

/// One encoder's jobs, whose results are delivered in the order they were started.
pub struct InOrder<T>(VecDeque<Receiver<io::Result<T>>>);

impl<T: Send + 'static> InOrder<T> {
    pub fn new() -> Self {
        Self(VecDeque::new())
    }

    /// Starts a job and delivers some earlier results, or with `is_last`, all.
    pub fn run(
        &mut self,
        job: impl FnOnce() -> io::Result<T> + Send + 'static,
        is_last: bool,
        mut deliver: impl FnMut(T) -> io::Result<()>,
    ) -> io::Result<()> {
        if is_last && self.0.is_empty() {
            // A small object is one job, which is not worth handing over.
            return deliver(job()?);
        }
        let stopped = || io::Error::other("an encoding thread has stopped");
        let (done, result) = sync_channel(1);
        WORKERS.send(Box::new(move || drop(done.send(job())))).map_err(|_| stopped())?;
        self.0.push_back(result);
        let may_stay = if is_last { 0 } else { *CORES + 1 };
        while let Some(oldest) = self.0.front() {
            let result = match oldest.try_recv() {
                Ok(result) => result,
                Err(_) if self.0.len() <= may_stay => break,
                Err(_) => oldest.recv().map_err(|_| stopped())?,
            };
            self.0.pop_front();
            deliver(result?)?;
        }
        Ok(())
    }
}
