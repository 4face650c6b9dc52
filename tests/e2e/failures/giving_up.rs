//! Dead letters, as `spout run` writes them.

mod forms;

use sha2::{Digest, Sha256};
use spouthost_tests::{Kafka, Record, holds_for, plugin, unique};

use crate::support::*;

#[test]
fn a_dead_letter_is_the_source_record_and_says_where_and_why() {
    let (input, dead) = (Kafka::shared().topic(2), Kafka::shared().topic(1));
    let poison = Record::new(b"\xff !retry").key(b"\0k").partition(1).header("trace", "abc").null_header("trace");
    input.produce([Record::new("a").partition(1), poison.clone(), Record::new("c").partition(1)]);
    let pipeline = scripted(&input, "").dead_letters(&dead).with("retry.attempts = 3").bounded();

    pipeline.run().succeeds();
    assert_eq!(pipeline.group().committed(&input), [0, 3]);
    let [letter] = &dead.read()[..] else { panic!("not one dead letter: {:?}", dead.read()) };
    assert_eq!((&letter.key, &letter.value, &letter.headers[..2]), (&poison.key, &poison.value, &poison.headers[..]));
    let sha256 = format!("{:x}", Sha256::digest(std::fs::read(plugin("scripted")).unwrap()));
    for (name, value) in [
        ("spout.topic", input.name()),
        ("spout.partition", "1"),
        ("spout.offset", "1"),
        ("spout.pipeline", pipeline.name()),
        ("spout.stage", "scripted"),
        ("spout.plugin", &sha256),
        ("spout.attempts", "3"),
        ("spout.format", "1"),
    ] {
        assert_eq!(letter.header_text(name), Some(value), "{name}");
    }
    assert!(letter.header_text("spout.error").is_some_and(|error| error.contains("marked retry")));
    assert_eq!(letter.header_text("spout.payload"), None);
}

#[test]
fn a_sensitive_payload_is_in_neither_the_dead_letter_nor_the_log() {
    let (input, dead) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    input.produce([Record::new("hush !invalid").key("hush")]);
    let pipeline = scripted(&input, "").dead_letters(&dead).with("dead_letter.payload = false").bounded();

    pipeline.run().succeeds().never_logged("hush");
    let letter = &dead.read()[0];
    assert_eq!((&letter.key, &letter.value), (&None, &None));
    assert_eq!(letter.header_text("spout.payload"), Some("omitted"));
    assert_eq!(letter.header_text("spout.offset"), Some("0"));
}

#[test]
fn a_record_is_not_settled_until_its_dead_letter_is_confirmed() {
    let input = Kafka::shared().topic(1);
    input.produce(["a", "!invalid", "c"]);
    let dead = input.kafka().missing_topic(unique("late"));
    let pipeline = scripted(&input, "").dead_letters(&dead).with(QUICK_COMMITS).bounded();

    let spout = pipeline.start();
    pipeline.group().wait_for_commits(&input, &[1]);
    holds_for(A_WHILE, "the commit waits", || pipeline.group().committed(&input) == [1]);
    dead.create(1);
    spout.succeeds();
    assert_eq!((pipeline.group().committed(&input), dead.values()), (vec![3], vec!["!invalid".into()]));
}

#[test]
fn an_output_too_large_for_the_broker_becomes_a_dead_letter() {
    // The first is refused by the topic, and the second by the client.
    for size in [20_000, 3_000_000] {
        let (input, dead) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
        let output = input.kafka().topic_with(1, &[("max.message.bytes", "10000")]);
        let large = format!("!inflate:{size}");
        input.produce(["a", &large, "c"]);

        scripted(&input, "").writing(&output).dead_letters(&dead).bounded().run().succeeds();
        assert_eq!(dead.values(), [large]);
        let mut delivered = output.values();
        delivered.sort();
        delivered.dedup();
        assert_eq!(delivered, ["a", "c"]);
    }
}

#[test]
fn a_dead_letter_too_large_for_the_broker_keeps_the_coordinates() {
    let input = Kafka::shared().topic(1);
    let dead = input.kafka().topic_with(1, &[("max.message.bytes", "2000")]);
    input.produce([format!("!invalid {}", "x".repeat(5000)), "!invalid".into()]);

    scripted(&input, "").dead_letters(&dead).bounded().run().succeeds();
    let mut letters = dead.read();
    letters.sort_by_key(|letter| letter.header_text("spout.offset").map(String::from));
    let [large, small] = &letters[..] else { panic!("not two dead letters: {letters:?}") };
    assert_eq!((&large.value, large.header_text("spout.payload")), (&None, Some("omitted")));
    assert_eq!(large.header_text("spout.topic"), Some(input.name()));
    assert_eq!((small.text(), small.header_text("spout.payload")), ("!invalid", None));
}

#[test]
fn a_record_above_the_clients_usual_limit_keeps_its_payload_where_the_topic_allows() {
    let roomy = [("max.message.bytes", "5000000")];
    let (input, dead) = (Kafka::shared().topic_with(1, &roomy), Kafka::shared().topic_with(1, &roomy));
    let value = format!("!invalid {}", "x".repeat(2_000_000));
    input.produce([value.as_str()]);

    scripted(&input, "").dead_letters(&dead).bounded().run().succeeds();
    assert_eq!(dead.read()[0].value.as_ref().map(Vec::len), Some(value.len()));
}
