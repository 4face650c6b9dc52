//! The owned partitions.
//!
//! A reconcile visits only the partitions that are awake, so idle ones cost it nothing. Borrowing a partition mutably
//! wakes it. So a partition that is asleep has not changed since the reconcile that put it to sleep.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};

use crate::load::Load;
use crate::partition::Partition;
use crate::{PartitionId, Records, Tuples};

/// What a reconcile still has to do for a partition.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Needs {
    /// Each reconcile must visit the partition.
    Attention,
    /// The partition needs only to be in the next commit.
    Commit,
    Nothing,
}

pub(crate) struct Partitions<R, T> {
    awake: BTreeMap<PartitionId, Box<Partition<R, T>>>,
    asleep: BTreeMap<PartitionId, Box<Partition<R, T>>>,
    /// The total load of the partitions that are asleep.
    sleeping_load: Load,
    /// Each partition's share of the bound, and how much the partitions that are asleep hold above theirs.
    share: Load,
    sleeping_excess: Load,
    /// The partitions that are asleep and need a commit.
    uncommitted: BTreeSet<PartitionId>,
}

impl<R: Records, T: Tuples> Partitions<R, T> {
    pub(crate) fn new() -> Self {
        Self {
            awake: BTreeMap::new(),
            asleep: BTreeMap::new(),
            sleeping_load: Load::default(),
            share: Load::default(),
            sleeping_excess: Load::default(),
            uncommitted: BTreeSet::new(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.awake.len() + self.asleep.len()
    }

    pub(crate) fn load(&self) -> Load {
        self.awake.values().map(|partition| partition.load()).fold(self.sleeping_load, Load::plus)
    }

    /// How much the partitions hold above their shares, in all.
    pub(crate) fn excess(&self) -> Load {
        self.awake.values().map(|partition| partition.load().above(self.share)).fold(self.sleeping_excess, Load::plus)
    }

    pub(crate) fn set_share(&mut self, share: Load) {
        if self.share != share {
            self.share = share;
            let each = self.asleep.values().map(|partition| partition.load().above(share));
            self.sleeping_excess = each.fold(Load::default(), Load::plus);
        }
    }

    pub(crate) fn has_uncommitted_sleeper(&self) -> bool {
        !self.uncommitted.is_empty()
    }

    /// Wakes the other partitions, as their shares of the bound change.
    pub(crate) fn insert(&mut self, id: PartitionId, partition: Partition<R, T>) {
        self.wake_all();
        self.awake.insert(id, Box::new(partition));
    }

    /// Wakes the other partitions, as their shares of the bound change.
    pub(crate) fn remove(&mut self, id: PartitionId) -> Option<Box<Partition<R, T>>> {
        self.wake_all();
        self.awake.remove(&id)
    }

    pub(crate) fn contains(&self, id: PartitionId) -> bool {
        self.get(id).is_some()
    }

    pub(crate) fn get(&self, id: PartitionId) -> Option<&Partition<R, T>> {
        self.awake.get(&id).or_else(|| self.asleep.get(&id)).map(Box::as_ref)
    }

    pub(crate) fn get_mut(&mut self, id: PartitionId) -> Option<&mut Partition<R, T>> {
        if !self.awake.contains_key(&id) {
            self.wake(id);
        }
        self.awake.get_mut(&id).map(Box::as_mut)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (PartitionId, &Partition<R, T>)> {
        self.awake.iter().chain(&self.asleep).map(|(&id, partition)| (id, partition.as_ref()))
    }

    pub(crate) fn awake(&self) -> impl Iterator<Item = (PartitionId, &Partition<R, T>)> {
        self.awake.iter().map(|(&id, partition)| (id, partition.as_ref()))
    }

    pub(crate) fn awake_mut(&mut self) -> impl Iterator<Item = (PartitionId, &mut Partition<R, T>)> {
        self.awake.iter_mut().map(|(&id, partition)| (id, partition.as_mut()))
    }

    /// The partitions that are awake and that `wanted` picks.
    pub(crate) fn ids_where(&self, wanted: impl Fn(&Partition<R, T>) -> bool) -> Vec<PartitionId> {
        self.awake().filter(|(_, partition)| wanted(partition)).map(|(id, _)| id).collect()
    }

    /// Whether `wanted` picks a partition that is awake.
    pub(crate) fn any(&self, wanted: impl Fn(&Partition<R, T>) -> bool) -> bool {
        self.awake.values().any(|partition| wanted(partition))
    }

    pub(crate) fn wake_all(&mut self) {
        if !self.asleep.is_empty() {
            self.awake.append(&mut self.asleep);
            self.sleeping_load = Load::default();
            self.sleeping_excess = Load::default();
            self.uncommitted.clear();
        }
    }

    pub(crate) fn wake_uncommitted(&mut self) {
        while let Some(id) = self.uncommitted.pop_first() {
            self.wake(id);
        }
    }

    /// Puts a partition to sleep, unless it needs attention.
    pub(crate) fn put_to_sleep(&mut self, id: PartitionId, needs: Needs) {
        if needs != Needs::Attention
            && let Some(partition) = self.awake.remove(&id)
        {
            let load = partition.load();
            self.sleeping_load = self.sleeping_load.plus(load);
            self.sleeping_excess = self.sleeping_excess.plus(load.above(self.share));
            if needs == Needs::Commit {
                self.uncommitted.insert(id);
            }
            self.asleep.insert(id, partition);
        }
    }

    fn wake(&mut self, id: PartitionId) {
        if let Some(partition) = self.asleep.remove(&id) {
            let load = partition.load();
            self.sleeping_load = self.sleeping_load.minus(load);
            self.sleeping_excess = self.sleeping_excess.minus(load.above(self.share));
            self.uncommitted.remove(&id);
            self.awake.insert(id, partition);
        }
    }
}

/// For an id that is known to be owned. An id from the caller or from a sink may be outdated, and needs `get`.
impl<R: Records, T: Tuples> Index<PartitionId> for Partitions<R, T> {
    type Output = Partition<R, T>;

    fn index(&self, id: PartitionId) -> &Self::Output {
        self.get(id).expect("the partition is owned")
    }
}

impl<R: Records, T: Tuples> IndexMut<PartitionId> for Partitions<R, T> {
    fn index_mut(&mut self, id: PartitionId) -> &mut Self::Output {
        self.get_mut(id).expect("the partition is owned")
    }
}
