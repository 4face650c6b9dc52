//! A batch that Kafka refuses costs only the records that are at fault.

use spouthost_tests::{Kafka, Pipeline, Record, Topic, numbers};

use super::at_most_once;
use crate::support::*;

const RECORDS: u64 = 5000;

/// Topic configs, and what makes a record unfit for such a topic.
type Case = (&'static [(&'static str, &'static str)], fn(Record) -> Record);

const NULL_KEY: Case = (&[("cleanup.policy", "compact")], |record| Record { key: None, ..record });
const TOO_LARGE: Case = (&[("max.message.bytes", "10000")], |record| record.header("padding", [b'x'; 20_000]));
const TOO_OLD: Case = (&[("message.timestamp.before.max.ms", "86400000")], |record| record.timestamp(1));

struct Run {
    input: Topic,
    output: Topic,
    dead: Topic,
    pipeline: Pipeline,
    is_bad: fn(u64) -> bool,
}

impl Run {
    fn new((configs, spoil): Case, is_bad: fn(u64) -> bool) -> Self {
        let kafka = Kafka::shared();
        let (input, output, dead) = (kafka.topic(1), kafka.topic_with(2, configs), kafka.topic(1));
        let good = |n: u64| Record::new(n.to_string()).key(n.to_string());
        input.produce((0..RECORDS).map(|n| if is_bad(n) { spoil(good(n)) } else { good(n) }));
        let pipeline = at_most_once(&input).writing(&output).dead_letters(&dead);
        Self { input, output, dead, pipeline, is_bad }
    }

    #[track_caller]
    fn assert_all_that_is_committed_arrived(&self) {
        let committed = self.pipeline.group().committed(&self.input)[0] as u64;
        let (bad, good): (Vec<_>, Vec<_>) = (0..committed).partition(|&n| (self.is_bad)(n));
        let (written, letters) = (numbers(self.output.values()), numbers(self.dead.values()));
        assert!(written == good, "{} of {} good records were written", written.len(), good.len());
        assert_eq!(letters, bad);
    }
}

fn run_to_the_end(case: Case, is_bad: fn(u64) -> bool) {
    let mut run = Run::new(case, is_bad);
    run.pipeline = run.pipeline.bounded();
    run.pipeline.run().succeeds();
    assert_eq!(run.pipeline.group().committed(&run.input), [RECORDS as i64]);
    run.assert_all_that_is_committed_arrived();
}

#[test]
fn one_refused_record_costs_no_other() {
    [NULL_KEY, TOO_LARGE, TOO_OLD].into_iter().for_each(|case| run_to_the_end(case, |n| n == 50));
}

#[test]
fn one_in_a_hundred_refused_costs_no_other() {
    [NULL_KEY, TOO_LARGE, TOO_OLD].into_iter().for_each(|case| run_to_the_end(case, |n| n % 100 == 50));
}

#[test]
fn a_stop_after_a_refusal_delivers_all_that_was_committed() {
    for case in [NULL_KEY, TOO_LARGE] {
        let run = Run::new(case, |n| n % 100 == 50);
        let spout = run.pipeline.start();
        spout.wait_for_log(&format!("gave up topic {}", run.input));
        spout.stop();
        run.assert_all_that_is_committed_arrived();
    }
}

#[test]
fn a_batch_of_nothing_but_refused_records_is_given_up_whole() {
    let input = Kafka::shared().topic(1);
    let (output, dead) = (input.kafka().topic_with(1, NULL_KEY.0), input.kafka().topic(1));
    input.produce((0..900).map(|n| n.to_string()));
    at_most_once(&input).writing(&output).dead_letters(&dead).bounded().run().succeeds();
    assert_each_once(&dead.values(), 900);
}
