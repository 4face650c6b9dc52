//! Where a run starts and ends.

use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use spouthost_tests::{Kafka, NO_COMMIT, Pipeline, Record, Spout, Topic, holds_for, numbers, unique, wait_until};

use crate::support::*;

/// 2024-03-01T00:00:00Z.
const MARCH: i64 = 1_709_251_200_000;
const HOUR: i64 = 3_600_000;

/// The numbers 0 to 9 on two partitions, evens and odds. N was written N - 4 hours after [`MARCH`].
fn hourly() -> Topic {
    let topic = Kafka::shared().topic(2);
    topic
        .produce((0..10).map(|n| Record::new(n.to_string()).partition(n as i32 % 2).timestamp(MARCH + (n - 4) * HOUR)));
    topic
}

/// What a bounded run with these `[source]` keys prints.
#[track_caller]
fn read(topic: &Topic, keys: &str) -> Vec<u64> {
    numbers(Pipeline::reading(topic).bounded().with(format!("[source]\n{keys}")).run().succeeds().values())
}

#[test]
fn a_time_may_be_written_in_any_of_its_forms() {
    let topic = hourly();
    for time in [
        "'2024-03-01T00:00:00Z'",
        "'2024-03-01T02:00:00+02:00'",
        "'2024-03-01 00:00:00'",
        "'2024-03-01'",
        "2024-03-01T00:00:00Z",
        &format!("{{ timestamp = {MARCH} }}"),
    ] {
        assert_eq!(read(&topic, &format!("start = {time}")), [4, 5, 6, 7, 8, 9], "start = {time}");
    }
    assert_eq!(read(&topic, "end = '2024-03-01'"), [0, 1, 2, 3]);
}

#[test]
fn a_time_may_be_relative_to_now() {
    let topic = Kafka::shared().topic(1);
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64;
    topic.produce([5, 3, 1].map(|hours| Record::new(hours.to_string()).timestamp(now - hours * HOUR)));
    assert_eq!(read(&topic, "start = '-4h'\nend = '-2h'"), [3]);
}

