//! Encodes the blocks of a file on the shared pool, and delivers them in order.
//!
//! When every core is encoding, the encoder waits, and its block joins no queue. So memory holds
//! one unencoded block for each core and one for each encoder, however fast the encoders are.

use std::collections::VecDeque;
use std::io;
use std::sync::LazyLock;

use crate::base::cores::{CORES, Permit, Permits, Task};

/// Waiting for one of these permits is safe, because an encoding job only computes.
static ENCODING: LazyLock<Permits> = LazyLock::new(|| Permits::new(*CORES));

/// One encoder's jobs, whose results are delivered in the order they were started.
pub struct InOrder<T> {
    tasks: VecDeque<Task<io::Result<T>>>,
    /// The permit for the next job, if it has been taken early.
    reserved: Option<Permit>,
}

impl<T: Send + 'static> InOrder<T> {
    pub fn new() -> Self {
        Self { tasks: VecDeque::new(), reserved: None }
    }

    /// Waits for the next job's core now, so that the job's input is not held in memory during that
    /// wait. The caller must then gather the input and call `run`. It may read a local file meanwhile,
    /// but must not write its output, since a store that hangs would then stop every sink's encoding.
    pub fn reserve_core(&mut self) {
        self.reserved.get_or_insert_with(|| ENCODING.take());
    }

    /// Starts a job and delivers the results that are ready. With `is_last`, delivers all results.
    pub fn run(
        &mut self,
        job: impl FnOnce() -> io::Result<T> + Send + 'static,
        is_last: bool,
        mut deliver: impl FnMut(T) -> io::Result<()>,
    ) -> io::Result<()> {
        let permit = self.reserved.take().unwrap_or_else(|| ENCODING.take());
        if is_last && self.tasks.is_empty() {
            // A small object is one job, which is not worth handing over. It still waits for a
            // core, so that no more jobs than cores hold their working memory.
            let encoded = job()?;
            drop(permit);
            return deliver(encoded);
        }
        self.tasks.push_back(Task::spawn(Some(permit), job));
        let pending_max = if is_last { 0 } else { *CORES + 1 };
        while self.tasks.len() > pending_max || self.tasks.front().is_some_and(Task::is_finished) {
            let oldest = self.tasks.pop_front().expect("the loop's condition needs a task");
            deliver(oldest.join()?)?;
        }
        Ok(())
    }
}
