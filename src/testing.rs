//! Shared by the unit tests.

use proptest::test_runner::{Config, RngSeed};

/// The same cases at every run. `PROPTEST_CASES` asks for more.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
