//! `spout dead-letters list` and `redrive`.

use serde_json::json;
use spouthost_tests::{Answer, Endpoint, Kafka, Pipeline, Record, Topic, plugin, unique};

use crate::support::dead_letters::{list_json, start};
use crate::support::http::{OK, offsets, posting, switch};

const TIME: i64 = 1_700_000_000_000;

/// The same pipeline, group and topics, with other settings for its plugin.
fn with_plugin(name: &str, (topic, dead): &(Topic, Topic), settings: &str) -> Pipeline {
    let pipeline = Pipeline::reading(topic).with(format!("name = '{name}'\nretry.attempts = 1")).dead_letters(dead);
    pipeline.transform(plugin("scripted"), &format!("settings = {{ {settings} }}")).bounded()
}

/// Two partitions of records, of which the scripted plugin refuses those with a `!`.
fn marked_topics() -> (Topic, Topic) {
    let lasting = |partitions| Kafka::shared().topic_with(partitions, &[("retention.ms", "-1")]);
    let topic = lasting(2);
    topic.produce([
        Record::new("good"),
        Record::new("a !invalid").key(b"\xff").timestamp(TIME).header("trace", "abc").null_header("none"),
        Record::new("b !retry"),
        Record::new("c !invalid").partition(1),
    ]);
    (topic, lasting(1))
}

#[test]
fn list_groups_by_error_or_shows_each_in_full() {
    let (name, topics) = (unique("orders"), marked_topics());
    let pipeline = with_plugin(&name, &topics, "");
    assert!(start("list", &pipeline, &[]).succeeds().stdout().contains("No dead letters"));
    pipeline.run().succeeds();
    with_plugin(&unique("another"), &topics, "").run().succeeds();
    topics.1.produce(["not a dead letter"]);

    let listing = start("list", &pipeline, &[]);
    let text =
        listing.succeeds().logged("3 dead letters of other pipelines").logged("offset 6 is not a dead letter").stdout();
    let headings: Vec<_> = text.lines().filter(|line| line.contains("marked")).collect();
    assert_eq!(headings, ["2 records, at scripted: marked invalid", "1 record, at scripted: marked retry"], "{text}");

    let letters = list_json(&pipeline);
    assert_eq!(letters.len(), 3);
    let letter = letters.iter().find(|letter| letter["value"] == "a !invalid").unwrap();
    let expected = json!({
        "topic": topics.0.name(), "partition": 0, "offset": 1, "timestamp": TIME,
        "key": { "base64": "/w==" }, "value": "a !invalid", "headers": [["trace", "abc"], ["none", null]],
        "pipeline": name, "stage": "scripted", "plugin": letter["plugin"], "attempts": 1, "error": "marked invalid",
        "payload": true, "redriven": false,
    });
    assert!(*letter == expected && letter["plugin"].as_str().unwrap().len() == 64, "{letter}");
}

#[test]
fn redrive_runs_each_record_once_through_todays_plugin() {
    for payload in [true, false] {
        let (name, topics) = (unique("orders"), marked_topics());
        let with = |settings| with_plugin(&name, &topics, settings).with(format!("dead_letter.payload = {payload}"));
        with("").run().succeeds();
        with_plugin(&unique("another"), &topics, "").run().succeeds();

        let mended = with("markers = false");
        let mut tuples = start("redrive", &mended, &[]).succeeds().tuples();
        tuples.sort_by_key(|tuple| (tuple.partition, tuple.offset));
        let seen: Vec<_> = tuples.iter().map(|each| (&*each.topic, each.partition, each.offset, each.text())).collect();
        let source = topics.0.name();
        assert_eq!(seen, [(source, 0, 1, "a !invalid"), (source, 0, 2, "b !retry"), (source, 1, 0, "c !invalid")]);
        assert_eq!(tuples[0].headers, json!([["trace", "abc"], ["none", null]]));
        assert_eq!(tuples[0].timestamp, Some(TIME));

        assert_eq!(Kafka::shared().group(format!("{name}.redrive")).committed(&topics.1), [6]);
        assert_eq!(start("redrive", &mended, &[]).succeeds().stdout(), "");
        assert!(list_json(&mended).iter().all(|letter| letter["redriven"] == true && letter["payload"] == payload));
    }
}

