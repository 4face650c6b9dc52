use std::ops::Range;

use super::Anomaly::{self, *};
use super::Guarantee::{self, *};
use super::check;
use crate::history::*;

const PARTITION: Partition = Partition { source: Source::Minor, number: 0 };

/// Records 0 to 3 at offsets 0, 2, 4 and 6, with outputs as `(id, time)` and commits as `(offset, time)`.
/// Its one member crashed.
fn history(outputs: &[(u64, i64)], commits: &[(i64, i64)]) -> History {
    History {
        inputs: (0..4).map(|id| input(id, 2 * id as i64, 0)).collect(),
        outputs: outputs.iter().map(|&(id, time)| Delivery { id, time, count: None }).collect(),
        commits: commits.iter().map(|&(offset, time)| Commit { partition: PARTITION, offset, time }).collect(),
        members: vec![Member { was_killed: true, was_assigned: true, ..Member::default() }],
        ..History::default()
    }
}

/// Like [`history`], but at time 50 the log loses records 2 and 3. Records 4 to 6 then take offsets 4, 6 and 8.
fn truncated(outputs: &[(u64, i64)], commits: &[(i64, i64)]) -> History {
    let mut history = history(outputs, commits);
    history.inputs.extend([input(4, 4, 51), input(5, 6, 51), input(6, 8, 51)]);
    history.effects.cuts.push(Cut { partition: PARTITION, offsets: 4..7, time: 50 });
    history
}

fn input(id: u64, offset: i64, time: i64) -> Input {
    Input { id, key: Some(0), partition: PARTITION, offset, time, expected: Expected::Output, is_counted: true }
}

fn dead_letter(id: u64, time: i64, error: &str) -> DeadLetter {
    DeadLetter { delivery: Delivery { id, time, count: None }, error: error.into() }
}

fn mention(offsets: Range<i64>, time: i64) -> Mention {
    Mention { partition: PARTITION, offsets, time }
}

fn stopped(exit_code: i32, final_error: &str) -> Member {
    Member { was_assigned: true, exit_code: Some(exit_code), final_error: final_error.into(), ..Member::default() }
}

fn violations(history: &History, guarantee: Guarantee) -> Vec<Anomaly> {
    check(history).violations(guarantee)
}

const IN_ORDER: &[(u64, i64)] = &[(0, 10), (1, 11), (2, 12), (3, 13)];

#[test]
fn a_clean_history_passes() {
    let history = history(IN_ORDER, &[(0, 1), (4, 11), (4, 12), (7, 20)]);
    assert_eq!(violations(&history, AtLeastOnce), []);
    assert_eq!(violations(&history, ExactlyOnce), []);
}

#[test]
fn only_at_most_once_may_lose() {
    let history = history(&[(0, 10), (1, 10), (3, 10)], &[(7, 10)]);
    assert_eq!(violations(&history, AtMostOnce), []);
    assert_eq!(violations(&history, AtLeastOnce), [Lost, CommittedUnsettled]);
    assert_eq!(violations(&history, ExactlyOnce), [Lost, CommittedUnsettled]);
}

#[test]
fn only_at_least_once_may_repeat() {
    let history = history(&[(0, 10), (1, 10), (2, 10), (1, 10), (2, 10), (3, 10)], &[(7, 10)]);
    assert_eq!(check(&history).count(Duplicated), 2);
    assert_eq!(violations(&history, AtLeastOnce), []);
    assert_eq!(violations(&history, AtMostOnce), [Duplicated]);
    assert_eq!(violations(&history, ExactlyOnce), [Duplicated]);
}

#[test]
fn a_dead_letter_repeats_an_output_unless_it_says_that_the_output_may_have_arrived() {
    const IN_DOUBT: &str = "kafka sink 1: it may have arrived, so at-most-once does not send it again";
    let verdict = |outputs: &[(u64, i64)], errors: &[&str], guarantee| {
        let mut history = history(outputs, &[(7, 9)]);
        history.dead_letters = errors.iter().map(|error| dead_letter(1, 20, error)).collect();
        violations(&history, guarantee)
    };
    assert_eq!(verdict(IN_ORDER, &[IN_DOUBT], AtMostOnce), []);
    assert_eq!(verdict(IN_ORDER, &["refused"], AtMostOnce), [Duplicated]);
    assert_eq!(verdict(IN_ORDER, &[IN_DOUBT, IN_DOUBT], AtMostOnce), [Duplicated]);
    assert_eq!(verdict(&[IN_ORDER, &[(1, 14)]].concat(), &[IN_DOUBT], AtMostOnce), [Duplicated]);
    for guarantee in [AtLeastOnce, ExactlyOnce] {
        assert!(verdict(IN_ORDER, &[IN_DOUBT], guarantee).contains(&WronglyGivenUp));
    }
}

