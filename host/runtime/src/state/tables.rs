//! The local copy's format: a table for each source partition, and one that says how far each has come.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use spouthost_core::cluster::TopicId;
use spouthost_core::state::Write;

use crate::TopicPartition;
use crate::store::{Changes, Store, Table};
use crate::transform::context::{CLEAR, Entry, stage_of};

/// No partition's table has this name, as those hold a colon.
pub(super) const SUMMARIES: &str = "summaries";

/// The first byte of a summary. A table of any other version is rebuilt.
const VERSION: u8 = 1;

/// What is known of one partition's table. It changes in the same transactions as that.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Summary {
    /// Which topic the changelog was.
    pub(super) changelog_id: Option<TopicId>,
    /// The table has all that the changelog holds below this offset.
    pub(super) read_to: i64,
    /// No tombstone that the table lacks is older than this, in Unix milliseconds.
    pub(super) complete_at: i64,
    pub(super) stages: BTreeMap<String, StageTotals>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct StageTotals {
    pub(super) keys: u64,
    pub(super) bytes: u64,
    /// Whether any of the keys has had a time to live. Otherwise there is nothing to sweep.
    pub(super) has_expiries: bool,
}

pub(super) fn table_name(partition: &TopicPartition) -> String {
    format!("{}:{}", partition.topic, partition.partition)
}

pub(super) fn delete(changes: &Changes, table: &str) -> anyhow::Result<()> {
    changes.table(SUMMARIES)?.put(table.as_bytes(), None)?;
    changes.delete_table(table)
}

impl Summary {
    pub(super) fn read(store: &Store, table: &str) -> anyhow::Result<Option<Self>> {
        let bytes = store.snapshot(SUMMARIES)?.get(table.as_bytes())?;
        Ok(bytes.and_then(|bytes| postcard::from_bytes(bytes.strip_prefix(&[VERSION])?).ok()))
    }

    /// Applies `writes` to the table, and stores this summary with it.
    pub(super) fn apply(&mut self, changes: &Changes, name: &str, writes: &mut [Write]) -> anyhow::Result<()> {
        let mut table = changes.table(name)?;
        let is_clear = |write: &Write| write.key().starts_with(CLEAR);
        for run in writes.chunk_by_mut(|one, next| !is_clear(one) && !is_clear(next)) {
            if let Some(prefix) = run[0].key().strip_prefix(CLEAR) {
                table.delete_prefix(prefix)?;
                self.stages.retain(|stage, _| stage_of(prefix).is_some_and(|(cleared, _)| cleared != stage));
                continue;
            }
            // In the keys' order each page is visited once. The sort is stable, so a key's last write still wins.
            run.sort_by(|one, other| one.key().cmp(other.key()));
            run.iter().try_for_each(|write| self.put(&mut table, write))?;
        }
        self.stages.retain(|_, size| size.keys > 0);
        changes.table(SUMMARIES)?.put(name.as_bytes(), Some(&postcard::to_extend(self, vec![VERSION])?))?;
        Ok(())
    }

    fn put(&mut self, table: &mut Table<'_>, write: &Write) -> anyhow::Result<()> {
        let old = table.put(write.key(), write.value())?;
        let Some((stage, key)) = stage_of(write.key()) else { return Ok(()) };
        let size = match self.stages.get_mut(stage) {
            Some(size) => size,
            None => self.stages.entry(stage.into()).or_default(),
        };
        size.has_expiries |= write.value().and_then(Entry::parse).is_some_and(|entry| entry.expires != Entry::NEVER);
        let new = write.value().map(<[u8]>::len);
        let bytes = |value: Option<usize>| value.map_or(0, |value| (key.len() + value) as u64);
        size.keys = size.keys + u64::from(new.is_some()) - u64::from(old.is_some());
        size.bytes = size.bytes + bytes(new) - bytes(old);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::clear;

    #[test]
    fn a_clear_erases_only_what_came_before_it_and_sizes_follow() {
        let folder = tempfile::tempdir().unwrap();
        let (store, mut summary) = (Store::temporary(folder.path(), None).unwrap(), Summary::default());
        let set = |key: &str, value: &str| Write::new(0, key.as_bytes(), Some(value.as_bytes()));
        let mut writes = [
            set("a\0z", "1"),
            set("ab\0k", "old"),
            set("ab\0k", "2"),
            clear(b"a\0"),
            set("a\0y", "33"),
            set("c\0k", "4"),
            Write::new(0, b"c\0k", None),
        ];
        store.change(|changes| summary.apply(changes, "t:0", &mut writes)).unwrap();
        let table = store.snapshot("t:0").unwrap();
        let values = ["a\0z", "ab\0k", "a\0y", "c\0k"].map(|key| table.get(key.as_bytes()).unwrap());
        assert_eq!(values, [None, Some(b"2".to_vec()), Some(b"33".to_vec()), None]);
        let stored = Summary::read(&store, "t:0").unwrap().unwrap();
        let sizes = Vec::from_iter(stored.stages.iter().map(|(stage, size)| (stage.as_str(), size.keys, size.bytes)));
        assert_eq!(sizes, [("a", 1, 3), ("ab", 1, 2)]);

        store.change(|changes| summary.apply(changes, "t:0", &mut [clear(b"")])).unwrap();
        assert!(summary.stages.is_empty() && store.snapshot("t:0").unwrap().get(b"a\0y").unwrap().is_none());
    }
}
