//! What every format's writer offers.

use std::io::{self, Write};

use super::nulls::Nulls;
use crate::event::Batch;

pub type Output<'a> = &'a mut (dyn Write + Send);

pub trait Encoder {
    /// Every event must have passed `screen`.
    fn write(&mut self, batch: &Batch, arrival_ms: i64) -> io::Result<()>;
    fn finish(self: Box<Self>) -> io::Result<Nulls>;
}
