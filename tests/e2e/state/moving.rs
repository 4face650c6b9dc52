//! Seeks, resets, replays and redrives, which all meet records that the state has seen.

use spouthost_tests::{Kafka, Spout, holds_for, plugin};

use super::{Stateful, of_one_key};
use crate::support::{A_WHILE, Watched, dead_letters};

fn counted_twice() -> Stateful {
    let it = Stateful::counting(1, "");
    it.input.produce(of_one_key(["a", "b"]));
    it
}

fn reset(it: &Stateful, flags: &str) -> Spout {
    let words = format!(
        "offsets reset --to earliest --execute -b {} -g {} -t {} {flags}",
        Kafka::shared().servers(),
        it.name(),
        it.input
    );
    Spout::run(words.split_whitespace())
}

#[test]
fn a_seek_back_must_say_what_becomes_of_the_state() {
    let it = counted_twice();
    let watched = Watched::start(&it);
    it.catch_up();
    watched.call("seek", &["earliest"]).exits_with(2).logged("say `--state keep` or `--state clear`");
    watched.call("seek", &["latest"]).succeeds();
    for (state, outputs) in [("keep", 4), ("clear", 6)] {
        watched.call("seek", &["earliest", "--state", state]).succeeds();
        it.output.wait_for_records(outputs);
        it.catch_up();
    }
    watched.spout.stop();
    it.delete_copy();
    it.input.produce(of_one_key(["c"]));
    it.run_through();
    assert_eq!(it.outputs().join(", "), "a #1, b #2, a #3, b #4, a #1, b #2, c #3");
}

#[test]
fn a_reset_back_must_say_so_too() {
    let it = counted_twice();
    it.run_through();
    reset(&it, "").exits_with(2).logged("say `--state keep` or `--state clear`");
    assert_eq!(it.group().committed(&it.input), [2]);
    for state in ["--state keep", "--state clear"] {
        reset(&it, state).succeeds();
        it.run_through();
    }
    assert_eq!(it.outputs().join(", "), "a #1, b #2, a #3, b #4, a #1, b #2");
}

#[test]
fn a_group_that_another_tool_has_moved_back_waits_for_an_operator() {
    let it = counted_twice();
    it.run_through();
    it.group().commit(&it.input, &[0]);
    let watched = Watched::start(&it);
    watched.wait_for_status(&["would start at offset 0", "records below 2"]);
    holds_for(A_WHILE, "no output", || it.outputs().len() == 2);
    watched.call("seek", &["earliest", "--state", "clear"]).succeeds();
    it.catch_up();
    watched.spout.stop();
    assert_eq!(it.outputs().join(", "), "a #1, b #2, a #1, b #2");
}

#[test]
fn a_replay_and_a_redrive_start_empty_and_keep_nothing() {
    let letters = Kafka::shared().topic(1);
    let it = Stateful::counting(1, "").change(|it| it.transform(plugin("scripted"), "").dead_letters(&letters));
    it.input.produce(of_one_key(["a", "b !invalid", "c", "d !invalid"]));
    it.run_through();
    let text = std::fs::read_to_string(it.path()).unwrap();
    std::fs::write(it.path(), text.replace("scripted.wasm\"", "scripted.wasm\"\nsettings.markers = false")).unwrap();
    let changelog = it.changelog.wait_for_transactions().ends();

    let replay = |flags: &[&str]| Spout::spawn(it.command().args(["--from", "earliest"]).args(flags));
    replay(&[]).exits_with(2).logged("say `--state empty`");
    replay(&["--state", "empty"]).succeeds();
    dead_letters::start("redrive", &it, &[]).exits_with(2).logged("say `--state empty`");
    dead_letters::start("redrive", &it, &["--state", "empty"]).succeeds();
    assert_eq!(it.changelog.ends(), changelog);
    assert_eq!(it.outputs().join(", ").replace(" !invalid", ""), "a #1, c #2, a #1, b #2, c #3, d #4, b #1, d #2");
}
