//! Checks packed tuples, which may come from a plugin, and indexes them.

use std::num::NonZeroU32;

use serde::de::IgnoredAny;

use super::layout::{LayoutReader, item};
use super::tuples::TuplePlace;
use super::value::RawValue;
use super::{Headers, Record, Stream, Tuples, Value};
use crate::model::{TransformError, printable};

/// What a tuple counts for besides its packed bytes. It covers the index, which grows by doubling.
const TUPLE_OVERHEAD: usize = 2 * size_of::<TuplePlace>();

/// Positions in the index are 32 bits wide.
const MAX_BYTES: usize = u32::MAX as usize;

/// Why a transformer's output cannot be used.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Malformed {
    #[error("the packed answer is damaged: {0}")]
    Damaged(&'static str),
    #[error("a tuple is on stream {0:?}, which was not declared")]
    UndeclaredStream(String),
    #[error("a tuple has {found} values, but stream `{stream}` has {declared} fields")]
    ValueCount { stream: String, declared: usize, found: usize },
    #[error("field `{0}` is not UTF-8")]
    NotUtf8(String),
    #[error("field `{0}` is not one JSON document")]
    NotJson(String),
    #[error("the attribute `{name}` must be {expected}")]
    Attribute { name: String, expected: &'static str },
    #[error("the output is over the limit of {} (`limits.output`)", bytesize::ByteSize(*.0 as u64))]
    TooLarge(usize),
}

const CUT_SHORT: Malformed = Malformed::Damaged("it is cut short");

/// How a record's part of an answer ended.
pub(super) struct RecordEnd {
    /// Where the next record's part starts.
    pub(super) position: usize,
    pub(super) error: Option<TransformError>,
}

impl Tuples {
    /// Checks and indexes the tuples of record `source`, which start at `position` in the buffer.
    ///
    /// A record that ends in an error, or is malformed, leaves no tuples. `limit` is for all the tuples together.
    pub(super) fn index_record(
        &mut self,
        source: usize,
        position: usize,
        limit: usize,
    ) -> Result<RecordEnd, Malformed> {
        let first = self.index.len();
        let mut scan = Scan {
            reader: LayoutReader(&self.buffer[position..]),
            length: self.buffer.len(),
            record: self.records.get(source),
            source: source as u32,
            streams: &self.streams,
            index: &mut self.index,
            first,
            bytes: self.bytes,
            limit: limit.min(MAX_BYTES),
        };
        let ending = scan.items().map(|error| RecordEnd { position: scan.position(), error });
        match ending {
            Ok(RecordEnd { error: None, .. }) => self.bytes = scan.bytes,
            _ => self.index.truncate(first),
        }
        ending
    }
}

/// A pass over the items of one record.
struct Scan<'a> {
    reader: LayoutReader<'a>,
    length: usize,
    record: Record<'a>,
    source: u32,
    streams: &'a [Stream],
    index: &'a mut Vec<TuplePlace>,
    /// Where this record's tuples start in `index`.
    first: usize,
    bytes: usize,
    limit: usize,
}

impl Scan<'_> {
    #[inline(always)]
    fn items(&mut self) -> Result<Option<TransformError>, Malformed> {
        if self.length > MAX_BYTES {
            return Err(Malformed::TooLarge(self.limit));
        }
        loop {
            let start = self.position();
            match self.reader.u8().ok_or(CUT_SHORT)? {
                item::DONE => return Ok(None),
                item::TUPLE => self.tuple()?,
                kind @ item::HEADERS..=item::TIMESTAMP => self.attribute(kind)?,
                item::INVALID => return self.error(TransformError::Invalid),
                item::RETRY => return self.error(TransformError::Retry),
                item::HOLD => return self.error(TransformError::Hold),
                _ => return Err(Malformed::Damaged("an item is of no known kind")),
            }
            self.charge(self.position() - start)?;
        }
    }

    fn tuple(&mut self) -> Result<(), Malformed> {
        let (number, count) = self.reader.u16().zip(self.reader.u16()).ok_or(CUT_SHORT)?;
        let stream =
            self.streams.get(usize::from(number)).ok_or_else(|| Malformed::UndeclaredStream(format!("#{number}")))?;
        let declared = stream.fields().len();
        let found = usize::from(count);
        if found != declared {
            return Err(Malformed::ValueCount { stream: stream.name().to_owned(), declared, found });
        }
        self.charge(TUPLE_OVERHEAD + self.record.headers.0.len())?;
        let values = self.position() as u32;
        let ordinal = (self.index.len() - self.first) as u32;
        self.index.push(TuplePlace { source: self.source, ordinal, stream: number, values, ..TuplePlace::default() });
        stream.fields().iter().try_for_each(|field| self.value(field))
    }

    fn value(&mut self, field: &str) -> Result<(), Malformed> {
        let raw = RawValue::read(&mut self.reader, &self.record).ok_or(Malformed::Damaged("a value is unreadable"))?;
        // The size is counted before the check, or naming the record's value many times would make checking unbounded.
        self.charge(raw.bytes_saved())?;
        match raw.decode() {
            None => Err(Malformed::NotUtf8(field.to_owned())),
            Some(Value::Json(json)) if serde_json::from_str::<IgnoredAny>(json).is_err() => {
                Err(Malformed::NotJson(field.to_owned()))
            }
            Some(_) => Ok(()),
        }
    }

    fn attribute(&mut self, kind: u8) -> Result<(), Malformed> {
        let position = NonZeroU32::new(self.position() as u32);
        let tuple = self.index[self.first..].last_mut().ok_or(Malformed::Damaged("an attribute follows no tuple"))?;
        let (slot, sound) = match kind {
            item::HEADERS => (&mut tuple.headers, self.reader.blob().is_some_and(|blob| Headers(blob).is_whole())),
            item::ROUTE => (&mut tuple.route, self.reader.blob().is_some_and(|blob| str::from_utf8(blob).is_ok())),
            item::PARTITION => (&mut tuple.partition, self.reader.i64().is_some()),
            _ => (&mut tuple.timestamp, self.reader.i64().is_some()),
        };
        *slot = position;
        sound.then_some(()).ok_or(Malformed::Damaged("an attribute is unreadable"))
    }

    fn error(&mut self, kind: fn(String) -> TransformError) -> Result<Option<TransformError>, Malformed> {
        let message = str::from_utf8(self.reader.blob().ok_or(CUT_SHORT)?);
        let message = message.map_err(|_| Malformed::Damaged("an error's message is not UTF-8"))?;
        Ok(Some(kind(printable(message))))
    }

    fn charge(&mut self, bytes: usize) -> Result<(), Malformed> {
        self.bytes += bytes;
        if self.bytes > self.limit { Err(Malformed::TooLarge(self.limit)) } else { Ok(()) }
    }

    fn position(&self) -> usize {
        self.length - self.reader.0.len()
    }
}
