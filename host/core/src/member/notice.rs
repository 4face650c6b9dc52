//! What a member tells the operator.

use std::ops::Range;
use std::sync::Arc;

use crate::cluster::{CommitError, GroupCommits};
use crate::{Cause, Notice, Offsets, PartitionId, TopicPartition};

/// Something that has happened, for logs, metrics and callbacks.
#[derive(Clone, Debug)]
pub enum MemberNotice {
    /// A notice about records or sinks, with the name of its partition if it has one.
    Delivery(Notice, Option<TopicPartition>),

    /// These partitions are read from now on.
    Started(Vec<Started>),
    /// These partitions have no commit, and are read from their beginnings.
    NoCommit(Vec<TopicPartition>),
    /// The group has asked for these partitions back.
    Revoked(Vec<TopicPartition>),
    /// These partitions are being drained, for a revoke or another reason.
    Draining(Vec<TopicPartition>),
    /// A partition's drain is over. The next owner reads the `uncommitted` offsets again.
    Released { partition: TopicPartition, uncommitted: Range<i64>, end: DrainEnd },
    /// These partitions were dropped with no drain and no commit.
    Lost(Vec<TopicPartition>),
    /// A partition has forgotten its records, and goes on from `offset`.
    Moved { partition: PartitionId, offset: i64 },
    /// A partition has forgotten its records at and above `offset`, as its log has lost them.
    Truncated { partition: PartitionId, offset: i64 },
    /// The consumer has failed, and is replaced.
    ConsumerFailed(String),

    /// A commit to the group has its outcome.
    Committed(Offsets, Result<(), CommitError>),
    /// With no group, these commits are remembered.
    Remembered(GroupCommits),
    /// Commits fail, for another reason than the last one did.
    CommitsFail(String),
    /// The group's commits could not be looked up, so the last transaction's outcome is still unknown.
    TransactionUnknown(String),

    /// These partitions wait to learn their starts, for another reason than before.
    StartsDelayed(Vec<TopicPartition>, String),
    /// These partitions are not read until their logs are checked, which fails for another reason than before.
    ChecksDelayed(Vec<TopicPartition>, String),
    /// A partition would start at `start`, and its state covers the records below `state`. It waits for a seek.
    StateAhead { partition: TopicPartition, state: i64, start: i64 },
    /// Fetching met trouble that the consumer tries again by itself.
    FetchTrouble(TopicPartition, String),
    /// Records are gone, and the run goes on without them.
    DataLoss(DataLoss),

    /// The run is ending, and has not done all that it should.
    Failed(RunFailure),
}

/// A partition that is read from `offset` on.
#[derive(Clone, Debug)]
pub struct Started {
    pub partition: TopicPartition,
    pub id: PartitionId,
    pub offset: i64,
    /// The ranges that its commit had kept.
    pub settled: Vec<Range<i64>>,
}

/// Why a drain left offsets uncommitted, if it did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DrainEnd {
    /// The records were not done in time.
    OutOfTime,
    /// The run is ending, and commits fail.
    CommitsFail,
    /// The run is ending, and no verdicts were waited for.
    Abrupt,
}

/// The log did not hold what was read from it, or what was to be read next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DataLoss {
    /// The log has lost `offsets` from its end. The partition was at `position`, and can go on from `next`.
    Truncated { partition: TopicPartition, offsets: Range<i64>, position: i64, next: i64 },
    /// Retention deleted `offsets` before they were read.
    Deleted { partition: TopicPartition, offsets: Range<i64> },
    /// The topic was deleted and created again. `unfinished` has the first offsets of the old one that were not done.
    Recreated { topic: Arc<str>, unfinished: Offsets },
}

/// Why a run fails.
#[derive(Clone, Debug)]
pub enum RunFailure {
    DataLoss(DataLoss),
    /// A partition has no commit, and may start nowhere else.
    NoCommit(TopicPartition),
    /// The records at `offset` cannot be decoded.
    Unreadable {
        partition: TopicPartition,
        offset: i64,
        reason: String,
    },
    /// A record has stopped its partition. A sink may have explained its refusal in words of its own.
    Stopped {
        partition: TopicPartition,
        offset: i64,
        cause: Cause,
        is_explained: bool,
    },
    /// The consumer has failed, and a new one would too.
    ConsumerFailed(String),
    /// Settled offsets could not be committed before the end.
    Uncommitted(String),
}

impl DataLoss {
    /// The offset from which reading can go on.
    pub fn next_offset(&self) -> i64 {
        match self {
            Self::Truncated { next, .. } => *next,
            Self::Deleted { offsets, .. } => offsets.end,
            Self::Recreated { .. } => 0,
        }
    }
}
