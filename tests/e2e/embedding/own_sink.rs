//! `spouthost::sink::Sink`, as a Rust program implements it.

use std::sync::mpsc::{self, Receiver, Sender};

use spouthost::config::{self, Overrides};
use spouthost::sink::{Delivery, Sink, SinkPolicy};
use spouthost::{Invalid, Runner, Running};
use spouthost_tests::{Kafka, PATIENCE, Pipeline, Record, Topic, numbers};

/// Hands its deliveries to the test.
struct Channel(Sender<Delivery>);

impl Sink for Channel {
    fn send(&mut self, delivery: Delivery) {
        self.0.send(delivery).unwrap();
    }
}

/// Takes tuples in bulk, and judges each at once.
struct Bulk(fn(&Delivery));

impl Sink for Bulk {
    fn send(&mut self, delivery: Delivery) {
        delivery.split().for_each(|one| self.0(&one));
    }

    fn policy(&self) -> SinkPolicy {
        SinkPolicy::Bulk
    }
}

/// A bounded run over `records` numbers, each with a key of its own.
fn reading(records: u64, keys: &str) -> (Topic, Pipeline) {
    let topic = Kafka::shared().topic(1);
    topic.produce((0..records).map(|n| Record::new(n.to_string()).key(n.to_string())));
    let pipeline = Pipeline::reading(&topic).with("retry.mode = 'record'").with(keys).bounded();
    (topic, pipeline)
}

fn runner(pipeline: &Pipeline) -> Runner {
    Runner::new(config::Pipeline::load(&pipeline.path(), &Overrides::default()).unwrap())
}

fn start(pipeline: &Pipeline) -> (Running, Receiver<Delivery>) {
    let (sender, deliveries) = mpsc::channel();
    (runner(pipeline).sink(Channel(sender)).start().unwrap(), deliveries)
}

fn offset(delivery: &Delivery) -> i64 {
    delivery.tuples().next().unwrap().record().offset
}

/// Lets `judge` answer each delivery until the run ends, and returns their offsets.
fn serve(pipeline: &Pipeline, mut judge: impl FnMut(&Delivery, usize)) -> Vec<i64> {
    let (running, deliveries) = start(pipeline);
    let mut offsets = Vec::new();
    while let Ok(delivery) = deliveries.recv_timeout(PATIENCE) {
        offsets.push(offset(&delivery));
        judge(&delivery, offsets.iter().filter(|&&other| other == offset(&delivery)).count());
    }
    running.control().stop();
    running.wait().unwrap();
    offsets.sort();
    offsets
}

#[test]
fn nothing_is_committed_before_its_ack() {
    let (topic, pipeline) = reading(5, "");
    let (running, deliveries) = start(&pipeline);
    let deliveries: Vec<_> = (0..5).map(|_| deliveries.recv_timeout(PATIENCE).unwrap()).collect();
    [4, 0, 1, 3].into_iter().for_each(|index| deliveries[index].ack());
    running.control().commit_sync().unwrap();
    assert_eq!(pipeline.group().committed(&topic), [2]);

    deliveries[2].ack();
    running.wait().unwrap();
    assert_eq!(pipeline.group().committed(&topic), [5]);
}

#[test]
fn a_failure_and_a_silence_are_tried_again() {
    let (topic, pipeline) = reading(3, "retry.timeout = '2s'");
    let offsets = serve(&pipeline, |delivery, attempt| match (offset(delivery), attempt) {
        (0, 1) => delivery.fail("not yet"),
        (1, 1) => {}
        _ => delivery.ack(),
    });
    assert!(offsets.starts_with(&[0, 0]) && offsets.windows(2).any(|pair| pair == [1, 1]), "{offsets:?}");
    assert_eq!(pipeline.group().committed(&topic), [3]);
}

#[test]
fn a_rejected_record_gets_a_dead_letter_with_the_reason() {
    let dead = Kafka::shared().topic(1);
    let (topic, pipeline) = reading(100, "");
    let pipeline = pipeline.dead_letters(&dead);
    let sink = Bulk(|one| if offset(one) == 40 { one.reject("no such customer") } else { one.ack() });
    runner(&pipeline).sink(sink).start().unwrap().wait().unwrap();

    assert_eq!((numbers(dead.values()), pipeline.group().committed(&topic)), (vec![40], vec![100]));
    assert_eq!(dead.read()[0].header_text("spout.error"), Some("no such customer"));
}

#[test]
fn an_outage_is_waited_for_and_costs_no_attempt() {
    let (topic, pipeline) = reading(3, "retry = { attempts = 1, backoff.first = '1ms' }");
    let mut refusals = 0..8;
    let offsets = serve(&pipeline, |delivery, _| match refusals.next() {
        Some(_) => delivery.unavailable("the database is down", None),
        None => delivery.ack(),
    });
    assert_eq!((offsets.len(), pipeline.group().committed(&topic)), (11, vec![3]));
}

#[test]
fn a_panic_fails_the_run_and_the_next_one_goes_on_from_its_record() {
    let (topic, pipeline) = reading(10, "");
    let sink = Bulk(|one| if offset(one) == 6 { panic!("a bug in the sink") } else { one.ack() });
    let error = runner(&pipeline).sink(sink).start().unwrap().wait().unwrap_err();
    assert!(format!("{error:#}").contains("the sink panicked"), "{error:#}");
    assert_eq!(pipeline.group().committed(&topic), [6]);
    assert_eq!(serve(&pipeline, |delivery, _| delivery.ack()), [6, 7, 8, 9]);
}

#[test]
fn exactly_once_is_refused() {
    let (topic, output) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    let pipeline = Pipeline::reading(&topic).writing(&output).with("guarantee = 'exactly-once'");
    let error = runner(&pipeline).sink(Bulk(Delivery::ack)).start().err().unwrap();
    assert!(error.is::<Invalid>() && error.to_string().contains("exactly-once needs Kafka sinks"), "{error:#}");
}
