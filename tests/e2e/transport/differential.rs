//! The same logs through both transports, and Spout's own through Java's consumer.

use spouthost_tests::{Kafka, Pipeline, Record, Topic, run_java, wait_until};

use super::CODECS;

const ROOMY: (&str, &str) = ("max.message.bytes", "20000000");

/// Topics of two partitions: a plain one, one with `LogAppendTime`, one that the broker compresses, and one to compact.
fn topics() -> [Topic; 4] {
    [&[][..], &[("message.timestamp.type", "LogAppendTime")], &[("compression.type", "snappy")], &[]]
        .map(|configs| Kafka::shared().topic_with(2, &[configs, &[ROOMY]].concat()))
}

/// Compacts `topic` until a key is left at most twice, and then stops, so that each reader finds the same log.
fn compact(topic: &Topic) {
    let written = topic.read().len();
    let configs = [("cleanup.policy", "compact"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0.01")];
    topic.configure(&[&configs[..], &[ROOMY]].concat());
    wait_until("compaction", || {
        topic.produce([0, 1].map(|partition| Record::new("later").key("roll").partition(partition)));
        topic.read().len() < written / 2 + 50
    });
    topic.configure(&[ROOMY]);
}

/// All that can be seen of a run over `input`: its tuples by offset, what it copied, and its commits.
fn seen_through(transport: &str, input: &Topic, start: &str) -> (Vec<String>, Vec<Record>, Vec<i64>) {
    let output = Kafka::shared().topic_with(2, &[ROOMY]);
    let sinks =
        format!("[[sink]]\ntype = 'stdout'\n[[sink]]\ntype = 'kafka'\ntopic = '{output}'\npartition = 'source'");
    let pipeline = Pipeline::reading(input).transport(transport).bounded().with(sinks).with(start);
    // Small fetches end in the middle of batches and of transactions.
    let pipeline = pipeline.property("max.partition.fetch.bytes", 20_000);
    let mut lines = Vec::from_iter(pipeline.run().succeeds().stdout().lines().map(String::from));
    lines.sort();
    (lines, output.read(), pipeline.group().committed(input))
}

/// Requires that both transports find in `input` what another consumer does, from its start and from within a batch.
fn assert_read_alike(input: &Topic) {
    for first in [0, 23] {
        let start = format!("source.start.offsets.'{input}' = {{ 0 = {first}, 1 = {first} }}");
        let unnumbered =
            |records: Vec<Record>| Vec::from_iter(records.into_iter().map(|it| Record { offset: 0, ..it }));
        let mut attempts = 0..3;
        // The cleaner may be at work on the topic for a moment after it was told to stop.
        let (expected, direct, trusted) = loop {
            let before = input.wait_for_transactions().read();
            let [direct, trusted] = ["direct", "librdkafka"].map(|transport| seen_through(transport, input, &start));
            if before == input.read() {
                break (before, direct, trusted);
            }
            attempts.next().expect("the log to stand still");
        };
        let expected = Vec::from_iter(expected.into_iter().filter(|record| record.offset >= first));
        assert!(expected.len() > 50 && !direct.0.iter().any(|line| line.contains("aborted")));
        assert_eq!((direct.0.len(), &direct.2), (expected.len(), &input.ends()));
        assert_eq!(direct.1, trusted.1);
        assert!(direct == trusted, "the tuples or the commits differ");
        assert_eq!(unnumbered(direct.1), unnumbered(expected));
    }
}

#[test]
fn both_transports_read_the_java_clients_logs_alike() {
    let topics = topics();
    let names = topics.each_ref().map(Topic::name);
    run_java("Logs.java", &[&["write", Kafka::shared().servers()][..], &names].concat());
    compact(&topics[3]);
    topics.iter().for_each(assert_read_alike);
}

/// Records with every kind of part, for two partitions.
fn assorted(word: &str, count: usize) -> Vec<Record> {
    let record = |n: usize| {
        let text = format!("{word} ").repeat(if n == 7 { 9000 } else { n % 30 });
        let record = if n.is_multiple_of(9) { Record::tombstone() } else { Record::new(text) };
        let record = record
            .key(format!("k{}", n * 7 % 300))
            .partition(n as i32 % 2)
            .timestamp(1_700_000_000_000 + (n * n % 997) as i64);
        if n.is_multiple_of(3) { record.header("twice", word).null_header("twice").header("", "") } else { record }
    };
    (0..count).map(record).collect()
}

#[test]
fn both_transports_read_librdkafkas_logs_alike() {
    let (kafka, topics) = (Kafka::shared(), topics());
    let [one, other] = [kafka.transaction(), kafka.transaction()];
    for codec in CODECS {
        let plain = kafka.producer(&[("compression.type", codec), ("message.max.bytes", "20000000")]);
        for topic in &topics {
            one.send(topic, assorted("aborted", 10));
            plain.send(topic, assorted(codec, 80)).send(topic, [Record::new(codec.repeat(700_000)).key(codec)]);
            other.send(topic, assorted("committed", 10));
            one.send(topic, assorted("aborted", 10));
        }
        other.commit();
        one.abort();
    }
    compact(&topics[3]);
    topics.iter().for_each(assert_read_alike);
}

#[test]
fn javas_consumer_reads_what_is_written_in_every_codec() {
    let input = Kafka::shared().topic_with(2, &[ROOMY]);
    let producer = Kafka::shared().producer(&[("message.max.bytes", "20000000")]);
    producer.send(&input, assorted("text", 3000)).send(&input, [Record::new("huge".repeat(1 << 20)), Record::new("")]);
    let outputs = CODECS.map(|codec| {
        let output = Kafka::shared().topic_with(2, &[ROOMY]);
        let sink = format!("[[sink]]\ntype = 'kafka'\ntopic = '{output}'\npartition = 'source'");
        let pipeline = Pipeline::reading(&input).transport("direct").bounded().with(sink);
        pipeline.property("compression.type", codec).run().succeeds();
        assert_eq!(output.holds_bytes("text ".repeat(28).as_bytes()), codec == "none", "{codec}");
        output
    });
    let names = outputs.each_ref().map(Topic::name);
    let printed = run_java("Logs.java", &[&["read", Kafka::shared().servers(), input.name()][..], &names].concat());
    let of = |topic: &Topic| Vec::from_iter(printed.lines().filter_map(|line| line.strip_prefix(topic.name())));
    assert_eq!(of(&input).len(), 3002);
    assert!(outputs.iter().all(|output| of(output) == of(&input)));
}

#[test]
fn every_partitioner_puts_a_key_where_librdkafkas_does() {
    let input = Kafka::shared().topic(1);
    input.produce((0..300).map(|n| Record::new("v").key(format!("{n}\u{e9}").repeat(n % 7 + 1))));
    for name in ["consistent", "consistent_random", "murmur2", "murmur2_random", "fnv1a", "fnv1a_random"] {
        let [direct, trusted] = ["direct", "librdkafka"].map(|transport| {
            let output = Kafka::shared().topic(7);
            let pipeline = Pipeline::reading(&input).writing(&output).transport(transport).bounded();
            pipeline.property("partitioner", name).run().succeeds();
            output.read()
        });
        assert_eq!((direct.len(), direct), (300, trusted), "{name}");
    }
}