#[test]
fn a_record_that_fails_again_waits_for_the_next_redrive() {
    let (name, topics) = (unique("orders"), marked_topics());
    let pipeline = with_plugin(&name, &topics, "");
    pipeline.run().succeeds();
    assert_eq!(start("redrive", &pipeline, &[]).exits_with(1).logged("3 records failed again").stdout(), "");
    let listing = start("list", &pipeline, &[]).succeeds().stdout();
    assert!(listing.contains("2 records, at scripted") && listing.contains("3 in all, 3 not yet"), "{listing}");
    let letters = topics.1.read();
    assert_eq!(letters.len(), 6);
    for again in &letters[3..] {
        assert!(letters[..3].iter().any(|first| (&first.value, &first.headers) == (&again.value, &again.headers)));
    }
    assert_eq!(start("redrive", &with_plugin(&name, &topics, "markers = false"), &[]).succeeds().tuples().len(), 3);
}

#[test]
fn a_record_is_listed_under_its_last_error() {
    let (name, topics) = (unique("orders"), marked_topics());
    with_plugin(&name, &topics, "").run().succeeds();
    let pipeline = with_plugin(&name, &topics, "each = '!retry'").with("retry.give_up = 'skip'");
    start("redrive", &pipeline, &[]).exits_with(1);
    let listing = start("list", &pipeline, &[]).succeeds().stdout();
    assert!(listing.starts_with("3 records, at scripted: marked retry") && !listing.contains("invalid"), "{listing}");
}

#[test]
fn a_record_that_leaves_the_source_during_its_redrive_gets_a_letter_of_its_own() {
    let (release, is_released) = switch();
    let endpoint =
        Endpoint::start(move |request| Answer::Status(if request.attempt == 1 || is_released() { 400 } else { 503 }));
    let (topic, pipeline) = posting(1, &endpoint, "");
    let dead = Kafka::shared().topic(1);
    let pipeline = pipeline.dead_letters(&dead).with("dead_letter.payload = false").bounded();
    pipeline.run().succeeds();

    let redrive = start("redrive", &pipeline, &[]);
    redrive.wait_for_log("503");
    topic.delete();
    release();
    redrive.exits_with(1);
    let letters = list_json(&pipeline);
    assert!(letters.len() == 2 && letters.iter().all(|letter| letter["topic"] == topic.name()), "{letters:?}");
}

#[test]
fn a_letter_without_its_payload_does_not_run_another_record_at_its_offset() {
    let (name, topics) = (unique("orders"), marked_topics());
    let with = |settings| with_plugin(&name, &topics, settings).with("dead_letter.payload = false");
    with("").run().succeeds();
    topics.0.recreate(2);
    topics.0.fill(10);
    let mended = with("markers = false");
    assert_eq!(start("redrive", &mended, &[]).exits_with(1).logged("3 records had left").stdout(), "");
}

#[test]
fn an_endpoints_reason_goes_only_where_the_payload_does() {
    for payload in [true, false] {
        let endpoint = Endpoint::start(|_| Answer::WithBody(400, "no such card: hush".into()));
        let (_topic, pipeline) = posting(1, &endpoint, "");
        let dead = Kafka::shared().topic(1);
        let pipeline = pipeline.dead_letters(&dead).with(format!("dead_letter.payload = {payload}")).bounded();
        pipeline.run().succeeds().never_logged("hush");
        assert_eq!(dead.holds_bytes(b"hush"), payload);
        assert_eq!(list_json(&pipeline)[0]["explanation"].as_str().is_some_and(|it| it.contains("hush")), payload);
        assert!(!start("list", &pipeline, &[]).succeeds().stdout().contains("hush"));
    }
}

