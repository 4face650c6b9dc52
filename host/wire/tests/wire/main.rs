//! Seeded tests of the parts that have no I/O. `SPOUT_SEEDS=FROM..TO` or `SPOUT_SEEDS=SEED` runs other seeds.

mod batches;
mod sequencer;

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

/// Runs `test` with each of the first `usual` seeds, and names the one that fails.
fn for_each_seed(usual: u64, mut test: impl FnMut(&mut Rng)) {
    let number = |text: &str| text.parse::<u64>().expect("a seed");
    let seeds = std::env::var("SPOUT_SEEDS").map_or(0..usual, |text| match text.split_once("..") {
        Some((from, to)) => number(from)..number(to),
        None => number(&text)..number(&text) + 1,
    });
    for seed in seeds {
        let result = catch_unwind(AssertUnwindSafe(|| test(&mut Rng::with_seed(seed))));
        assert!(result.is_ok(), "seed {seed} failed. Replay it with SPOUT_SEEDS={seed}");
    }
}
