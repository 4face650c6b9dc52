//! The state machine of rebalances.
//!
//! The group waits for an answer to each rebalance, so a drain is a state and not a callback that blocks. The member
//! goes on taking acks and commit results, and answers when the core has released the partitions.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::TopicPartition;

/// One refused commit may be from before the rebalance. This many mean that the group has moved on.
const FENCED_COMMITS: u32 = 3;

/// How long a consumer that has failed waits to be replaced.
const TIME_TO_REPLACE: Duration = Duration::from_secs(1);

/// Nothing is fetched until an assignment is answered, so the answer waits only this long for its partitions' starts.
const TIME_TO_LOOK_UP: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Membership {
    state: MembershipState,
    /// The rebalances that have not begun.
    backlog: VecDeque<GroupRequest>,
    fenced_commits: u32,
    /// Whether the partitions of the next revoke to be answered may belong to another member already.
    is_lost: bool,
    /// Whether the consumer is to be replaced, once its partitions are drained.
    is_retiring: bool,
}

#[derive(Default)]
enum MembershipState {
    #[default]
    Steady,
    /// The partitions' starts are being looked up. The assignment is answered by this time.
    Assigning(Vec<TopicPartition>, Instant),
    Revoking(Vec<TopicPartition>),
    /// The consumer has failed, and is replaced at this time.
    Failed(Instant),
    Replacing,
}

enum GroupRequest {
    Assign(Vec<TopicPartition>),
    Revoke(Vec<TopicPartition>),
}

/// What the machine needs to know of the rest of the member.
pub(super) trait Facts {
    fn is_ending(&self) -> bool;
    /// Whether the member owns no partition, and has no commit in flight.
    fn is_drained(&self) -> bool;
    fn owns(&self, partition: &TopicPartition) -> bool;
    /// Whether the first lookup of the partition's start has yet to succeed or fail.
    fn is_looking_up(&self, partition: &TopicPartition) -> bool;
}

/// What the member must do next.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// Look up where these partitions start.
    LookUp(Vec<TopicPartition>),
    /// Answer the assignment, and read the partitions whose starts are found.
    Accept(Vec<TopicPartition>),
    /// Answer the assignment, and read none of it.
    Decline(Vec<TopicPartition>),
    Drain(Vec<TopicPartition>),
    /// Drop these partitions with no drain.
    Lose(Vec<TopicPartition>),
    /// Answer the revoke.
    Unassign(Vec<TopicPartition>),
    ReplaceConsumer,
}

impl Membership {
    /// Whether no rebalance awaits its answer, so that partitions may be fetched, paused and sought.
    pub(super) fn is_steady(&self) -> bool {
        matches!(self.state, MembershipState::Steady)
    }

    pub(super) fn is_retiring(&self) -> bool {
        self.is_retiring
    }

    pub(super) fn has_consumer(&self) -> bool {
        !matches!(self.state, MembershipState::Failed(_) | MembershipState::Replacing)
    }

    /// Whether the consumer waits for an answer, without which it cannot close.
    pub(super) fn owes_answer(&self) -> bool {
        matches!(self.state, MembershipState::Assigning(..) | MembershipState::Revoking(_)) || !self.backlog.is_empty()
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        match self.state {
            MembershipState::Assigning(_, time) | MembershipState::Failed(time) => Some(time),
            MembershipState::Steady | MembershipState::Revoking(_) | MembershipState::Replacing => None,
        }
    }

    pub(super) fn request_assign(&mut self, partitions: Vec<TopicPartition>) {
        self.backlog.push_back(GroupRequest::Assign(partitions));
    }

    pub(super) fn request_revoke(&mut self, partitions: Vec<TopicPartition>) {
        self.backlog.push_back(GroupRequest::Revoke(partitions));
    }

    pub(super) fn note_lost(&mut self) {
        self.is_lost = true;
    }

    pub(super) fn note_commit(&mut self, was_fenced: bool) {
        self.fenced_commits = if was_fenced { self.fenced_commits + 1 } else { 0 };
    }

    /// A consumer that has failed is owed no answer.
    pub(super) fn note_consumer_failed(&mut self, now: Instant) {
        *self = Self { state: MembershipState::Failed(now + TIME_TO_REPLACE), ..Self::default() };
    }

    pub(super) fn note_consumer_replaced(&mut self) {
        *self = Self::default();
    }

    /// Takes on no more partitions, and replaces the consumer once the member is drained.
    pub(super) fn retire(&mut self) {
        self.is_retiring = true;
    }

