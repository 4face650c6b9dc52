//! Records as they were fetched.

use std::fmt;
use std::ops::Range;

use super::layout::{LayoutReader, NO_TIMESTAMP, put_blob, put_headers, put_optional_blob};
use crate::TopicPartition;

/// Consecutive records of one partition, in one buffer.
#[derive(Clone)]
pub struct Records {
    partition: TopicPartition,
    buffer: Vec<u8>,
    offsets: Vec<i64>,
    /// Where each record starts in `buffer`, and then where the last one ends.
    bounds: Vec<usize>,
    /// The number of the first record. Only a chain numbers its records, as those can share an offset.
    first_number: Option<u64>,
}

/// One record, borrowed from its [`Records`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record<'a> {
    /// The topic that it was read from.
    pub topic: &'a str,
    /// Its partition.
    pub partition: i32,
    /// Its offset.
    pub offset: i64,
    /// Milliseconds since the Unix epoch.
    pub timestamp: Option<i64>,
    /// Its key.
    pub key: Option<&'a [u8]>,
    /// Its value. `None` is a tombstone.
    pub value: Option<&'a [u8]>,
    /// Its headers.
    pub headers: Headers<'a>,
    /// Which attempt at the record this is, from 1. Only a transformer is told of later attempts.
    pub attempt: u32,
}

/// One header. Kafka does not promise that a name is UTF-8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    /// The name, which may repeat.
    pub name: &'a [u8],
    /// The value. A missing one differs from an empty one.
    pub value: Option<&'a [u8]>,
}

/// The headers of a record or tuple, in order.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Headers<'a>(pub(super) &'a [u8]);

/// Iterates over [`Headers`].
#[derive(Clone, Debug)]
pub struct HeaderIter<'a>(LayoutReader<'a>);

impl Records {
    /// What a record takes in the buffer besides its key, value and headers.
    pub const OVERHEAD: usize = 28;

    /// An empty batch with room for `records` records whose keys, values and headers take `bytes` in all.
    pub fn with_capacity(partition: TopicPartition, records: usize, bytes: usize) -> Self {
        let mut bounds = Vec::with_capacity(records + 1);
        bounds.push(0);
        let buffer = Vec::with_capacity(bytes + records * Self::OVERHEAD);
        Self { partition, buffer, offsets: Vec::with_capacity(records), bounds, first_number: None }
    }

