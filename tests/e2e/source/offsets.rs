//! `spout offsets`.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use serde_json::{Value, json};
use spouthost_tests::{Kafka, NO_COMMIT, Proxy, Record, Spout, unique, wait_until};

/// Runs `spout offsets` on the shared broker, with arguments that hold no spaces.
fn offsets(arguments: &str) -> Spout {
    Spout::run(format!("offsets {arguments} -b {}", Kafka::shared().servers()).split(' '))
}

#[track_caller]
fn answer(arguments: &str) -> Value {
    serde_json::from_str(&offsets(&format!("{arguments} --json")).succeeds().stdout()).unwrap()
}

#[track_caller]
fn table(arguments: &str) -> Vec<String> {
    offsets(arguments)
        .succeeds()
        .stdout()
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect()
}

#[test]
fn prints_earliest_and_latest() {
    let topic = Kafka::shared().topic(2);
    topic.fill(7);
    topic.delete_records_before(1, 2);
    assert_eq!(answer(&format!("earliest -t {topic}")), json!({ topic.name(): { "0": 0, "1": 2 } }));
    assert_eq!(
        table(&format!("latest -t {topic}")),
        ["TOPIC PARTITION OFFSET", &format!("{topic} 0 4"), &format!("{topic} 1 3")]
    );
}

#[test]
fn finds_a_time() {
    let topic = Kafka::shared().topic_with(1, &[("retention.ms", "-1")]);
    topic.produce([1_700_000_000_000, 1_700_000_060_000].map(|millis| Record::new("a").timestamp(millis)));
    topic.produce(["now"]);
    for (time, offset) in
        [("2023-11-14", 0), ("2023-11-14T22:13:21Z", 1), ("1700000060000", 1), ("-2h", 2), ("2999-01-01", 3)]
    {
        assert_eq!(answer(&format!("at {time} -t {topic}")), json!({ topic.name(): { "0": offset } }), "{time}");
    }
    offsets(&format!("at 2999-01-01 -t {topic} --on-no-match error")).exits_with(1).logged("partition 0 has no record");
    offsets(&format!("at yesterday -t {topic}")).exits_with(2).logged("is not a position");
}

#[test]
fn a_pattern_matches_whole_names() {
    let prefix = unique("orders");
    let _topics = ["-1", "-2", "-1-dead"].map(|suffix| Kafka::shared().topic_named(format!("{prefix}{suffix}"), 1));
    assert_eq!(
        answer(&format!(r"latest --pattern {prefix}-\d --exclude .*2")),
        json!({ format!("{prefix}-1"): { "0": 0 } })
    );
    offsets(&format!("latest --pattern {prefix}")).exits_with(1).logged("no topic matches");
    offsets("latest --pattern (?!a).*").exits_with(2).logged("`exclude`");
}

#[test]
fn many_partitions_cost_one_request() {
    let topic = Kafka::shared().topic(100);
    let spout = offsets(&format!("latest -t {topic} -X debug=protocol"));
    assert_eq!(spout.succeeds().stdout().lines().count(), 101);
    assert_eq!(spout.log_lines("Sent ListOffsetsRequest").len(), 1);
    spout.never_logged("JoinGroup").never_logged("OffsetCommit");
}

#[test]
fn prints_a_groups_commits_and_lag() {
    let topic = Kafka::shared().topic(2);
    let group = Kafka::shared().group(unique("group"));
    let id = group.id();
    topic.fill(10);
    topic.delete_records_before(1, 1);
    offsets(&format!("lag -g {id}")).exits_with(1).logged("has no commits");

    group.commit(&topic, &[2]);
    assert_eq!(answer(&format!("committed -g {id} -t {topic}")), json!({ topic.name(): { "0": 2, "1": -2 } }));
    assert_eq!(answer(&format!("lag -g {id} -t {topic}")), json!({ topic.name(): { "0": 3, "1": 4 } }));
    let rows = ["TOPIC PARTITION COMMITTED END LAG", &format!("{topic} 0 2 5 3"), &format!("{topic} 1 - 5 4")];
    assert_eq!(table(&format!("lag -g {id}")), rows);
}

#[test]
fn reset_shows_its_plan_and_acts_only_when_told() {
    let topic = Kafka::shared().topic(2);
    let group = Kafka::shared().group(unique("group"));
    let reset = format!("reset -g {}", group.id());
    topic.fill(10);
    group.commit(&topic, &[1]);

    let rows = ["TOPIC PARTITION OLD NEW", &format!("{topic} 0 1 5"), &format!("{topic} 1 - 5")];
    assert_eq!(table(&format!("{reset} --to latest")), rows);
    for (partitions, cause) in [
        (json!({ "0": 2 }), format!("omits topic {topic} partition 1")),
        (json!({ "0": 2, "1": 2, "2": 2 }), format!("names topic {topic} partition 2")),
        (json!({ "0": 2, "1": 6 }), "which runs from 0 to 5".into()),
    ] {
        offsets(&format!("{reset} --execute --to {}", json!({ topic.name(): partitions }))).exits_with(2).logged(cause);
    }
    assert_eq!(group.committed(&topic), [1, NO_COMMIT]);

    let saved = answer(&format!("committed -g {}", group.id()));
    offsets(&format!("{reset} --to latest --execute")).succeeds();
    assert_eq!(group.committed(&topic), [5, 5]);
    offsets(&format!("{reset} --to {saved} --execute")).succeeds();
    assert_eq!(group.committed(&topic), [1, 0]);
}

#[test]
fn reset_refuses_a_group_that_is_running() {
    let topic = Kafka::shared().topic(1);
    topic.fill(3);
    for &protocol in Kafka::group_protocols() {
        let group = Kafka::shared().group(unique("group"));
        let mut config = Kafka::shared().client_config();
        config.set("group.id", group.id()).set("group.protocol", protocol).set("enable.auto.commit", "false");
        let member: BaseConsumer = config.create().unwrap();
        member.subscribe(&[topic.name()]).unwrap();
        wait_until("the member to join", || {
            member.poll(Duration::from_millis(50));
            member.assignment().unwrap().count() == 1
        });
        offsets(&format!("reset -g {} -t {topic} --to latest --execute", group.id()))
            .exits_with(1)
            .logged("is running");
        assert_eq!(group.committed(&topic), [NO_COMMIT]);
    }
}

#[test]
fn says_what_is_missing() {
    let missing = unique("missing");
    offsets(&format!("latest -t {missing}")).exits_with(1).logged(format!("topic {missing} does not exist"));
    offsets("latest").exits_with(2).logged("-t or --pattern");
    offsets("lag").exits_with(2).logged("-g");
    offsets("latest -t a/b").exits_with(2).logged("not a legal topic name");
    Spout::run(["offsets", "latest", "-t", "a"]).exits_with(2).logged("-b");

    let proxy = Proxy::to_kafka(&Kafka::shared());
    proxy.refuse();
    let unreachable = Spout::run(["offsets", "latest", "-t", "a", "-b", &proxy.servers()]);
    unreachable.exits_with(1).logged(format!("Kafka at {}", proxy.servers()));
    assert_eq!(unreachable.log().lines().count(), 1);
}