    /// Moves to the next state, if it can. The step must be taken before the next call.
    pub(super) fn next_step(&mut self, facts: &impl Facts, now: Instant) -> Option<Step> {
        let takes_none = facts.is_ending() || self.is_retiring;
        let (state, step) = match &self.state {
            MembershipState::Steady => match self.backlog.pop_front() {
                Some(GroupRequest::Assign(partitions)) if takes_none || partitions.is_empty() => {
                    (MembershipState::Steady, Step::Decline(partitions))
                }
                Some(GroupRequest::Assign(partitions)) => {
                    (MembershipState::Assigning(partitions.clone(), now + TIME_TO_LOOK_UP), Step::LookUp(partitions))
                }
                Some(GroupRequest::Revoke(partitions)) => {
                    self.fenced_commits = 0;
                    let step = if self.is_lost { Step::Lose } else { Step::Drain };
                    (MembershipState::Revoking(partitions.clone()), step(partitions))
                }
                None if self.is_retiring && facts.is_drained() && !facts.is_ending() => {
                    (MembershipState::Replacing, Step::ReplaceConsumer)
                }
                None => return None,
            },
            MembershipState::Assigning(partitions, _) if takes_none => {
                (MembershipState::Steady, Step::Decline(partitions.clone()))
            }
            MembershipState::Assigning(partitions, due)
                if *due <= now || !partitions.iter().any(|it| facts.is_looking_up(it)) =>
            {
                (MembershipState::Steady, Step::Accept(partitions.clone()))
            }
            MembershipState::Revoking(partitions) if !partitions.iter().any(|it| facts.owns(it)) => {
                self.is_lost = false;
                (MembershipState::Steady, Step::Unassign(partitions.clone()))
            }
            MembershipState::Revoking(partitions) if self.is_lost || self.fenced_commits >= FENCED_COMMITS => {
                return Some(Step::Lose(partitions.clone()));
            }
            MembershipState::Failed(due) if *due <= now && !facts.is_ending() => {
                (MembershipState::Replacing, Step::ReplaceConsumer)
            }
            MembershipState::Assigning(..)
            | MembershipState::Revoking(_)
            | MembershipState::Failed(_)
            | MembershipState::Replacing => return None,
        };
        self.state = state;
        Some(step)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default)]
    struct Given {
        is_ending: bool,
        owns: bool,
        is_looking_up: bool,
    }

    impl Facts for Given {
        fn is_ending(&self) -> bool {
            self.is_ending
        }

        fn is_drained(&self) -> bool {
            !self.owns
        }

        fn owns(&self, _: &TopicPartition) -> bool {
            self.owns
        }

        fn is_looking_up(&self, _: &TopicPartition) -> bool {
            self.is_looking_up
        }
    }

    const IDLE: Given = Given { is_ending: false, owns: false, is_looking_up: false };
    const OWNER: Given = Given { owns: true, ..IDLE };

    fn orders() -> Vec<TopicPartition> {
        vec![TopicPartition::new("orders", 0)]
    }

    fn revoking(now: Instant) -> Membership {
        let mut membership = Membership::default();
        membership.request_revoke(orders());
        assert_eq!(membership.next_step(&OWNER, now), Some(Step::Drain(orders())));
        membership
    }

    #[test]
    fn an_assignment_waits_for_its_starts_but_not_for_long() {
        let now = Instant::now();
        let slow = Given { is_looking_up: true, ..IDLE };
        let mut membership = Membership::default();
        membership.request_assign(orders());
        assert_eq!(membership.next_step(&slow, now), Some(Step::LookUp(orders())));
        assert_eq!(membership.next_step(&slow, now), None);
        assert_eq!(membership.next_step(&slow, membership.deadline().unwrap()), Some(Step::Accept(orders())));
        assert!(!membership.owes_answer());
    }

    #[test]
    fn an_assignment_that_comes_while_the_member_leaves_is_answered_with_all_its_partitions() {
        let mut membership = Membership::default();
        membership.request_assign(orders());
        let step = membership.next_step(&Given { is_ending: true, ..IDLE }, Instant::now());
        assert_eq!(step, Some(Step::Decline(orders())));
    }

    #[test]
    fn a_revoke_is_answered_only_when_its_partitions_are_released() {
        let now = Instant::now();
        let mut membership = revoking(now);
        membership.request_assign(orders());
        assert_eq!(membership.next_step(&OWNER, now), None);
        assert_eq!(membership.next_step(&IDLE, now), Some(Step::Unassign(orders())));
        assert_eq!(membership.next_step(&IDLE, now), Some(Step::LookUp(orders())));
    }

    #[test]
    fn a_drain_ends_when_the_group_keeps_refusing_its_commits() {
        let now = Instant::now();
        let mut membership = revoking(now);
        for _ in 0..FENCED_COMMITS {
            assert_eq!(membership.next_step(&OWNER, now), None);
            membership.note_commit(true);
        }
        assert_eq!(membership.next_step(&OWNER, now), Some(Step::Lose(orders())));
    }

    #[test]
    fn a_retiring_consumer_is_replaced_once_it_owns_and_owes_nothing() {
        let now = Instant::now();
        let mut membership = Membership::default();
        membership.retire();
        assert_eq!(membership.next_step(&OWNER, now), None);
        membership.request_assign(orders());
        assert_eq!(membership.next_step(&IDLE, now), Some(Step::Decline(orders())));
        assert_eq!(membership.next_step(&IDLE, now), Some(Step::ReplaceConsumer));
        assert!(!membership.has_consumer());
    }
}
