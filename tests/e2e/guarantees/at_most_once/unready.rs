//! Nothing is committed for a Kafka sink that is known to be unable to take it.

use spouthost_tests::{Kafka, Pipeline, Proxy, Topic, holds_for, unique};

use super::at_most_once;
use crate::support::*;

fn sink(keys: &str) -> String {
    format!("[[sink]]\ntype = 'kafka'\n{keys}")
}

/// Requires that a run waits for `output` with nothing committed, and delivers all once `mend` is done.
#[track_caller]
fn assert_waits(pipeline: Pipeline, input: &Topic, output: &Topic, mend: impl FnOnce()) {
    input.fill(100);
    let pipeline = pipeline.bounded();
    let spout = pipeline.start();
    spout.wait_for_log("unavailable");
    holds_for(A_WHILE, "nothing is committed", || pipeline.group().committed(input)[1] <= 0);
    mend();
    spout.succeeds();
    assert_each_once(&output.values(), 100);
}

#[test]
fn a_missing_topic_is_created() {
    let input = Kafka::shared().topic(2);
    input.fill(100);
    let output = input.kafka().missing_topic(unique("made"));
    at_most_once(&input).with(sink(&format!("topic = '{output}'\ncreate = true"))).bounded().run().succeeds();
    assert_each_once(&output.values(), 100);
}

#[test]
fn a_topic_that_is_named_after_the_source_or_stream_is_waited_for() {
    let input = Kafka::shared().topic(2);
    let output = input.kafka().missing_topic(format!("{input}.default"));
    assert_waits(at_most_once(&input).with(sink("topic = '{topic}.{stream}'")), &input, &output, || output.create(1));
}

#[test]
fn a_topic_that_cannot_be_created_is_waited_for() {
    let (input, name) = (Kafka::shared().topic(2), unique("made"));
    let rival = input.kafka().topic_named(format!("{name}_out"), 1);
    let output = input.kafka().missing_topic(format!("{name}.out"));
    let pipeline = at_most_once(&input).with(sink(&format!("topic = '{output}'\ncreate = true")));
    assert_waits(pipeline, &input, &output, || rival.delete());
}

#[test]
fn a_partition_that_the_topic_lacks_is_waited_for() {
    let (input, output) = (Kafka::shared().topic(2), Kafka::shared().topic(1));
    let pipeline = at_most_once(&input).with(sink(&format!("topic = '{output}'\npartition = 'source'")));
    assert_waits(pipeline, &input, &output, || output.grow_to(2));
}

#[test]
fn the_cluster_of_a_routed_sink_is_waited_for() {
    let (input, prefix) = (Kafka::shared().topic(2), unique("routed"));
    let (output, proxy) = (input.kafka().topic_named(format!("{prefix}.eu"), 1), Proxy::to_kafka(input.kafka()));
    proxy.refuse();
    let keys = format!("topic = '{prefix}.{{route}}'\nkafka.'bootstrap.servers' = '{}'", proxy.servers());
    let pipeline = scripted(&input, "route = 'eu'").with("guarantee = 'at-most-once'").with(sink(&keys));
    assert_waits(pipeline, &input, &output, || proxy.heal());
}
