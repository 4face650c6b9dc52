//! The library's `OffsetReader` and `GroupOffsets`.

use std::thread;
use std::time::Duration;

use spouthost::config::{OnNoMatch, Position, Properties};
use spouthost::kafka::{GroupOffsets, NoSuchTopic, OffsetReader, OutsideCommit, Patience};
use spouthost::{Invalid, Offsets, TopicPartition};
use spouthost_tests::{Kafka, NO_COMMIT, Proxy, Record, Topic, holds_for, unique};

fn properties(servers: &str) -> Properties {
    Properties::from_pairs([("bootstrap.servers", servers)]).unwrap()
}

fn reader_of(topic: &Topic) -> (OffsetReader, Vec<TopicPartition>) {
    let reader = OffsetReader::new(&properties(topic.kafka().servers())).unwrap();
    let partitions = reader.partitions(&[topic.name()]).unwrap();
    (reader, partitions)
}

#[track_caller]
fn numbers(offsets: anyhow::Result<Offsets>) -> Vec<i64> {
    offsets.unwrap().into_values().collect()
}

fn patience(attempts: u32) -> Patience {
    Patience { attempts, interval: Duration::from_millis(50), ..Patience::default() }
}

#[test]
fn resolves_every_kind_of_position() {
    let topic = Kafka::shared().topic_with(3, &[("retention.ms", "-1")]);
    topic.produce([1000, 2000, 3000].map(|millis| Record::new("a").partition(0).timestamp(millis)));
    topic.produce([Record::new("b").partition(1).timestamp(1500)]);
    topic.delete_records_before(0, 1);
    let (reader, partitions) = reader_of(&topic);
    let position = |text: &str| text.replace("TOPIC", topic.name()).parse::<Position>().unwrap();
    let start = |text: &str, on_no_match| reader.start(&position(text), &partitions, on_no_match);

    assert_eq!(numbers(start("earliest", OnNoMatch::Error)), [1, 0, 0]);
    assert_eq!(numbers(start("latest", OnNoMatch::Error)), [3, 1, 0]);
    assert_eq!(numbers(start(r#"{"TOPIC":{"0":-2,"1":-1,"2":7}}"#, OnNoMatch::Error)), [1, 1, 7]);
    assert_eq!(numbers(start("{ timestamps.TOPIC = { 0 = 2001, 1 = 1500, 2 = -1 } }", OnNoMatch::Error)), [2, 0, 0]);

    assert_eq!(numbers(start("{ timestamp = 2000 }", OnNoMatch::Latest)), [1, 1, 0]);
    assert_eq!(numbers(reader.end(&Position::Timestamp(2000), &partitions)), [1, 1, 0]);
    let no_match = start("{ timestamp = 2000 }", OnNoMatch::Error).unwrap_err().to_string();
    assert!(no_match.contains("partition 1 has no record at or after 1970-01-01T00:00:02Z"), "{no_match}");
}

#[test]
fn latest_follows_the_isolation_level() {
    let topic = Kafka::shared().topic(1);
    topic.fill(2);
    let transaction = Kafka::shared().transaction();
    transaction.send(&topic, ["open"]);
    let (reader, partitions) = reader_of(&topic);
    assert_eq!(numbers(reader.latest(&partitions)), [2]);

    let mut uncommitted = properties(topic.kafka().servers());
    uncommitted.set("isolation.level", "read_uncommitted").unwrap();
    assert_eq!(numbers(OffsetReader::new(&uncommitted).unwrap().latest(&partitions)), [3]);
    transaction.abort();
}

#[test]
fn latest_is_asked_again_while_it_is_below_a_known_offset() {
    let topic = Kafka::shared().topic(1);
    let (reader, partitions) = reader_of(&topic);
    let known = Offsets::from([(partitions[0].clone(), 5)]);

    let reader = reader.with_patience(patience(2));
    assert_eq!(numbers(reader.latest_since(&partitions, &known)), [0]);

    let reader = reader.with_patience(patience(1000));
    thread::scope(|scope| {
        let asking = scope.spawn(|| reader.latest_since(&partitions, &known));
        (0..5).for_each(|_| topic.produce(["a"]));
        assert_eq!(numbers(asking.join().unwrap()), [5]);
    });
}

#[test]
fn new_partitions_that_are_gone_are_left_out() {
    let topic = Kafka::shared().topic(1);
    let (reader, _) = reader_of(&topic);
    topic.grow_to(2);
    let new = [(topic.name(), 1), (topic.name(), 2), (&unique("gone"), 0)]
        .map(|(name, number)| TopicPartition::new(name, number));
    assert_eq!(reader.earliest_of_new(&new).unwrap(), [(new[0].clone(), 0)].into());
    assert!(Invalid::is_cause_of(&reader.earliest(&[TopicPartition::new("a\0b", 0)]).unwrap_err()));
}

#[test]
fn a_missing_topic_differs_from_a_failed_request_which_is_tried_again() {
    let topic = Kafka::shared().topic(2);
    let proxy = Proxy::to_kafka(topic.kafka());
    let reader = OffsetReader::new(&properties(&proxy.servers())).unwrap();
    let mut names: Vec<String> = (0..10).map(|_| unique("missing")).collect();
    assert_eq!(reader.partitions(&names[..1]).unwrap_err().downcast_ref(), Some(&NoSuchTopic(names[0].clone())));
    names.push(topic.name().into());
    assert_eq!(reader.topics_named(&names).unwrap().into_keys().collect::<Vec<_>>(), [topic.name()]);

    proxy.refuse();
    let timeout = Duration::from_millis(500);
    let hasty = reader.with_patience(Patience { timeout, ..patience(1) });
    let error = hasty.partitions(&[topic.name()]).unwrap_err();
    assert!(!error.is::<NoSuchTopic>() && format!("{error:#}").contains(&proxy.servers()), "{error:#}");

    let patient = hasty.with_patience(Patience { timeout, ..patience(200) });
    thread::scope(|scope| {
        let asking = scope.spawn(|| patient.partitions(&[topic.name()]));
        holds_for(3 * timeout, "the reader keeps asking", || !asking.is_finished());
        proxy.heal();
        assert_eq!(asking.join().unwrap().unwrap().len(), 2);
    });
}

#[test]
fn a_group_is_read_and_written_from_outside() {
    let topic = Kafka::shared().topic(2);
    let group = Kafka::shared().group(unique("group"));
    let (reader, partitions) = reader_of(&topic);
    let mut member = properties(topic.kafka().servers());
    member.set("group.protocol", Kafka::newest_group_protocol()).unwrap().set("group.instance.id", "one").unwrap();
    let offsets = GroupOffsets::new(&member, group.id()).unwrap();
    assert_eq!(offsets.committed(&partitions).unwrap(), Offsets::new());

    let second = Offsets::from([(partitions[1].clone(), 0)]);
    assert_eq!(offsets.commit(&second).unwrap(), OutsideCommit::Stored);
    assert_eq!(group.committed(&topic), [NO_COMMIT, 0]);
    assert_eq!(offsets.committed(&partitions).unwrap(), second);

    let topics = reader.topics().unwrap();
    assert!(topics.contains_key(topic.name()) && !topics.contains_key("__consumer_offsets"));
}
