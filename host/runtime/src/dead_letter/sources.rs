//! Reading source records again, for letters that were written without their payload.

use std::collections::HashMap;
use std::ops::Range;

use crate::TopicPartition;
use crate::batch::{Record, Records};
use crate::config::Properties;
use crate::kafka::{OffsetReader, Scanner};

/// Records are often given up together, so each read keeps this many offsets or bytes for the next letters.
const AHEAD: i64 = 256;
const AHEAD_BYTES: usize = 1 << 20;

pub(super) struct SourceReader {
    properties: Properties,
    open: HashMap<TopicPartition, OpenPartition>,
    /// The most partitions that are kept open.
    max_open: usize,
}

struct OpenPartition {
    scanner: Scanner,
    last_read: Records,
}

impl SourceReader {
    pub(super) fn new(properties: Properties, max_open: usize) -> Self {
        Self { properties, open: HashMap::new(), max_open }
    }

    /// The record at `offset`, or `None` if the log no longer holds it.
    pub(super) fn read(&mut self, partition: &TopicPartition, offset: i64) -> anyhow::Result<Option<Records>> {
        let mut source = match self.open.remove(partition) {
            Some(source) => source,
            // A scanner would wait for a topic that has been deleted.
            None if !self.extent(partition)?.contains(&offset) => return Ok(None),
            None => OpenPartition { scanner: Scanner::new(&self.properties)?, last_read: empty(partition) },
        };
        if source.find(offset).is_none()
            && let Err(error) = source.read_from(offset)
        {
            return if self.extent(partition)?.contains(&offset) { Err(error) } else { Ok(None) };
        }
        let found = source.find(offset).map(|record| {
            let mut one = empty(partition);
            push(&mut one, record);
            one
        });
        if self.open.len() < self.max_open {
            self.open.insert(partition.clone(), source);
        }
        Ok(found)
    }

    fn extent(&self, partition: &TopicPartition) -> anyhow::Result<Range<i64>> {
        let reader = OffsetReader::new(&self.properties)?;
        let existing = reader.existing(std::slice::from_ref(partition))?;
        let starts = reader.earliest(&existing)?;
        let ends = reader.latest(&existing)?;
        Ok(starts.get(partition).zip(ends.get(partition)).map_or(0..0, |(&start, &end)| start..end))
    }
}

impl OpenPartition {
    fn find(&self, offset: i64) -> Option<Record<'_>> {
        self.last_read.offsets().binary_search(&offset).ok().map(|index| self.last_read.get(index))
    }

    fn read_from(&mut self, offset: i64) -> anyhow::Result<()> {
        let partition = self.last_read.partition().clone();
        let read = &mut self.last_read;
        *read = empty(&partition);
        self.scanner.scan([(partition, offset..offset.saturating_add(AHEAD))].into(), |record| {
            if read.bytes(0..read.len()) < AHEAD_BYTES {
                push(read, record);
            }
            Ok(())
        })
    }
}

fn empty(partition: &TopicPartition) -> Records {
    Records::with_capacity(partition.clone(), 0, 0)
}

fn push(records: &mut Records, record: Record<'_>) {
    records.push(record.offset, record.timestamp, record.key, record.value, record.headers);
}
