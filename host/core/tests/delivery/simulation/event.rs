//! All that can be seen of a run from outside the cores.

use std::ops::Range;
use std::time::Duration;

use spouthost_core::{Bound, Notice, Refusal, Remedy, Status, Verdict};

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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// Which of its record's tuples for this sink it is.
    Tuple(usize),
    Letter {
        payload: bool,
    },
}

#[derive(Debug)]
pub(super) enum Event {
    // What a core is told.
    Assigned {
        lease: Lease,
        start: i64,
        kept: Vec<Range<i64>>,
    },
    Revoked(Lease),
    /// The lease was lost, or its member crashed.
    Lost(Lease),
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
    Fetched {
        lease: Lease,
        offsets: Vec<i64>,
    },
    Transformed {
        lease: Lease,
        epoch: u64,
        done: Vec<i64>,
        refused: Option<(i64, Refusal)>,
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
    CommitAnswered {
        member: MemberId,
        succeeded: bool,
    },

    // What a core does.
    Read {
        lease: Lease,
        from: i64,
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
    },
    Commit {
        member: MemberId,
        offsets: Vec<(Lease, i64)>,
    },
    Abort(MemberId),
    Released {
        lease: Lease,
        uncommitted: Range<i64>,
    },
    Noticed {
        member: MemberId,
        lease: Option<Lease>,
        notice: Notice,
    },
    /// Follows the actions of each reconcile.
    Status {
        lease: Lease,
        status: Status,
    },
    /// Follows the statuses. `prompted` is whether the core was told something, or had asked to be woken.
    Reconciled {
        member: MemberId,
        prompted: bool,
        actions: usize,
        in_flight: Bound,
        sleep: Option<Duration>,
    },

    // What happens outside.
    Crashed,
    /// The storm is long over, and a sink's missing route is missing still.
    OnlyOneRouteIsClosed {
        member: MemberId,
        sink: usize,
    },
    /// It has taken effect for good: at once, or with its transaction.
    Arrived(Item),
    /// The group's commits have changed. Under exactly-once, `items` are the transaction's.
    Landed {
        offsets: Vec<(Lease, i64)>,
        /// For each of the offsets, the ranges that are kept above it.
        ranges: Vec<Vec<Range<i64>>>,
        items: Vec<Item>,
    },
    /// Nothing is left to happen, or the time is up.
    Ended {
        at_rest: bool,
    },
}
