//! A redrive need not put an old row over a newer one.

use spouthost_tests::*;

use crate::support::dead_letters::start;
use crate::support::http::{OK, switch};

const WARNING: &str = "may replace a newer record of its key";

/// Runs the records into the dead-letter topic if they are negative, and returns a pipeline that would take them all.
fn with_letters(topic: &Topic, dead: &Topic, more: &str) -> Pipeline {
    let pipeline = Pipeline::reading(topic).dead_letters(dead).with(more).bounded();
    let text = std::fs::read_to_string(pipeline.path()).unwrap();
    std::fs::write(pipeline.path(), format!("{text}\n[[transform]]\njq = 'if .n < 0 then error else . end'")).unwrap();
    pipeline.run().succeeds();
    pipeline.with("")
}

fn row(key: &str, n: i32) -> Record {
    Record::new(format!(r#"{{"n":{n}}}"#)).key(key).partition(0)
}

#[test]
fn letters_whose_key_has_a_later_record_are_passed_over_and_counted() {
    for payload in [true, false] {
        let database = Database::with("CREATE TABLE t (id text PRIMARY KEY, n int)");
        let (topic, dead) = (Kafka::shared().topic(2), Kafka::shared().topic(2));
        topic.produce([
            row("updated", -1),
            row("deleted", -1),
            row("twice", -1),
            row("last", 1),
            row("moved", -1).timestamp(2000),
            row("stayed", -1).timestamp(2000),
            row("updated", 2),
            Record::tombstone().key("deleted").partition(0),
            row("twice", -2),
            row("last", -2),
            row("moved", 2).timestamp(3000).partition(1),
            row("stayed", 1).timestamp(1000).partition(1),
            Record::new(r#"{"id":"keyless","n":-1}"#).partition(0),
            Record::new(r#"{"id":"other","n":1}"#).partition(0),
        ]);
        let sink = database.sink("table = 't'\nkey = ['id']");
        let pipeline = with_letters(&topic, &dead, &format!("dead_letter.payload = {payload}\n{sink}"));

        let redrive = start("redrive", &pipeline, &["--skip-superseded"]);
        redrive.succeeds().logged("passed over 4 dead letters whose key has a later record").never_logged(WARNING);
        let rows = ["keyless|-1", "last|-2", "moved|2", "other|1", "stayed|-1", "twice|-2", "updated|2"];
        assert_eq!(database.sql("SELECT * FROM t ORDER BY id"), rows);
        start("redrive", &pipeline, &[]).succeeds().logged("the postgres sink upserts").logged(WARNING);
        assert_eq!(database.sql("SELECT * FROM t ORDER BY id"), rows, "letters that were passed over are done with");
    }
}

#[test]
fn a_record_that_comes_during_the_redrive_supersedes_a_letter_too() {
    let (open, is_open) = switch();
    let endpoint = Endpoint::start(move |_| if is_open() { OK } else { Answer::NotYet });
    let (topic, dead) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    topic.produce([row("first", -1), row("second", -2)]);
    let pipeline = with_letters(&topic, &dead, &format!("source.max_in_flight.records = 1\n{}", endpoint.sink("")));
    let redrive = start("redrive", &pipeline, &["--skip-superseded"]);
    wait_until("the first letter", || !endpoint.requests().is_empty());
    topic.produce([row("second", 3)]);
    holds_for(crate::support::A_WHILE, "the second letter waits", || endpoint.requests().len() == 1);
    open();
    redrive.succeeds().logged("passed over 1 dead letter ");
    assert_eq!(endpoint.requests().len(), 1);
}

#[test]
fn without_the_flag_only_a_compacted_topic_draws_a_warning() {
    for (policy, template) in [("compact", false), ("compact", true), ("delete", false)] {
        let (topic, dead) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
        let output = Kafka::shared().missing_topic(format!("{topic}.default"));
        output.create_with(1, &[("cleanup.policy", policy)]);
        topic.produce([row("k", -1), row("k", 2)]);
        let name = if template { format!("{topic}.{{stream}}") } else { output.to_string() };
        let pipeline = with_letters(&topic, &dead, &format!("[[sink]]\ntype = 'kafka'\ntopic = '{name}'"));
        let log = start("redrive", &pipeline, &[]).succeeds().log();
        assert_eq!(log.contains(&format!("topic {output} is compacted, so a letter {WARNING}")), policy == "compact");
        assert_eq!(output.read().len(), 2);
    }
}
