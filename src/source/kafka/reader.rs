//! Joins the group, and joins it again after trouble.
//!
//! What is not yet written can always be dropped, since Kafka gives it again. So whatever goes
//! wrong, the remedy is the same: leave the group, join it again, and resume from the cursors.

use std::io;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Result;

use super::member::Member;
use super::options::{KafkaSource, Start};
use super::session::{READING, Rejoin, Session};
use super::zookeeper;
use crate::base::backoff::Backoff;
use crate::part::Context;
use crate::protocol::kafka::REPLY_WITHIN;
use crate::source::outlet::{Outlet, Rereadable, Step, WriteQueue};

const JOINING: &str = "joining its group";

pub struct GroupReader {
    options: KafkaSource,
    context: Context,
    outlet: Arc<Outlet>,
    session: Option<Session>,
    backoff: Backoff,
    join_at: Duration,
}

impl GroupReader {
    /// Settings that the client refuses stop the start. A cluster that is down does not.
    pub fn open(options: KafkaSource, context: Context, outlet: Arc<Outlet>) -> Result<Self> {
        let (backoff, join_at) = Default::default();
        let mut reader = Self { options, context, outlet, session: None, backoff, join_at };
        if reader.options.zookeeper.is_none() {
            reader.join()?;
        }
        Ok(reader)
    }

    fn join(&mut self) -> Result<()> {
        if let Some(ensemble) = &self.options.zookeeper {
            let protocol = self.options.cluster().protocol();
            self.options.brokers.0 = zookeeper::brokers(ensemble, protocol, &self.context)?;
            self.options.zookeeper = None;
        }
        let consumer = Member::join(self.options.clone(), self.outlet.clone())?;
        self.session = Some(Session::new(self.context.clone(), consumer));
        Ok(())
    }

    /// Saying goodbye to the group takes long when the brokers are away, so it gets a time limit.
    fn leave(&mut self) -> io::Result<()> {
        let (session, (left, has_left)) = (self.session.take(), mpsc::channel::<()>());
        std::thread::Builder::new().spawn(move || drop((session, left)))?;
        let _ = has_left.recv_timeout(REPLY_WITHIN);
        Ok(())
    }

    fn pause(&mut self) {
        self.join_at = self.context.clock.elapsed() + self.backoff.next_delay();
    }
}

impl Rereadable for GroupReader {
    fn step(&mut self, queue: &mut WriteQueue) -> io::Result<Step> {
        let stats = self.context.stats.clone();
        if let Some(session) = &mut self.session {
            let cause = match session.step(queue) {
                Ok(step) => return Ok(step),
                Err(Rejoin(cause)) => cause,
            };
            if session.has_stale_partition() {
                // It is a new partition of an old name, and all of it is new.
                self.options.start = Start::Earliest;
            }
            queue.discard_unwritten();
            self.leave()?;
            stats.fail(READING, format!("{cause}; joining again"));
            self.pause();
        } else if let Some(wait) = self.join_at.checked_sub(self.context.clock.elapsed()) {
            return Ok(Step::Idle(wait));
        } else if let Err(error) = self.join() {
            stats.fail(JOINING, format!("{error:#}; trying again"));
            self.pause();
        } else {
            stats.recover(JOINING);
        }
        Ok(Step::Worked)
    }

    fn finish(&mut self, queue: &mut WriteQueue) -> io::Result<()> {
        if let Some(session) = &mut self.session {
            session.commit_synced(queue);
        }
        self.leave()
    }
}
