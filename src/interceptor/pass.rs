//! What goes through the chain beside a batch.

/// One batch's way through the chain.
#[derive(Default)]
pub struct Pass {
    pub now_ms: i64,
    /// The events that interceptors were told to drop.
    pub filtered: u32,
    /// The events in which an extractor or a parser found no match, and which it let pass.
    pub unmatched: u32,
}

/// The fault is not in the events. The source keeps its cursor and offers the same batch again.
#[derive(Debug)]
pub struct TryAgain(pub anyhow::Error);