#[test]
fn an_interrupted_redrive_resumes_with_the_same_idempotency_keys() {
    let ((mend, is_mended), (release, is_released)) = (switch(), switch());
    let endpoint = Endpoint::start(move |request| match request.offset() {
        _ if !is_mended() => Answer::Status(400),
        4.. if !is_released() => Answer::Status(503),
        _ => OK,
    });
    let (_topic, pipeline) = posting(10, &endpoint, "order = 'partition'");
    let dead = Kafka::shared().topic(1);
    let pipeline = pipeline.dead_letters(&dead).with("commit.drain = '1s'").bounded();
    pipeline.run().succeeds();

    mend();
    let redrive = start("redrive", &pipeline, &[]);
    Kafka::shared().group(format!("{}.redrive", pipeline.name())).wait_for_commits(&dead, &[4]);
    redrive.stop();
    release();
    start("redrive", &pipeline, &[]).succeeds();
    assert_eq!(offsets(endpoint.accepted()), Vec::from_iter(0..10));
    assert!(endpoint.accepted().iter().all(|request| request.attempt > 1));
}

#[test]
fn a_record_that_the_source_no_longer_holds_is_named_and_the_rest_go_on() {
    let (name, topics) = (unique("orders"), marked_topics());
    let with = |settings| with_plugin(&name, &topics, settings).with("dead_letter.payload = false");
    with("").run().succeeds();
    topics.0.delete_records_before(0, 2);
    let mended = with("markers = false");
    let redrive = start("redrive", &mended, &[]);
    redrive.exits_with(1).logged(format!("topic {} partition 0 offset 1", topics.0)).logged("no longer");
    let mut values = redrive.values();
    values.sort();
    assert_eq!(values, ["b !retry", "c !invalid"]);
}

#[test]
fn a_repeated_letter_is_run_once_and_a_newer_format_is_not_passed_over() {
    let (name, topics) = (unique("orders"), marked_topics());
    with_plugin(&name, &topics, "").run().succeeds();
    let letters = topics.1.read();
    topics.1.produce([letters[0].clone(), Record::new("not a dead letter")]);
    let mended = with_plugin(&name, &topics, "markers = false");
    assert_eq!(start("redrive", &mended, &[]).succeeds().logged("offset 4 is not a dead letter").tuples().len(), 3);

    topics.1.produce([letters[0].clone().header("spout.format", "2")]);
    start("redrive", &mended, &[]).exits_with(1).logged("format \"2\"");
    assert_eq!(Kafka::shared().group(format!("{name}.redrive")).committed(&topics.1), [5]);
}

#[test]
fn letters_without_payloads_may_lie_far_apart_and_out_of_order() {
    let (name, topics) = (unique("orders"), (Kafka::shared().topic(1), Kafka::shared().topic(3)));
    topics.0.produce((0..3000).map(|n| if n % 300 < 2 { format!("{n} !invalid") } else { "!filter".into() }));
    let with = |settings| with_plugin(&name, &topics, settings).with("dead_letter.payload = false");
    with("").run().succeeds();
    let tuples = start("redrive", &with("markers = false"), &[]).succeeds().tuples();
    assert_eq!(tuples.len(), 20);
    assert!(tuples.iter().all(|tuple| tuple.text() == format!("{} !invalid", tuple.offset)));
}

#[test]
fn a_pipeline_without_dead_letters_is_refused() {
    let pipeline = Pipeline::new(&Kafka::shared()).with("source.topics = ['orders']");
    for verb in ["list", "redrive"] {
        start(verb, &pipeline, &[]).exits_with(2).logged("[dead_letter]");
    }
}

#[test]
fn a_redrive_writes_to_the_topic_and_partition_of_the_source() {
    for guarantee in ["at-least-once", "exactly-once"] {
        let (name, topics) = (unique("orders"), marked_topics());
        let out = Kafka::shared().missing_topic(format!("{}.out", topics.0));
        out.create_with(2, &[("retention.ms", "-1")]);
        let sink = format!(
            "guarantee = '{guarantee}'\n[[sink]]\ntype = 'kafka'\ntopic = '{{topic}}.out'\npartition = 'source'"
        );
        with_plugin(&name, &topics, "").with(&sink).run().succeeds();
        topics.1.wait_for_transactions();
        start("redrive", &with_plugin(&name, &topics, "markers = false").with(&sink), &[]).succeeds();
        let written = out.wait_for_transactions().read();
        let written: Vec<_> = written.iter().map(|record| (record.partition, record.text())).collect();
        assert_eq!(written, [(0, "good"), (0, "a !invalid"), (0, "b !retry"), (1, "c !invalid")], "{guarantee}");
    }
}
