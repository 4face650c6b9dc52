//! The log loses its tail, and other records take those offsets.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use spouthost_tests::{Answer, Cluster, Endpoint, Kafka, Pipeline, Spout, Topic, numbers, wait_until};

use super::interrupted::{GUARANTEES, Interrupted, Moment, WARN};

const REPORT: &str = "partition 0 was truncated: offsets 10 to 19 are gone";

/// The numbers below 20, of which the truncation takes the second ten.
fn filled(kafka: &Kafka) -> Topic {
    let topic = kafka.topic(1);
    topic.fill(10);
    topic.fill_with(10..20);
    topic
}

fn copying(kafka: &Kafka, keys: &[&str], moment: Moment) -> Interrupted {
    let input = filled(kafka);
    let pipeline = keys.iter().fold(Pipeline::reading(&input), Pipeline::with);
    Interrupted::start(input, pipeline, moment)
}

/// A pipeline that was stopped with every record done but the one at offset 2.
struct Stuck {
    input: Topic,
    pipeline: Pipeline,
    endpoint: Endpoint,
}

impl Stuck {
    fn on(kafka: &Kafka) -> Self {
        let (input, is_mended) = (filled(kafka), Arc::new(AtomicBool::new(false)));
        let mended = is_mended.clone();
        let endpoint = Endpoint::start(move |request| {
            Answer::Status(if request.offset() == 2 && !mended.load(Ordering::Relaxed) { 500 } else { 200 })
        });
        let pipeline = Pipeline::reading(&input).with(endpoint.sink("")).with(WARN);
        let pipeline = pipeline.with("retry.attempts = 'forever'\ncommit.drain = '3s'");
        let spout = pipeline.start();
        wait_until("all other records", || endpoint.accepted().len() == 19);
        spout.stop();
        is_mended.store(true, Ordering::Relaxed);
        Self { input, pipeline, endpoint }
    }
}

/// A broker takes long to restart, so every case shares one truncation.
#[test]
fn is_noticed_at_any_moment_and_nothing_is_skipped_or_repeated() {
    // On Kafka 3, a broker that is its own only controller comes back with the epochs that it had.
    let mut cluster = Cluster::start_with_separate_controller();
    let kafka = &cluster.kafka().clone();
    let mut warning = vec![Interrupted::without_group(filled(kafka), Moment::Running)];
    for (guarantee, moment) in GUARANTEES.into_iter().zip([Moment::Paused, Moment::Stopped, Moment::Frozen]) {
        warning.push(copying(kafka, &[WARN, &format!("guarantee = '{guarantee}'")], moment));
    }
    let mut failing = [Moment::Frozen, Moment::Stopped].map(|moment| copying(kafka, &[], moment));
    let mut same_length = copying(kafka, &[WARN, "source.refresh = '300ms'"], Moment::Paused);
    let mut whole = [Moment::Frozen, Moment::Stopped].map(|moment| copying(kafka, &[WARN], moment));
    let stuck = Stuck::on(kafka);
    let reset = filled(kafka);
    let bounded = Pipeline::reading(&reset).bounded();
    let arguments =
        format!("offsets reset --to latest --execute -t {reset} -g {} -b {}", bounded.name(), kafka.servers());
    Spout::run(arguments.split(' ')).succeeds();

    let cut = || warning.iter().chain(&failing).chain([&same_length]);
    cut().chain(&whole).for_each(|run| run.interrupt_at(20));
    let topics = cut().map(|run| &run.input).chain([&stuck.input, &reset]);
    cluster.truncate(&Vec::from_iter(topics.map(|topic| (topic, 0, 10))));

    for run in warning.iter_mut().chain(&mut failing).chain(&mut whole) {
        run.input.fill_with(20..45);
        run.go_on();
    }
    for run in &warning {
        run.finish(45, 1);
        run.spout.logged(REPORT).logged("going on from offset 10");
    }
    for run in &mut failing {
        run.spout.exits_with(1).logged(REPORT).logged("move the group to offset 10");
        run.restart();
        run.spout.exits_with(1).logged(REPORT);
        run.assert_copied(20);
    }

    // No record follows the old position, so only the leader's epoch tells.
    same_length.input.fill_with(20..30);
    same_length.go_on();
    same_length.finish(30, 1);

    // The group's commit is at the end of the log, so the run looks complete.
    reset.fill_with(20..30);
    bounded.run().exits_with(1).logged(REPORT);

    // The cut is above the commit, and within the ranges that it calls settled.
    stuck.input.fill_with(20..45);
    stuck.pipeline.bounded().run().succeeds().logged(REPORT);
    let accepted = stuck.endpoint.accepted().iter().map(|it| it.tuple().text().to_owned()).collect::<Vec<_>>();
    assert_eq!(numbers(accepted), Vec::from_iter(0..45));

    // A new leader alone is no loss. A new topic then has a lower epoch than the old one had.
    let [frozen, stopped] = &mut whole;
    stopped.finish(45, 0);
    frozen.interrupt_at(45);
    frozen.input.recreate(1);
    frozen.input.fill_with(45..100);
    frozen.go_on();
    frozen.finish(100, 1);
}
