//! Finds the source records whose key has a later record, so that a redrive need not put an old row over a newer one.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use super::Scope;
use crate::batch::Record;
use crate::config::{OnNoMatch, Position, Properties};
use crate::kafka::{OffsetReader, Scanner};
use crate::{Offsets, TopicPartition};

/// The source goes on while letters are redriven, so what it has gained is read this often.
const FRESH: Duration = Duration::from_secs(1);

pub(super) struct LaterRecords {
    properties: Properties,
    reader: OffsetReader,
    topics: HashMap<Box<str>, Watched>,
}

/// The keys of one topic that have letters.
#[derive(Default)]
struct Watched {
    /// Each key's last record in each partition.
    keys: HashMap<Box<[u8]>, BTreeMap<i32, Last>>,
    /// The offsets from which partitions are still to be read. Others are read from their start.
    next: Offsets,
    /// The earliest time of the records that were added since the last read.
    since: Option<i64>,
    read_at: Option<Instant>,
}

#[derive(Clone, Copy)]
struct Last {
    offset: i64,
    timestamp: Option<i64>,
}

impl LaterRecords {
    pub(super) fn new(properties: &Properties) -> anyhow::Result<Self> {
        Ok(Self { properties: properties.clone(), reader: OffsetReader::new(properties)?, topics: HashMap::new() })
    }

    /// Adds a record to those that the next read is for. One read serves all that were added before it.
    pub(super) fn watch(&mut self, record: &Record<'_>) {
        let Some(key) = record.key else { return };
        let watched = self.topics.entry(record.topic.into()).or_default();
        if watched.read_at.is_some() && watched.knows(key, record) {
            return;
        }
        watched.keys.entry(key.into()).or_default().entry(record.partition).or_insert(Last::of(record));
        let next = watched.next.entry(TopicPartition::new(record.topic, record.partition)).or_insert(i64::MAX);
        *next = (*next).min(record.offset);
        watched.since = watched.since.into_iter().chain(record.timestamp).min();
        watched.read_at = None;
    }

    /// Whether the record's key is at a higher offset, or has moved to another partition and has a later time there.
    pub(super) fn is_superseded(&mut self, record: &Record<'_>, scope: &Scope) -> anyhow::Result<bool> {
        self.watch(record);
        let (Some(key), Some(watched)) = (record.key, self.topics.get_mut(record.topic)) else { return Ok(false) };
        if watched.read_at.is_none_or(|time| time.elapsed() > FRESH) {
            watched.read(record.topic, &self.reader, &self.properties, scope)?;
        }
        let is_later = |(&partition, last): (&i32, &Last)| match record.timestamp {
            _ if partition == record.partition => last.offset > record.offset,
            time => time.is_some() && last.timestamp > time,
        };
        Ok(watched.keys[key].iter().any(is_later))
    }
}

impl Watched {
    fn knows(&self, key: &[u8], record: &Record<'_>) -> bool {
        self.keys.get(key).is_some_and(|partitions| partitions.contains_key(&record.partition))
    }

    fn read(
        &mut self,
        topic: &str,
        reader: &OffsetReader,
        properties: &Properties,
        scope: &Scope,
    ) -> anyhow::Result<()> {
        let partitions =
            if reader.topics_named(&[topic])?.is_empty() { Vec::new() } else { reader.partitions(&[topic])? };
        let (starts, ends) = (reader.earliest(&partitions)?, reader.latest(&partitions)?);
        if let Some(since) = self.since.take() {
            for (partition, offset) in reader.start(&Position::Timestamp(since), &partitions, OnNoMatch::Latest)? {
                self.next.entry(partition).and_modify(|next| *next = offset.min(*next)).or_insert(offset);
            }
        }
        let range = |(partition, start): (TopicPartition, i64)| {
            let range = self.next.get(&partition).map_or(start, |&next| next.max(start))..*ends.get(&partition)?;
            (!range.is_empty()).then_some((partition, range))
        };
        let ranges = BTreeMap::from_iter(starts.into_iter().filter_map(range));
        if !ranges.is_empty() {
            Scanner::new(properties)?.scan(ranges, |record| {
                if let Some(partitions) = record.key.and_then(|key| self.keys.get_mut(key)) {
                    partitions.insert(record.partition, Last::of(&record));
                }
                scope.check()
            })?;
        }
        (self.next, self.read_at) = (ends, Some(Instant::now()));
        Ok(())
    }
}

impl Last {
    fn of(record: &Record<'_>) -> Self {
        Self { offset: record.offset, timestamp: record.timestamp }
    }
}
