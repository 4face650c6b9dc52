//! What a member asks its caller to do.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::MemberNotice;
use crate::cluster::{Extent, GroupCommits};
use crate::state::{StateCommit, Writes};
use crate::{DeadLetter, Job, Offsets, PartitionId, Sending, TopicPartition};

/// Something that the caller must do, in order, before it fetches any more records.
#[derive(Debug)]
pub enum MemberAction<R, T> {
    /// Join the group for these topics, or leave it if there are none.
    Subscribe(Vec<String>),
    /// Answer an assignment. Fetch each partition of `starts` from its offset, and take on those of `waiting` paused.
    Assign { starts: Offsets, waiting: Vec<TopicPartition> },
    /// Answer a revoke.
    Unassign(Vec<TopicPartition>),
    /// Close the consumer, make a new one, and answer with [`GroupEvent::ConsumerReplaced`](super::GroupEvent).
    ReplaceConsumer,
    /// Seek each partition, resume it, and drop whatever was prefetched for it.
    Read(Offsets),
    /// Stop fetching these partitions.
    Pause(Vec<TopicPartition>),
    /// Ask the cluster, and answer with [`Member::handle_answer`](super::Member::handle_answer).
    Ask(QuestionId, Question),

    /// Commit to the group, and answer with [`GroupEvent::Committed`](super::GroupEvent).
    Commit(GroupCommits),
    /// Write the state to the changelog, commit the offsets with that and with all that was sent, and answer with a
    /// [`TransactionEvent`](super::TransactionEvent).
    CommitTransaction(GroupCommits, Arc<[StateCommit]>),
    /// Give every unanswered write its verdict, and start a producer with the same transactional id.
    ///
    /// That makes the broker finish the old transaction, one way or the other. Nothing more is heard of the old
    /// producer, and the answer is [`TransactionEvent::ProducerReplaced`](super::TransactionEvent).
    ReplaceProducer,

    /// Bring the partition's local copy up to where the changelog now ends, open transactions included, and answer
    /// with [`Member::handle_restored`](super::Member::handle_restored). It follows every earlier `Store`.
    Restore(TopicPartition, PartitionId),
    /// Put this state, which is committed, in the local copy. Answer with [`Core::handle_stored`](crate::Core).
    Store(StateCommit),

    /// As [`Action::Transform`](crate::Action). No other owned partition has the small number `slot`.
    ///
    /// With state, the job reads `staged`, and then the local copy as it is when the job starts.
    Transform { job: Job<R>, slot: usize, staged: Option<Arc<Writes>> },
    /// As [`Action::Send`](crate::Action).
    Send(Sending<T>),
    /// As [`Action::DeadLetter`](crate::Action).
    DeadLetter(DeadLetter<R>),
    /// As [`Action::Cancel`](crate::Action).
    Cancel { sink: usize, ids: Range<u64> },
    /// Tell the sinks whether they should begin more of this partition's tuples.
    SetWanted(TopicPartition, bool),

    /// Tell the operator.
    Notify(MemberNotice),
}

/// Tells which question an answer is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QuestionId(pub(super) u64);

/// A question for the cluster. Each gets an [`Answer`](super::Answer) or an error, in any order.
#[derive(Debug)]
pub enum Question {
    /// Which ids and leaders do these topics have?
    Topics(BTreeSet<Arc<str>>),
    /// What has the group committed? A commit in an open transaction is waited for.
    Commits(Vec<TopicPartition>),
    /// What do these logs hold, up to where the consumer may read? The answer has every one of them.
    Logs(Vec<TopicPartition>),
    /// What do these logs hold, open transactions included, and where does each depart from its extent?
    Divergence(BTreeMap<TopicPartition, Option<Extent>>),
}
