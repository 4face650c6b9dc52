//! One member of a consumer group: the delivery rules, and every decision around them.
//!
//! [`Member`] wraps a [`Core`] in small state machines, which own their state and do not know each other:
//!
//! | Machine | Decides |
//! |---|---|
//! | `Membership` | When a rebalance is answered, and when the consumer is replaced |
//! | `LogLookups` | Which partitions wait for Kafka to say what their logs hold |
//! | `KnownLog` and `KnownTopics` | Whether a log is still the one that was read |
//! | `MissingCommits` | When to believe that a commit is gone |
//! | `Transaction` | What became of a transaction, even if its answer was lost |
//! | [`RunBounds`] | When a bounded run is complete |
//!
//! The other files here join them, one subject to a file.

mod action;
mod commits;
mod ending;
mod event;
mod fetching;
mod loss;
mod membership;
mod notice;
mod owned;
mod ownership;
mod questions;
mod rebalance;
mod run_bounds;
mod state;
mod steering;
mod transaction;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

pub use self::action::{MemberAction, Question, QuestionId};
use self::commits::CommitState;
use self::ending::Ending;
pub use self::event::{Answer, Fetched, GroupEvent, Origin, TransactionEvent};
use self::loss::{KnownTopics, LogLookups, MissingCommits};
use self::membership::Membership;
pub use self::notice::{DataLoss, DrainEnd, MemberNotice, RunFailure, Started};
use self::owned::Owned;
use self::questions::Questions;
pub use self::run_bounds::{Progress, RunBounds};
use self::state::Restores;
pub use self::steering::Unsteerable;
use crate::{Action, Core, Notice, Offsets, PartitionId, Records, Status, TopicList, TopicPartition, Tuples};

/// One pipeline's part in its group, with no I/O, clock or threads.
///
/// The caller goes round the same loop as for a [`Core`]. It reports what Kafka says with the `handle_*` methods, and
/// what plugins and sinks say to [`core_mut`](Self::core_mut). Then it calls [`reconcile`](Self::reconcile), performs
/// what [`poll_action`](Self::poll_action) returns, fetches, and sleeps until [`poll_timeout`](Self::poll_timeout).
pub struct Member<R, T> {
    config: MemberConfig,
    core: Core<R, T>,
    owned: Owned,
    membership: Membership,
    lookups: LogLookups,
    known_topics: KnownTopics,
    missing_commits: MissingCommits,
    restores: Restores,
    commits: CommitState,
    bounds: RunBounds,
    ending: Option<Ending>,
    questions: Questions,
    actions: VecDeque<MemberAction<R, T>>,
    counts: MemberCounts,
    /// The topics that there are to read.
    topics: TopicList,
    /// Whether every partition is paused, those that are assigned later included.
    is_paused: bool,
    /// Whether the core was told something since it last reconciled.
    is_core_behind: bool,
    /// The latest time that the caller gave.
    now: Instant,
}

/// What a member needs to know beyond its core's settings.
#[derive(Clone, Copy, Debug)]
pub struct MemberConfig {
    /// Whether the group hands out the partitions. If not, the member reads every partition of its topics.
    pub joins_group: bool,
    pub commit_method: CommitMethod,
    /// Whether a partition with no commit ends the run, and is not read from its beginning.
    pub needs_commit: bool,
    /// Whether data loss ends the run, and is not just reported.
    pub stops_at_data_loss: bool,
    /// Whether a record that stops its partition holds only that, for an operator, and does not end the run.
    pub holds_stopped: bool,
    /// Whether the stages keep state. For that to last, offsets must be committed in transactions.
    pub has_state: bool,
}

/// Where offsets are committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommitMethod {
    /// With no group, commits are only remembered.
    Memory,
    Group,
    /// The broker aborts a transaction after `timeout`. Marks count up from `first_mark`, which must be random.
    Transaction {
        timeout: Duration,
        first_mark: u64,
    },
}

/// Totals since the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemberCounts {
    pub assignments: u64,
    pub revocations: u64,
    pub lost_assignments: u64,
    pub failed_commits: u64,
    pub data_losses: u64,
}

impl<R: Records, T: Tuples> Member<R, T> {
    /// A member that reads nothing until it is told of [topics](Self::handle_topics).
    pub fn new(config: MemberConfig, mut core: Core<R, T>, bounds: RunBounds, now: Instant) -> Self {
        if config.has_state {
            core.keep_state();
        }
        Self {
            commits: CommitState::new(config.commit_method),
            config,
            core,
            owned: Owned::default(),
            membership: Membership::default(),
            lookups: LogLookups::default(),
            known_topics: KnownTopics::default(),
            missing_commits: MissingCommits::default(),
            restores: Restores::new(),
            bounds,
            ending: None,
            questions: Questions::default(),
            actions: VecDeque::new(),
            counts: MemberCounts::default(),
            topics: TopicList::new(),
            is_paused: false,
            is_core_behind: false,
            now,
        }
    }

