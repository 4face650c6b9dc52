//! What the `stdout`, `kafka` and `drop` sinks write, alone and together.

mod bad_names;
mod refusals;
mod routes;

use serde_json::{Value, json};
use spouthost_tests::{Cluster, Kafka, Pipeline, Record, plugin, unique, wait_until};

use crate::support::*;

/// Null, empty and non-UTF-8 in every place, and a repeated header name.
fn awkward() -> [Record; 3] {
    [
        Record::tombstone().null_header("h").timestamp(1),
        Record::new("").key("").header("h", "").header("", "unnamed").timestamp(2),
        Record::new(b"\xff\0").key(b"\xfe").header("h", b"\x80").header("h", "\"é\"\n").timestamp(3),
    ]
}

/// With no plugin, and through one.
fn both_ways(pipeline: impl Fn() -> Pipeline) -> [Pipeline; 2] {
    [pipeline().bounded(), pipeline().bounded().transform(plugin("passthrough"), "")]
}

#[test]
fn stdout_has_one_json_line_for_each_tuple() {
    let topic = Kafka::shared().topic(1);
    topic.produce([Record::new("text").key("k1").timestamp(1_700_000_000_000).header("trace", "abc")]);
    let expected = json!({
        "stream": "default", "topic": topic.name(), "partition": 0, "offset": 0, "timestamp": 1_700_000_000_000_i64,
        "fields": {"key": "k1", "value": "text"}, "headers": [["trace", "abc"]],
    });
    assert_eq!(Pipeline::reading(&topic).bounded().run().succeeds().stdout(), format!("{expected}\n"));
}

#[test]
fn null_empty_and_binary_stay_distinct_on_stdout() {
    let topic = Kafka::shared().topic(1);
    topic.produce(awkward());
    for pipeline in both_ways(|| Pipeline::reading(&topic)) {
        let seen: Value = pipeline.run().succeeds().tuples().iter().map(|t| json!([t.fields, t.headers])).collect();
        let expected = json!([
            [{"key": null, "value": null}, [["h", null]]],
            [{"key": "", "value": ""}, [["h", ""], ["", "unnamed"]]],
            [{"key": {"base64": "/g=="}, "value": {"base64": "/wA="}}, [["h", {"base64": "gA=="}], ["h", "\"é\"\n"]]],
        ]);
        assert_eq!(seen, expected);
    }
}

#[test]
fn null_empty_and_binary_reach_kafka_byte_for_byte() {
    let input = Kafka::shared().topic(1);
    input.produce(awkward());
    for pipeline in both_ways(|| Pipeline::reading(&input)) {
        let output = input.kafka().topic(1);
        pipeline.writing(&output).run().succeeds();
        assert_eq!(output.read(), input.read());
    }
}

#[test]
fn a_closed_stdout_ends_the_run_quietly_with_the_rest_uncommitted() {
    let topic = Kafka::shared().topic(1);
    topic.fill(20_000);
    let pipeline = Pipeline::reading(&topic).with(QUICK_COMMITS);

    let spout = pipeline.start_blocked();
    spout.read_lines(100);
    spout.wait_for_tuples(100);
    spout.close_stdout();
    spout.succeeds().never_logged("ERROR").never_logged("error").never_logged("panicked");
    // What was written into the pipe counts, read or not, and a pipe holds fewer than a thousand of these lines.
    assert!(pipeline.group().committed(&topic)[0] < 1100);
}

#[test]
fn keys_are_partitioned_as_the_java_client_does_it() {
    let (input, output) = (Kafka::shared().topic(1), Kafka::shared().topic(7));
    // The murmur2 hashes in the Java client's own tests.
    let hashes = [("21", -973_932_308), ("foobar", -790_332_482), ("a-little-bit-long-string", -985_981_536)];
    input.produce(hashes.map(|(key, hash)| Record::new(((hash & i32::MAX) % 7).to_string()).key(key)));

    Pipeline::reading(&input).writing(&output).bounded().run().succeeds();
    let records = output.read();
    assert!(records.len() == 3 && records.iter().all(|r| r.text() == r.partition.to_string()), "{records:?}");
}

#[test]
fn each_output_partition_keeps_the_order_of_the_source_also_after_one_is_added() {
    for partitioner in ["murmur2_random", "fnv1a"] {
        let (input, output) = (Kafka::shared().topic(1), Kafka::shared().topic(2));
        let properties = format!("kafka.partitioner = '{partitioner}'\nkafka.topic.metadata.refresh.interval.ms = 200");
        let pipeline = Pipeline::reading(&input).writing(&output).with(&properties).with("commit.interval = '0s'");
        let (spout, mut next) = (pipeline.start(), 0u64);
        let mut pass_in_order = || {
            let first = next;
            next += 1000;
            input.produce((first..next).map(|n| Record::new(n.to_string()).key(n.to_string())));
            pipeline.group().wait_until_caught_up(&input);
            let written = output.read().into_iter().map(|it| (it.partition, it.text().parse::<u64>().unwrap()));
            written.filter(|(_, n)| *n >= first).is_sorted()
        };

        assert!(pass_in_order(), "{partitioner}");
        output.grow_to(3);
        wait_until("the new partition to be used", || {
            pass_in_order();
            output.ends()[2] > 0
        });
        assert!(pass_in_order(), "{partitioner}");
        spout.stop();
    }
}

