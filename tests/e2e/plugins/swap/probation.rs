//! Rolling back by itself.

use std::sync::mpsc;
use std::time::Duration;

use spouthost::swap::Reason;
use spouthost_tests::{PATIENCE, wait_until};

use super::*;

const LONG: Duration = Duration::from_secs(3600);

#[test]
fn a_version_that_would_give_up_what_the_old_one_handles_is_rolled_back() {
    for guarantee in ["at-most-once", "at-least-once", "exactly-once"] {
        let (input, output, pipeline) = copying(1, "settings.markers = false");
        let dead = input.kafka().topic(1);
        let pipeline = pipeline.dead_letters(&dead).with(format!("guarantee = '{guarantee}'\nretry.attempts = 2"));
        let (sender, swaps) = mpsc::channel();
        let live = Live::start(runner(&pipeline).on_swap(move |swapped| drop(sender.send(swapped.reason.clone()))));

        for (round, marker) in (0..).zip(["!invalid", "!panic", "!retry"]) {
            let swapped = live.swap(version(&[("header", "v=2")]).probation(LONG)).unwrap();
            assert!(swapped.probation_until_ms.is_some());
            input.produce(["before", marker, "after"]);
            pipeline.group().wait_for_commits(&input, &[3 * round + 3]);
            assert_eq!(swaps.recv_timeout(PATIENCE), Ok(Reason::Swap));
            let reason = swaps.recv_timeout(PATIENCE).unwrap();
            assert!(matches!(&reason, Reason::Probation(why) if why.contains(&format!("offset {}", 3 * round + 1))));
        }
        assert_eq!(live.stage().current.sha256.as_deref(), Some(SCRIPTED.sha256()));
        live.finish();
        output.wait_for_records(9);
        assert_eq!(marks(&output), ["2", "1", "1"].repeat(3), "{guarantee}");
        assert_eq!(dead.values(), [""; 0], "{guarantee}");
    }
}

#[test]
fn a_record_that_both_refuse_or_that_comes_after_the_probation_is_given_up() {
    let (input, _output, pipeline) = copying(1, "");
    let dead = input.kafka().topic(1);
    let pipeline = pipeline.dead_letters(&dead);
    let live = Live::start(runner(&pipeline));
    live.swap(version(&[]).probation(LONG)).unwrap();
    input.produce(["!invalid"]);
    dead.wait_for_records(1);
    assert!(live.stage().probation_until_ms.is_some());

    live.swap(version(&[("each", "!invalid")]).probation(Duration::from_millis(1))).unwrap();
    wait_until("the probation is over", || live.stage().probation_until_ms.is_none());
    input.produce(["good"]);
    assert_eq!(dead.wait_for_records(2)[1].text(), "good");
}
