//! Swaps keep state, rehearsals only read it, and no change leaves it behind unasked.

use std::fs;

use spouthost_tests::{Signal, plugin, wait_for};

use super::{Stateful, of_one_key};
use crate::support::Watched;
use crate::support::author::printed;

fn edit(it: &Stateful, from: &str, to: &str) {
    let text = fs::read_to_string(it.path()).unwrap();
    assert!(text.contains(from), "{text}");
    fs::write(it.path(), text.replace(from, to)).unwrap();
}

#[test]
fn a_rehearsal_reads_the_state_and_writes_none_and_a_swap_keeps_it() {
    let it = Stateful::counting(1, "step = 1");
    it.input.produce(of_one_key(["first"; 5]));
    let watched = Watched::start(&it);
    it.catch_up();
    let tally = plugin("tally").display().to_string();
    let mut count = 5;
    let report = wait_for("a rehearsal that saw records", || {
        let rehearsal = watched.call("swap", &[&tally, "--set", "step=100", "--rehearse", "2s", "--json"]);
        while rehearsal.is_running() {
            it.input.produce(of_one_key(["more"]));
            it.catch_up();
            count += 1;
        }
        printed(&rehearsal).pop().filter(|report| report["records"] != 0)
    });
    let sample = &report["samples"][0];
    let before = sample["offset"].as_i64().unwrap_or_else(|| panic!("{report}"));
    let counts = ["live", "candidate"].map(|side| sample[side]["tuples"][0]["fields"]["value"].clone());
    assert_eq!(counts, [format!("more #{}", before + 1), format!("more #{}", before + 100)]);

    watched.call("swap", &[&tally, "--set", "step=100"]).succeeds();
    it.input.produce(of_one_key(["last"]));
    it.catch_up();
    watched.spout.stop();
    assert_eq!(it.outputs().last().unwrap(), &format!("last #{}", count + 100));
}

#[test]
fn a_failed_probation_leaves_no_write_of_the_record_that_failed() {
    let it = Stateful::counting(1, "");
    it.feed(0..10);
    let watched = Watched::start(&it);
    it.catch_up();
    let swap =
        watched.call("swap", &[&plugin("tally").display().to_string(), "--set", "pad=600000", "--probation", "1m"]);
    watched.spout.wait_for_log("on probation");
    it.feed(10..30);
    it.catch_up();
    swap.wait();
    watched.spout.stop().logged("failed its probation");
    assert_eq!(it.assert_exact().len(), 30);
}

#[test]
fn a_renamed_stage_is_refused_until_its_state_is_forgotten() {
    let it = Stateful::new(1).change(|it| it.transform(plugin("tally"), "name = 'old'"));
    it.input.produce(of_one_key(["a"]));
    let spout = it.start();
    it.catch_up();
    edit(&it, "\"old\"", "\"new\"");
    spout.signal(Signal::HUP).wait_for_log("the state of stage `old` would be orphaned");
    spout.stop();
    it.input.produce(of_one_key(["b"]));
    it.run().exits_with(2).logged("the state of stage `old` would be orphaned");

    edit(&it, "[state]", "[state]\nforget = ['old']");
    it.run_through();
    edit(&it, "forget = ['old']", "forget = ['new']");
    edit(&it, "\"new\"", "\"old\"");
    it.delete_copy();
    it.input.produce(of_one_key(["c"]));
    it.run_through();
    assert_eq!(it.outputs(), ["a #1", "b #1", "c #1"]);
}
