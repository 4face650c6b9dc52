//! The core's part in state: which writes a job sees, which are dropped, and which a commit holds.

use std::sync::Arc;

use super::Core;
use crate::partition::Partition;
use crate::state::{Receipt, Write, Writes};
use crate::{Guarantee, PartitionId, Records, Transformed, Tuples};

impl<R: Records, T: Tuples> Core<R, T> {
    /// Like [`handle_transformed`](Self::handle_transformed), with the writes that the job made, by rising offset.
    #[doc(hidden)]
    pub fn handle_transformed_with(&mut self, transformed: Transformed<T>, writes: Vec<Write>) {
        let id = transformed.partition;
        if let Some(partition) = self.partitions.get_mut(id).filter(|it| it.epoch == transformed.epoch) {
            let done = partition.front().and_then(|front| front.offsets().get(transformed.done.checked_sub(1)?));
            let last = done.copied().unwrap_or(i64::MIN);
            partition.state.stage(writes.into_iter().take_while(|write| write.offset <= last));
        }
        self.handle_transformed(transformed);
    }

    /// The local copy has the writes of a commit, and of all before it.
    #[doc(hidden)]
    pub fn handle_stored(&mut self, id: PartitionId, receipt: Receipt) {
        if let Some(partition) = self.partitions.get_mut(id) {
            partition.state.note_stored(receipt);
        }
    }

    /// From now on, each partition that is assigned waits for [`handle_restored`](Self::handle_restored).
    pub(crate) fn keep_state(&mut self) {
        self.has_state = true;
    }

    pub(crate) fn is_restoring(&self, id: PartitionId) -> bool {
        self.partitions.get(id).is_some_and(|partition| partition.state.is_restoring)
    }

    pub(crate) fn handle_restored(&mut self, id: PartitionId) {
        if let Some(partition) = self.partitions.get_mut(id) {
            partition.state.is_restoring = false;
        }
    }

    /// Commits these writes before any further record runs. The partition must have just been sought or restored.
    pub(crate) fn clear_state(&mut self, id: PartitionId, clears: impl IntoIterator<Item = Write>) {
        if let Some(partition) = self.partitions.get_mut(id) {
            partition.state.clear(clears);
        }
    }

    /// The writes that the partition's job must read before it reads the local copy.
    pub(crate) fn staged(&self, id: PartitionId) -> Option<Arc<Writes>> {
        self.partitions.get(id).filter(|_| self.has_state).map(|partition| partition.state.writes().clone())
    }

    /// The writes that go with the partition's offset in the commit that awaits its answer.
    pub(crate) fn commit_writes(&self, id: PartitionId) -> Option<(Vec<Write>, Receipt)> {
        let state = &self.partitions.get(id).filter(|it| self.has_state && !it.state.is_restoring)?.state;
        Some(state.sealed_writes(self.committer.seal_of(id)?))
    }

    /// Whether the partition's writes should be committed before the interval is over, so that it can go on.
    pub(super) fn state_awaits_commit(&self, partition: &Partition<R, T>) -> bool {
        let bytes = partition.state.writes().bytes();
        partition.state.has_clears() || bytes > self.share_of(self.half_of_bytes()) / 2
    }

    /// Keeps the writes of the settled records, whose outputs stand, before a seek drops all others.
    pub(super) fn seal_settled(&mut self, id: PartitionId) {
        if self.is(Guarantee::AtLeastOnce) {
            let partition = &mut self.partitions[id];
            partition.state.seal(partition.commit_point());
        }
    }

    /// Whether the state holds this record's writes for good, although the sinks have not been given the record.
    pub(super) fn is_sealed_unreleased(&self, partition: &Partition<R, T>, offset: i64) -> bool {
        self.has_state
            && self.is(Guarantee::AtMostOnce)
            && (partition.released_to..partition.promised).contains(&offset)
    }
}
