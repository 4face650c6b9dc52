//! Looks up the offsets that positions stand for.

use std::{fmt, thread};

use anyhow::{Context, bail};
use rdkafka::consumer::Consumer;

use super::client::{AdminClient, RetryPolicy, check_names, from_list, to_list};
use crate::config::{OnNoMatch, PartitionTable, Position, Properties};
use crate::kafka::advice::Subject;
use crate::{Offsets, TopicPartition};

/// Looks up topics and offsets. It joins no group and commits nothing.
///
/// Each lookup is one request to each broker, however many partitions it covers. "Latest" follows `isolation.level`:
/// under `read_committed`, the default, it is the first offset of any open transaction.
///
/// ```no_run
/// use spouthost::config::{OnNoMatch, Properties};
/// use spouthost::kafka::OffsetReader;
///
/// let reader = OffsetReader::new(&Properties::from_pairs([("bootstrap.servers", "localhost:9092")])?)?;
/// let partitions = reader.partitions(&["orders"])?;
/// let two_hours_ago = reader.start(&"-2h".parse()?, &partitions, OnNoMatch::Latest)?;
/// # anyhow::Ok(())
/// ```
pub struct OffsetReader {
    pub(super) admin: AdminClient,
}

impl OffsetReader {
    /// A reader of the cluster in `properties`. The first lookup waits for the connection.
    pub fn new(properties: &Properties) -> anyhow::Result<Self> {
        Ok(Self { admin: AdminClient::new(properties, None)? })
    }

    /// Changes the default of 3 attempts, 1 s apart.
    pub fn with_patience(mut self, retries: RetryPolicy) -> Self {
        self.admin.retries = retries;
        self
    }

    /// Each partition's first offset.
    pub fn earliest(&self, partitions: &[TopicPartition]) -> anyhow::Result<Offsets> {
        self.edge(partitions, PartitionTable::EARLIEST).context("cannot look up the earliest offsets")
    }

    /// The first offset of each of some newly found partitions. Those that are gone again are left out.
    pub fn earliest_of_new(&self, partitions: &[TopicPartition]) -> anyhow::Result<Offsets> {
        self.earliest(&self.existing(partitions)?)
    }

    /// Each partition's end offset.
    pub fn latest(&self, partitions: &[TopicPartition]) -> anyhow::Result<Offsets> {
        self.edge(partitions, PartitionTable::LATEST).context("cannot look up the latest offsets")
    }

    /// Each partition's end offset, asking again while one is below its `known` offset, as a new leader may be behind.
    ///
    /// An offset that is still lower after the last attempt is returned as it is: that log has lost records.
    pub fn latest_since(&self, partitions: &[TopicPartition], known: &Offsets) -> anyhow::Result<Offsets> {
        let RetryPolicy { attempts, interval, .. } = self.admin.retries;
        let mut latest = self.latest(partitions)?;
        for _ in 1..attempts {
            let is_behind =
                |(partition, end): &(&TopicPartition, &i64)| known.get(partition).is_some_and(|known| *end < known);
            let Some((partition, end)) = latest.iter().find(is_behind) else { break };
            tracing::warn!(
                "{partition} ends at offset {end}, below the known offset {}; asking again",
                known[partition]
            );
            thread::sleep(interval);
            latest = self.latest(partitions)?;
        }
        Ok(latest)
    }

    /// The offsets at which reading from `position` starts. Offsets that it states are not checked against the log.
    pub fn start(
        &self,
        position: &Position,
        partitions: &[TopicPartition],
        on_no_match: OnNoMatch,
    ) -> anyhow::Result<Offsets> {
        match position {
            Position::Earliest => self.earliest(partitions),
            Position::Latest => self.latest(partitions),
            Position::Timestamp(millis) => self.at_times(&same_for_all(partitions, *millis), on_no_match),
            Position::Timestamps(table) => self.at_times(&table.cover(partitions)?, on_no_match),
            Position::Offsets(table) => self.fill_in(table.cover(partitions)?),
        }
    }

    /// The offsets before which reading up to `position` stops. A time past the last record is the end of the log.
    pub fn end(&self, position: &Position, partitions: &[TopicPartition]) -> anyhow::Result<Offsets> {
        self.start(position, partitions, OnNoMatch::Latest)
    }

    fn at_times(&self, times: &Offsets, on_no_match: OnNoMatch) -> anyhow::Result<Offsets> {
        // The ends come first, so that no record that arrives between the two requests is passed over.
        let mut offsets = match on_no_match {
            OnNoMatch::Latest => self.latest(&times.keys().cloned().collect::<Vec<_>>())?,
            OnNoMatch::Error => Offsets::new(),
        };
        offsets.extend(self.look_up(times).context("cannot look up offsets by time")?);
        if let Some((partition, millis)) = times.iter().find(|(partition, _)| !offsets.contains_key(partition)) {
            let time = Position::Timestamp(*millis);
            bail!("{partition} has no record at or after {time}; set `on_no_match` to \"latest\" to start at its end");
        }
        Ok(offsets)
    }

    /// Replaces the numbers that stand for earliest and latest.
    fn fill_in(&self, mut offsets: Offsets) -> anyhow::Result<Offsets> {
        let marked = |mark: i64| -> Vec<_> {
            offsets.iter().filter(|(_, offset)| **offset == mark).map(|(partition, _)| partition.clone()).collect()
        };
        let earliest = self.earliest(&marked(PartitionTable::EARLIEST))?;
        let latest = self.latest(&marked(PartitionTable::LATEST))?;
        offsets.extend(earliest.into_iter().chain(latest));
        Ok(offsets)
    }

    /// The first or the end offset of every partition, as `mark` says.
    fn edge(&self, partitions: &[TopicPartition], mark: i64) -> anyhow::Result<Offsets> {
        let offsets = self.look_up(&same_for_all(partitions, mark))?;
        match partitions.iter().find(|partition| !offsets.contains_key(partition)) {
            Some(partition) => bail!("Kafka gave no offset for {partition}"),
            None => Ok(offsets),
        }
    }

    /// The first offset at or after each time, leaving out partitions with none.
    ///
    /// Kafka takes -2 and -1 for the two ends.
    fn look_up(&self, times: &Offsets) -> anyhow::Result<Offsets> {
        if times.is_empty() {
            return Ok(Offsets::new());
        }
        check_names(times.keys().map(|partition| &*partition.topic))?;
        let subject = Subject::looking_up(times.keys().map(|partition| &*partition.topic));
        self.admin.request(subject, |client, timeout| from_list(&client.offsets_for_times(to_list(times)?, timeout)?))
    }
}

impl fmt::Debug for OffsetReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OffsetReader").field("retries", &self.admin.retries).finish_non_exhaustive()
    }
}

fn same_for_all(partitions: &[TopicPartition], number: i64) -> Offsets {
    partitions.iter().map(|partition| (partition.clone(), number)).collect()
}
