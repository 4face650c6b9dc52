//! A record that a receiver refuses costs the others little.

use std::collections::BTreeSet;
use std::sync::Mutex;

use spouthost_tests::{Answer, Endpoint, Kafka, Pipeline, Record, Topic, numbers, wait_until};

use crate::support::*;

const RECORDS: u64 = 4000;
const REFUSED: usize = 160;

/// A topic's setting, and what makes a record unfit for such a topic.
type Case = ((&'static str, &'static str), fn(Record) -> Record);

const NULL_KEY: Case = (("cleanup.policy", "compact"), |record| Record { key: None, ..record });
const TOO_LARGE: Case = (("max.message.bytes", "10000"), |record| record.header("padding", [b'x'; 12_000]));
const TOO_OLD: Case = (("message.timestamp.before.max.ms", "86400000"), |record| record.timestamp(1));

fn is_refused(number: &u64) -> bool {
    number % 25 == 7
}

fn keyed(number: u64) -> Record {
    Record::new(number.to_string()).key(number.to_string())
}

/// The input and the output of a run in which every 25th record is refused, and its dead-letter topic.
fn topics((setting, spoil): Case) -> (Topic, Topic, Topic) {
    let kafka = Kafka::shared();
    let input = kafka.topic(2);
    input.produce((0..RECORDS).map(|n| if is_refused(&n) { spoil(keyed(n)) } else { keyed(n) }));
    (input, kafka.topic_with(1, &[setting]), kafka.topic(1))
}

fn refused_and_good() -> (Vec<u64>, Vec<u64>) {
    (0..RECORDS).partition(is_refused)
}

#[test]
fn refused_records_do_not_each_cost_a_transaction() {
    for case in [NULL_KEY, TOO_LARGE, TOO_OLD] {
        let (input, output, dead) = topics(case);
        let copy = input.kafka().topic(1);
        let pipeline = Pipeline::reading(&input).writing(&output).writing(&copy).dead_letters(&dead).bounded();
        // With so long an interval, the clock ends no transaction, however slow the machine is.
        let pipeline = pipeline.property("transaction.timeout.ms", 60_000);
        pipeline.with("guarantee = 'exactly-once'\ncommit.interval = '20s'").run().succeeds();

        wait_until("the last transaction's markers", || {
            [&output, &copy, &dead].iter().all(|it| it.stable_ends() == it.ends())
        });
        assert_eq!((numbers(dead.values()), numbers(output.values())), refused_and_good());
        assert_eq!(numbers(copy.values()), numbers(output.values()));
        // Each transaction leaves one marker, which takes an offset and is no record.
        let written = copy.reader(&[("isolation.level", "read_uncommitted")]).count();
        let transactions = copy.ends()[0] as usize - written;
        assert!(transactions < REFUSED / 2, "{transactions} transactions with {:?}", case.0);
    }
}

#[test]
fn refused_records_do_not_each_cost_a_batch() {
    for case in [NULL_KEY, TOO_LARGE, TOO_OLD] {
        let (input, output, dead) = topics(case);
        let spout = Pipeline::reading(&input).writing(&output).dead_letters(&dead).bounded().run();
        spout.succeeds();

        let distinct = |topic: &Topic| Vec::from_iter(BTreeSet::from_iter(numbers(topic.values())));
        assert_eq!((distinct(&dead), distinct(&output)), refused_and_good());
        let batches = spout.log_lines("its batch was refused").len();
        assert!(batches < REFUSED / 4, "{batches} refused batches with {:?}", case.0);
    }
}

/// Has the topic refuse records one by one, until the sink must have read its settings.
fn teach(input: &Topic, dead: &Topic, record: impl Fn(u64) -> Record) {
    for number in 0..5 {
        input.produce([record(number)]);
        dead.wait_for_records(number as usize + 1);
    }
}

#[test]
fn a_topic_whose_limit_is_raised_takes_such_records_again() {
    let (setting, spoil) = TOO_LARGE;
    let kafka = Kafka::shared();
    let (input, output, dead) = (kafka.topic(1), kafka.topic_with(1, &[setting]), kafka.topic(1));
    let spout = Pipeline::reading(&input).writing(&output).dead_letters(&dead).start();
    teach(&input, &dead, |number| spoil(keyed(number)));

    output.configure(&[("max.message.bytes", "100000")]);
    wait_until("a large record to be written", || {
        input.produce([spoil(keyed(9))]);
        output.ends()[0] > 0
    });
    spout.stop();
}

#[test]
fn a_large_record_that_fits_once_it_is_compressed_is_not_refused() {
    let (setting, with_padding) = TOO_LARGE;
    let kafka = Kafka::shared();
    let (input, output, dead) = (kafka.topic(1), kafka.topic_with(1, &[setting]), kafka.topic(1));
    let pipeline = Pipeline::reading(&input).writing(&output).dead_letters(&dead).with(QUICK_COMMITS);
    let pipeline = pipeline.property("compression.type", "zstd");
    let spout = pipeline.start();
    let noise = Vec::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(11_000));
    teach(&input, &dead, |number| keyed(number).header("noise", noise.clone()));

    input.produce([with_padding(keyed(5))]);
    pipeline.group().wait_for_commits(&input, &[6]);
    spout.stop();
    assert_eq!(output.values(), ["5"]);
}

#[test]
fn an_odd_503_is_sent_again_and_does_not_pause_the_sink() {
    let refused = Mutex::new(BTreeSet::new());
    let endpoint = Endpoint::start(move |request| {
        let is_refused = request.offset() % 100 == 50 && refused.lock().unwrap().insert(request.offset());
        Answer::Status(if is_refused { 503 } else { 200 })
    });
    let topic = Kafka::shared().topic(1);
    topic.produce((0..1000).map(keyed));
    // One pause would outlast the test.
    let keys = "retry = { attempts = 1, backoff = { first = '1h', max = '1h' } }";
    let pipeline = Pipeline::reading(&topic).with(endpoint.sink("concurrency = 4")).with(keys).bounded();
    pipeline.run().succeeds().logged("503").never_logged("is unavailable");
    assert_eq!((endpoint.requests().len(), endpoint.accepted().len()), (1010, 1000));
}