#[test]
fn an_early_commit_is_found_although_a_replay_delivers_the_record() {
    let history = history(&[(0, 10), (2, 11), (3, 12), (1, 30)], &[(7, 20)]);
    assert_eq!(violations(&history, AtLeastOnce), [CommittedUnsettled]);
    assert_eq!(check(&history).count(CommittedUnsettled), 1);
}

#[test]
fn a_dead_letter_settles_its_record_when_it_is_written() {
    let mut history = history(&[(0, 10), (2, 11), (3, 12)], &[(7, 20)]);
    history.inputs[1].expected = Expected::DeadLetter;
    history.dead_letters = vec![dead_letter(1, 19, "invalid")];
    assert_eq!(violations(&history, ExactlyOnce), []);
    history.dead_letters[0].delivery.time = 21;
    assert_eq!(violations(&history, AtLeastOnce), [CommittedUnsettled]);
}

#[test]
fn at_most_once_must_commit_first() {
    assert_eq!(violations(&history(IN_ORDER, &[(7, 9)]), AtMostOnce), []);
    assert_eq!(violations(&history(IN_ORDER, &[(6, 9), (7, 14)]), AtMostOnce), [SentUncommitted]);
}

#[test]
fn order_matters_within_a_key() {
    let mut history = history(&[(0, 10), (2, 11), (1, 12), (3, 13)], &[(7, 20)]);
    assert_eq!(violations(&history, ExactlyOnce), [Reordered]);
    history.inputs[1].key = Some(1);
    assert_eq!(violations(&history, ExactlyOnce), []);
}

#[test]
fn filtered_and_unknown_records_must_not_come_out() {
    let mut history = history(IN_ORDER, &[(7, 20)]);
    history.inputs[3].expected = Expected::Filtered;
    assert_eq!(violations(&history, AtLeastOnce), [Invented]);
    history.outputs.pop();
    assert_eq!(violations(&history, AtLeastOnce), []);
    history.outputs.push(Delivery { id: 99, time: 13, count: None });
    assert_eq!(violations(&history, AtLeastOnce), [Invented]);
}

#[test]
fn commits_must_rise_to_the_end_and_no_further() {
    assert_eq!(violations(&history(IN_ORDER, &[(6, 20), (2, 21), (7, 22)]), AtLeastOnce), [CommitFell]);
    assert_eq!(violations(&history(IN_ORDER, &[(6, 20)]), AtLeastOnce), [Unfinished]);
    assert_eq!(violations(&history(IN_ORDER, &[(8, 20)]), AtLeastOnce), [Unfinished]);
    assert_eq!(violations(&history(IN_ORDER, &[]), AtLeastOnce), [Unfinished]);
}

#[test]
fn a_bad_record_must_be_a_dead_letter() {
    let mut history = history(IN_ORDER, &[(7, 20)]);
    history.inputs[3].expected = Expected::DeadLetter;
    assert_eq!(violations(&history, AtLeastOnce), [Invented]);
    history.outputs.pop();
    assert_eq!(violations(&history, AtLeastOnce), [Lost, CommittedUnsettled]);
}

#[test]
fn a_good_record_is_a_dead_letter_only_if_its_topic_refused_it() {
    let verdict = |guarantee, error, refusal| {
        let mut history = history(&[(0, 10), (1, 10), (2, 10)], &[(7, 10)]);
        history.inputs[3].time = 5;
        history.dead_letters.push(dead_letter(3, 10, error));
        history.effects.refusals.push(refusal);
        violations(&history, guarantee)
    };
    assert_eq!(verdict(ExactlyOnce, "it is too large", 6..8), []);
    assert_eq!(verdict(ExactlyOnce, "it is too large", 1..4), [WronglyGivenUp]);
    assert_eq!(verdict(ExactlyOnce, "it is too large", 11..20), [WronglyGivenUp]);
    assert_eq!(verdict(AtLeastOnce, "502", 6..8), [WronglyGivenUp]);
    assert_eq!(verdict(AtMostOnce, "502", 6..8), []);
}

