//! What a run leaves behind, as plain data. Times are in milliseconds, and all come from this machine's clock.

use std::fmt;
use std::ops::Range;

#[derive(Clone, Default)]
pub(crate) struct History {
    /// The records that were written, in that order, whether or not Kafka still has them.
    pub(crate) inputs: Vec<Input>,
    /// The output topic's records, in each partition's order, and then those that the endpoint accepted.
    pub(crate) outputs: Vec<Delivery>,
    /// Whether each output must have a count.
    pub(crate) has_state: bool,
    /// The records of the requests that the endpoint did not accept.
    pub(crate) failed_requests: Vec<u64>,
    pub(crate) dead_letters: Vec<DeadLetter>,
    /// The commits, in the order in which the group took them.
    pub(crate) commits: Vec<Commit>,
    pub(crate) members: Vec<Member>,
    pub(crate) effects: Effects,
}

/// What the faults did that changes what is right.
#[derive(Clone, Default)]
pub(crate) struct Effects {
    /// The cuts, in the order of their times.
    pub(crate) cuts: Vec<Cut>,
    /// The losses that the members had the means to notice, each with the time at which it began.
    pub(crate) noticeable: Vec<Report>,
    /// When the output topic called every record too large.
    pub(crate) refusals: Vec<Range<i64>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Partition {
    pub(crate) source: Source,
    pub(crate) number: i32,
}

/// The two input topics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Source {
    /// This topic has most of the records. It gains partitions, and is truncated.
    Main,
    /// This topic is deleted and created again. It is small, as it is then filled to beyond its old end.
    Minor,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Input {
    /// Later records have higher ids.
    pub(crate) id: u64,
    pub(crate) key: Option<u64>,
    pub(crate) partition: Partition,
    pub(crate) offset: i64,
    /// The time just before the record was written.
    pub(crate) time: i64,
    pub(crate) expected: Expected,
    /// Whether it adds to the count of its partition and key, in a run with state.
    pub(crate) is_counted: bool,
}

/// What should become of a record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Expected {
    Output,
    /// The plugin or its sink never takes it.
    DeadLetter,
    /// The plugin drops it, so it is settled with no delivery.
    Filtered,
}

#[derive(Clone, Copy)]
pub(crate) struct Delivery {
    pub(crate) id: u64,
    pub(crate) time: i64,
    pub(crate) count: Option<u64>,
}

#[derive(Clone)]
pub(crate) struct DeadLetter {
    pub(crate) delivery: Delivery,
    pub(crate) error: String,
}

#[derive(Clone, Copy)]
pub(crate) struct Commit {
    pub(crate) partition: Partition,
    pub(crate) offset: i64,
    pub(crate) time: i64,
}

/// A log lost these offsets, from its end. A topic that is created again loses all of each partition's.
#[derive(Clone)]
pub(crate) struct Cut {
    pub(crate) partition: Partition,
    pub(crate) offsets: Range<i64>,
    /// A time after the last write to the old log, and before the fault began.
    pub(crate) time: i64,
}

/// One process, as its log and its exit show it.
#[derive(Clone, Default)]
pub(crate) struct Member {
    pub(crate) pid: u32,
    pub(crate) was_killed: bool,
    pub(crate) was_assigned: bool,
    pub(crate) exit_code: Option<i32>,
    /// The error that it ended with, or nothing.
    pub(crate) final_error: String,
    pub(crate) given_up: Vec<Mention>,
    pub(crate) abandoned: Vec<Mention>,
    pub(crate) reports: Vec<Report>,
}

/// Records that a log names.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Mention {
    pub(crate) partition: Partition,
    pub(crate) offsets: Range<i64>,
    pub(crate) time: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Report {
    pub(crate) loss: Loss,
    pub(crate) time: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Loss {
    /// The partition, and the first offset that is gone.
    Truncated(Partition, i64),
    Recreated(Source),
    /// Kafka deletes a topic's commits with it, so this is all that a member that starts afterwards can tell.
    NoCommit(Source),
    /// Any other line about data loss.
    Other(String),
}

/// The present time.
pub(crate) fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

impl Cut {
    pub(crate) fn destroys(&self, input: &Input) -> bool {
        self.partition == input.partition && input.time <= self.time && self.offsets.contains(&input.offset)
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} partition {}", self.source, self.number)
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "record {} ({} offset {}, written at {})", self.id, self.partition, self.offset, self.time)
    }
}
