use std::ops::Range;

use super::check;
use crate::checker::Anomaly::{self, *};
use crate::checker::Guarantee::AtLeastOnce;
use crate::fleet::history::Effect::{Pause, Resume, Version};
use crate::fleet::history::*;

const SECOND: i64 = 1000;

/// Each partition gets a record in each of 30 seconds, and each server reads two partitions. Version 1 is confirmed at
/// the start and version 2 just after second 10, and every record has the right one.
fn history() -> History {
    let produced = Vec::from_iter((0..30 * PARTITIONS).map(|id| (id / PARTITIONS) as i64 * SECOND));
    let output = |(id, &time)| Output { id, server: id % 3, version: if time > 10 * SECOND { 2 } else { 1 }, time };
    History {
        outputs: produced.iter().enumerate().map(output).collect(),
        produced,
        changes: vec![confirmed(Resume, -1, &[]), confirmed(Version(1), -1, &[]), confirmed(Version(2), 10, &[])],
        lives: (0..3).map(|server| (server, 0..i64::MAX)).collect(),
        probes: vec![ids(26..28), ids(28..30)],
    }
}

fn ids(seconds: Range<usize>) -> Range<usize> {
    seconds.start * PARTITIONS..seconds.end * PARTITIONS
}

fn change(effect: Effect, second: i64, answer: Answer) -> Change {
    Change { effect, began: second * SECOND + 100, ended: second * SECOND + 900, answer }
}

fn confirmed(effect: Effect, second: i64, lagging: &[usize]) -> Change {
    change(effect, second, Answer::Confirmed { revision: None, lagging: lagging.into() })
}

fn mark(history: &mut History, seconds: Range<usize>, version: u64) {
    history.outputs[ids(seconds)].iter_mut().for_each(|output| output.version = version);
}

/// Server 0 keeps version 1 on partition 0 until second 15, and the answer to version 2 names `named`.
fn lagging(named: usize) -> History {
    let mut history = history();
    history.changes[2] = confirmed(Version(2), 10, &[named]);
    history.outputs[ids(11..15)].iter_mut().step_by(PARTITIONS).for_each(|output| output.version = 1);
    history
}

fn violations(history: &History) -> Vec<Anomaly> {
    check(history).violations(AtLeastOnce)
}

#[test]
fn records_may_be_repeated_but_not_lost_or_invented() {
    let mut history = history();
    history.outputs.push(history.outputs[0]);
    assert_eq!((violations(&history), check(&history).count(Duplicated)), (vec![], 1));
    history.outputs[1].id = 1000;
    assert_eq!(violations(&history), [Lost, Invented]);
}

#[test]
fn a_version_is_stale_before_its_change_and_after_the_next_is_confirmed() {
    for (second, version) in [(11, 1), (5, 2), (5, 99)] {
        let mut history = history();
        mark(&mut history, second..second + 1, version);
        assert_eq!(violations(&history), [Stale]);
    }
}

#[test]
fn a_rollback_brings_a_version_back() {
    let mut history = history();
    history.changes.push(confirmed(Version(1), 20, &[]));
    mark(&mut history, 21..30, 1);
    assert_eq!(violations(&history), []);
}

#[test]
fn only_a_server_that_was_named_may_lag() {
    assert_eq!(violations(&lagging(0)), []);
    assert_eq!(violations(&lagging(1)), [Stale]);
}

#[test]
fn a_named_server_may_not_lag_behind_a_later_change_that_it_confirmed() {
    let mut history = lagging(0);
    history.changes.push(confirmed(Version(2), 12, &[]));
    assert_eq!(violations(&history), [Stale]);
}

#[test]
fn a_named_server_may_not_lag_on_a_partition_that_it_has_taken_since() {
    let mut history = lagging(0);
    let between = &mut history.outputs[12 * PARTITIONS];
    (between.server, between.version) = (1, 2);
    assert_eq!(check(&history).count(Stale), 2);
}

#[test]
fn a_named_server_may_not_start_again_on_its_old_version() {
    for (exit, start, stale) in [(8, 11, 4), (13, 14, 2), (5, 6, 0)] {
        let lives = vec![(0, 0..exit * SECOND), (0, start * SECOND..i64::MAX)];
        assert_eq!(check(&History { lives, ..lagging(0) }).count(Stale), stale);
    }
}

#[test]
fn a_change_may_win_if_it_overlapped_the_last_or_its_answer_was_lost() {
    for (rival, expected) in [
        (confirmed(Version(3), 10, &[]), vec![]),
        (confirmed(Version(3), 9, &[]), vec![Stale, Diverged]),
        (change(Version(3), 10, Answer::Refused), vec![Diverged]),
        (change(Version(3), 15, Answer::Lost), vec![]),
        (change(Version(3), 9, Answer::Lost), vec![]),
        (change(Version(3), 1, Answer::Lost), vec![Stale, Diverged]),
    ] {
        let mut history = history();
        history.changes.push(rival);
        mark(&mut history, 20..30, 3);
        assert_eq!(violations(&history), expected);
    }
}

#[test]
fn all_probes_have_the_same_version() {
    let mut history = history();
    history.changes.push(confirmed(Version(3), 10, &[]));
    mark(&mut history, 28..30, 3);
    assert_eq!(violations(&history), [Diverged]);
}

#[test]
fn every_server_reads_in_every_probe() {
    let mut history = history();
    history.outputs[ids(26..28)].iter_mut().for_each(|output| output.server %= 2);
    assert_eq!(violations(&history), [Idle]);
}

#[test]
fn a_record_that_follows_a_pause_waits_for_the_resume() {
    let mut history = history();
    history.changes.extend([confirmed(Pause, 15, &[]), confirmed(Resume, 17, &[])]);
    assert_eq!(violations(&history), [ReadWhilePaused]);
    history.outputs[ids(16..18)].iter_mut().for_each(|output| output.time = 18 * SECOND);
    assert_eq!(violations(&history), []);
}