#[test]
fn at_most_once_does_not_repeat_a_failed_request() {
    let mut history = history(&IN_ORDER[..3], &[(7, 9)]);
    for (failed, expected) in [(vec![3], &[][..]), (vec![3, 3], &[Duplicated]), (vec![2], &[Duplicated])] {
        history.failed_requests = failed;
        assert_eq!(violations(&history, AtMostOnce), expected);
    }
}

const AROUND_THE_CUT: &[(u64, i64)] = &[(0, 10), (1, 11), (2, 12), (3, 13), (4, 60), (5, 61), (6, 62)];

#[test]
fn a_cut_excuses_only_the_records_that_it_destroyed() {
    let without = |ids: &[u64], commits| {
        let outputs: Vec<_> = AROUND_THE_CUT.iter().copied().filter(|(id, _)| !ids.contains(id)).collect();
        violations(&truncated(&outputs, commits), ExactlyOnce)
    };
    assert_eq!(without(&[2, 3], &[(4, 20), (9, 70)]), []);
    assert_eq!(without(&[1, 2, 3], &[(2, 20), (9, 70)]), [Lost, CommittedUnsettled]);
    assert_eq!(without(&[4, 5], &[(7, 20), (9, 70)]), [Lost, CommittedUnsettled]);
    // A cut does not make up for a commit that came too early.
    assert_eq!(without(&[3], &[(7, 20), (9, 70)]), [CommittedUnsettled]);
}

#[test]
fn a_cut_does_not_excuse_a_repeat() {
    let history = truncated(&[AROUND_THE_CUT, &[(1, 63)]].concat(), &[(7, 20), (9, 70)]);
    assert_eq!(violations(&history, ExactlyOnce), [Duplicated]);
}

#[test]
fn a_commit_may_fall_once_after_a_cut_and_no_lower_than_that() {
    let verdict = |commits| violations(&truncated(AROUND_THE_CUT, commits), AtLeastOnce);
    assert_eq!(verdict(&[(7, 20), (7, 55), (4, 56), (9, 70)]), []);
    assert_eq!(verdict(&[(7, 20), (4, 40), (9, 70)]), [CommitFell]);
    assert_eq!(verdict(&[(7, 20), (0, 56), (9, 70)]), [CommitFell]);
    assert_eq!(verdict(&[(7, 20), (4, 56), (7, 65), (4, 66), (9, 70)]), [CommitFell]);
    assert_eq!(verdict(&[(7, 20), (9, 65), (4, 66), (9, 70)]), [CommitFell]);
}

#[test]
fn commits_are_of_the_new_log_once_one_has_fallen_or_passed_the_old_end() {
    let verdict = |commits, guarantee| violations(&truncated(AROUND_THE_CUT, commits), guarantee);
    assert_eq!(verdict(&[(7, 20), (4, 55), (7, 56), (9, 70)], AtLeastOnce), [CommittedUnsettled]);
    assert_eq!(verdict(&[(7, 20), (9, 56)], AtLeastOnce), [CommittedUnsettled]);
    assert_eq!(verdict(&[(7, 5), (4, 55), (9, 56)], AtMostOnce), []);
    // The commit of 7 was of the old log, and does not cover records 4 and 5.
    assert_eq!(check(&truncated(AROUND_THE_CUT, &[(7, 5), (9, 62)])).count(SentUncommitted), 2);
}

