//! `spouthost::Spout`, as a Rust program uses it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use spouthost::batch::{Emitter, Record, Stream, Value};
use spouthost::config::{Position, Properties};
use spouthost::kafka::Consumer;
use spouthost::sandbox::{PluginSpec, WasmTransformer};
use spouthost::transform::{PatternProvider, TopicPattern, TransformError, Transformer};
use spouthost::{
    ConsumerFactory, DefaultConsumerFactory, EmittedTuple, Guarantee, Invalid, Next, Rebalance, RetryMode, Spout,
    SpoutBuilder, TopicPartition,
};
use spouthost_tests::{Group, Kafka, PATIENCE, Topic, holds_for, plugin, unique, wait_until, wait_until_eq};

use crate::support::A_WHILE;

fn properties(group: &Group) -> Properties {
    let pairs = [("bootstrap.servers", Kafka::shared().servers().to_owned()), ("group.id", group.id().to_owned())];
    Properties::from_pairs(pairs).unwrap().set("heartbeat.interval.ms", "300").unwrap().clone()
}

fn new_group() -> Group {
    Kafka::shared().group(unique("library"))
}

/// It commits only when it is told to, and retries at once.
fn reading(topic: &Topic, group: &Group) -> SpoutBuilder {
    Spout::builder(DefaultConsumerFactory::new(properties(group))).topics([topic.name()]).settings(|settings| {
        settings.commit.interval = Duration::from_secs(3600);
        settings.retry.backoff.first = Duration::from_millis(1);
        settings.retry.timeout = PATIENCE;
    })
}

fn filled(partitions: i32, records: u64) -> (Topic, Group) {
    let topic = Kafka::shared().topic(partitions);
    topic.fill(records);
    (topic, new_group())
}

#[track_caller]
fn take(spout: &Spout, count: usize) -> Vec<EmittedTuple> {
    let next = |_| match spout.next_tuple(PATIENCE).unwrap() {
        Next::Tuple(emitted) => emitted,
        other => panic!("expected a tuple, found {other:?}"),
    };
    (0..count).map(next).collect()
}

fn offsets(tuples: &[EmittedTuple]) -> Vec<i64> {
    tuples.iter().map(|emitted| emitted.tuple().record().offset).collect()
}

/// Takes and acks tuples one by one, as a window after a rewind needs, and returns their partitions and offsets.
fn ack_next(spout: &Spout, count: usize) -> Vec<(i32, i64)> {
    let one = |_| {
        let emitted = take(spout, 1).remove(0);
        spout.ack(emitted.id());
        (emitted.tuple().record().partition, emitted.tuple().record().offset)
    };
    (0..count).map(one).collect()
}

fn is_idle(spout: &Spout) -> bool {
    matches!(spout.next_tuple(Duration::ZERO).unwrap(), Next::Idle)
}

#[test]
fn the_commit_stops_at_the_first_record_that_is_not_acked() {
    let (topic, group) = filled(1, 5);
    let (spout, partition) = (reading(&topic, &group).build().unwrap(), TopicPartition::new(topic.name(), 0));
    let tuples = take(&spout, 5);
    assert_eq!(spout.position(&partition).unwrap(), 5);
    [4, 0, 1, 3].into_iter().for_each(|index| spout.ack(tuples[index].id()));

    assert_eq!(spout.commit_sync().unwrap()[&partition], 2);
    assert_eq!((spout.committed(&partition).unwrap(), group.committed(&topic)), (Some(2), vec![2]));
    spout.ack(tuples[2].id());
    spout.close().unwrap();
    assert_eq!(group.committed(&topic), [5]);
    assert!(matches!(spout.next_tuple(PATIENCE).unwrap(), Next::Ended));
}

#[test]
fn a_failure_rewinds_and_verdicts_from_before_it_change_nothing() {
    let (topic, group) = filled(1, 5);
    let spout = reading(&topic, &group).build().unwrap();
    let first = take(&spout, 5);
    [4, 0, 3].into_iter().for_each(|index| spout.ack(first[index].id()));
    spout.fail(first[1].id(), "no");

    let retry = take(&spout, 1);
    assert_eq!(offsets(&retry), [1]);
    assert_ne!(retry[0].id(), first[1].id());
    first.iter().for_each(|emitted| spout.ack(emitted.id()));
    spout.commit_sync().unwrap();
    assert_eq!(group.committed(&topic), [1]);
    assert!(is_idle(&spout), "the failed record goes alone");

    spout.ack(retry[0].id());
    assert_eq!(ack_next(&spout, 3), [(0, 2), (0, 3), (0, 4)]);
    spout.commit_sync().unwrap();
    assert_eq!(group.committed(&topic), [5]);
}

#[test]
fn silence_is_a_failure_and_record_mode_repeats_only_that_tuple() {
    let (topic, group) = filled(1, 3);
    let builder = reading(&topic, &group).end(Position::Latest).settings(|settings| {
        (settings.retry.mode, settings.retry.attempts) = (RetryMode::Record, None);
        settings.retry.timeout = Duration::from_secs(3);
    });
    let spout = builder.build().unwrap();
    let tuples = take(&spout, 3);
    spout.ack(tuples[0].id());
    spout.ack(tuples[2].id());

    assert_eq!(ack_next(&spout, 1), [(0, 1)]);
    assert!(matches!(spout.next_tuple(PATIENCE).unwrap(), Next::Ended));
    assert_eq!(group.committed(&topic), [3]);
}

