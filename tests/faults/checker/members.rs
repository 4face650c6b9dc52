//! Judges what the members said: their logs and their exit codes.

use std::collections::HashMap;

use super::{Anomaly, Findings};
use crate::history::{Cut, History, Input, Loss, Member, Mention, Partition, Report};

/// When each offset was last named as given up or abandoned.
pub(super) struct Mentions(HashMap<(Partition, i64), i64>);

impl Mentions {
    pub(super) fn of(members: &[Member]) -> Self {
        let mut times = HashMap::new();
        let mentions = members.iter().flat_map(|member| member.given_up.iter().chain(&member.abandoned));
        for Mention { partition, offsets, time } in mentions {
            for offset in offsets.clone() {
                let last = times.entry((*partition, offset)).or_insert(*time);
                *last = *time.max(last);
            }
        }
        Mentions(times)
    }

    /// A line from before the record was written is about another record that had its offset.
    pub(super) fn include(&self, input: &Input) -> bool {
        self.0.get(&(input.partition, input.offset)).is_some_and(|time| input.time <= *time)
    }
}

pub(super) fn check(history: &History, findings: &mut Findings) {
    check_reports(history, findings);
    for member in history.members.iter().filter(|member| !member.was_killed) {
        let abandoned: i64 = member.abandoned.iter().map(|mention| mention.offsets.end - mention.offsets.start).sum();
        if !exit_is_right(member, abandoned) {
            let Member { pid, exit_code, final_error, .. } = member;
            let example = || format!("member {pid}, which abandoned {abandoned}, exited {exit_code:?}: {final_error}");
            findings.add(Anomaly::WrongExit, example);
        }
    }
}

fn check_reports(history: &History, findings: &mut Findings) {
    let reports = || history.members.iter().flat_map(|member| &member.reports);
    let noticeable = &history.effects.noticeable;
    for Report { loss, time } in noticeable {
        // The report of the next such loss does not count for this loss.
        let next = noticeable.iter().find(|next| next.loss == *loss && next.time > *time);
        let times = *time..next.map_or(i64::MAX, |next| next.time);
        if !reports().any(|report| covers(&report.loss, loss) && times.contains(&report.time)) {
            findings.add(Anomaly::Unreported, || format!("{loss:?} at {time}"));
        }
    }
    for Report { loss, time } in reports() {
        let mut earlier = history.effects.cuts.iter().filter(|cut| cut.time <= *time);
        let is_true = match loss {
            Loss::Truncated(partition, offset) => {
                earlier.any(|Cut { partition: cut, offsets, .. }| cut == partition && offsets.start == *offset)
            }
            Loss::Recreated(source) => earlier.any(|cut| cut.partition.source == *source),
            Loss::NoCommit(_) => true,
            Loss::Other(_) => false,
        };
        if !is_true {
            findings.add(Anomaly::FalseReport, || format!("{loss:?} at {time}"));
        }
    }
}

/// Kafka may be late in deleting a topic's commits, and then a member can tell more than that it found none.
fn covers(reported: &Loss, loss: &Loss) -> bool {
    reported == loss || matches!(loss, Loss::NoCommit(source) if *reported == Loss::Recreated(*source))
}

fn exit_is_right(member: &Member, abandoned: i64) -> bool {
    let failed_with = |words: &str| member.exit_code == Some(1) && member.final_error.contains(words);
    if abandoned > 0 {
        return failed_with(&format!("at-most-once abandoned {abandoned} committed records"));
    }
    // A fault may keep a member from reaching a broker at its start, or from committing at its end.
    let is_excused = !member.was_assigned || failed_with("stopped with offsets uncommitted");
    !member.final_error.contains("abandoned") && (member.exit_code == Some(0) || is_excused)
}
