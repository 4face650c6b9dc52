//! Stores how a probation ended. The running pipeline times it, judges it and rolls back; the supervisor follows.

use std::time::{Duration, Instant};

use spouthost::swap::{ProbationResult, Swap};

use super::{Command, Phase, Supervisor};
use crate::error::{Error, Result};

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
        match &self.probation {
            Some(pending) if self.run.is_some() => {
                let left = pending.expected_end.saturating_duration_since(Instant::now()).as_secs() + 1;
                Err(Error::Conflict(format!("a version is on probation for {left}s more: wait, or roll back")))
            }
            _ => Ok(()),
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
        self.amend(|deployment| {
            deployment.current = previous;
            deployment.previous = None;
            deployment.on_probation = false;
        });
    }
}
