//! What a library user asks to be told.

use std::sync::Arc;

use spouthost_core::member::MemberNotice;

use crate::swap::Swapped;
use crate::{Offsets, TopicPartition};

/// A change in the partitions that this member reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rebalance<'a> {
    /// These partitions are read from now on.
    Assigned(&'a [TopicPartition]),
    /// These partitions are being drained. Their acks count until `commit.drain` has passed, and are then committed.
    Revoked(&'a [TopicPartition]),
    /// These partitions may belong to another member already. Their acks no longer count.
    Lost(&'a [TopicPartition]),
}

type OnRebalance = Box<dyn FnMut(Rebalance<'_>) + Send>;
type OnCommit = Box<dyn FnMut(&Offsets, Result<(), &anyhow::Error>) + Send>;
type BeforeReading = Arc<dyn Fn() -> anyhow::Result<()> + Send + Sync>;

pub(super) struct Hooks {
    pub(super) before_reading: BeforeReading,
    pub(super) on_rebalance: OnRebalance,
    pub(super) on_commit: OnCommit,
    pub(super) on_swap: Box<dyn FnMut(&Swapped) + Send>,
}

impl Hooks {
    /// Calls the hook for this notice, if it has one.
    pub(super) fn call(&mut self, notice: &MemberNotice) {
        match notice {
            MemberNotice::Started(started) => {
                let partitions: Vec<_> = started.iter().map(|started| started.partition.clone()).collect();
                (self.on_rebalance)(Rebalance::Assigned(&partitions));
            }
            MemberNotice::Draining(partitions) => (self.on_rebalance)(Rebalance::Revoked(partitions)),
            MemberNotice::Lost(partitions) => (self.on_rebalance)(Rebalance::Lost(partitions)),
            MemberNotice::Committed(offsets, Ok(())) => (self.on_commit)(offsets, Ok(())),
            MemberNotice::Committed(offsets, Err(error)) => (self.on_commit)(offsets, Err(&error.clone().into())),
            _ => {}
        }
    }
}

impl Default for Hooks {
    fn default() -> Self {
        Self {
            before_reading: Arc::new(|| Ok(())),
            on_rebalance: Box::new(|_| {}),
            on_commit: Box::new(|_, _| {}),
            on_swap: Box::new(|_| {}),
        }
    }
}
