//! The tuples that a transformer made.

use std::fmt;
use std::num::NonZeroU32;
use std::sync::Arc;

use super::layout::{LayoutReader, item};
use super::value::RawValue;
use super::{Headers, Record, Records, Stream, Value};

const CACHE_LINE: usize = 64;

/// What comes before a tuple's values: the kind of item, the stream and the count.
const TUPLE_HEAD: usize = 5;

/// The tuples made from a range of [`Records`], in the order of their records.
///
/// They were checked when the batch was made, so reading them cannot fail.
#[derive(Clone)]
pub struct Tuples {
    pub(super) records: Arc<Records>,
    pub(super) streams: Arc<[Stream]>,
    pub(super) buffer: Vec<u8>,
    pub(super) index: Vec<TuplePlace>,
    pub(super) bytes: usize,
    pub(super) verbatim: bool,
}

/// Where one tuple's parts are in the buffer.
#[derive(Clone, Copy, Default)]
pub(super) struct TuplePlace {
    pub(super) source: u32,
    pub(super) ordinal: u32,
    pub(super) stream: u16,
    pub(super) values: u32,
    pub(super) headers: Option<NonZeroU32>,
    pub(super) route: Option<NonZeroU32>,
    pub(super) partition: Option<NonZeroU32>,
    pub(super) timestamp: Option<NonZeroU32>,
}

/// One tuple, borrowed from its [`Tuples`].
#[derive(Clone, Copy)]
pub struct Tuple<'a> {
    tuples: &'a Tuples,
    entry: &'a TuplePlace,
    record: Record<'a>,
}

/// Iterates over a tuple's values, in the order of its stream's fields.
#[derive(Clone)]
pub struct Values<'a> {
    reader: LayoutReader<'a>,
    record: Record<'a>,
    remaining: usize,
}

impl Tuples {
    /// The records that the tuples were made from.
    pub fn records(&self) -> &Arc<Records> {
        &self.records
    }

    /// The streams that their transformer declared.
    pub fn streams(&self) -> &Arc<[Stream]> {
        &self.streams
    }

    /// How many tuples there are.
    pub fn len(&self) -> usize {
        self.index.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.index.is_empty()
    }

    /// The size of the tuples. What they share with their records counts each time, as a sink will copy it each time.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether each tuple stands for its record unchanged, so that a Kafka sink should write the record's own bytes.
    pub fn is_verbatim(&self) -> bool {
        self.verbatim
    }

    /// The index in [`records`](Self::records) of the record that tuple `index` was made from.
    pub fn source(&self, index: usize) -> usize {
        self.index[index].source as usize
    }

    /// The index in [`streams`](Self::streams) of the stream of tuple `index`.
    pub fn stream_index(&self, index: usize) -> usize {
        self.index[index].stream.into()
    }

    /// The tuple at `index`.
    ///
    /// # Panics
    /// If there is no such tuple.
    #[inline(always)]
    pub fn get(&self, index: usize) -> Tuple<'_> {
        let entry = &self.index[index];
        Tuple { tuples: self, entry, record: self.records.get(entry.source as usize) }
    }

    /// Every tuple, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Tuple<'_>> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The stream of tuple `index`, if that has no `route`, `partition` or `timestamp`. This reads only the index.
    #[inline]
    pub(crate) fn plain_stream(&self, index: usize) -> Option<u16> {
        let TuplePlace { stream, route, partition, timestamp, .. } = self.index[index];
        route.or(partition).or(timestamp).is_none().then_some(stream)
    }

    /// Brings the tuples and their records into this CPU's cache in one pass, which is faster than a miss at each tuple.
    pub(crate) fn warm(&self) {
        let Some((first, last)) = self.index.first().zip(self.index.last()) else { return };
        for bytes in [self.records.packed(first.source as usize..last.source as usize + 1), &self.buffer] {
            std::hint::black_box(bytes.iter().step_by(CACHE_LINE).fold(0, |all, byte| all | byte));
        }
        std::hint::black_box(self.index.iter().step_by(2).fold(0, |all, entry| all | entry.source));
    }

    /// A copy of only the records at these ascending indexes, and of their tuples.
    pub(crate) fn of_records(&self, indexes: &[usize]) -> Option<Self> {
        let records = Arc::new(self.records.subset(indexes));
        let streams = self.streams.clone();
        let mut copy = Self { records, streams, buffer: Vec::new(), index: Vec::new(), bytes: 0, ..*self };
        for (source, &index) in indexes.iter().enumerate() {
            // A record's items run up to the next record's first tuple at most, and its own end is marked.
            let items = self.start_of(index)..self.start_of(index + 1);
            let position = copy.buffer.len();
            copy.buffer.extend_from_slice(if items.is_empty() { &[item::DONE] } else { &self.buffer[items] });
            let end = copy.index_record(source, position, usize::MAX).ok()?.position;
            copy.buffer.truncate(end);
        }
        copy.buffer.shrink_to_fit();
        Some(copy)
    }

    /// Where the first tuple of the record at `source`, or of any later one, starts in the buffer.
    fn start_of(&self, source: usize) -> usize {
        let first = self.index.get(self.index.partition_point(|entry| (entry.source as usize) < source));
        first.map_or(self.buffer.len(), |entry| entry.values as usize - TUPLE_HEAD)
    }

    /// Drops the tuples of the record at `source`, and of all later ones. Their bytes are still held, and counted.
    pub(crate) fn end_before(&mut self, source: usize) {
        self.buffer.truncate(self.start_of(source));
        self.index.truncate(self.index.partition_point(|entry| (entry.source as usize) < source));
    }

    pub(crate) fn mark_verbatim(&mut self) {
        self.verbatim = true;
    }
}