#[test]
fn each_loss_is_reported_and_nothing_else_is() {
    let verdict = |reports: &[(Loss, i64)]| {
        let mut history = truncated(AROUND_THE_CUT, &[(7, 20), (9, 70)]);
        history.effects.noticeable.push(Report { loss: Loss::Truncated(PARTITION, 4), time: 50 });
        history.members[0].reports.extend(reports.iter().cloned().map(|(loss, time)| Report { loss, time }));
        violations(&history, ExactlyOnce)
    };
    let right = (Loss::Truncated(PARTITION, 4), 55);
    assert_eq!(verdict(&[right.clone(), (Loss::NoCommit(Source::Minor), 1)]), []);
    assert_eq!(verdict(&[]), [Unreported]);
    assert_eq!(verdict(&[(Loss::Truncated(PARTITION, 4), 45)]), [Unreported, FalseReport]);
    assert_eq!(verdict(&[(Loss::Truncated(PARTITION, 0), 55)]), [Unreported, FalseReport]);
    assert_eq!(verdict(&[right.clone(), (Loss::Recreated(Source::Main), 55)]), [FalseReport]);
    assert_eq!(verdict(&[right, (Loss::Other("retention".into()), 55)]), [FalseReport]);
}

#[test]
fn one_report_does_not_do_for_two_losses() {
    let mut history = truncated(AROUND_THE_CUT, &[(7, 20), (9, 70)]);
    let report = |time| Report { loss: Loss::Recreated(Source::Minor), time };
    history.effects.noticeable = vec![report(50), report(80)];
    history.members[0].reports = vec![report(85)];
    assert_eq!(violations(&history, ExactlyOnce), [Unreported]);
}

#[test]
fn to_find_no_commit_is_a_report_only_where_nothing_more_can_be_known() {
    let verdict = |noticeable: &Loss, reported: &Loss| {
        let mut history = truncated(AROUND_THE_CUT, &[(7, 20), (9, 70)]);
        history.effects.noticeable.push(Report { loss: noticeable.clone(), time: 50 });
        history.members[0].reports.push(Report { loss: reported.clone(), time: 55 });
        violations(&history, ExactlyOnce)
    };
    let (no_commit, recreated) = (&Loss::NoCommit(Source::Minor), &Loss::Recreated(Source::Minor));
    assert_eq!(verdict(no_commit, no_commit), []);
    assert_eq!(verdict(no_commit, recreated), []);
    assert_eq!(verdict(recreated, no_commit), [Unreported]);
}

#[test]
fn with_no_crash_at_most_once_names_what_it_loses() {
    let verdict = |given_up: &[Mention]| {
        let mut history = truncated(&AROUND_THE_CUT[..6], &[(7, 5), (4, 55), (9, 56)]);
        history.members = vec![Member { given_up: given_up.to_vec(), ..stopped(0, "") }];
        violations(&history, AtMostOnce)
    };
    assert_eq!(verdict(&[mention(8..9, 60)]), []);
    assert_eq!(verdict(&[]), [LostInSilence]);
    assert_eq!(verdict(&[mention(0..8, 60)]), [LostInSilence]);
    assert_eq!(verdict(&[mention(8..9, 40)]), [LostInSilence]);
}

#[test]
fn a_member_exits_1_if_and_only_if_it_abandoned_records_or_could_not_commit() {
    let verdict = |member| violations(&History { members: vec![member], ..history(IN_ORDER, &[(7, 9)]) }, AtMostOnce);
    let abandoning = |member| Member { abandoned: vec![mention(0..1, 20), mention(4..6, 20)], ..member };
    let (three, two) = ("at-most-once abandoned 3 committed records", "at-most-once abandoned 2 committed records");
    assert_eq!(verdict(abandoning(stopped(1, three))), []);
    assert_eq!(verdict(abandoning(stopped(1, two))), [WrongExit]);
    assert_eq!(verdict(abandoning(stopped(0, ""))), [WrongExit]);
    assert_eq!(verdict(stopped(0, "")), []);
    assert_eq!(verdict(stopped(1, "stopped with offsets uncommitted: no broker")), []);
    assert_eq!(verdict(stopped(1, three)), [WrongExit]);
    assert_eq!(verdict(stopped(1, "something else")), [WrongExit]);
}

#[test]
fn with_state_every_output_must_have_the_count_of_the_records_before_it() {
    let mut history = History { has_state: true, ..history(IN_ORDER, &[(7, 9)]) };
    (1..).zip(&mut history.outputs).for_each(|(count, output)| output.count = Some(count));
    assert_eq!(check(&history).count(Anomaly::Miscounted), 0);
    history.inputs[0].is_counted = false;
    assert_eq!(check(&history).count(Anomaly::Miscounted), IN_ORDER.len() - 1);
}
