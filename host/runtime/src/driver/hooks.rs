//! What a library user asks to be told.

use crate::swap::Swapped;
use crate::{Offsets, TopicPartition};

/// A change in the partitions that this member reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rebalance<'a> {
    /// These are read from now on.
    Assigned(&'a [TopicPartition]),
    /// These are being drained. Their acks count until `commit.drain` has passed, and are then committed.
    Revoked(&'a [TopicPartition]),
    /// These may belong to another member already. Their acks no longer count.
    Lost(&'a [TopicPartition]),
}

type OnRebalance = Box<dyn FnMut(Rebalance<'_>) + Send>;
type OnCommit = Box<dyn FnMut(&Offsets, Result<(), &anyhow::Error>) + Send>;

pub(super) struct Hooks {
    pub(super) on_rebalance: OnRebalance,
    pub(super) on_commit: OnCommit,
    pub(super) on_swap: Box<dyn FnMut(&Swapped) + Send>,
}

impl Default for Hooks {
    fn default() -> Self {
        Self { on_rebalance: Box::new(|_| {}), on_commit: Box::new(|_, _| {}), on_swap: Box::new(|_| {}) }
    }
}