/// The output leaves the payloads out.
impl fmt::Debug for Tuples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} tuples from {:?}", self.len(), self.records)
    }
}

impl<'a> Tuple<'a> {
    /// The record that it was made from.
    pub fn record(&self) -> Record<'a> {
        self.record
    }

    /// Its place among that record's tuples, from 0.
    pub fn ordinal(&self) -> usize {
        self.entry.ordinal as usize
    }

    /// Its stream.
    pub fn stream(&self) -> &'a Stream {
        &self.tuples.streams[usize::from(self.entry.stream)]
    }

    /// One value for each of its stream's fields.
    #[inline]
    pub fn values(&self) -> Values<'a> {
        Values { reader: self.at(self.entry.values), record: self.record, remaining: self.stream().fields().len() }
    }

    /// The field named `key`, if its stream has one.
    #[inline(always)]
    pub fn key(&self) -> Option<Value<'a>> {
        self.values().nth(self.stream().key_index()?)
    }

    /// The field named `value`, if its stream has one.
    #[inline(always)]
    pub fn value(&self) -> Option<Value<'a>> {
        self.values().nth(self.stream().value_index()?)
    }

    /// Its own headers, or else its record's.
    #[inline]
    pub fn headers(&self) -> Headers<'a> {
        self.entry.headers.and_then(|position| self.at(position).blob()).map_or(self.record.headers, Headers)
    }

    /// Its `route` attribute, which fills `{route}` in a topic.
    #[inline]
    pub fn route(&self) -> Option<&'a str> {
        str::from_utf8(self.at(self.entry.route?).blob()?).ok()
    }

    /// Its `partition` attribute, which may name a partition that does not exist.
    #[inline]
    pub fn partition(&self) -> Option<i64> {
        self.at(self.entry.partition?).i64()
    }

    /// Its `timestamp` attribute.
    #[inline]
    pub fn timestamp(&self) -> Option<i64> {
        self.at(self.entry.timestamp?).i64()
    }

    fn at(&self, position: impl Into<u32>) -> LayoutReader<'a> {
        LayoutReader(&self.tuples.buffer[position.into() as usize..])
    }
}

impl fmt::Debug for Tuple<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tuple")
            .field("offset", &self.record.offset)
            .field("ordinal", &self.ordinal())
            .field("stream", &self.stream().name())
            .field("values", &self.values().collect::<Vec<_>>())
            .field("headers", &self.headers())
            .field("route", &self.route())
            .field("partition", &self.partition())
            .field("timestamp", &self.timestamp())
            .finish()
    }
}

impl<'a> Values<'a> {
    #[inline]
    fn next_raw(&mut self) -> Option<RawValue<'a>> {
        self.remaining = self.remaining.checked_sub(1)?;
        RawValue::read(&mut self.reader, &self.record)
    }
}

impl<'a> Iterator for Values<'a> {
    type Item = Value<'a>;

    #[inline]
    fn next(&mut self) -> Option<Value<'a>> {
        self.next_raw()?.decode()
    }

    #[inline(always)]
    fn nth(&mut self, skipped: usize) -> Option<Value<'a>> {
        for _ in 0..skipped {
            self.next_raw()?;
        }
        self.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining, Some(self.remaining))
    }
}

impl ExactSizeIterator for Values<'_> {}
