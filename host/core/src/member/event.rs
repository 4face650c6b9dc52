//! What a member is told by Kafka.

use crate::TopicPartition;
use crate::cluster::{CommitError, Descriptions, GroupCommits, Logs, TopicId};

/// News of the group.
#[derive(Debug)]
pub enum GroupEvent {
    /// The group waits for a [`MemberAction::Assign`](super::MemberAction::Assign).
    Assign(Vec<TopicPartition>),
    /// The group waits for a [`MemberAction::Unassign`](super::MemberAction::Unassign).
    Revoke(Vec<TopicPartition>),
    /// The partitions of the revoke that is unanswered, or that comes next, may belong to another member already.
    Lost,
    /// The consumer has joined again with a revoke unanswered, so those partitions may belong to another member already.
    /// It would ignore every later rebalance, and its own removal.
    RejoinedEarly,
    /// The answer to a [`MemberAction::Commit`](super::MemberAction::Commit).
    Committed(Result<(), CommitError>),
    /// The consumer has lost its partitions, and will never work again. If that is permanent, neither will a new one.
    ConsumerFailed { reason: String, is_permanent: bool },
    /// The answer to a [`MemberAction::ReplaceConsumer`](super::MemberAction::ReplaceConsumer).
    ConsumerReplaced,
}

/// What a partition brought.
#[derive(Debug)]
pub enum Fetched<R> {
    /// Records that one leader wrote. `log_end` is where the fetch saw the log end.
    Records { records: R, origin: Origin, log_end: Option<i64> },
    /// There is no further record below `offset`.
    End { offset: i64, origin: Origin },
    /// The log did not hold the next offset, and the partition has halted. The error can be from before a seek.
    OutOfRange,
    /// Records cannot be decoded. Nothing after them may be used.
    Unreadable(String),
    /// Something went wrong that the consumer tries again by itself.
    Trouble(String),
}

impl<R> Fetched<R> {
    /// The same, with the records in another form.
    pub fn map<S>(self, convert: impl FnOnce(R) -> S) -> Fetched<S> {
        match self {
            Self::Records { records, origin, log_end } => {
                Fetched::Records { records: convert(records), origin, log_end }
            }
            Self::End { offset, origin } => Fetched::End { offset, origin },
            Self::OutOfRange => Fetched::OutOfRange,
            Self::Unreadable(reason) => Fetched::Unreadable(reason),
            Self::Trouble(reason) => Fetched::Trouble(reason),
        }
    }
}

/// Which log something was fetched from, as far as the broker says.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    pub topic_id: Option<TopicId>,
    /// The epoch of the leader that wrote the last record or transaction marker.
    pub leader_epoch: Option<i32>,
}

/// News of the producer that transactions run on.
#[derive(Debug)]
pub enum TransactionEvent {
    /// The transaction is committed. Unless the producer is outdated, the next one is open.
    Committed { is_producer_outdated: bool },
    /// The commit failed before the broker was asked to end the transaction.
    Refused(CommitError),
    /// The commit failed, and may have landed even so.
    Unknown(CommitError),
    /// The answer to a [`MemberAction::ReplaceProducer`](super::MemberAction::ReplaceProducer).
    ProducerReplaced,
}

/// The answer to a [`Question`](super::Question).
#[derive(Debug)]
pub enum Answer {
    Topics(Descriptions),
    Commits(GroupCommits),
    Logs(Logs),
}
