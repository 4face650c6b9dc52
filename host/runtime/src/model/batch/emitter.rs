//! How a transformer hands over its tuples.

use super::layout::{item, put_blob, put_headers};
use super::validate::Malformed;
use super::{Header, Record, Stream, Tuple, Value};

/// Takes the tuples made from one record.
///
/// An undeclared stream, the wrong number of values, or a [`Value::Json`] that is not JSON makes the record invalid.
pub struct Emitter<'a> {
    pub(super) buffer: &'a mut Vec<u8>,
    pub(super) streams: &'a [Stream],
    pub(super) record: Record<'a>,
    pub(super) mistake: Option<Malformed>,
}

/// The tuple that was just emitted, for setting what is optional.
pub struct Emitted<'a>(&'a mut Vec<u8>);

impl Emitter<'_> {
    /// Emits a tuple with one value for each field of `stream`. The record's own key and value are not copied.
    pub fn emit<'v>(&mut self, stream: &str, values: impl IntoIterator<Item = Value<'v>>) -> Emitted<'_> {
        let index = self.streams.iter().position(|declared| declared.name() == stream);
        let index = index.and_then(|index| u16::try_from(index).ok()).unwrap_or_else(|| {
            self.mistake.get_or_insert_with(|| Malformed::UndeclaredStream(stream.chars().take(255).collect()));
            0
        });
        let [low, high] = index.to_le_bytes();
        self.buffer.extend_from_slice(&[item::TUPLE, low, high, 0, 0]);
        let start = self.buffer.len();
        let mut count = 0u16;
        for value in values {
            value.pack(&self.record, self.buffer);
            count = count.saturating_add(1);
        }
        self.buffer[start - 2..start].copy_from_slice(&count.to_le_bytes());
        Emitted(self.buffer)
    }

    /// Emits a copy of another transformer's tuple.
    pub(crate) fn forward(&mut self, tuple: &Tuple<'_>) {
        let mut emitted = self.emit(tuple.stream().name(), tuple.values());
        emitted.headers(tuple.headers()).attributes(tuple.route(), tuple.partition(), tuple.timestamp());
    }

    /// How many bytes its batch has taken so far.
    pub(crate) fn bytes(&self) -> usize {
        self.buffer.len()
    }
}

impl Emitted<'_> {
    /// Gives the tuple these headers in place of its record's.
    pub fn headers<'h>(&mut self, headers: impl IntoIterator<Item = Header<'h>>) -> &mut Self {
        self.0.push(item::HEADERS);
        put_headers(self.0, headers);
        self
    }

    /// Fills `{route}` in a sink's topic.
    pub fn route(&mut self, route: &str) -> &mut Self {
        self.0.push(item::ROUTE);
        put_blob(self.0, route.as_bytes());
        self
    }

    /// Chooses the partition that a Kafka sink writes to.
    pub fn partition(&mut self, partition: i64) -> &mut Self {
        self.integer(item::PARTITION, partition)
    }

    /// Gives the tuple a timestamp in place of its record's, in milliseconds since the Unix epoch.
    pub fn timestamp(&mut self, timestamp: i64) -> &mut Self {
        self.integer(item::TIMESTAMP, timestamp)
    }

    pub(crate) fn attributes(&mut self, route: Option<&str>, partition: Option<i64>, timestamp: Option<i64>) {
        if let Some(route) = route {
            self.route(route);
        }
        if let Some(partition) = partition {
            self.partition(partition);
        }
        if let Some(timestamp) = timestamp {
            self.timestamp(timestamp);
        }
    }

    fn integer(&mut self, item: u8, integer: i64) -> &mut Self {
        self.0.push(item);
        self.0.extend_from_slice(&integer.to_le_bytes());
        self
    }
}
