//! The port to the records of the assigned partitions.

use spouthost_core::member::Fetched;

use crate::batch::Records;
use crate::{Bound, Offsets, TopicPartition};

/// Fetches in the background. No method waits for a broker, and none may be called while a rebalance is unanswered.
pub(crate) trait Fetch {
    /// Resumes each partition at its offset, and drops whatever was prefetched for it.
    fn read(&mut self, offsets: &Offsets) -> anyhow::Result<()>;

    fn pause(&mut self, partitions: &[TopicPartition]) -> anyhow::Result<()>;

    /// The next records of one partition, within `room`, or the next news of one.
    fn next(&mut self, room: Bound) -> Option<(TopicPartition, Fetched<Records>)>;

    /// Restarts the partitions that have been silent for too long since they were started, sought or resumed.
    fn restart_silent(&mut self) -> anyhow::Result<()>;
}
