//! The group's commits: whose count, what is stored of them, and for how long.

use spouthost_core::cluster::{Commit, CommitError, CommitRefusal, Extent, GroupCommits, Unavailable};
use spouthost_core::member::GroupEvent;

use super::group::Session;
use crate::simulation::event::{Event, Item, Lease, MemberId};
use crate::simulation::plan::{Metadata, Mode, pick};
use crate::simulation::situations::Situation;
use crate::simulation::world::{Task, World};

/// Some commits, on their way to the broker.
pub(crate) struct CommitRequest {
    member: MemberId,
    consumer: usize,
    session: Option<Session>,
    pub(crate) commits: Vec<(Lease, Commit)>,
    /// For each commit, its partition's generation when it was made.
    generations: Vec<usize>,
}

impl World {
    pub(crate) fn commit(&mut self, member: MemberId, commits: GroupCommits) {
        let request = self.request_commits(member, commits);
        self.soon(Task::Land(request));
    }

    /// With no group the log stands in for the member's memory, so that the checks find all commits in one place.
    pub(crate) fn remember(&mut self, member: MemberId, commits: GroupCommits) {
        let request = self.request_commits(member, commits);
        self.store(request.commits, Vec::new());
        self.emit(Event::CommitAnswered { member, succeeded: true });
    }

    pub(crate) fn request_commits(&mut self, member: MemberId, commits: GroupCommits) -> CommitRequest {
        let process = &self.processes[&member];
        let commits = commits.into_iter().map(|(name, commit)| (process.lease_on(self.plan.number_of(&name)), commit));
        let commits = Vec::from_iter(commits);
        let generations = commits.iter().map(|(lease, _)| self.group.generation(lease.partition)).collect();
        let (consumer, session) = (process.consumer.number, process.consumer.session);
        let offsets = commits.iter().map(|(lease, commit)| (*lease, commit.offset)).collect();
        self.emit(Event::Commit { member, offsets });
        CommitRequest { member, consumer, session, commits, generations }
    }

    /// A plain commit may land although it fails, as when its answer is lost or only one partition is refused.
    pub(crate) fn land(&mut self, mut request: CommitRequest) {
        let error = self.commit_error(&request);
        let is_fenced = error.as_ref().is_some_and(|error| error.refusal == Some(CommitRefusal::Fenced));
        if error.is_none() || !is_fenced && self.random.bool() {
            request.commits.retain(|(lease, _)| self.takes_commits(lease.partition));
            self.store(request.commits, Vec::new());
        }
        self.soon(Task::AnswerCommit { member: request.member, consumer: request.consumer, error });
    }

    pub(crate) fn answer_commit(&mut self, member: MemberId, consumer: usize, error: Option<CommitError>) {
        if self.has_consumer(member, consumer) {
            self.emit(Event::CommitAnswered { member, succeeded: error.is_none() });
            self.tell_group_event(member, GroupEvent::Committed(error.map_or(Ok(()), Err)));
        }
    }

    pub(crate) fn commit_error(&mut self, request: &CommitRequest) -> Option<CommitError> {
        let refusal = if self.is_fenced(request) {
            self.reach(Situation::FencedCommit);
            Some(CommitRefusal::Fenced)
        } else if !request.commits.iter().all(|(lease, _)| self.takes_commits(lease.partition)) {
            Some(CommitRefusal::Partition)
        } else if self.strikes(self.plan.rates.failed_commit) {
            pick(&mut self.random, [None, None, Some(CommitRefusal::Fenced)])
        } else {
            return None;
        };
        Some(CommitError { reason: format!("refused: {refusal:?}"), refusal })
    }

    /// A commit is fenced whole if its session is over, or if any of its partitions has been handed out since.
    fn is_fenced(&self, request: &CommitRequest) -> bool {
        // Nothing fences a member that joins no group, so what a closed consumer has sent is taken to be lost.
        if self.plan.mode == Mode::Assign {
            return !self.has_consumer(request.member, request.consumer);
        }
        let generations = request.commits.iter().map(|(lease, _)| self.group.generation(lease.partition));
        !self.group.has(request.session) || !generations.eq(request.generations.iter().copied())
    }

    fn has_consumer(&self, member: MemberId, number: usize) -> bool {
        self.processes.get(&member).is_some_and(|process| process.consumer.number == number)
    }

    fn takes_commits(&self, partition: usize) -> bool {
        matches!(self.logs[partition].unavailable(), None | Some(Unavailable::Leaderless))
    }

    /// Stores as much of the commits as the broker has room for. `items` are their transaction's.
    pub(crate) fn store(&mut self, mut commits: Vec<(Lease, Commit)>, items: Vec<Item>) {
        for (_, commit) in &mut commits {
            match self.plan.metadata {
                Metadata::Whole => {}
                Metadata::SomeRanges => commit.settled.retain(|_| self.random.u8(..8) > 0),
                Metadata::Nothing => *commit = without_metadata(commit.offset, commit.leader_epoch),
            }
        }
        items.iter().for_each(|&item| self.emit(Event::Arrived(item)));
        self.emit(Event::Landed { commits: commits.clone(), items });
        for (lease, commit) in commits {
            self.put_commit(lease.partition, commit);
        }
    }

    /// Someone who is not a member commits an offset, as a tool does that resets the group.
    pub(crate) fn commit_from_outside(&mut self, partition: usize, offset: i64, leader_epoch: Option<i32>) {
        self.emit(Event::Reset { partition, offset });
        self.put_commit(partition, without_metadata(offset, leader_epoch));
    }

    fn put_commit(&mut self, partition: usize, commit: Commit) {
        let log = &mut self.logs[partition];
        log.commit = Some(commit);
        log.committed_at = Some(self.now);
    }

    /// The commits of a group that has no members expire, and `assign` makes nobody a member.
    pub(crate) fn expire_commits(&mut self) {
        let Some(retention) = self.plan.commit_retention.filter(|_| self.group.is_empty()) else { return };
        for partition in 0..self.plan.partitions {
            let log = &mut self.logs[partition];
            if log.committed_at.is_some_and(|time| time + retention <= self.now) && log.commit.take().is_some() {
                self.reach(Situation::ExpiredCommit);
                self.emit(Event::Expired { partition });
            }
        }
    }
}

/// A commit as it is read back when it has no metadata of Spout's.
fn without_metadata(offset: i64, leader_epoch: Option<i32>) -> Commit {
    let extent = leader_epoch.map(|epoch| Extent { epoch, end: offset });
    Commit { leader_epoch, extent, ..Commit::at(offset) }
}
