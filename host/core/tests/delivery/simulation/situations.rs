//! The situations that the seeds must reach between them, or the checks would pass for want of anything to judge.

use std::collections::{BTreeMap, BTreeSet};

use spouthost_core::Verdict;
use spouthost_core::member::DataLoss;

use super::checks::Context;
use super::event::{Event, Lease, MemberId};
use super::plan::{Metadata, Mode};
use super::routes::REFUSED;

macro_rules! situations {
    ($($name:ident,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(super) enum Situation {
            $($name,)+
        }

        impl Situation {
            pub(super) const ALL: &[Self] = &[$(Self::$name,)+];
        }
    };
}

situations! {
    EagerRevoke,
    CooperativeRevoke,
    Expulsion,
    EarlyRejoin,
    FencedCommit,
    FailedConsumer,
    CommitWithAssign,
    CommitWithNoGroup,
    GracefulStop,
    AbruptStop,
    Crash,
    FailedRun,
    BoundedRunEndsByOwnCommit,
    BoundedRunEndsByOthersCommit,

    FailedQuestion,
    DelayedStart,
    DelayedCheck,
    CommitsAwaitTransaction,

    TransactionIsRefused,
    TransactionTimesOut,
    LateCommitLands,
    LateCommitIsFenced,
    UnknownOutcomeWasCommit,
    UnknownOutcomeWasAbort,
    UnknownOutcomeWithNoMetadata,
    UnknownOutcomeWhileAnotherCommits,

    RecreatedWithSamePartitions,
    RecreatedWithMorePartitions,
    RecreatedWithFewerPartitions,
    RecreatedWhileRunning,
    RecreatedWhilePaused,
    RecreatedWhileStopped,
    RecreatedAndRefilled,
    TruncatedAndRefilledWhileRunning,
    TruncatedAndRefilledWhileStopped,
    OvertakenByRetention,
    LossEndsRun,
    LossIsOnlyReported,
    ExpiredCommit,
    RenewedCommit,
    ForeignCommit,

    PauseOfOne,
    PauseOfAll,
    Seek,
    KeptAcks,
    RefusedRoute,
    MissingRoute,
    SpoiltBatch,
    OversizedBatch,
    ReturnedBatch,

    RestoreAwaitsTransaction,
    StateAhead,
    ClearedState,
    FailedLocalCopy,
}

/// Which situations one run has reached. The world notes those that it makes, and this finds the others in events.
#[derive(Default)]
pub(super) struct Reached {
    pub(super) situations: BTreeSet<Situation>,
    paused: BTreeSet<Lease>,
    /// The members that have not been stopped and have not failed.
    running: BTreeSet<MemberId>,
    last_committer: Option<MemberId>,
    commits: BTreeMap<MemberId, CommitInFlight>,
}

#[derive(Default)]
struct CommitInFlight {
    leases: Vec<Lease>,
    is_unknown: bool,
    /// Whether another member has committed one of its partitions since.
    is_overtaken: bool,
}

impl Reached {
    pub(super) fn observe(&mut self, event: &Event, context @ Context { plan, ledger, .. }: Context) {
        use Situation::*;
        match *event {
            Event::Started { member, .. } => _ = self.running.insert(member),
            Event::Stopping(member) | Event::Crashed(member) => _ = self.running.remove(&member),
            Event::Exited(member) => {
                let is_complete = self.running.remove(&member);
                let by_other = self.last_committer.is_some_and(|it| self.running.contains(&it));
                self.reach_if(is_complete && self.last_committer == Some(member), BoundedRunEndsByOwnCommit);
                self.reach_if(is_complete && by_other, BoundedRunEndsByOthersCommit);
            }
            Event::Assigned { ref kept, .. } => self.reach_if(!kept.is_empty(), KeptAcks),
            Event::Judged { item: Some(item), verdict: Verdict::Fail(_), .. } => {
                self.reach_if(plan.route(item.lease.partition, item.offset, item.sink) == REFUSED, RefusedRoute);
            }
            Event::OnlyOneRouteIsClosed { .. } => _ = self.situations.insert(MissingRoute),
            Event::Paused(lease, true) => _ = self.paused.insert(lease),
            Event::Paused(lease, false) => _ = self.paused.remove(&lease),
            Event::Deleted { partition } => {
                for lease in ledger.accounts.keys().filter(|lease| lease.partition == partition) {
                    let is_paused = self.paused.contains(lease);
                    self.situations.insert(if is_paused { RecreatedWhilePaused } else { RecreatedWhileRunning });
                }
                self.reach_if(self.running.is_empty() && ledger.accounts.is_empty(), RecreatedWhileStopped);
            }
            Event::LossReported { member, ref loss, ends_run } => {
                self.situations.insert(if ends_run { LossEndsRun } else { LossIsOnlyReported });
                self.observe_loss(member, loss, context);
            }
            Event::Commit { member, ref offsets } if plan.has_transactions() => {
                let leases = offsets.iter().map(|&(lease, _)| lease).collect();
                self.commits.insert(member, CommitInFlight { leases, ..CommitInFlight::default() });
            }
            Event::OutcomeIsUnknown(member) => self.commits.entry(member).or_default().is_unknown = true,
            Event::Landed { ref commits, .. } => {
                for (lease, commit) in commits {
                    let is_unchanged = context.logs[lease.partition].commit.as_ref() == Some(commit);
                    self.reach_if(is_unchanged && plan.commit_retention.is_some(), RenewedCommit);
                    self.observe_commit(*lease);
                }
                self.reach_if(plan.mode == Mode::Assign, CommitWithAssign);
                self.reach_if(plan.mode == Mode::NoGroup, CommitWithNoGroup);
            }
            Event::CommitAnswered { member, succeeded } => {
                let Some(commit) = self.commits.remove(&member).filter(|commit| commit.is_unknown) else { return };
                let matters = commit.leases.iter().any(|lease| ledger.accounts.contains_key(lease));
                self.situations.insert(if succeeded { UnknownOutcomeWasCommit } else { UnknownOutcomeWasAbort });
                self.reach_if(matters && plan.metadata == Metadata::Nothing, UnknownOutcomeWithNoMetadata);
                self.reach_if(matters && succeeded && commit.is_overtaken, UnknownOutcomeWhileAnotherCommits);
            }
            _ => {}
        }
    }

    fn observe_commit(&mut self, lease: Lease) {
        self.last_committer = Some(lease.member);
        for (_, commit) in self.commits.iter_mut().filter(|(member, _)| **member != lease.member) {
            commit.is_overtaken |= commit.leases.iter().any(|other| other.partition == lease.partition);
        }
    }

    fn observe_loss(&mut self, member: MemberId, loss: &DataLoss, Context { plan, logs, ledger, .. }: Context) {
        use Situation::*;
        match loss {
            DataLoss::Deleted { .. } => _ = self.situations.insert(OvertakenByRetention),
            DataLoss::Recreated { unfinished, .. } => {
                let is_passed = |(name, &offset)| 0 < offset && offset < logs[plan.number_of(name)].end;
                self.reach_if(unfinished.iter().any(is_passed), RecreatedAndRefilled);
            }
            DataLoss::Truncated { partition, offsets, .. } => {
                let partition = plan.number_of(partition);
                let is_owned = ledger.accounts.keys().any(|it| it.member == member && it.partition == partition);
                let is_refilled = logs[partition].end >= offsets.end;
                self.reach_if(is_refilled && is_owned, TruncatedAndRefilledWhileRunning);
                self.reach_if(is_refilled && !is_owned, TruncatedAndRefilledWhileStopped);
            }
        }
    }

    fn reach_if(&mut self, condition: bool, situation: Situation) {
        if condition {
            self.situations.insert(situation);
        }
    }
}
