//! Which topics and partitions are read, and how fast.

use std::time::Instant;

use spouthost_tests::{Kafka, NO_COMMIT, Pipeline, Record, Signal, Topic, holds_for, numbers, plugin, unique};

use crate::support::*;

/// A topic of one partition, whose one record is its own name.
fn named(name: String) -> Topic {
    let topic = Kafka::shared().topic_named(name, 1);
    topic.produce([topic.name()]);
    topic
}

fn refreshing() -> Pipeline {
    Pipeline::new(&Kafka::shared()).with("source.refresh = '200ms'").quick_rebalances()
}

#[test]
fn a_pattern_matches_whole_names_less_the_excluded_and_the_internal() {
    let base = unique("orders");
    let topics = [format!("{base}-1"), format!("{base}-2"), format!("{base}-1-x"), format!("x-{base}-1")].map(named);
    // A commit makes sure that the internal topic exists and holds something.
    Kafka::shared().group(unique("group")).commit(&topics[0], &[0]);

    let source = format!(r"source = {{ pattern = '{base}-\d|__consumer_offsets', exclude = '.*-2' }}");
    assert_eq!(refreshing().with(source).bounded().run().succeeds().values(), [topics[0].name()]);
}

#[test]
fn a_pattern_with_look_ahead_is_refused_with_the_way_round() {
    refreshing().with("source.pattern = '(?!dead).*'").run().exits_with(2).logged("exclude");
}

#[test]
fn a_pattern_never_matches_what_the_pipeline_writes() {
    let base = unique("loop");
    let [input, copy, dead] = ["in", "in.copy", "dead"].map(|suffix| named(format!("{base}.{suffix}")));
    let pipeline = refreshing().with(format!("source.pattern = '{base}.*'")).dead_letters(&dead);
    let pipeline = pipeline.with("[[sink]]\ntype = 'stdout'\n[[sink]]\ntype = 'kafka'\ntopic = '{topic}.copy'");

    assert_eq!(pipeline.bounded().run().succeeds().values(), [input.name()]);
    assert_eq!(copy.values(), [copy.name(), input.name()]);
}

#[test]
fn a_new_topic_is_read_from_its_first_record_even_from_latest() {
    let base = unique("orders");
    let _old = named(format!("{base}-old"));
    let spout = refreshing().with(format!("source = {{ pattern = '{base}-.*', start = 'latest' }}")).start();
    spout.wait_for_log("assigned");

    let new = named(format!("{base}-new"));
    spout.wait_for_tuples(1);
    holds_for(A_WHILE, "nothing else is read", || spout.values() == [new.name()]);
    spout.never_logged("revoked");
}

#[test]
fn a_pattern_that_matches_nothing_yet_waits() {
    let name = unique("orders");
    let spout = refreshing().with(format!("source.pattern = '{name}'")).start();
    spout.wait_for_log("no topic matches");
    holds_for(A_WHILE, "it waits", || spout.is_running());
    let topic = named(name);
    assert_eq!(spout.wait_for_tuples(1)[0].topic, topic.name());
}

#[test]
fn a_new_partition_is_read_from_its_first_record_even_from_latest() {
    let topic = named(unique("orders"));
    let pipeline = refreshing().with(format!("source = {{ topics = ['{topic}'], start = 'latest' }}"));
    let spout = pipeline.start();
    spout.wait_for_log("assigned");

    spout.signal(Signal::STOP);
    topic.grow_to(2);
    topic.produce([Record::new("first").partition(1)]);
    spout.signal(Signal::CONT);
    pipeline.group().wait_for_commits(&topic, &[1, 1]);
    assert_eq!(spout.stop().values(), ["first"]);
}

