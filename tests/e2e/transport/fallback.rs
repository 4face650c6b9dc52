//! What the direct transport lacks: `"auto"` goes on with librdkafka and says so, and `"direct"` refuses.

use std::fs::{self, OpenOptions};
use std::os::unix::fs::FileExt;

use spouthost_tests::{Api, Kafka, Pipeline, Proxy, Spout, shared_log_file};

use super::copying;
use crate::support::assert_each_once;

#[test]
fn a_property_that_only_librdkafka_has_is_named() {
    let [input, output] = [(); 2].map(|()| Kafka::shared().topic(1));
    input.fill(10);
    let pipeline = copying(&input, &output).bounded().property("client.rack", "eu-1a");
    pipeline.run().exits_with(2).logged("`client.rack`").logged("set `transport` to \"auto\"");
    Spout::run(["check".as_ref(), pipeline.path().as_os_str()]).exits_with(2).logged("`client.rack`");
    assert_eq!(output.ends(), [0]);

    let spout = pipeline.transport("auto").run();
    spout.succeeds().logged("librdkafka will fetch").logged("librdkafka will produce").logged("`client.rack`");
    assert_each_once(&output.values(), 10);
}

#[test]
fn a_file_beats_the_variable_and_a_wrong_word_in_either_is_refused() {
    let input = Kafka::shared().topic(1);
    let pipeline = Pipeline::reading(&input).bounded().property("client.rack", "eu-1a");
    let run = |pipeline: &Pipeline, word| Spout::spawn(pipeline.command().env("SPOUT_TRANSPORT", word));
    run(&pipeline, " Direct ").exits_with(2).logged("`client.rack`");
    run(&pipeline, "fast").exits_with(2).logged("SPOUT_TRANSPORT").logged("librdkafka");
    let pipeline = pipeline.transport("librdkafka");
    run(&pipeline, "direct").succeeds().never_logged("in place of");
    pipeline.transport("rdkafka").run().exits_with(2).logged("librdkafka");
}

#[test]
fn an_old_broker_is_left_to_librdkafka_with_nothing_lost_or_repeated() {
    for (kind, version, job) in [(Api::Fetch, 11, "fetch"), (Api::Produce, 8, "produce")] {
        let [input, output] = [(); 2].map(|()| Kafka::shared().topic(3));
        input.fill(5000);
        let proxy = Proxy::to_kafka(&Kafka::shared());
        proxy.cap_version(kind, version);
        let pipeline = copying(&input, &output).bounded().property("bootstrap.servers", proxy.servers());
        let refusing = pipeline.start();
        assert!(refusing.wait_for_log("from Kafka 2.8").contains("set `transport` to \"auto\""));
        refusing.kill();
        assert_eq!(output.ends(), [0; 3]);

        let pipeline =
            pipeline.transport("auto").property("group.id", output.name()).with("guarantee = 'at-most-once'");
        pipeline.run().succeeds().logged(format!("librdkafka will {job}")).logged("from Kafka 2.8");
        assert_each_once(&output.values(), 5000);
    }
}

#[test]
fn a_producer_does_not_hand_over_a_batch_that_is_unanswered() {
    let [input, output] = [(); 2].map(|()| Kafka::shared().topic(1));
    let proxy = Proxy::to_kafka(&Kafka::shared());
    let spout = copying(&input, &output).transport("auto").property("bootstrap.servers", proxy.servers()).start();
    input.fill(1);
    output.wait_for_records(1);
    proxy.cap_version(Api::Produce, 8);
    proxy.lose_next_answer(Api::Produce);
    input.fill_with([1]);
    spout.wait_for_log("do not get through");
    spout.never_logged("librdkafka will produce");
    assert_each_once(&output.values(), 2);
}

/// A message of format 1, with no key and a value of dots, that takes exactly `bytes`.
fn old_message(offset: i64, bytes: usize) -> Vec<u8> {
    let value = vec![b'.'; bytes - 34];
    let format_time_and_no_key = [&[1, 0][..], &7_i64.to_be_bytes(), &[0xff; 4]].concat();
    let checked = [&format_time_and_no_key[..], &(value.len() as u32).to_be_bytes(), &value].concat();
    let crc = crc_fast::crc32_iso_hdlc(&checked).to_be_bytes();
    [&offset.to_be_bytes()[..], &(bytes as u32 - 12).to_be_bytes(), &crc, &checked].concat()
}

#[test]
fn an_old_message_format_in_a_log_is_read_by_librdkafka_and_never_skipped() {
    let topic = Kafka::shared().topic(1);
    let log = shared_log_file(&topic, 0);
    let sizes = ["first", "second", "last"].map(|value| {
        topic.produce([value]);
        fs::metadata(&log).unwrap().len()
    });
    let message = old_message(1, (sizes[1] - sizes[0]) as usize);
    OpenOptions::new().write(true).open(&log).unwrap().write_all_at(&message, sizes[0]).unwrap();
    let dots = ".".repeat(message.len() - 34);

    let pipeline = Pipeline::reading(&topic).bounded().transport("direct");
    let refusing = pipeline.run();
    refusing.exits_with(2).logged("message format 1");
    assert!(refusing.values().iter().all(|value| value == "first") && pipeline.group().committed(&topic)[0] <= 1);

    let spout = Pipeline::reading(&topic).bounded().transport("auto").run();
    assert_eq!(spout.succeeds().logged("librdkafka will fetch").values(), ["first", &dots, "last"]);
}
