//! What is said when Kafka does not take a record.

use spouthost_tests::{Kafka, Pipeline, Record};

use crate::support::*;

#[test]
fn a_refusal_names_the_record_the_topic_and_the_setting() {
    let large = Record::new([b'x'; 5000]).key("k");
    for (config, record, property, setting) in [
        (("cleanup.policy", "compact"), Record::new("hush"), None, "without a key"),
        (("message.timestamp.before.max.ms", "1000"), Record::new("hush").timestamp(1), None, "timestamp.before.max"),
        (("max.message.bytes", "2000"), large.clone(), None, "`max.message.bytes`"),
        (("cleanup.policy", "delete"), large, Some(2000), "`max.request.size`"),
    ] {
        let (input, output) = (Kafka::shared().topic(1), Kafka::shared().topic_with(1, &[config]));
        input.produce([record]);
        let pipeline = Pipeline::reading(&input).writing(&output).bounded();
        let pipeline = property.into_iter().fold(pipeline, |it, bytes| it.property("max.request.size", bytes));
        pipeline.run().exits_with(1).logged(place(&input, 0, 0)).logged(setting).never_logged("hush");
    }
}

#[test]
fn each_key_ends_on_its_last_record_after_a_refusal() {
    let input = Kafka::shared().topic(1);
    let output = input.kafka().topic_with(1, &[("message.timestamp.before.max.ms", "86400000")]);
    let record = |n: u64| Record::new(n.to_string()).key("k");
    input.produce((0..1000).map(|n| if n == 50 { record(n).timestamp(1) } else { record(n) }));
    let pipeline = Pipeline::reading(&input).writing(&output).with("retry.give_up = 'skip'").bounded();
    pipeline.property("batch.num.messages", 100).run().succeeds();
    let written = output.values();
    assert!(written.ends_with(&input.values()[51..]), "the last is {:?}", written.last());
    assert_eq!(std::collections::BTreeSet::from_iter(written).len(), 999);
}

#[test]
fn a_record_that_the_source_holds_only_compressed_gets_through_with_the_setting_that_is_named() {
    let (input, output) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    input.kafka().producer(&[("compression.type", "zstd")]).send(&input, [Record::new(vec![b'x'; 5_000_000])]);
    let pipeline = Pipeline::reading(&input).writing(&output).bounded();
    pipeline.run().exits_with(1).logged("`compression.type`");
    pipeline.property("compression.type", "zstd").run().succeeds();
    assert_eq!(output.ends(), [1]);
}
