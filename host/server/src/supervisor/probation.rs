//! Stores how a probation ended. The running pipeline times it, judges it and rolls back; the supervisor follows.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use spouthost::swap::{ProbationResult, Swap};

use super::{Command, Phase, Supervisor};
use crate::error::{Error, Result};
use crate::history::{Action, HistoryEntry, THE_SERVER};
use crate::release::Revision;

/// A probation whose result the pipeline has yet to report.
pub(super) struct PendingProbation {
    /// Tells its result from that of an earlier probation, which may still be in the queue of commands.
    number: u64,
    /// Only tells a caller how long to wait.
    expected_end: Instant,
}

impl Supervisor {
    /// Puts `swap` on probation, and has the pipeline report the result.
    pub(super) fn on_probation(&mut self, swap: Swap, length: Duration) -> Swap {
        self.probation_count += 1;
        let number = self.probation_count;
        let hosted = self.hosted.clone();
        swap.probation(length).on_probation_end(move |result| hosted.tell(Command::ProbationEnded(number, result)))
    }

    /// Waits for the result of the probation that has just begun.
    pub(super) fn pending_probation(&self, length: Duration) -> PendingProbation {
        PendingProbation { number: self.probation_count, expected_end: Instant::now() + length }
    }

    pub(super) fn require_no_probation(&self) -> Result<()> {
        let here = self.probation.as_ref().filter(|_| self.run.is_some());
        let here = here.map(|pending| pending.expected_end.saturating_duration_since(Instant::now()));
        let in_fleet = self.followed.record.probation.map(|it| it.until_ms - Timestamp::now().as_millisecond());
        let in_fleet = in_fleet.and_then(|millis| millis.try_into().ok()).map(Duration::from_millis);
        match here.max(in_fleet).map(|left| left.as_secs() + 1) {
            Some(left) => {
                Err(Error::Conflict(format!("a version is on probation for {left}s more: wait, or roll back")))
            }
            None => Ok(()),
        }
    }

    pub(super) fn probation_ended(&mut self, number: u64, result: ProbationResult) {
        if self.probation.take_if(|pending| pending.number == number).is_none() {
            return;
        }
        match result {
            ProbationResult::Passed => self.amend(|deployment| deployment.on_probation = false),
            ProbationResult::Failed(why) => self.return_to_previous(&why),
        }
    }

    /// Call this before a stored deployment starts. A probation that had no result by then has failed.
    pub(super) fn fail_unfinished_probation(&mut self) {
        self.probation = None;
        self.return_to_previous("the pipeline stopped before its probation was over");
    }

    /// Stores the previous release as the current one, if the current one is on probation.
    fn return_to_previous(&mut self, why: &str) {
        let on_probation = self.deployment.as_ref().filter(|deployment| deployment.on_probation);
        let Some(previous) = on_probation.and_then(|deployment| deployment.previous.clone()) else { return };
        self.report(format!("the new version was rolled back: {why}"));
        if self.run.is_some() {
            match self.prepare(&previous) {
                Ok(prepared) => self.note_running(prepared),
                Err(error) => {
                    self.stop_before(Phase::Restarting);
                    self.back_off(&error);
                }
            }
        }
        let failed = self.current_revision();
        self.amend(|deployment| *deployment = deployment.clone().proven());
        failed.iter().for_each(|failed| self.tell_of_failure(failed, why));
    }

    fn tell_of_failure(&self, failed: &Revision, why: &str) {
        let back = self.current_revision().map_or(0, |revision| revision.number);
        let summary = format!("revision {} failed its probation, and revision {back} is back: {why}", failed.number);
        let entry = HistoryEntry::new(THE_SERVER, Action::FailedProbation, &summary);
        match &self.storage.fleet {
            Some(fleet) => fleet.report_failure(&self.id, failed, why, entry),
            None => self.storage.add_to_history(&self.id, entry),
        }
    }
}
