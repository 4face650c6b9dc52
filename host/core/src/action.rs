//! What the core asks of the world, and what it is told about a plugin's work.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crate::{Cause, PartitionId, Refusal};

/// Something that the caller must do, before it hands the core any more records.
#[derive(Debug)]
pub enum Action<R, T> {
    /// Seek the partition, resume it, and drop whatever was prefetched for it.
    Read {
        /// The partition.
        partition: PartitionId,
        /// The next offset that the core wants.
        from: i64,
    },
    /// Stop fetching the partition. Its records are ignored until the next [`Action::Read`].
    Pause(PartitionId),
    /// Run records through the plugin, and answer with [`Core::handle_transformed`](crate::Core::handle_transformed).
    Transform(Job<R>),
    /// Send tuples, and answer with [`Core::handle_verdict`](crate::Core::handle_verdict).
    Send(Sending<T>),
    /// Write a dead letter, and answer as the sink [`Core::dead_letter_sink`](crate::Core::dead_letter_sink).
    DeadLetter(DeadLetter<R>),
    /// These sendings are no longer wanted. Unless they timed out, each is still owed a verdict.
    Cancel {
        /// The sink that has them.
        sink: usize,
        /// Their ids.
        ids: Range<u64>,
    },
    /// Commit these offsets, and answer with [`Core::handle_commit`](crate::Core::handle_commit).
    ///
    /// Under exactly-once they commit in one transaction with all that was sent since the last commit or abort.
    Commit(Vec<(PartitionId, i64)>),
    /// Abort the transaction, and answer with [`Core::handle_commit`](crate::Core::handle_commit) as a failure.
    Abort,
    /// A revoked partition is drained, and the core has forgotten it.
    Released {
        /// The partition.
        partition: PartitionId,
        /// Offsets that were started and not committed, and that the next owner reads again.
        uncommitted: Range<i64>,
    },
    /// Something for the operator to know.
    Notice(Notice),
}

/// Records for the plugin. A partition has one job at a time in each epoch.
#[derive(Debug)]
pub struct Job<R> {
    /// Where the records come from.
    pub partition: PartitionId,
    /// Changes whenever the partition's records may repeat. An instance must see only one epoch of a partition.
    pub epoch: u64,
    /// The batch.
    pub records: R,
    /// Which of the batch's records.
    pub range: Range<usize>,
    /// The attempt that the first record is on, from 1. The others are on their first.
    pub attempt: u32,
}

/// What the plugin made of a [`Job`].
#[derive(Debug)]
pub struct Transformed<T> {
    /// The job's partition.
    pub partition: PartitionId,
    /// The job's epoch.
    pub epoch: u64,
    /// How many of the job's records, from its first, were transformed.
    pub done: usize,
    /// Their tuples.
    pub tuples: T,
    /// Why the record right after those was not transformed, if the plugin saw it.
    pub refusal: Option<(Refusal, Cause)>,
}

/// Tuples for one sink.
#[derive(Debug)]
pub struct Sending<T> {
    /// The sink.
    pub sink: usize,
    /// The batch.
    pub tuples: T,
    /// Which of the tuples that go to this sink.
    pub range: Range<usize>,
    /// The first tuple's id. The others follow it, and no id is ever used again.
    pub first_id: u64,
    /// The sink has nothing else in flight, and gets nothing until this has a verdict.
    pub alone: bool,
}

/// A record that was given up, for the dead-letter topic.
#[derive(Debug)]
pub struct DeadLetter<R> {
    /// The id of this sending.
    pub id: u64,
    /// The batch.
    pub records: R,
    /// Which of the batch's records.
    pub index: usize,
    /// How often the record was tried.
    pub attempts: u32,
    /// Why the record was given up.
    pub cause: Cause,
    /// The sink's own words for that. They may quote the record, so they go only where its payload does.
    pub explanation: Option<Arc<str>>,
    /// False once the broker has refused the letter with its payload.
    pub payload: bool,
    /// As in [`Sending::alone`].
    pub alone: bool,
}

/// Something for the operator to know.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields' names say it all")]
pub enum Notice {
    /// A record failed. After `wait` its partition goes on from it, if `rewinding`, or else it alone is tried again.
    Retrying { partition: PartitionId, offset: i64, attempts: u32, wait: Duration, rewinding: bool, cause: Cause },
    /// A record waits for a service that a stage needs, which the cause names. This repeats with each try.
    Waiting { partition: PartitionId, offset: i64, cause: Cause },
    /// A record is skipped or dead-lettered.
    GaveUp { partition: PartitionId, offset: i64, attempts: u32, cause: Cause },
    /// All below this record is settled, and the partition goes no further.
    Stopped { partition: PartitionId, offset: i64, cause: Cause },
    /// At-most-once has committed these offsets, and will not see to the end of their delivery.
    Abandoned { partition: PartitionId, offsets: Vec<Range<i64>> },
    /// A sink is being waited for. This repeats with each probe that fails, or else every 30 s.
    Unavailable { sink: Arc<str>, reason: Arc<str> },
    /// That sink answers again.
    Available { sink: Arc<str> },
}
