//! Makes all writers of a table agree on its inferred columns.
//!
//! - No object is recorded with a column that is not in the agreed schema.
//! - The agreed schema only grows, so an object that has an earlier one fits the table for good.
//!
//! Read [`SchemaStore`] in this file first. `schema_files.rs` keeps the schema in objects. The
//! planner must not wait for a store, so it sends its requests to a follower.

mod schema_files;

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::format::{Format, InferredSchema};
use crate::sink::follow::{Follower, LedgerLoan, NextStep};
use crate::sink::ledger::Ledger;
pub use schema_files::SchemaFiles;

/// The place where a table's writers agree on its inferred columns.
pub trait SchemaStore: Send {
    /// Adds to the agreed schema those fields of `wanted` that it lacks and has room for, and returns
    /// the sink's format with the agreed columns. An empty `wanted` only reads.
    ///
    /// The result must be durable. The call may block, and is repeated after an error or a crash.
    fn agree(&mut self, wanted: &InferredSchema) -> Result<Format>;
}

/// The planner's side of the exchange with the follower. It has one request at a time.
pub struct Agreements {
    exchange: Arc<Mutex<Exchange>>,
    wake_followers: watch::Sender<()>,
}

#[derive(Default)]
struct Exchange {
    request: Option<InferredSchema>,
    answer: Option<Format>,
}

struct SchemaFollower {
    store: Box<dyn SchemaStore>,
    exchange: Arc<Mutex<Exchange>>,
}

/// Returns the planner's side of an exchange with `store`, and the follower that serves it.
pub fn agree_through(
    store: Box<dyn SchemaStore>,
    ledger: &Ledger,
) -> (Agreements, Box<dyn Follower>) {
    let exchange = Arc::<Mutex<Exchange>>::default();
    let follower = SchemaFollower { store, exchange: exchange.clone() };
    (Agreements { exchange, wake_followers: ledger.post_signal() }, Box::new(follower))
}

impl Agreements {
    pub fn ask(&self, wanted: InferredSchema) {
        self.exchange.lock().request = Some(wanted);
        self.wake_followers.send_replace(());
    }

    pub fn take_answer(&self) -> Option<Format> {
        self.exchange.lock().answer.take()
    }
}

impl Follower for SchemaFollower {
    fn task(&self) -> &'static str {
        "agreeing on columns"
    }

    fn step(&mut self, _: &LedgerLoan) -> Result<NextStep> {
        let request = self.exchange.lock().request.clone();
        if let Some(wanted) = request {
            let answer = Some(self.store.agree(&wanted)?);
            *self.exchange.lock() = Exchange { request: None, answer };
        }
        Ok(NextStep::WhenWoken { pause: Default::default() })
    }
}
