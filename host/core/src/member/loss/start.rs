//! Where an assigned partition starts: at its commit if the log still holds that, or else where the logs part.

use std::ops::Range;

use super::known_log::{KnownLog, still_settled};
use crate::cluster::{Commit, Log, TopicId};
use crate::member::DataLoss;
use crate::{Guarantee, TopicPartition};

/// All that decides where a partition starts.
pub(crate) struct FoundStart {
    pub(crate) commit: Option<Commit>,
    /// What the commit says of the log that it was made for.
    pub(super) known: KnownLog,
    pub(super) log: Log,
}

/// Where a partition starts.
pub(crate) struct StartPoint {
    pub(crate) offset: i64,
    /// The group's commit, unless there is none that counts.
    pub(crate) committed: Option<i64>,
    /// The offset that the commit had, even if the log has lost that.
    pub(crate) found: Option<i64>,
    pub(crate) settled: Vec<Range<i64>>,
    pub(crate) log: KnownLog,
}

impl FoundStart {
    /// The start, and the loss if the log lacks something that the commit covers.
    pub(crate) fn start_point(
        self,
        partition: &TopicPartition,
        guarantee: Guarantee,
    ) -> (StartPoint, Option<DataLoss>) {
        let Self { commit, mut known, log } = self;
        let truncated = known.truncated(&log);
        known.adopt(&log);
        let found = commit.as_ref().map(|commit| commit.offset);
        let mut point =
            StartPoint { offset: log.offsets.start, committed: None, found, settled: Vec::new(), log: known };
        let Some(commit) = commit else { return (point, None) };
        point.settled = still_settled(&commit, &log);
        let Some(offsets) = truncated else {
            return (StartPoint { offset: commit.offset, committed: Some(commit.offset), ..point }, None);
        };
        // With no epoch nothing tells where the logs part, so the guarantee chooses between loss and repeats.
        if commit.extent.is_some() || guarantee != Guarantee::AtLeastOnce {
            point.offset = commit.offset.min(offsets.start);
        }
        let loss =
            DataLoss::Truncated { partition: partition.clone(), offsets, position: commit.offset, next: point.offset };
        (point, Some(loss))
    }
}

impl StartPoint {
    /// The beginning of a topic that was just created.
    pub(super) fn of_new_topic(topic_id: Option<TopicId>) -> Self {
        Self { offset: 0, committed: None, found: None, settled: Vec::new(), log: KnownLog::at(topic_id, 0) }
    }
}