#[test]
fn a_record_out_of_attempts_fails_the_run_or_is_dead_lettered() {
    let ((topic, group), dead) = (filled(1, 1), Kafka::shared().topic(1));
    let once = || reading(&topic, &group).end(Position::Latest).settings(|it| it.retry.attempts = Some(1));
    let spout = once().build().unwrap();
    spout.fail(take(&spout, 1)[0].id(), "out of stock");
    let error = spout.next_tuple(PATIENCE).unwrap_err().to_string();
    assert!(
        error.contains(&format!("topic {topic} partition 0 offset 0")) && error.contains("out of stock"),
        "{error}"
    );

    let spout = once().dead_letters(dead.name()).build().unwrap();
    spout.fail(take(&spout, 1)[0].id(), "out of stock");
    assert!(matches!(spout.next_tuple(PATIENCE).unwrap(), Next::Ended));
    assert_eq!(dead.read()[0].header_text("spout.error"), Some("out of stock"));
    assert_eq!(group.committed(&topic), [1]);
}

#[test]
fn at_most_once_commits_first_and_gives_no_id() {
    let (topic, group) = filled(1, 2000);
    let spout = reading(&topic, &group).guarantee(Guarantee::AtMostOnce).build().unwrap();
    assert_eq!(take(&spout, 1)[0].id(), None);
    let committed = group.committed(&topic)[0];
    assert!((1..1000).contains(&committed), "the commit covers only what there is room for, not {committed}");
    assert!(offsets(&take(&spout, 1999)).into_iter().eq(1..2000));
}

