//! Seeded simulations of the real agent, on a disk, a clock, a store and a network that misbehave.
//!
//! | Module | What it simulates |
//! |---|---|
//! | `site` | One machine's disk and clock, and the cloud store |
//! | `process` | One life of an agent, whose parts are stepped in a random order on one thread |
//! | `spooling` | `spooldir` into `object_store`, with markers, receipts, replay and reloads |
//! | `tailing` | `taildir` under logs that rotate |
//! | `importing` | The `object_store` source, over a store that lists late and out of order |
//! | `fleet` | Several agents, joined by the hop and by sink groups |
//! | `inferring` | Several `object_store` sinks that infer the columns of one table |
//! | `commits` | The commit step of the `iceberg` sink, by itself |
//! | `growing` | Several `iceberg` sinks that infer the columns of one table |
//! | `catalog` | The Iceberg catalog of those two |
//!
//! Read `process` first, and then `spooling/world.rs`.
//!
//! - Every choice, the product's too, comes from the thread's seeded generator, so a seed replays
//!   exactly. `SEEDS=17..18 cargo test every_line` replays one run, and a wider range runs more.
//! - An audit is worth nothing unless it can fail. So each simulation has sabotages, which undo one
//!   of the product's safeguards from outside, and tests that its audit notices them.

#[cfg(feature = "iceberg")]
mod catalog;
#[cfg(feature = "iceberg")]
mod commits;
mod fleet;
#[cfg(feature = "iceberg")]
mod growing;
mod importing;
mod inferring;
mod line;
mod process;
mod site;
mod spooling;
mod tailing;

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

type Shared<T> = Arc<Mutex<T>>;

fn chance(probability: f32) -> bool {
    fastrand::f32() < probability
}

fn pick<T: Clone>(choices: &[T]) -> T {
    choices[fastrand::usize(..choices.len())].clone()
}

/// Returns the seeds that the environment variable `SEEDS` names, or else the `usual` seeds.
fn seeds_or(usual: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("SEEDS") else { return usual };
    let range =
        text.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    range.filter(|range| !range.is_empty()).expect("SEEDS is a range, such as 0..1000")
}