#[test]
fn offsets_and_times_may_be_given_for_each_partition() {
    let topic = hourly();
    assert_eq!(read(&topic, &format!("start = {{ offsets = {{ {topic} = {{ 0 = 3, 1 = -1 }} }} }}")), [6, 8]);
    assert_eq!(read(&topic, &format!(r#"start = '{{"{topic}":{{"0":-2,"1":4}}}}'"#)), [0, 2, 4, 6, 8, 9]);
    assert_eq!(read(&topic, &format!(r#"end = '{{"{topic}":{{"0":1,"1":-1}}}}'"#)), [0, 1, 3, 5, 7, 9]);
    let times = format!("{{ timestamps = {{ {topic} = {{ 0 = {MARCH}, 1 = {} }} }} }}", MARCH + 4 * HOUR);
    assert_eq!(read(&topic, &format!("start = {times}")), [4, 6, 8, 9]);
    assert_eq!(read(&topic, &format!("end = {times}")), [0, 1, 2, 3, 5, 7]);
}

#[test]
fn a_table_that_omits_or_invents_a_partition_is_refused() {
    let topic = hourly();
    for key in ["start", "end"] {
        for (table, culprit) in [("0 = 1", 1), ("0 = 1, 1 = 1, 7 = 1", 7)] {
            let position = format!("source.{key} = {{ offsets = {{ {topic} = {{ {table} }} }} }}");
            let pipeline = Pipeline::reading(&topic).with(position);
            pipeline.run().exits_with(2).logged(format!("topic {topic} partition {culprit}"));
            assert_eq!(pipeline.group().committed(&topic), [NO_COMMIT; 2]);
        }
    }
}

#[test]
fn a_start_time_past_the_last_record_is_an_error_unless_told_otherwise() {
    let topic = hourly();
    let pipeline = Pipeline::reading(&topic).with("source.start = '2025-01-01'");
    assert!(!pipeline.run().logged("on_no_match").wait().success());

    let pipeline = pipeline.with("source.on_no_match = 'latest'");
    let _spout = pipeline.start();
    pipeline.group().wait_for_commits(&topic, &[5, 5]);

    assert_eq!(read(&topic, "start = '2024-03-01T05:00:00Z'"), [9], "with an end, `latest` is the default");
    assert_eq!(read(&topic, "end = '2025-01-01'").len(), 10, "an end with no match is the log's end");
}

#[test]
fn the_start_is_committed_before_joining_so_that_a_crash_skips_nothing() {
    let topic = Kafka::shared().topic(2);
    topic.fill(10);
    let pipeline = Pipeline::reading(&topic).with("source.start = 'latest'\ncommit.interval = '1h'").quick_rebalances();
    let first = pipeline.start();
    first.wait_for_log("assigned");
    first.kill();
    assert_eq!(pipeline.group().committed(&topic), [5, 5]);

    topic.fill_with(10..14);
    assert_eq!(numbers(pipeline.bounded().run().succeeds().values()), [10, 11, 12, 13]);
}

#[test]
fn a_commit_beats_the_start_and_a_partition_without_one_begins_at_its_beginning() {
    let topic = hourly();
    let pipeline = Pipeline::reading(&topic).with("source.start = 'latest'").bounded();
    pipeline.group().commit(&topic, &[4, NO_COMMIT]);
    assert_eq!(numbers(pipeline.run().succeeds().values()), [1, 3, 5, 7, 8, 9]);
}

#[test]
fn the_commit_stops_at_the_end_although_more_was_fetched() {
    let topic = hourly();
    let pipeline = Pipeline::reading(&topic).with(format!(r#"source.end = '{{"{topic}":{{"0":2,"1":3}}}}'"#));
    assert_eq!(numbers(pipeline.run().succeeds().values()), [0, 1, 2, 3, 5]);
    assert_eq!(pipeline.group().committed(&topic), [2, 3]);
    assert_eq!(pipeline.run().succeeds().stdout(), "", "a finished run has nothing left to do");
}

#[test]
fn a_bounded_run_ends_on_empty_partitions_and_transaction_markers() {
    let topic = Kafka::shared().topic(4);
    let on = |partition| [Record::new("x").partition(partition)];
    topic.produce(on(1));
    topic.delete_records_before(1, 1);
    topic.kafka().transaction().send(&topic, on(2)).commit().send(&topic, on(3)).abort();
    wait_until("the markers", || topic.stable_ends() == [0, 1, 2, 2]);

    let pipeline = Pipeline::reading(&topic).bounded();
    assert_eq!(pipeline.run().succeeds().values(), ["x"]);
    assert_eq!(pipeline.group().committed(&topic), [0, 1, 2, 2]);
}

#[test]
fn a_bounded_run_does_not_wait_for_an_open_transaction() {
    let topic = Kafka::shared().topic(1);
    topic.produce(["before"]);
    let transaction = topic.kafka().transaction();
    transaction.send(&topic, ["open"]);

    let pipeline = Pipeline::reading(&topic).bounded();
    assert_eq!(pipeline.run().succeeds().values(), ["before"]);
    assert_eq!(pipeline.group().committed(&topic), [1]);
    transaction.abort();
}

#[test]
fn a_bounded_run_ends_when_the_records_before_its_end_were_compacted_away() {
    let topic = Kafka::shared().topic_with(1, COMPACTED);
    topic.produce([Record::new("kept").key("a"), Record::new("old").key("b"), Record::new("older").key("b")]);
    compact_away(&topic, "b", 2);

    let pipeline = Pipeline::reading(&topic).with(format!(r#"source.end = '{{"{topic}":{{"0":3}}}}'"#));
    assert_eq!(pipeline.run().succeeds().values(), ["kept"]);
    assert_eq!(pipeline.group().committed(&topic), [3]);
}

#[test]
fn members_of_a_bounded_run_end_when_the_whole_group_has() {
    let topic = Kafka::shared().topic(1);
    topic.fill(5000);
    let pipeline = Pipeline::reading(&topic).bounded().quick_rebalances();
    let busy = pipeline.start_blocked();
    busy.wait_for_log("assigned");

    let idle = pipeline.start();
    idle.wait_until("both to be members", || pipeline.group().members().len() == 2);
    holds_for(A_WHILE, "the idle member stands by", || idle.is_running());
    busy.unblock();
    assert_each_once(&printed([busy.succeeds(), idle.succeeds()]), 5000);
}

#[test]
fn a_replay_leaves_the_live_group_alone() {
    let topic = hourly();
    let pipeline = Pipeline::reading(&topic);
    let live = pipeline.start();
    pipeline.group().wait_for_commits(&topic, &[5, 5]);
    let members = pipeline.group().members();

    let replay = |range: &[&str]| numbers(Spout::spawn(pipeline.command().args(range)).succeeds().values());
    assert_eq!(replay(&["--from", "2024-03-01", "--to", "2024-03-01T03:00:00Z"]), [4, 5, 6]);
    assert_eq!(replay(&["--from", &format!(r#"{{"{topic}":{{"0":4,"1":3}}}}"#)]), [7, 8, 9]);
    assert_eq!(replay(&["--from", "-1h"]), [0; 0]);

    assert_eq!((pipeline.group().committed(&topic), pipeline.group().members()), (vec![5, 5], members));
    assert_each_once(&live.never_logged("revoked").stop().values(), 10);
}

#[test]
fn a_bounded_run_shows_progress_on_a_terminal_and_only_there() {
    const UNDER_A_TERMINAL: &str = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
    let topic = Kafka::shared().topic(1);
    topic.fill(900);
    let pipeline = Pipeline::reading(&topic).bounded().with("source.rate = 300\n[[sink]]\ntype = 'drop'");

    let mut python = Command::new("python3");
    python.args(["-c", UNDER_A_TERMINAL]).arg(Spout::binary()).arg("run").arg(pipeline.path()).env("TERM", "xterm");
    let screen = Spout::spawn(python.stdin(std::process::Stdio::null())).succeeds().stdout();
    assert!(["/900", "/s", "left"].iter().all(|part| screen.contains(part)), "{screen:?}");

    let piped = pipeline.property("group.id", unique("group")).with("source.rate = 1000").run();
    piped.succeeds().never_logged("\x1b").never_logged("\r");
}
