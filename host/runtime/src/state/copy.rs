//! The local copy, as the keeper shows it to other threads.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use bytesize::ByteSize;
use crossbeam_channel::Sender;
use parking_lot::Mutex;
use spouthost_core::PartitionId;

use super::keeper::Message;
use super::tables::{StageTotals, table_name};
use crate::store::{Snapshot, Store};
use crate::transform::context::{Entry, Stored};
use crate::{TopicPartition, inspection};

pub(crate) struct LocalCopy {
    max_bytes: u64,
    keeper: Sender<Message>,
    pub(super) shown: Mutex<Shown>,
}

#[derive(Default)]
pub(super) struct Shown {
    pub(super) store: Option<Arc<Store>>,
    pub(super) partitions: BTreeMap<PartitionId, ShownPartition>,
    /// What keeps the copy from being written, and partitions from being restored.
    pub(super) write_trouble: Option<String>,
    pub(super) restore_trouble: Option<String>,
}

#[derive(Clone)]
pub(super) struct ShownPartition {
    pub(super) name: TopicPartition,
    pub(super) phase: Phase,
    pub(super) stages: Arc<BTreeMap<String, StageTotals>>,
    /// The key from which the next job looks for expired ones.
    pub(super) sweep_from: Arc<Mutex<Vec<u8>>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    /// It has so many offsets of the changelog left to read, once that is known.
    Restoring(Option<u64>),
    Ready,
}

/// What one job reads.
struct JobCopy {
    copy: Arc<LocalCopy>,
    store: Arc<Store>,
    snapshot: Snapshot,
    partition: ShownPartition,
}

impl LocalCopy {
    pub(super) fn new(max_bytes: u64, keeper: Sender<Message>) -> Self {
        Self { max_bytes, keeper, shown: Mutex::default() }
    }

    /// A partition as it is now, or why it cannot be read.
    pub(crate) fn partition(self: &Arc<Self>, id: PartitionId) -> Result<Arc<dyn Stored>, String> {
        let shown = self.shown.lock();
        let partition = shown.partitions.get(&id).filter(|partition| partition.phase == Phase::Ready).cloned();
        let (store, partition) = shown.store.clone().zip(partition).ok_or("it is being rebuilt")?;
        drop(shown);
        let snapshot = store.snapshot(&table_name(&partition.name)).map_err(|error| self.fail(&store, &error))?;
        Ok(Arc::new(JobCopy { copy: self.clone(), store, snapshot, partition }))
    }

    pub(crate) fn trouble(&self) -> Option<String> {
        let shown = self.shown.lock();
        shown.write_trouble.clone().or_else(|| shown.restore_trouble.clone())
    }

    pub(crate) fn is_restoring(&self, id: PartitionId) -> bool {
        self.shown.lock().partitions.get(&id).is_some_and(|partition| partition.phase != Phase::Ready)
    }

    pub(crate) fn disk_bytes(&self) -> u64 {
        self.shown.lock().store.as_ref().map_or(0, |store| store.bytes())
    }

    pub(crate) fn inspect(&self, id: PartitionId) -> inspection::PartitionState {
        let shown = self.shown.lock();
        let partition = shown.partitions.get(&id);
        let sizes = || partition.iter().flat_map(|partition| partition.stages.values());
        let phase = partition.map_or(Phase::Restoring(None), |partition| partition.phase);
        inspection::PartitionState {
            keys: sizes().map(|size| size.keys).sum(),
            bytes: sizes().map(|size| size.bytes).sum(),
            restoring: phase != Phase::Ready,
            restore_lag: if let Phase::Restoring(left) = phase { left } else { Some(0) },
        }
    }

    /// Tells the keeper that `store` is of no more use, and returns why.
    fn fail(&self, store: &Arc<Store>, error: &anyhow::Error) -> String {
        let why = format!("the local copy of the state cannot be read: {error:#}");
        let _ = self.keeper.send(Message::Unreadable(Arc::downgrade(store), why.clone()));
        why
    }
}

impl Stored for JobCopy {
    fn get(&self, key: &[u8], clock: i64) -> Result<Option<Vec<u8>>, String> {
        self.snapshot.read(key, |entry| Entry::live(entry, clock)).map_err(|error| self.copy.fail(&self.store, &error))
    }

    fn lack_of_room(&self, stage: &str) -> Option<String> {
        let most = self.copy.max_bytes;
        let is_full = self.partition.stages.get(stage).is_some_and(|size| size.bytes >= most);
        is_full.then(|| {
            format!("its state has reached {} in this partition: raise `max_bytes` under [state]", ByteSize(most))
        })
    }

    fn expired(&self, clock: i64, mut count: usize) -> Vec<Vec<u8>> {
        if !self.partition.stages.values().any(|stage| stage.has_expiries) {
            return Vec::new();
        }
        let (mut from, mut expired) = (self.partition.sweep_from.lock(), Vec::new());
        let scanned = self.snapshot.scan(&std::mem::take(&mut *from), |key, value| {
            if count == 0 {
                *from = key.into();
                return ControlFlow::Break(());
            }
            count -= 1;
            if Entry::parse(value).is_some_and(|entry| entry.expires <= clock) {
                expired.push(key.into());
            }
            ControlFlow::Continue(())
        });
        if let Err(error) = scanned {
            self.copy.fail(&self.store, &error);
        }
        expired
    }
}
