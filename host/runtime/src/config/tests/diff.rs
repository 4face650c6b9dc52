//! Which changes to a pipeline need a restart, and which a swap.

use super::parse;
use crate::config::{Diff, Pipeline, Position, Rollout};

const FILE: &str = r#"
name = "orders"
kafka = { "bootstrap.servers" = "localhost:9092" }
source = { topics = ["orders"], start = "-2h" }
retry = { attempts = 3 }
transform = [{ plugin = "a.wasm", settings = { x = 1 } }, { plugin = "b.wasm", name = "second" }]
sink = [{ type = "stdout" }]
"#;

fn edited(from: &str, to: &str) -> Pipeline {
    assert!(FILE.contains(from), "{from}");
    parse(&FILE.replace(from, to)).unwrap()
}

fn original() -> Pipeline {
    parse(FILE).unwrap()
}

#[test]
fn each_part_that_no_swap_can_change_is_named() {
    for (from, to, parts) in [
        ("9092", "9093", &["[kafka]"][..]),
        (r#"["orders"]"#, r#"["returns"]"#, &["[source]"]),
        ("-2h", "-3h", &["[source]"]),
        ("-2h", "2026-01-31", &["[source]"]),
        ("start =", "rate = 5, start =", &["[source]"]),
        ("attempts = 3", "attempts = 4", &["[retry]"]),
        ("stdout", "drop", &["[[sink]]"]),
        ("retry =", "samples = false\ndead_letter.topic = 'dead'\nretry =", &["`samples`", "[retry]", "[dead_letter]"]),
        (r#"name = "second""#, r#"name = "second", workers = 2"#, &["`workers`"]),
        ("transform = [", "transform = [{ plugin = 'c.wasm' }, ", &["the list of plugins"]),
    ] {
        let (old, new) = (original(), edited(from, to));
        let diff = Diff::between(&old, &new);
        assert_eq!((&diff.needs_restart[..], diff.rollout()), (parts, Rollout::Restart), "{to}");
    }
}

#[test]
fn a_relative_time_that_is_read_again_is_no_change() {
    let (old, mut new) = (original(), original());
    let Some(Position::Timestamp(millis)) = &mut new.source.start else { panic!("the start is a time") };
    *millis += 60_000;
    assert_eq!(Diff::between(&old, &new).rollout(), Rollout::Unchanged);
}

#[test]
fn one_step_swaps_only_the_code_or_settings_of_one_plugin() {
    let old = original();
    for (from, to, place) in [("x = 1", "x = 2", 0), ("b.wasm", "c.wasm", 1)] {
        let new = edited(from, to);
        assert_eq!(Diff::between(&old, &new).rollout(), Rollout::Swap(&new.transforms[place]));
    }
    for (from, to) in [
        ("a.wasm", "renamed.wasm"),
        ("settings =", "limits.time = '2s', settings ="),
        ("x = 1 } }, { plugin = \"b", "x = 2 } }, { plugin = \"c"),
    ] {
        let new = edited(from, to);
        let diff = Diff::between(&old, &new);
        assert_eq!((diff.needs_restart.len(), diff.plugins.len(), diff.rollout()), (0, 2, Rollout::Restart), "{to}");
    }
}

#[test]
fn plugins_that_change_places_are_not_swapped_for_each_other() {
    let (old, mut new) = (original(), original());
    new.transforms.reverse();
    let diff = Diff::between(&old, &new);
    assert_eq!((diff.needs_restart, diff.plugins.len()), (vec!["the list of plugins"], 0));
}

#[test]
fn an_only_stage_comes_and_goes_by_a_swap_and_two_stages_do_not() {
    let [none, one, two] = [0, 1, 2].map(|count| {
        let mut pipeline = original();
        pipeline.transforms.truncate(count);
        pipeline
    });
    assert_eq!(Diff::between(&none, &one).rollout(), Rollout::Swap(&one.transforms[0]));
    assert_eq!(Diff::between(&one, &none).rollout(), Rollout::RemoveStage);
    for (old, new) in [(&none, &two), (&two, &none), (&two, &one)] {
        assert_eq!(Diff::between(old, new).rollout(), Rollout::Restart);
    }
}
