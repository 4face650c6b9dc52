//! What is refused, and the limits of keys, values and stages.

use spouthost_tests::{Kafka, Pipeline, Record, Spout, plugin};

use super::{Stateful, of_one_key};

#[test]
fn a_key_or_value_past_its_limit_makes_the_record_invalid() {
    let letters = Kafka::shared().topic(1);
    let errors =
        || Vec::from_iter(letters.read().iter().map(|letter| letter.header_text("spout.error").unwrap().to_owned()));
    let it = Stateful::counting(1, "pad = 524288").change(|it| it.dead_letters(&letters));
    it.input.produce([4097, 4096].map(|bytes| Record::new("x").key("k".repeat(bytes))));
    it.run_through();
    assert_eq!(it.outputs(), ["x #1"]);
    let it = Stateful::counting(1, "pad = 524289").change(|it| it.dead_letters(&letters));
    it.input.produce(of_one_key(["x"]));
    it.run_through();
    let [key, value] = &errors()[..] else { panic!("{:?}", errors()) };
    assert!(key.contains("a key of 4097 bytes") && value.contains("a value of 524289 bytes"), "{key}; {value}");
}

#[test]
fn a_stage_that_is_full_holds_its_partition_until_the_limit_is_raised() {
    let it = Stateful::counting(1, "pad = 1000").with("state.max_bytes = '5KiB'");
    it.feed(0..10);
    it.run_through();
    it.feed(10..20);
    let spout = it.start();
    spout.wait_for_log("raise `max_bytes` under [state]");
    spout.stop();
    assert_eq!(it.group().committed(&it.input), [10]);
    let it = it.with("state.max_bytes = '1MiB'");
    it.run_through();
    assert_eq!(it.assert_exact().len(), 20);
}

#[test]
fn a_pipeline_that_cannot_keep_state_is_told_why() {
    let input = Kafka::shared().topic(1);
    let check = |pipeline: Pipeline| Spout::run(["check".as_ref(), pipeline.path().as_os_str()]).exits_with(2).log();
    let assigned = Pipeline::new(input.kafka()).with(format!("source.assign = {{ '{input}' = [0] }}\n[state]"));
    assert!(check(assigned).contains("only a group can fence"));
    assert!(check(Pipeline::reading(&input).transform("builtin:dedupe", "")).contains("add a [state] table"));
    assert!(check(Pipeline::reading(&input).with(format!("state.topic = '{input}'"))).contains("a topic of its own"));
    let uncommitted = Pipeline::reading(&input).with("[state]").property("isolation.level", "read_uncommitted");
    assert!(check(uncommitted).contains("state cannot use `read_uncommitted`"));

    // Whether a plugin uses state shows only when it does. Its record is then held, and not given up.
    input.fill(1);
    let pipeline = Pipeline::reading(&input).transform(plugin("tally"), "");
    let spout = pipeline.start();
    spout.wait_for_log("add a [state] table");
    spout.stop().never_logged("gave up");

    let it = Stateful::counting(1, "");
    std::fs::write(it.folder().join("copy"), "a file").unwrap();
    it.run().exits_with(1).logged("see `folder` under [state]");
}