#[test]
fn a_created_topic_is_like_its_source_and_may_keep_its_partitions() {
    let input = Kafka::shared().topic(5);
    input.fill(50);
    let output = input.kafka().missing_topic(format!("{input}.copy"));
    let sink = "[[sink]]\ntype = 'kafka'\ntopic = '{topic}.copy'\npartition = 'source'\ncreate = true";

    Pipeline::reading(&input).with(sink).bounded().run().succeeds();
    assert_eq!((output.partitions(), output.read()), (5, input.read()));
}

#[test]
fn a_plugin_may_set_the_partition_the_timestamp_and_headers() {
    let (input, output) = (Kafka::shared().topic(1), Kafka::shared().topic(3));
    input.produce([Record::new("v").key("k").header("old", "1")]);

    scripted(&input, "partition = 2, timestamp = 42, header = 'new=2'").writing(&output).bounded().run().succeeds();
    assert_eq!(
        output.read(),
        [Record::new("v").key("k").partition(2).timestamp(42).header("old", "1").header("new", "2")]
    );
}

#[test]
fn other_fields_become_a_json_object() {
    let (input, output) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    input.produce([Record::new("v").key("k")]);

    scripted(&input, "every_type = true").writing(&output).bounded().run().succeeds();
    let record = &output.read()[0];
    let expected = json!({
        "null": null, "boolean": true, "integer": 0, "float": 1.5, "text": "é", "bytes": {"base64": "/wA="},
        "json": {"a": [1]},
    });
    assert_eq!((record.key_text(), serde_json::from_str::<Value>(record.text()).unwrap()), ("k", expected));
}

#[test]
fn each_stream_reaches_the_sinks_that_name_it() {
    let input = Kafka::shared().topic(2);
    input.fill(20);
    let [a, b, c] = ["a", "b", "c"].map(|stream| input.kafka().topic_named(format!("{input}.{stream}"), 1));
    let pipeline = scripted(&input, "streams = 'a,b,c'").bounded().with(
        "[[sink]]\ntype = 'kafka'\ntopic = '{topic}.{stream}'\nstreams = ['a', 'b']
         [[sink]]\ntype = 'stdout'\nstreams = ['b']
         [[sink]]\ntype = 'drop'\nstreams = ['c']",
    );

    let spout = pipeline.run();
    assert!(spout.succeeds().tuples().iter().all(|tuple| tuple.stream == "b"));
    [spout.values(), a.values(), b.values()].iter().for_each(|values| assert_each_once(values, 20));
    assert_eq!((c.read(), pipeline.group().committed(&input)), (vec![], vec![10, 10]));
}

#[test]
fn a_missing_or_illegal_route_fails_only_its_record() {
    let (input, dead) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    let prefix = unique("routed");
    let [eu, us] = ["eu", "us"].map(|route| input.kafka().topic_named(format!("{prefix}.{route}"), 1));
    input.produce(["eu", "mars", "not legal", "nul\0", "us"].map(|route| Record::new(route).key(route)));
    let pipeline = scripted(&input, "route = '{key}'").dead_letters(&dead).with("retry.attempts = 2").bounded();

    pipeline.with(format!("[[sink]]\ntype = 'kafka'\ntopic = '{prefix}.{{route}}'")).run().succeeds();
    let distinct = |mut values: Vec<String>| {
        values.sort();
        values.dedup();
        values
    };
    assert_eq!([distinct(eu.values()), distinct(us.values())], [["eu"], ["us"]]);
    assert_eq!(distinct(dead.values()), ["mars", "not legal", "nul\0"]);
}

#[test]
fn a_sink_may_be_on_another_cluster() {
    let input = Kafka::shared().topic(2);
    input.fill(100);
    let other = Cluster::start(1);
    let mirror = other.kafka().missing_topic(input.name());
    let servers = other.kafka().servers();
    let sink = format!("type = 'kafka'\ntopic = '{{topic}}'\ncreate = true\nkafka.'bootstrap.servers' = '{servers}'");

    Pipeline::reading(&input).with(format!("[[sink]]\n{sink}")).bounded().run().succeeds();
    assert_each_once(&mirror.values(), 100);
    assert_eq!(input.ends(), [50, 50]);
}

#[test]
fn a_header_name_that_is_not_utf8_is_mended_for_json_and_kept_for_kafka() {
    let input = Kafka::shared().topic(1);
    input.produce_header_name(b"odd\xff\xfename");
    for pipeline in both_ways(|| Pipeline::reading(&input).with("[[sink]]\ntype = 'stdout'")) {
        let output = input.kafka().topic(1);
        let tuples = pipeline.writing(&output).run().succeeds().tuples();
        assert_eq!(tuples[0].headers, json!([["odd\u{fffd}\u{fffd}name", null]]));
        assert!(output.holds_bytes(b"odd\xff\xfename"));
    }
}
