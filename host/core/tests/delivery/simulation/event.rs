//! All that can be seen of a run from outside the members.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use spouthost_core::cluster::Commit;
use spouthost_core::member::DataLoss;
use spouthost_core::{Bound, Notice, Refusal, Remedy, Status, Verdict};

use super::kafka::log::{Record, RecordId};

/// One life of one process.
pub(super) type MemberId = usize;

/// One member's ownership of one partition, from the assignment to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Lease {
    /// Counts the run's leases from zero.
    pub(super) number: usize,
    pub(super) member: MemberId,
    pub(super) partition: usize,
}

/// A tuple or a dead letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Item {
    pub(super) lease: Lease,
    pub(super) offset: i64,
    pub(super) sink: usize,
    pub(super) kind: Kind,
    pub(super) record: RecordId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// Which of its record's tuples for this sink it is.
    Tuple(usize),
    Letter {
        payload: bool,
    },
}

/// The partitions that a member is to take on or give up, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Rebalance {
    Assign(Vec<usize>),
    Revoke(Vec<usize>),
}

#[derive(Debug)]
pub(super) enum Event {
    // A member's life.
    /// `ends` has a bounded run's end for each partition.
    Started {
        member: MemberId,
        ends: Option<BTreeMap<usize, i64>>,
    },
    RebalanceAsked(MemberId, Rebalance),
    RebalanceAnswered(MemberId, Rebalance),
    ConsumerClosed(MemberId),
    /// It was told to stop, or has failed.
    Stopping(MemberId),
    Exited(MemberId),
    Crashed(MemberId),

    // A lease's life.
    Assigned {
        lease: Lease,
        start: i64,
        kept: Vec<Range<i64>>,
    },
    /// Its drain has begun.
    Revoked(Lease),
    Released {
        lease: Lease,
        uncommitted: Range<i64>,
    },
    /// The lease was lost, or its member crashed.
    Lost(Lease),
    /// It goes on from `offset`, after a seek or in a new topic.
    Moved {
        lease: Lease,
        offset: i64,
    },
    /// It has forgotten its records at and above `offset`.
    Truncated {
        lease: Lease,
        offset: i64,
    },

    // What a member is told.
    Sought {
        lease: Lease,
        offset: i64,
    },
    Paused(Lease, bool),
    Remedied {
        lease: Lease,
        offset: i64,
        remedy: Remedy,
    },
    /// It has taken these records in.
    Fetched {
        lease: Lease,
        records: Vec<Record>,
    },
    Transformed {
        lease: Lease,
        epoch: u64,
        done: Vec<i64>,
        refused: Option<(i64, Refusal)>,
    },
    /// The plugin has done these records, and has written to the state for each.
    Remembered {
        records: Vec<RecordId>,
    },
    RejectionForeseen {
        lease: Lease,
        offset: i64,
    },
    /// `item` is `None` if the id was unknown or had its verdict. `moved` is whether any status changed.
    Judged {
        member: MemberId,
        id: u64,
        item: Option<Item>,
        verdict: Verdict,
        moved: bool,
    },
    /// A transaction's commit has had no answer that tells whether it has landed.
    OutcomeIsUnknown(MemberId),
    /// The member knows the outcome of its commit or abort, or believes that it does.
    CommitAnswered {
        member: MemberId,
        succeeded: bool,
    },

    // What a member does.
    Read {
        lease: Lease,
        from: i64,
    },
    ReadingPaused {
        member: MemberId,
        partition: usize,
    },
    Job {
        lease: Lease,
        epoch: u64,
        offsets: Vec<i64>,
    },
    Sent {
        id: u64,
        item: Item,
        alone: bool,
        /// The first id of its batch, or its own.
        request: u64,
    },
    Commit {
        member: MemberId,
        offsets: Vec<(Lease, i64)>,
    },
    Abort(MemberId),
    LossReported {
        member: MemberId,
        loss: DataLoss,
        ends_run: bool,
    },
    Noticed {
        member: MemberId,
        lease: Option<Lease>,
        notice: Notice,
    },
    /// Follows the actions of each reconcile, unless nothing has happened to the lease and its status is the same.
    Status {
        lease: Lease,
        status: Status,
    },
    /// Follows the statuses. `prompted` is whether the member was told something, or had asked to be woken.
    Reconciled {
        member: MemberId,
        prompted: bool,
        actions: usize,
        in_flight: Bound,
        sleep: Option<Duration>,
        has_ended: bool,
    },

    // What happens outside.
    /// The storm is long over, and a sink's missing route is missing still.
    OnlyOneRouteIsClosed {
        member: MemberId,
        sink: usize,
    },
    Produced {
        partition: usize,
        record: Record,
    },
    /// The partition has a new leader, whose log lacks the last `lost` offsets.
    Elected {
        partition: usize,
        lost: i64,
    },
    /// The partition is deleted with its topic.
    Deleted {
        partition: usize,
    },
    /// Someone who is not a member has committed this offset.
    Reset {
        partition: usize,
        offset: i64,
    },
    /// The partition's commit has expired.
    Expired {
        partition: usize,
    },
    /// It has taken effect for good: at once, or with its transaction.
    Arrived(Item),
    /// The group's commits have changed. Under exactly-once, `items` are the transaction's.
    Landed {
        commits: Vec<(Lease, Commit)>,
        items: Vec<Item>,
    },
    /// The changelog now has these records of the lease's partition, and `offset` is committed with them.
    StateLanded {
        lease: Lease,
        offset: i64,
        records: Vec<RecordId>,
    },
    /// Nothing is left to happen, or the time is up.
    Ended {
        at_rest: bool,
    },
}

impl Event {
    /// The lease whose status this may bear on.
    pub(super) fn lease(&self) -> Option<Lease> {
        match *self {
            Self::Assigned { lease, .. }
            | Self::Revoked(lease)
            | Self::Moved { lease, .. }
            | Self::Truncated { lease, .. }
            | Self::Paused(lease, _)
            | Self::Remedied { lease, .. }
            | Self::Fetched { lease, .. }
            | Self::Transformed { lease, .. }
            | Self::Read { lease, .. }
            | Self::Job { lease, .. } => Some(lease),
            Self::Sent { item, .. } | Self::Judged { item: Some(item), .. } => Some(item.lease),
            Self::Noticed { lease, .. } => lease,
            _ => None,
        }
    }
}