    /// Copies a record to the end of the batch. As in Kafka, each part is shorter than 2 GiB.
    #[inline]
    pub fn push<'h>(
        &mut self,
        offset: i64,
        timestamp: Option<i64>,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: impl IntoIterator<Item = Header<'h>>,
    ) {
        self.buffer.extend_from_slice(&offset.to_le_bytes());
        self.buffer.extend_from_slice(&timestamp.unwrap_or(NO_TIMESTAMP).to_le_bytes());
        put_optional_blob(&mut self.buffer, key);
        put_optional_blob(&mut self.buffer, value);
        put_headers(&mut self.buffer, headers);
        self.offsets.push(offset);
        self.bounds.push(self.buffer.len());
    }

    /// The partition that the records come from.
    pub fn partition(&self) -> &TopicPartition {
        &self.partition
    }

    /// How many records there are.
    pub fn len(&self) -> usize {
        self.offsets.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.offsets.is_empty()
    }

    /// Each record's offset.
    pub fn offsets(&self) -> &[i64] {
        &self.offsets
    }

    /// The size of the records in `range`, in constant time.
    pub fn bytes(&self, range: Range<usize>) -> usize {
        self.packed(range).len()
    }

    /// The record at `index`.
    ///
    /// # Panics
    /// If there is no such record.
    #[inline(always)]
    pub fn get(&self, index: usize) -> Record<'_> {
        self.read(LayoutReader(self.packed(index..index + 1))).expect("`push` writes whole records")
    }

    /// Every record, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Record<'_>> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// A copy of only the records at these indexes.
    pub(crate) fn subset(&self, indexes: &[usize]) -> Self {
        let bytes = indexes.iter().map(|&index| self.bytes(index..index + 1) - Self::OVERHEAD).sum();
        let mut subset = Self::with_capacity(self.partition.clone(), indexes.len(), bytes);
        for record in indexes.iter().map(|&index| self.get(index)) {
            subset.push(record.offset, record.timestamp, record.key, record.value, record.headers);
        }
        subset
    }

    /// A copy of the records in `range`.
    pub(crate) fn slice(&self, range: Range<usize>) -> Self {
        let start = self.bounds[range.start];
        Self {
            partition: self.partition.clone(),
            buffer: self.packed(range.clone()).into(),
            offsets: self.offsets[range.clone()].into(),
            bounds: self.bounds[range.start..=range.end].iter().map(|bound| bound - start).collect(),
            first_number: None,
        }
    }

    /// Gives back the room that was not needed, which no bound counts.
    pub(crate) fn shrink_to_fit(&mut self) {
        self.buffer.shrink_to_fit();
        self.offsets.shrink_to_fit();
        self.bounds.shrink_to_fit();
    }

    /// Numbers the records, so that those which share an offset differ in their [`place`](Self::place).
    pub(crate) fn number_from(&mut self, first: u64) {
        self.first_number = Some(first);
    }

    /// The record's offset and number. The pair rises from each record to the next, so it shows a repeat.
    pub(crate) fn place(&self, index: usize) -> (i64, u64) {
        (self.offsets[index], self.first_number.map_or(0, |first| first + index as u64))
    }

    /// How many records, from the one at `start`, take no more than `bytes` together.
    pub(crate) fn fitting(&self, start: usize, bytes: usize) -> usize {
        self.bounds[start + 1..].partition_point(|end| end - self.bounds[start] <= bytes)
    }

    /// Fills `input` with the argument of `transform-batch`. The plugin should stop once its answer passes `enough`.
    pub(crate) fn pack(&self, range: Range<usize>, attempt: u32, enough: usize, input: &mut Vec<u8>) {
        input.clear();
        input.extend_from_slice(&self.partition.partition.to_le_bytes());
        input.extend_from_slice(&attempt.to_le_bytes());
        input.extend_from_slice(&u32::try_from(enough).unwrap_or(u32::MAX).to_le_bytes());
        put_blob(input, self.partition.topic.as_bytes());
        input.extend_from_slice(self.packed(range));
    }

    #[inline]
    pub(super) fn packed(&self, range: Range<usize>) -> &[u8] {
        &self.buffer[self.bounds[range.start]..self.bounds[range.end]]
    }

    #[inline(always)]
    fn read<'a>(&'a self, mut reader: LayoutReader<'a>) -> Option<Record<'a>> {
        Some(Record {
            topic: &self.partition.topic,
            partition: self.partition.partition,
            offset: reader.i64()?,
            timestamp: Some(reader.i64()?).filter(|&timestamp| timestamp != NO_TIMESTAMP),
            key: reader.optional_blob()?,
            value: reader.optional_blob()?,
            headers: Headers(reader.blob()?),
            attempt: 1,
        })
    }
}

/// The output leaves the payloads out.
impl fmt::Debug for Records {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} records of {} from offset {:?}", self.len(), self.partition, self.offsets.first())
    }
}

impl<'a> Headers<'a> {
    /// Each header, in order.
    #[inline]
    pub fn iter(&self) -> HeaderIter<'a> {
        HeaderIter(LayoutReader(self.0))
    }

    /// How many there are, by counting them.
    pub fn len(&self) -> usize {
        self.iter().count()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the bytes are a whole number of headers.
    pub(super) fn is_whole(&self) -> bool {
        let mut headers = self.iter();
        while !headers.0.0.is_empty() {
            if headers.next().is_none() {
                return false;
            }
        }
        true
    }
}

impl fmt::Debug for Headers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

impl<'a> IntoIterator for Headers<'a> {
    type Item = Header<'a>;
    type IntoIter = HeaderIter<'a>;

    fn into_iter(self) -> HeaderIter<'a> {
        self.iter()
    }
}

impl<'a> Iterator for HeaderIter<'a> {
    type Item = Header<'a>;

    #[inline]
    fn next(&mut self) -> Option<Header<'a>> {
        Some(Header { name: self.0.blob()?, value: self.0.optional_blob()? })
    }
}