#[test]
fn a_provider_is_asked_at_the_start_and_at_each_refresh() {
    let region = unique("eu");
    let (first, _other) = (named(format!("{region}.orders")), named(unique("us.orders")));
    let provider = format!("{{ plugin = '{}', settings.region = '{region}' }}", plugin("by-region").display());
    let spout = refreshing().with(format!("source.provider = {provider}")).start();
    spout.wait_for_tuples(1);

    let second = named(format!("refunds-{region}"));
    spout.wait_for_tuples(2);
    assert_eq!(spout.stop().values(), [first.name(), second.name()]);
}

#[test]
fn a_provider_that_fails_later_leaves_the_last_good_subscription() {
    for failure in ["fail_on", "panic_on", "loop_on"] {
        let base = unique("orders");
        let good = named(format!("{base}-good"));
        let settings = format!("{{ include = '{base}-.*', {failure} = '{base}-bad' }}");
        let provider = format!("{{ plugin = '{}', settings = {settings} }}", plugin("scripted-provider").display());
        let pipeline = refreshing().with(format!("source.provider = {provider}"));
        let spout = pipeline.start();
        spout.wait_for_tuples(1);

        let bad = named(format!("{base}-bad"));
        spout.wait_until("a warning", || spout.log_lines("WARN").iter().any(|line| line.contains("provider")));
        good.produce(["still read"]);
        spout.wait_for_tuples(2);

        bad.delete();
        let after = named(format!("{base}-after"));
        spout.wait_for_tuples(3);
        assert_eq!(spout.values(), [good.name(), "still read", after.name()]);
    }
}

#[test]
fn a_provider_that_fails_at_the_start_ends_the_run() {
    let topic = named(unique("orders"));
    let provider = format!("{{ plugin = '{}', settings.fail_on = '{topic}' }}", plugin("scripted-provider").display());
    let spout = refreshing().with(format!("source.provider = {provider}")).run();
    assert!(!spout.logged(format!("saw {topic}")).wait().success());
}

#[test]
fn assign_reads_only_its_partitions_and_commits_only_with_a_group() {
    let topic = Kafka::shared().topic(3);
    topic.fill(6);
    let pipeline = Pipeline::new(topic.kafka()).with(format!("source.assign.{topic} = [0, 2]")).bounded();
    assert_eq!(numbers(pipeline.run().succeeds().values()), [0, 2, 3, 5]);
    assert_eq!(pipeline.group().committed(&topic), [NO_COMMIT; 3]);

    let group = topic.kafka().group(unique("group"));
    let pipeline = pipeline.property("group.id", &group);
    assert_eq!(numbers(pipeline.run().succeeds().values()), [0, 2, 3, 5]);
    assert_eq!(group.committed(&topic), [2, NO_COMMIT, 2]);
    topic.fill_with(6..9);
    assert_eq!(numbers(pipeline.run().succeeds().values()), [6, 8]);
}

#[test]
fn assign_refuses_a_partition_that_is_not_there() {
    let topic = Kafka::shared().topic(1);
    let spout = Pipeline::new(topic.kafka()).with(format!("source.assign.{topic} = [0, 5]")).run();
    assert!(!spout.logged(format!("topic {topic} partition 5")).wait().success());
}

#[test]
fn a_rate_is_kept_and_shared_by_backlog_so_that_no_partition_starves() {
    let topic = Kafka::shared().topic(3);
    for (partition, backlog) in [(0, 90_000), (1, 10_000), (2, 10)] {
        topic.produce((0..backlog).map(|_| Record::new("x").partition(partition)));
    }
    let started = Instant::now();
    let spout = Pipeline::reading(&topic).with("source.rate = 500").start();

    let tuples = spout.wait_for_tuples(2000);
    // A slow machine can only make this easier to meet. One second's worth may come at once.
    assert!(tuples.len() as f64 <= 500.0 * (started.elapsed().as_secs_f64() + 1.0));
    let share = |partition| tuples.iter().filter(|tuple| tuple.partition == partition).count();
    let shares = [0, 1, 2].map(share);
    assert!(shares[0] > 3 * shares[1] && shares[1] > 50 && shares[2] > 0, "{shares:?}");
}
