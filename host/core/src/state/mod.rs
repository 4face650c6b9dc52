//! The writes that stages make to a partition's state, from their record to the local copy.
//!
//! A write is an output of its record. It is **staged** with the record, and dropped if that is to run again. It is
//! **sealed** when a commit covers the record, **confirmed** when that commit has succeeded, and **stored** when the
//! local copy has it. Until then, jobs read it from here. Keys and values are opaque.

mod staging;
mod writes;

pub(crate) use self::staging::{Seal, Staging};
pub use self::writes::{Write, Writes};
use crate::topic::TopicId;
use crate::{PartitionId, TopicPartition};

/// The records that a partition's state covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StatePosition {
    /// The offset that was committed with the state.
    pub offset: i64,
    pub topic_id: Option<TopicId>,
}

/// One partition's part of a commit.
#[derive(Clone, Debug)]
pub struct StateCommit {
    pub partition: TopicPartition,
    pub id: PartitionId,
    /// They must be applied in this order.
    pub writes: Vec<Write>,
    pub position: StatePosition,
    /// What to give [`Core::handle_stored`](crate::Core::handle_stored) once the local copy has the writes.
    pub receipt: Receipt,
}

/// Stands for all of a partition's writes up to some commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt(u64);

/// What a seek does with its partitions' state.
#[derive(Clone, Debug)]
pub enum StateAtSeek {
    Keep,
    /// This write tells the changelog and the local copy to forget everything before it.
    Clear(Write),
}