#[test]
fn seek_goes_to_any_position_and_lowers_the_commit() {
    let (topic, group) = (Kafka::shared().topic(1), new_group());
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    topic.produce((0..6).map(|n| spouthost_tests::Record::new("x").timestamp(now + n)));
    let (spout, partitions) = (reading(&topic, &group).build().unwrap(), [TopicPartition::new(topic.name(), 0)]);
    ack_next(&spout, 4);
    spout.commit_sync().unwrap();

    spout.seek(&partitions, &Position::Timestamp(now + 2)).unwrap();
    assert_eq!(spout.position(&partitions[0]).unwrap(), 2);
    spout.commit_sync().unwrap();
    assert_eq!(group.committed(&topic), [2]);
    assert_eq!(offsets(&take(&spout, 2)), [2, 3]);
    spout.seek(&partitions, &format!(r#"{{"{topic}":{{"0":5}}}}"#).parse().unwrap()).unwrap();
    assert_eq!(offsets(&take(&spout, 1)), [5]);
    spout.seek(&partitions, &Position::Earliest).unwrap();
    assert_eq!(offsets(&take(&spout, 1)), [0]);

    let beyond = spout.seek(&partitions, &format!(r#"{{"{topic}":{{"0":7}}}}"#).parse().unwrap());
    assert!(beyond.unwrap_err().to_string().contains("outside the log"));
}

#[test]
fn a_paused_partition_hands_out_nothing_and_loses_nothing() {
    let (topic, group) = filled(2, 2000);
    let (spout, zero) = (reading(&topic, &group).build().unwrap(), [TopicPartition::new(topic.name(), 0)]);
    wait_until("tuples of partition 0 wait", || {
        spout.control().status().unwrap().partitions.get(&zero[0]).is_some_and(|status| status.in_flight > 0)
    });
    spout.pause(&zero).unwrap();
    assert!(ack_next(&spout, 1000).into_iter().eq((0..1000).map(|offset| (1, offset))));
    holds_for(A_WHILE, "nothing comes", || is_idle(&spout));

    spout.resume(&zero).unwrap();
    assert!(ack_next(&spout, 1000).into_iter().eq((0..1000).map(|offset| (0, offset))));
    let foreign = spout.pause(&[TopicPartition::new(topic.name(), 9)]);
    assert!(foreign.unwrap_err().to_string().contains("partition 9 is not assigned"));
}

#[test]
fn the_listener_and_the_callback_hear_of_rebalances_and_commits() {
    let (topic, group) = filled(2, 4);
    let (changes, commits) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(Vec::new())));
    let (heard, committed) = (changes.clone(), commits.clone());
    let builder = reading(&topic, &group).on_rebalance(move |change| {
        heard.lock().unwrap().push(match change {
            Rebalance::Assigned(partitions) => ("assigned", partitions.len()),
            Rebalance::Revoked(partitions) => ("revoked", partitions.len()),
            _ => ("lost", 0),
        });
    });
    let builder = builder.on_commit(move |offsets, result| {
        committed.lock().unwrap().extend(offsets.values().map(|&offset| (offset, result.is_ok())));
    });
    let spout = builder.build().unwrap();
    ack_next(&spout, 4);
    spout.commit_async();
    wait_until_eq("the callback", || commits.lock().unwrap().clone(), [(2, true), (2, true)]);

    let second = reading(&topic, &group).build().unwrap();
    wait_until("the second member has a partition", || second.assignment().unwrap().len() == 1);
    assert_eq!(*changes.lock().unwrap(), [("assigned", 2), ("revoked", 1)]);
}

#[test]
fn a_caller_that_is_slow_hands_a_partition_over_with_no_duplicate() {
    let (topic, group) = filled(2, 4000);
    let first = reading(&topic, &group).build().unwrap();
    let mut seen = ack_next(&first, 10);
    let second = reading(&topic, &group).build().unwrap();
    wait_until("the second member has a partition", || second.assignment().unwrap().len() == 1);

    wait_until("every record has come", || {
        for spout in [&first, &second] {
            while let Next::Tuple(emitted) = spout.next_tuple(Duration::from_millis(20)).unwrap() {
                seen.push((emitted.tuple().record().partition, emitted.tuple().record().offset));
                spout.ack(emitted.id());
            }
        }
        seen.len() >= 4000
    });
    seen.sort();
    assert!(seen.into_iter().eq((0..2).flat_map(|partition| (0..2000).map(move |offset| (partition, offset)))));
}

struct Lengths;

impl Transformer for Lengths {
    fn transform(&mut self, record: Record<'_>, out: &mut Emitter<'_>) -> Result<(), TransformError> {
        out.emit("lengths", [Value::Integer(record.value.unwrap_or_default().len() as i64)]);
        Ok(())
    }

    fn fresh(&self) -> anyhow::Result<Box<dyn Transformer>> {
        Ok(Box::new(Self))
    }

    fn streams(&self) -> Arc<[Stream]> {
        [Stream::new("lengths", ["bytes"]).unwrap()].into()
    }
}

struct Exactly(String);

impl PatternProvider for Exactly {
    fn pattern(&mut self, topics: &[String]) -> anyhow::Result<TopicPattern> {
        assert!(topics.contains(&self.0));
        Ok(TopicPattern { include: self.0.clone(), exclude: None })
    }
}

/// Asks for auto commit, which it does not get.
struct Counting(Properties, Arc<AtomicUsize>);

impl ConsumerFactory for Counting {
    fn create(&self) -> anyhow::Result<Consumer> {
        self.1.fetch_add(1, Ordering::Relaxed);
        Consumer::new(self.0.clone().set("enable.auto.commit", "true")?.set("auto.commit.interval.ms", "10")?)
    }
}

#[test]
fn a_factory_a_provider_and_a_transformer_may_be_the_users_own_types() {
    let (topic, group, made) = (Kafka::shared().topic(1), new_group(), Arc::new(AtomicUsize::new(0)));
    topic.produce(["four"]);
    let builder = Spout::builder(Counting(properties(&group), made.clone()));
    let spout = builder.provider(Exactly(topic.name().into())).transformer(Lengths).build().unwrap();

    assert_eq!(spout.streams()[0].fields(), ["bytes"]);
    assert_eq!(take(&spout, 1)[0].tuple().values().collect::<Vec<_>>(), [Value::Integer(4)]);
    drop(spout);
    assert_eq!((made.load(Ordering::Relaxed), group.committed(&topic)), (1, vec![0]));
}

#[test]
fn tuples_come_as_a_tokio_stream_from_a_plugin_and_an_assignment() {
    let (topic, group) = filled(2, 600);
    let plugin = WasmTransformer::load(&PluginSpec::new(plugin("passthrough"))).unwrap();
    let builder = reading(&topic, &group).assign([TopicPartition::new(topic.name(), 1)]).transformer(plugin);
    let seen = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let spout = builder.end(Position::Latest).build().unwrap();
        let task = tokio::spawn(async move {
            let (mut tuples, mut seen) = (spout.tuples(), Vec::new());
            while let Some(emitted) = tuples.next().await.transpose().unwrap() {
                seen.push(emitted.tuple().record().offset);
                spout.ack(emitted.id());
            }
            seen
        });
        tokio::time::timeout(PATIENCE, task).await.unwrap().unwrap()
    });
    assert!(seen.into_iter().eq(0..300));
    assert_eq!(group.committed(&topic), [spouthost_tests::NO_COMMIT, 300]);
}

#[test]
fn a_builder_that_cannot_work_says_why() {
    let (topic, group) = filled(1, 0);
    let refusal = |builder: SpoutBuilder| {
        let error = builder.build().err().expect("it is refused");
        assert!(Invalid::is_cause_of(&error));
        error.to_string()
    };
    assert!(refusal(Spout::builder(DefaultConsumerFactory::new(properties(&group)))).contains("say what to read"));
    assert!(refusal(reading(&topic, &group).topics(["a\0b"])).contains("topic"));
    assert!(refusal(reading(&topic, &group).guarantee(Guarantee::ExactlyOnce)).contains("Kafka sinks"));
    assert!(refusal(reading(&topic, &group).settings(|it| it.commit.drain = Duration::MAX)).contains("a year"));
}
