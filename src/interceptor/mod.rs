//! Interceptors change batches on their way from a source to its channels.

mod fixed;

use crate::event::Batch;
use crate::options::{Kind, kind};

pub const KINDS: &[Kind<dyn InterceptorOptions>] = &[kind!("static", fixed::Fixed)];

pub trait InterceptorOptions: Send + Sync {
    fn build(&self) -> anyhow::Result<Box<dyn Interceptor>>;
}

pub trait Interceptor: Send + Sync {
    /// Never fails: an event that cannot be handled is marked as rejected and goes on.
    fn apply(&self, batch: Batch, now_ms: i64) -> Batch;
}
