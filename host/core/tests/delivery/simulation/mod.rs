//! A deterministic simulation: real members, with a simulated Kafka, plugin, sinks and clock.
//!
//! The seed picks a [`plan`]: the settings and the rate of each fault. Faults run for a while and then stop, and the
//! group must reach the end of the log. All that happens is an [`event`], which the [`checks`] judge.
//!
//! `SPOUT_SEEDS=FROM..TO` picks other seeds, and `SPOUT_SEEDS=SEED` traces one.

mod batches;
mod checks;
mod event;
mod fates;
mod faults;
mod kafka;
mod ledger;
mod plan;
mod plugin;
mod process;
mod routes;
mod sinks;
mod situations;
mod state;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use self::plan::Plan;
use self::situations::Situation;
use self::world::World;

const SEEDS: Range<u64> = 0..10_000;

/// This many seeds must reach every situation between them.
const SEEDS_FOR_ALL_SITUATIONS: u64 = 10_000;

/// How many seeds have reached each situation.
type Tally = BTreeMap<Situation, u64>;

#[test]
fn every_seed_keeps_the_delivery_rules() {
    let seeds = std::env::var("SPOUT_SEEDS").map_or(SEEDS, |text| parse_seeds(&text));
    let tally = run_on_all_cores(seeds.clone()).unwrap_or_else(|seed| {
        let replay = "cargo test --release -p spouthost-core --test delivery every_seed -- --nocapture";
        panic!("seed {seed} failed. Replay it with a trace:\n  SPOUT_SEEDS={seed} {replay}");
    });
    if seeds.end - seeds.start >= SEEDS_FOR_ALL_SITUATIONS {
        println!("{tally:#?}");
        let missed = Vec::from_iter(Situation::ALL.iter().filter(|situation| !tally.contains_key(situation)));
        assert!(missed.is_empty(), "no seed has reached {missed:?}");
    }
}

/// Returns a seed that fails, if there is one.
fn run_on_all_cores(seeds: Range<u64>) -> Result<Tally, u64> {
    let next = AtomicU64::new(seeds.start);
    let run_some = || {
        let mut tally = Tally::new();
        while let seed = next.fetch_add(1, Ordering::Relaxed)
            && seed < seeds.end
        {
            let traces = seeds.end - seeds.start == 1;
            let Ok(reached) = std::panic::catch_unwind(|| World::new(Plan::new(seed), traces).run()) else {
                next.store(seeds.end, Ordering::Relaxed);
                return Err(seed);
            };
            reached.into_iter().for_each(|situation| *tally.entry(situation).or_default() += 1);
        }
        Ok(tally)
    };
    std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = Vec::from_iter((0..cores).map(|_| scope.spawn(run_some)));
        let mut total = Tally::new();
        for thread in threads {
            for (situation, seeds) in thread.join().unwrap()? {
                *total.entry(situation).or_default() += seeds;
            }
        }
        Ok(total)
    })
}

fn parse_seeds(text: &str) -> Range<u64> {
    let number = |text: &str| text.parse().expect("SPOUT_SEEDS must be a seed, or FROM..TO");
    text.split_once("..").map_or_else(|| number(text)..number(text) + 1, |(from, to)| number(from)..number(to))
}

/// Each sabotage must be caught by the check of the rule that it breaks, and also by the loss of a record.
#[cfg(feature = "sabotage")]
mod sabotage {
    fn assert_caught(sabotage: &str, rule: &str) {
        assert_caught_by(sabotage, &[rule, "at-least-once"]);
    }

    fn assert_caught_by(sabotage: &str, checks: &[&str]) {
        for check in checks {
            let mut simulation = std::process::Command::new(std::env::current_exe().unwrap());
            simulation.arg("every_seed").env_remove("SPOUT_SEEDS").env("SPOUT_SABOTAGE", sabotage);
            let output = simulation.env("SPOUT_CHECK", check).output().unwrap();
            let report = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap()).concat();
            assert!(report.contains(&format!("{check} is broken")), "{check} missed {sabotage}:\n{report}");
        }
    }

    #[test]
    fn a_commit_of_the_highest_ack_is_caught() {
        assert_caught("highest-ack", "rule 2");
    }

    #[test]
    fn an_ignored_epoch_is_caught() {
        assert_caught("ignore-epoch", "rule 4");
    }

    #[test]
    fn a_record_settled_before_its_dead_letter_is_caught() {
        assert_caught("early-settle", "rule 1");
    }

    #[test]
    fn a_recreated_topic_that_is_not_noticed_is_caught() {
        assert_caught("ignore-topic-id", "timely reports");
    }

    /// It repeats a transaction that was committed, once another member has moved one of its partitions on.
    #[test]
    fn an_unknown_outcome_that_is_judged_by_offsets_is_caught() {
        assert_caught_by("judge-by-offsets", &["exactly-once", "no repeats"]);
    }

    #[test]
    fn state_that_is_ahead_of_the_commit_is_caught() {
        assert_caught_by("state-ahead", &["exact state"]);
    }

    /// It loses no record, and only makes others wait.
    #[test]
    fn a_route_that_blocks_the_whole_sink_is_caught() {
        assert_caught_by("blocked-sink", &["other routes"]);
    }
}
