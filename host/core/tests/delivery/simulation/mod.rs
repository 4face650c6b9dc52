//! A deterministic simulation: real cores, with a simulated log, group, plugin, sinks and clock.
//!
//! The seed picks a [`plan`]: the settings and the rate of each fault. Faults run for a while and then stop, and the
//! group must reach the end of the log. All that happens is an [`event`], which the [`checks`] judge.
//!
//! `SPOUT_SEEDS=FROM..TO` picks other seeds, and `SPOUT_SEEDS=SEED` traces one.

mod checks;
mod event;
mod faults;
mod group;
mod ledger;
mod log;
mod member;
mod plan;
mod plugin;
mod routes;
mod sinks;
mod world;

use std::ops::Range;

use self::plan::Plan;
use self::world::World;

const SEEDS: Range<u64> = 0..10_000;

#[test]
fn every_seed_keeps_the_delivery_rules() {
    let seeds = std::env::var("SPOUT_SEEDS").map_or(SEEDS, |text| parse_seeds(&text));
    let traces = seeds.end - seeds.start == 1;
    for seed in seeds {
        if std::panic::catch_unwind(|| World::new(Plan::new(seed), traces).run()).is_err() {
            let replay = "cargo test --release -p spouthost-core --test delivery every_seed -- --nocapture";
            panic!("seed {seed} failed. Replay it with a trace:\n  SPOUT_SEEDS={seed} {replay}");
        }
    }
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

    /// It loses no record, and only makes others wait.
    #[test]
    fn a_route_that_blocks_the_whole_sink_is_caught() {
        assert_caught_by("blocked-sink", &["other routes"]);
    }
}
