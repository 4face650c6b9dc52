//! Records into a batch.

use super::codec::Compression;
use super::header::{BatchHeader, HEADER_BYTES};
use super::record::Header;
use super::varint;

/// A record to write.
pub struct Outgoing<'a, 'h> {
    /// Its key.
    pub key: Option<&'a [u8]>,
    /// Its value. `None` is a tombstone.
    pub value: Option<&'a [u8]>,
    /// Milliseconds since the Unix epoch. With none, or with 0, it gets the time of its sending.
    pub timestamp: Option<i64>,
    /// Its headers, in order.
    pub headers: &'a mut dyn Iterator<Item = Header<'h>>,
}

/// What lets a broker tell a batch from every other, and so drop a repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// The producer's number, from the cluster.
    pub producer_id: i64,
    /// The first batch of a later epoch starts the sequence afresh, and fences those of earlier ones.
    pub epoch: i16,
    /// The number of the batch's first record.
    pub sequence: i32,
}

/// A batch that is being filled.
pub struct BatchWriter {
    /// Room for the header, and then the records.
    buffer: Vec<u8>,
    records: i32,
    base_timestamp: i64,
    max_timestamp: i64,
    /// The headers of the record that is being written. It is kept for its capacity.
    headers: Vec<u8>,
}

impl BatchWriter {
    /// An empty batch with room for about `bytes` of records.
    pub fn with_capacity(bytes: usize) -> Self {
        let mut buffer = Vec::with_capacity(HEADER_BYTES + bytes);
        buffer.resize(HEADER_BYTES, 0);
        Self { buffer, records: 0, base_timestamp: 0, max_timestamp: i64::MIN, headers: Vec::new() }
    }

    /// How many records it has.
    pub fn records(&self) -> usize {
        self.records as usize
    }

    /// The size of the batch before compression.
    pub fn bytes(&self) -> usize {
        self.buffer.len()
    }

    /// Adds a record that was sent at `now`, unless it would take the batch past `max_bytes`. The first always fits.
    #[inline]
    pub fn push(&mut self, record: Outgoing<'_, '_>, now: i64, max_bytes: usize) -> bool {
        let timestamp = record.timestamp.filter(|&time| time > 0).unwrap_or(now);
        if self.records == 0 {
            self.base_timestamp = timestamp;
        }
        self.headers.clear();
        let mut header_count = 0;
        for (name, value) in record.headers {
            varint::put_bytes(&mut self.headers, Some(name));
            varint::put_bytes(&mut self.headers, value);
            header_count += 1;
        }
        let (time_delta, offset_delta) = (timestamp.wrapping_sub(self.base_timestamp), self.records.into());
        let numbers = 1 + varint::size(time_delta) + varint::size(offset_delta) + varint::size(header_count);
        let length =
            numbers + varint::size_of_bytes(record.key) + varint::size_of_bytes(record.value) + self.headers.len();
        if self.records > 0 && self.buffer.len() + varint::size(length as i64) + length > max_bytes {
            return false;
        }
        let out = &mut self.buffer;
        varint::put(out, length as i64);
        // A record's attributes are unused.
        out.push(0);
        varint::put(out, time_delta);
        varint::put(out, offset_delta);
        varint::put_bytes(out, record.key);
        varint::put_bytes(out, record.value);
        varint::put(out, header_count);
        if header_count > 0 {
            out.extend_from_slice(&self.headers);
        }
        self.records += 1;
        self.max_timestamp = self.max_timestamp.max(timestamp);
        true
    }

    /// The finished batch. It stays uncompressed if the codec fails, or would make it larger.
    pub fn seal(self, stamp: Stamp, compression: Option<Compression>) -> Vec<u8> {
        let compressed = compression.and_then(|compression| {
            let mut batch = Vec::with_capacity(HEADER_BYTES + self.buffer.len() / 2);
            batch.resize(HEADER_BYTES, 0);
            compression.compress(&self.buffer[HEADER_BYTES..], &mut batch).ok()?;
            (batch.len() < self.buffer.len()).then_some((batch, compression.codec as i16))
        });
        let (mut batch, attributes) = compressed.unwrap_or((self.buffer, 0));
        let header = BatchHeader {
            base_offset: 0,
            leader_epoch: -1,
            attributes,
            last_offset_delta: self.records - 1,
            base_timestamp: self.base_timestamp,
            max_timestamp: self.max_timestamp,
            producer_id: stamp.producer_id,
            producer_epoch: stamp.epoch,
            base_sequence: stamp.sequence,
            records: self.records,
        };
        header.write(&mut batch);
        batch
    }
}
