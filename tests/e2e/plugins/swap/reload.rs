//! What SIGHUP tells of the changes that need a restart.

use std::fs;

use spouthost_tests::Signal;

use super::*;

#[test]
fn another_start_time_needs_a_restart_and_a_relative_one_that_is_read_again_does_not() {
    let input = Kafka::shared().topic(1);
    input.produce(["record"]);
    let pipeline = Pipeline::reading(&input).with("source.start = '-2h'");
    let spout = pipeline.start();
    spout.wait_for_tuples(1);
    let restarts_after_reload = |reloads: usize| {
        spout.signal(Signal::HUP);
        spout.wait_until("the reload", || spout.log_lines("read the pipeline again").len() == reloads);
        spout.log_lines("need a restart: [source]").len()
    };
    assert_eq!(restarts_after_reload(1), 0);
    fs::write(pipeline.path(), fs::read_to_string(pipeline.path()).unwrap().replace("-2h", "-3h")).unwrap();
    assert_eq!(restarts_after_reload(2), 1);
    spout.stop();
}
