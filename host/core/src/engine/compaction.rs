//! A record that stays unsettled must not keep its whole batch, or a few of them would fill the in-flight bound.

use std::time::{Duration, Instant};

use super::Core;
use crate::run::RunId;
use crate::{PartitionId, Records, Tuples};

/// A healthy sink finishes a batch within this time of its first ack, so nothing is copied for it.
const DELAY: Duration = Duration::from_millis(100);

pub(super) struct Compaction {
    due: Instant,
    partition: PartitionId,
    run: RunId,
}

impl<R: Records, T: Tuples> Core<R, T> {
    pub(super) fn compact_runs(&mut self) {
        let sinks = self.dead_letter_sink();
        while let Some(&Compaction { due, partition, run }) = self.compactions.front() {
            if self.partitions.get(partition).is_some_and(|it| it.acks.run(run).is_some()) {
                if due > self.now {
                    return;
                }
                self.partitions[partition].acks.compact(run, sinks);
            }
            self.compactions.pop_front();
        }
    }

    pub(super) fn plan_compactions(&mut self) {
        let due = self.now + DELAY;
        for (id, partition) in self.partitions.awake_mut() {
            let runs = partition.acks.take_partly_settled();
            self.compactions.extend(runs.map(|run| Compaction { due, partition: id, run }));
        }
    }

    pub(super) fn next_compaction(&self) -> Option<Instant> {
        self.compactions.front().map(|compaction| compaction.due)
    }
}
