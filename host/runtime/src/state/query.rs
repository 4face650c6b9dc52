//! Shows an operator what a pipeline remembers.

use std::ops::ControlFlow;

use anyhow::Context;

use super::LocalCopy;
use super::copy::{Phase, ShownPartition};
use super::tables::table_name;
use crate::batch::Value;
use crate::inspection::{StateEntries, StateEntry};
use crate::invalid;
use crate::model::json;
use crate::store::Snapshot;
use crate::transform::context::{CLOCK, Entry, stage_key};

/// An answer ends once it has this many bytes of keys and values.
const MAX_BYTES: usize = 8 << 20;

/// Which entries [`Control::state`](crate::Control::state) gives. The default is the first hundred.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StateQuery {
    /// Only those of this stage.
    pub stage: Option<String>,
    /// Only those of this source topic.
    pub topic: Option<String>,
    /// Only those of partitions with this number.
    pub partition: Option<i32>,
    /// Only those with this key.
    pub key: Option<Vec<u8>>,
    /// Only those whose keys start with this.
    pub prefix: Vec<u8>,
    /// At most this many, up to [`MAX_LIMIT`](Self::MAX_LIMIT).
    pub limit: Option<usize>,
}

/// The entries that are found so far.
struct Listing<'a> {
    query: &'a StateQuery,
    room: usize,
    bytes: usize,
    found: StateEntries,
}

impl StateQuery {
    /// The most entries in one answer.
    pub const MAX_LIMIT: usize = 10_000;
}

impl LocalCopy {
    /// The committed entries of the partitions that are restored, in the order of partitions, stages and keys.
    pub(crate) fn query(&self, query: &StateQuery) -> anyhow::Result<StateEntries> {
        let room = query.limit.unwrap_or(100);
        if !(1..=StateQuery::MAX_LIMIT).contains(&room) {
            return Err(invalid!("the limit must be from 1 to {}", StateQuery::MAX_LIMIT));
        }
        let shown = self.shown.lock();
        let (store, mut partitions) = (shown.store.clone(), Vec::from_iter(shown.partitions.values().cloned()));
        drop(shown);
        partitions.retain(|ShownPartition { name, .. }| {
            query.topic.as_ref().is_none_or(|topic| **topic == *name.topic)
                && query.partition.is_none_or(|partition| partition == name.partition)
        });
        partitions.sort_by(|one, other| one.name.cmp(&other.name));
        let mut listing = Listing { query, room, bytes: 0, found: StateEntries::default() };
        for partition in &partitions {
            match store.as_ref().filter(|_| partition.phase == Phase::Ready) {
                Some(store) => listing.add(partition, &store.snapshot(&table_name(&partition.name))?)?,
                None => listing.found.restoring += 1,
            }
        }
        Ok(StateEntries { partitions: partitions.len() as u64, ..listing.found })
    }
}

impl Listing<'_> {
    fn add(&mut self, partition: &ShownPartition, table: &Snapshot) -> anyhow::Result<()> {
        let clock = table.get(CLOCK)?;
        let clock = clock.as_deref().and_then(Entry::parse).and_then(|entry| entry.value.try_into().ok());
        let (clock, query) = (clock.map_or(0, i64::from_be_bytes), self.query);
        for stage in partition.stages.keys().filter(|stage| query.stage.as_ref().is_none_or(|it| it == *stage)) {
            let first = stage_key(stage, query.key.as_ref().unwrap_or(&query.prefix));
            let scanned = table.scan(&first, |key, value| {
                if if query.key.is_some() { key != first } else { !key.starts_with(&first) } {
                    return ControlFlow::Break(());
                }
                match Entry::parse(value).filter(|entry| clock < entry.expires) {
                    Some(entry) => self.push(partition, stage, &key[stage.len() + 1..], entry),
                    None => ControlFlow::Continue(()),
                }
            });
            scanned.context("cannot read the local copy of the state")?;
        }
        Ok(())
    }

    fn push(&mut self, partition: &ShownPartition, stage: &str, key: &[u8], entry: Entry<'_>) -> ControlFlow<()> {
        if self.found.entries.len() == self.room || self.bytes >= MAX_BYTES {
            self.found.more = true;
            return ControlFlow::Break(());
        }
        self.bytes += key.len() + entry.value.len();
        self.found.entries.push(StateEntry {
            topic: partition.name.topic.to_string(),
            partition: partition.name.partition,
            stage: stage.into(),
            key: shown(key),
            value: shown(entry.value),
            expires_ms: Some(entry.expires).filter(|&time| time != Entry::NEVER),
        });
        ControlFlow::Continue(())
    }
}

fn shown(bytes: &[u8]) -> serde_json::Value {
    let mut text = Vec::new();
    json::write_value(Value::Bytes(bytes), &mut text);
    serde_json::from_slice(&text).unwrap_or_default()
}