    /// Acts on all that was reported since the last call.
    pub fn reconcile(&mut self, now: Instant) {
        self.now = now;
        self.advance_transaction();
        self.advance_membership();
        // The core reconciles only once, as a sink may return tuples, and must do so before the next time.
        self.is_core_behind = false;
        self.core.reconcile(now);
        self.take_core_actions();
        self.advance_membership();
        self.end_if_complete();
        self.start_lookups();
        self.watch_other_members();
    }

    /// The next thing to do.
    pub fn poll_action(&mut self) -> Option<MemberAction<R, T>> {
        self.actions.pop_front()
    }

    /// When [`reconcile`](Self::reconcile) is next needed, if nothing was or is reported after the last one.
    ///
    /// That may be at once.
    pub fn poll_timeout(&self) -> Option<Instant> {
        if self.is_core_behind {
            return Some(self.now);
        }
        let own = [
            self.membership.deadline(),
            self.lookups.deadline(),
            self.commits.deadline(),
            self.bounds.next_watch().filter(|_| self.waits_for_other_members()),
            self.ending_deadline(),
        ];
        own.into_iter().flatten().filter(|time| *time > self.now).chain(self.core.poll_timeout()).min()
    }

    pub fn core(&self) -> &Core<R, T> {
        &self.core
    }

    /// The core, for what plugins and sinks report. Partitions and commits are the member's to manage.
    pub fn core_mut(&mut self) -> &mut Core<R, T> {
        &mut self.core
    }

    pub fn counts(&self) -> MemberCounts {
        self.counts
    }

    /// The core's id for a partition, while this member owns it.
    pub fn id(&self, partition: &TopicPartition) -> Option<PartitionId> {
        self.owned.id(partition)
    }

    /// The partitions that this member owns, in order.
    pub fn partitions(&self) -> impl ExactSizeIterator<Item = (&TopicPartition, PartitionId)> {
        self.owned.iter()
    }

    /// Where each owned partition stands.
    pub fn statuses(&self) -> impl Iterator<Item = (&TopicPartition, Status)> {
        self.owned.iter().filter_map(|(partition, id)| Some((partition, self.core.status(id)?)))
    }

    /// Passes the core's actions on, with partitions by name, and keeps those that are the member's own business.
    fn take_core_actions(&mut self) {
        let mut pauses = Vec::new();
        let mut reads = Offsets::new();
        let mut failures = Vec::new();
        while let Some(action) = self.core.poll_action() {
            match action {
                Action::Read { partition, from } => match self.owned.name(partition) {
                    // The core asks again when the log has been checked.
                    Some(name) if self.lookups.contains(name) => pauses.push(name.clone()),
                    Some(name) => _ = reads.insert(name.clone(), from),
                    None => {}
                },
                Action::Pause(partition) => pauses.extend(self.owned.name(partition).cloned()),
                Action::Transform(job) => {
                    let (slot, staged) = (self.owned.slot(job.partition), self.core.staged(job.partition));
                    self.act(MemberAction::Transform { job, slot, staged });
                }
                Action::Send(sending) => self.act(MemberAction::Send(sending)),
                Action::DeadLetter(letter) => self.act(MemberAction::DeadLetter(letter)),
                Action::Cancel { sink, ids } => self.act(MemberAction::Cancel { sink, ids }),
                Action::Commit(offsets) => self.commit(&offsets),
                Action::Abort => self.abort(),
                Action::Released { partition, uncommitted } => failures.extend(self.release(partition, uncommitted)),
                Action::Notice(notice) => failures.extend(self.take_notice(notice)),
            }
        }
        self.owned.forget_former();
        self.pause_fetching(pauses);
        self.read_from(reads);
        // A failure begins a drain, which must follow all that the core had decided before it.
        for failure in failures {
            self.fail(failure);
        }
    }

    /// Passes a notice on, or returns the failure that it amounts to.
    fn take_notice(&mut self, notice: Notice) -> Option<RunFailure> {
        let name = match &notice {
            Notice::Retrying { partition, .. }
            | Notice::Waiting { partition, .. }
            | Notice::GaveUp { partition, .. }
            | Notice::Stopped { partition, .. }
            | Notice::Abandoned { partition, .. } => self.owned.last_name(*partition).cloned(),
            Notice::Unavailable { .. } | Notice::Available { .. } => None,
        };
        match (notice, name) {
            (Notice::Stopped { partition: id, offset, cause }, Some(partition)) if !self.config.holds_stopped => {
                let is_explained = self.core.blocker(id).is_some_and(|blocker| blocker.explanation.is_some());
                Some(RunFailure::Stopped { partition, offset, cause, is_explained })
            }
            (notice, name) => {
                self.notify(MemberNotice::Delivery(notice, name));
                None
            }
        }
    }

    /// The core, to be told something that it must then reconcile.
    fn tell_core(&mut self) -> &mut Core<R, T> {
        self.is_core_behind = true;
        &mut self.core
    }

    fn act(&mut self, action: MemberAction<R, T>) {
        self.actions.push_back(action);
    }

    fn notify(&mut self, notice: MemberNotice) {
        self.act(MemberAction::Notify(notice));
    }
}
