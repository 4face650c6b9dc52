//! A bad record holds up only its own key, and nothing is lost in silence on its account.

use std::collections::BTreeSet;

use spouthost_tests::*;

use crate::support::http::{OK, offsets, posting};

#[test]
fn trouble_that_follows_one_record_is_charged_to_it_whatever_its_status() {
    let endpoint = Endpoint::start(|request| match request.offset() {
        10 => Answer::HangUp,
        20 => Answer::Status(502),
        30 => Answer::Status(404),
        40 => Answer::WithHeader(429, "retry-after", "0".into()),
        _ => OK,
    });
    for mode in ["record", "rewind"] {
        let (dead, before) = (Kafka::shared().topic(1), endpoint.accepted().len());
        let (topic, pipeline) = posting(200, &endpoint, "");
        let pipeline =
            pipeline.dead_letters(&dead).with(format!("retry.attempts = 3\nretry.mode = '{mode}'")).bounded();
        pipeline.run().succeeds().logged("while other records succeeded");
        assert_eq!(BTreeSet::from_iter(numbers(dead.values())), [10, 20, 30, 40].into());
        assert_eq!((endpoint.accepted().len() - before, pipeline.group().committed(&topic)), (196, vec![200]));
    }
}

#[test]
fn more_bad_records_in_a_row_than_mean_an_outage_are_given_up_if_the_pipeline_says_so() {
    let endpoint = Endpoint::start(|_| Answer::Status(500));
    let (dead, (_topic, pipeline)) = (Kafka::shared().topic(1), posting(30, &endpoint, "order = 'partition'"));
    pipeline.dead_letters(&dead).with("retry.attempts = 1\nretry.outage_after = 100").bounded().run().succeeds();
    assert_eq!(numbers(dead.values()), Vec::from_iter(0..30));
}

#[test]
fn failing_records_do_not_fill_the_bound_with_their_batches() {
    let endpoint = Endpoint::start(|request| if request.offset() % 20 == 0 { Answer::Status(500) } else { OK });
    let topic = Kafka::shared().topic(1);
    topic.produce((0..600).map(|number| Record::new(format!("{number:1000}"))));
    let _spout = Pipeline::reading(&topic)
        .with(endpoint.sink(""))
        .with("retry.attempts = 'forever'\nretry.backoff.first = '1h'\nsource.max_in_flight.bytes = '200KiB'")
        .start();
    wait_until_eq("the good records", || endpoint.accepted().len(), 570);
}

#[test]
fn a_hot_key_that_fails_leaves_other_partitions_their_share() {
    let endpoint = Endpoint::start(|request| if request.tuple().text() == "bad" { Answer::Status(500) } else { OK });
    let topic = Kafka::shared().topic(3);
    let spout = Pipeline::reading(&topic)
        .with(endpoint.sink(""))
        .with("retry.attempts = 'forever'\nsource.max_in_flight.records = 120")
        .start();
    for partition in 0..2 {
        topic.produce((0..500).map(|_| Record::new("bad").key("hot").partition(partition)));
        spout.wait_for_log(&format!("partition {partition} offset 0"));
    }
    topic.produce((0..500).map(|number| Record::new(number.to_string()).partition(2)));
    wait_until_eq("the healthy partition's records", || endpoint.accepted().len(), 500);
}

#[test]
fn what_at_most_once_abandons_is_named_and_fails_the_run() {
    let endpoint = Endpoint::start(|request| if [3, 4, 7].contains(&request.offset()) { Answer::NotYet } else { OK });
    let (_topic, pipeline) = posting(10, &endpoint, "");
    let spout = pipeline.with("guarantee = 'at-most-once'\ncommit.drain = '2s'").start();
    wait_until_eq("the other records", || offsets(endpoint.accepted()), [0, 1, 2, 5, 6, 8, 9]);
    spout.signal(Signal::TERM).exits_with(1).logged("partition 0 offsets 3 to 4, 7").logged("abandoned 3 committed");
}

#[test]
fn what_at_most_once_abandons_with_a_lost_partition_is_named() {
    let endpoint = Endpoint::start(|request| if request.offset() == 3 { Answer::NotYet } else { OK });
    let (proxy, (topic, pipeline)) = (Proxy::to_kafka(&Kafka::shared()), posting(5, &endpoint, ""));
    let pipeline = pipeline.property("bootstrap.servers", proxy.servers()).quick_rebalances();
    let spout = pipeline.with("guarantee = 'at-most-once'\nretry.timeout = '10m'").start();
    wait_until_eq("the other records", || endpoint.accepted().len(), 4);
    proxy.refuse();
    spout.wait_for_log(&format!("abandoned topic {topic} partition 0 offsets 3:"));
    proxy.heal();
    spout.signal(Signal::TERM).exits_with(1).logged("abandoned 1 committed");
}

#[test]
fn every_record_that_is_skipped_is_named_however_many_there_are() {
    let topic = Kafka::shared().topic(1);
    topic.produce((0..600).map(|number| Record::new(if number % 2 == 0 { "good" } else { "!invalid" })));
    let pipeline = Pipeline::reading(&topic).transform(plugin("scripted"), "").with("retry.give_up = 'skip'");
    let lines = pipeline.bounded().run().succeeds().log_lines("gave up topic");
    let offsets = lines.iter().filter_map(|line| line.split_once(" offset")?.1.split('(').next());
    let named = offsets.flat_map(|offsets| offsets.split([' ', ',', 's']).filter_map(|number| number.parse().ok()));
    assert_eq!(BTreeSet::<u32>::from_iter(named), BTreeSet::from_iter((1..600).step_by(2)));
}
