//! Records that a sink is known to reject. Exactly-once gives them up before their release, which spares an abort.

use super::Core;
use crate::run::RunId;
use crate::{Guarantee, PartitionId, Records, Rejection, Tuples};

impl<R: Records, T: Tuples> Core<R, T> {
    /// The first unreleased record of the run that a sink rejects, by its place in the run.
    pub(super) fn next_rejection(&self, id: PartitionId, run: RunId) -> Option<(usize, Rejection)> {
        let run = self.partitions.get(id).filter(|_| self.is(Guarantee::ExactlyOnce))?.acks.run(run)?;
        let rejections = run.tuples.as_ref()?.rejections();
        let first_unreleased = run.slice.range.start + run.released;
        let next = rejections.get(rejections.partition_point(|it| it.record < first_unreleased))?;
        run.slice.range.contains(&next.record).then(|| (next.record - run.slice.range.start, next.clone()))
    }

    /// Releases the run's records before `record`, and gives that one up with none of its tuples sent.
    pub(super) fn reject_unreleased(&mut self, id: PartitionId, run_id: RunId, record: usize, rejection: &Rejection) {
        let cause = self.cause(rejection.sink, &rejection.reason);
        let Some(run) = self.partitions.get(id).and_then(|partition| partition.acks.run(run_id)) else { return };
        let offset = run.slice.offsets()[record];
        if run.released < record {
            self.release_run(id, run_id, record);
        }
        let Some(partition) = self.partitions.get_mut(id) else { return };
        let history = partition.failures.note(offset, &cause);
        history.attempts = history.attempts.saturating_add(1);
        self.counts.failed += 1;
        if self.give_up_or_stop(id, offset, cause) {
            self.release_given_up(id, run_id, record);
        }
    }
}
