//! Reads ranges of the log on the calling thread, with no group and no commits.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::bail;
use crossbeam_channel::Receiver;
use spouthost_core::member::Fetched;

use crate::batch::Record;
use crate::config::Properties;
use crate::kafka::fetch::Fetch;
use crate::kafka::group::Group;
use crate::kafka::librdkafka::consumer::Consumer;
use crate::{Bound, Offsets, TopicPartition};

const TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Scanner {
    consumer: Consumer,
    woken: Receiver<()>,
    assigned: bool,
}

impl Scanner {
    pub(crate) fn new(properties: &Properties) -> anyhow::Result<Self> {
        let mut consumer = Consumer::new(properties)?;
        let woken = consumer.wake_channel();
        Ok(Self { consumer, woken, assigned: false })
    }

    /// Visits the records in each partition's range, in order. A range that has left the log is an error.
    ///
    /// A later scan may name only partitions that the first one read.
    pub(crate) fn scan(
        &mut self,
        mut ranges: BTreeMap<TopicPartition, Range<i64>>,
        mut visit: impl FnMut(Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        ranges.retain(|_, range| !range.is_empty());
        let starts: Offsets = ranges.iter().map(|(partition, range)| (partition.clone(), range.start)).collect();
        if self.assigned {
            self.consumer.read(&starts)?;
        } else {
            self.assigned = true;
            self.consumer.assign(&starts, &[])?;
        }
        self.read(&mut ranges, &mut visit)
    }

    fn read(
        &mut self,
        ranges: &mut BTreeMap<TopicPartition, Range<i64>>,
        visit: &mut dyn FnMut(Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut deadline = Instant::now() + TIMEOUT;
        while !ranges.is_empty() {
            self.consumer.poll();
            let Some((partition, fetched)) = self.consumer.next(Bound::default()) else {
                if self.woken.recv_deadline(deadline).is_err() {
                    bail!("Kafka sent nothing for {TIMEOUT:?}");
                }
                continue;
            };
            let Some(range) = ranges.get_mut(&partition) else { continue };
            match fetched {
                Fetched::Records { records, .. } => {
                    records.iter().filter(|record| range.contains(&record.offset)).try_for_each(&mut *visit)?;
                    range.start = records.offsets().last().map_or(range.start, |last| range.start.max(last + 1));
                }
                Fetched::End { .. } => range.start = range.end,
                Fetched::OutOfRange => bail!("{partition} offset {} is not in the log", range.start),
                Fetched::Unreadable(reason) | Fetched::Trouble(reason) => {
                    bail!("cannot read {partition}: {reason}")
                }
            }
            if range.is_empty() {
                ranges.remove(&partition);
                self.consumer.pause(&[partition])?;
            }
            deadline = Instant::now() + TIMEOUT;
        }
        Ok(())
    }
}
