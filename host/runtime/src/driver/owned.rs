//! The partitions that the core has, by id and by name.

use std::collections::{BTreeMap, BTreeSet};

use spouthost_core::PartitionId;

use super::known_log::KnownLog;
use crate::TopicPartition;

#[derive(Default)]
pub(super) struct Owned {
    ids: BTreeMap<TopicPartition, PartitionId>,
    /// Each name with its slot, a small number that no other owned partition has. Slots spread them over workers.
    names: BTreeMap<PartitionId, (TopicPartition, usize)>,
    free_slots: BTreeSet<usize>,
    /// Those that were removed, of which the core may still have something to say.
    former: BTreeMap<PartitionId, TopicPartition>,
    logs: BTreeMap<PartitionId, KnownLog>,
}

impl Owned {
    pub(super) fn insert(&mut self, id: PartitionId, name: TopicPartition, log: KnownLog) {
        let slot = self.free_slots.pop_first().unwrap_or(self.names.len());
        self.ids.insert(name.clone(), id);
        self.names.insert(id, (name, slot));
        self.logs.insert(id, log);
    }

    pub(super) fn remove(&mut self, id: PartitionId) -> Option<TopicPartition> {
        let (name, slot) = self.names.remove(&id)?;
        self.ids.remove(&name);
        self.logs.remove(&id);
        self.free_slots.insert(slot);
        self.former.insert(id, name.clone());
        Some(name)
    }

    pub(super) fn id(&self, name: &TopicPartition) -> Option<PartitionId> {
        self.ids.get(name).copied()
    }

    pub(super) fn name(&self, id: PartitionId) -> Option<&TopicPartition> {
        self.names.get(&id).map(|(name, _)| name)
    }

    pub(super) fn slot(&self, id: PartitionId) -> usize {
        self.names.get(&id).map_or(0, |&(_, slot)| slot)
    }

    pub(super) fn log(&self, id: PartitionId) -> Option<&KnownLog> {
        self.logs.get(&id)
    }

    pub(super) fn log_mut(&mut self, id: PartitionId) -> Option<&mut KnownLog> {
        self.logs.get_mut(&id)
    }

    pub(super) fn len(&self) -> usize {
        self.names.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&TopicPartition, PartitionId)> {
        self.ids.iter().map(|(name, &id)| (name, id))
    }

    pub(super) fn names(&self) -> Vec<TopicPartition> {
        self.ids.keys().cloned().collect()
    }

    /// The core has said all that it had to say of the partitions that were removed.
    pub(super) fn forget_former(&mut self) {
        self.former.clear();
    }

    /// A partition in words, even if it was just removed.
    pub(super) fn describe(&self, id: PartitionId) -> String {
        self.name(id).or(self.former.get(&id)).map_or("a former partition".into(), ToString::to_string)
    }

    /// A record's coordinates, in words.
    pub(super) fn place(&self, id: PartitionId, offset: i64) -> String {
        format!("{} offset {offset}", self.describe(id))
    }
}
