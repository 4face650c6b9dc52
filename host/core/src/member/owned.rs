//! The partitions that the core has, by id and by name.

use std::collections::{BTreeMap, BTreeSet};

use super::loss::KnownLog;
use crate::{PartitionId, TopicPartition};

#[derive(Default)]
pub(super) struct Owned {
    ids: BTreeMap<TopicPartition, PartitionId>,
    entries: BTreeMap<PartitionId, OwnedPartition>,
    free_slots: BTreeSet<usize>,
    /// The names of partitions that were removed, of which the core may still have something to say.
    former: BTreeMap<PartitionId, TopicPartition>,
}

struct OwnedPartition {
    name: TopicPartition,
    /// A small number that no other owned partition has. Slots spread partitions over workers.
    slot: usize,
    log: KnownLog,
}

impl Owned {
    pub(super) fn insert(&mut self, id: PartitionId, name: TopicPartition, log: KnownLog) {
        let slot = self.free_slots.pop_first().unwrap_or(self.entries.len());
        self.ids.insert(name.clone(), id);
        self.entries.insert(id, OwnedPartition { name, slot, log });
    }

    pub(super) fn remove(&mut self, id: PartitionId) -> Option<TopicPartition> {
        let OwnedPartition { name, slot, .. } = self.entries.remove(&id)?;
        self.ids.remove(&name);
        self.free_slots.insert(slot);
        self.former.insert(id, name.clone());
        Some(name)
    }

    pub(super) fn id(&self, name: &TopicPartition) -> Option<PartitionId> {
        self.ids.get(name).copied()
    }

    pub(super) fn contains(&self, name: &TopicPartition) -> bool {
        self.ids.contains_key(name)
    }

    pub(super) fn name(&self, id: PartitionId) -> Option<&TopicPartition> {
        self.entries.get(&id).map(|entry| &entry.name)
    }

    /// A partition's name, even if it was just removed.
    pub(super) fn last_name(&self, id: PartitionId) -> Option<&TopicPartition> {
        self.name(id).or(self.former.get(&id))
    }

    /// The core has said all that it had to say of the partitions that were removed.
    pub(super) fn forget_former(&mut self) {
        self.former.clear();
    }

    pub(super) fn slot(&self, id: PartitionId) -> usize {
        self.entries.get(&id).map_or(0, |entry| entry.slot)
    }

    pub(super) fn log(&self, name: &TopicPartition) -> Option<&KnownLog> {
        self.entries.get(self.ids.get(name)?).map(|entry| &entry.log)
    }

    pub(super) fn log_mut(&mut self, id: PartitionId) -> Option<&mut KnownLog> {
        self.entries.get_mut(&id).map(|entry| &mut entry.log)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = (&TopicPartition, PartitionId)> {
        self.ids.iter().map(|(name, &id)| (name, id))
    }

    pub(super) fn names(&self) -> Vec<TopicPartition> {
        self.ids.keys().cloned().collect()
    }
}
