//! The [`Fetch`] port, on the direct path.

use spouthost_core::member::{Fetched, Origin};
use spouthost_wire::batch::Record;
use spouthost_wire::fetch::{Fetcher, News, Packed};

use super::properties::Reader;
use crate::batch::{Header, Records};
use crate::config::{Properties, Scope};
use crate::inspection::Load;
use crate::kafka::advice::Subject;
use crate::kafka::transport::Lack;
use crate::kafka::{ClientSetup, Fetch, Statistics};
use crate::{Bound, Offsets, TopicPartition};

/// A guess at a record's size, by which a batch's index is given its room.
const USUAL_RECORD_BYTES: usize = 128;

pub(in crate::kafka) struct DirectFetch {
    fetcher: Fetcher<Records>,
    /// How far each partition that is being read has been handed on.
    positions: Offsets,
    /// Records that there was no room for. They come before all else.
    rest: Option<Rest>,
    /// Once this is set, nothing more is handed on.
    lack: Option<Lack>,
    has_statistics: bool,
}

struct Rest {
    records: Records,
    /// How many of them have been handed on.
    taken: usize,
    origin: Origin,
    log_end: Option<i64>,
}

impl DirectFetch {
    pub(in crate::kafka) fn new(properties: &Properties, setup: &ClientSetup) -> Result<Self, Lack> {
        let mut properties = Reader::new(properties, Scope::Consumer);
        let (settings, has_statistics) = (properties.fetch_settings(setup.memory)?, properties.wants_statistics()?);
        let fetcher = Fetcher::new(super::client(properties, setup)?, settings);
        Ok(Self { fetcher, positions: Offsets::new(), rest: None, lack: None, has_statistics })
    }

    /// Whether one that is made from `properties` would give statistics, or why none can be made.
    pub(in crate::kafka) fn would_give_statistics(
        properties: &Properties,
        memory: Option<usize>,
    ) -> Result<bool, Lack> {
        let mut properties = Reader::new(properties, Scope::Consumer);
        properties.fetch_settings(memory)?;
        properties.connection_settings()?;
        let has_statistics = properties.wants_statistics()?;
        properties.refuse_unread().map(|()| has_statistics)
    }

    /// What has stopped it, if anything has, and where another client would have to go on from.
    pub(in crate::kafka) fn lack(&self) -> anyhow::Result<Option<(&Lack, &Offsets)>> {
        super::ensure_no_panic(self.fetcher.client())?;
        Ok(self.lack.as_ref().map(|lack| (lack, &self.positions)))
    }

    pub(in crate::kafka) fn statistics(&self) -> Option<Statistics> {
        let Bound { records, bytes } = self.fetcher.queued();
        let queued = Load { records: records as u64, bytes: bytes as u64 };
        self.has_statistics.then(|| super::statistics(self.fetcher.client(), queued))
    }

    /// As many of the records as fit, and at least one.
    fn take(&mut self, rest: Rest, room: Bound) -> (TopicPartition, Fetched<Records>) {
        let Rest { taken, origin, log_end, .. } = rest;
        let end = taken + rest.records.fitting(taken, room.bytes).min(room.records).max(1);
        let records = if taken == 0 && end == rest.records.len() {
            rest.records
        } else {
            let part = rest.records.slice(taken..end);
            self.rest = (end < rest.records.len()).then_some(Rest { taken: end, ..rest });
            part
        };
        let partition = records.partition().clone();
        self.positions.insert(partition.clone(), records.offsets()[records.len() - 1] + 1);
        (partition, Fetched::Records { records, origin, log_end })
    }
}

impl Fetch for DirectFetch {
    fn read(&mut self, offsets: &Offsets) -> anyhow::Result<()> {
        self.rest.take_if(|rest| offsets.contains_key(rest.records.partition()));
        self.positions.extend(offsets.clone());
        self.fetcher.read(offsets);
        Ok(())
    }

    fn pause(&mut self, partitions: &[TopicPartition]) -> anyhow::Result<()> {
        self.rest.take_if(|rest| partitions.contains(rest.records.partition()));
        for partition in partitions {
            self.positions.remove(partition);
        }
        self.fetcher.stop(partitions);
        Ok(())
    }

    fn next(&mut self, room: Bound) -> Option<(TopicPartition, Fetched<Records>)> {
        if self.lack.is_some() {
            return None;
        }
        if let Some(rest) = self.rest.take() {
            return Some(self.take(rest, room));
        }
        let (partition, fetched) = match self.fetcher.next()? {
            (partition, News::Fetched(fetched)) => (partition, fetched),
            (partition, News::Unsupported(why)) => {
                self.lack = Some(Lack(format!("it cannot read {partition}: {why}")));
                return None;
            }
        };
        let advise = |reason: String| Subject::reading([&*partition.topic]).advise(&reason);
        let fetched = match fetched {
            Fetched::Records { records, origin, log_end } => {
                return Some(self.take(Rest { records, taken: 0, origin, log_end }, room));
            }
            Fetched::Trouble(reason) => Fetched::Trouble(advise(reason)),
            Fetched::Unreadable(reason) => Fetched::Unreadable(advise(reason)),
            Fetched::End { .. } | Fetched::OutOfRange => fetched,
        };
        Some((partition, fetched))
    }

    fn restart_silent(&mut self) -> anyhow::Result<()> {
        // A partition that is read is in every request to its leader.
        Ok(())
    }
}

impl Packed for Records {
    fn with_room(partition: &TopicPartition, bytes: usize) -> Self {
        let records = bytes / USUAL_RECORD_BYTES;
        Self::with_capacity(partition.clone(), records, bytes - records * Self::OVERHEAD)
    }

    #[inline]
    fn push(&mut self, record: Record<'_>) -> usize {
        let headers = record.headers.map(|(name, value)| Header { name, value });
        self.push(record.offset, record.timestamp, record.key, record.value, headers);
        self.bytes(0..self.len())
    }

    fn finish(&mut self) {
        self.shrink_to_fit();
    }
}
