//! Random logs as a broker would hold them, with what a reader must find in each.

use std::collections::BTreeMap;

use fastrand::Rng;
use spouthost_wire::batch::{AbortedTransaction, BatchWriter, Codec, Compression, Outgoing, Record, Stamp};

pub(super) const CODECS: [Option<Codec>; 5] =
    [None, Some(Codec::Gzip), Some(Codec::Snappy), Some(Codec::Lz4), Some(Codec::Zstd)];

/// The places of a batch's fields, and the bits of its attributes, from Kafka's documentation.
const LENGTH: usize = 8;
const EPOCH: usize = 12;
const CRC: usize = 17;
const ATTRIBUTES: usize = 21;
const LAST_OFFSET_DELTA: usize = 23;
const MAX_TIMESTAMP: usize = 35;
const COUNT: usize = 57;
pub(super) const RECORDS: usize = 61;
const LOG_APPEND_TIME: u8 = 0x08;
const TRANSACTIONAL: u8 = 0x10;
const CONTROL: u8 = 0x20;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Owned {
    pub(super) offset: i64,
    pub(super) timestamp: Option<i64>,
    pub(super) key: Option<Vec<u8>>,
    pub(super) value: Option<Vec<u8>>,
    pub(super) headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

pub(super) struct Batch {
    pub(super) bytes: Vec<u8>,
    pub(super) end: i64,
    pub(super) epoch: i32,
    /// A marker has none.
    pub(super) records: Vec<Owned>,
    pub(super) is_aborted: bool,
}

#[derive(Default)]
pub(super) struct Log {
    pub(super) batches: Vec<Batch>,
    /// Each aborted transaction, with the offset of its marker.
    pub(super) aborted: Vec<(AbortedTransaction, i64)>,
}

impl Owned {
    pub(super) fn random(rng: &mut Rng, offset: i64) -> Self {
        let headers = (0..rng.usize(..6).saturating_sub(3)).map(|n| (format!("h{n}").into(), bytes(rng))).collect();
        Self { offset, timestamp: Some(rng.i64(1..1 << 44)), key: bytes(rng), value: bytes(rng), headers }
    }
}

impl From<Record<'_>> for Owned {
    fn from(record: Record<'_>) -> Self {
        let headers = record.headers.map(|(name, value)| (name.into(), value.map(Vec::from))).collect();
        let (key, value) = (record.key.map(Vec::from), record.value.map(Vec::from));
        Self { offset: record.offset, timestamp: record.timestamp, key, value, headers }
    }
}

/// The lengths lie round those at which a varint grows, and the longest is more than is unpacked at a time.
fn bytes(rng: &mut Rng) -> Option<Vec<u8>> {
    let length = match rng.u32(..400) {
        0 => rng.usize(60_000..140_000),
        1..4 => rng.usize(8100..8300),
        4..60 => return None,
        _ => rng.usize(..70),
    };
    let pattern = rng.u64(..).to_le_bytes();
    Some(pattern.iter().cycle().take(length).copied().collect())
}

pub(super) fn write(records: &[Owned], producer_id: i64, codec: Option<Codec>) -> Vec<u8> {
    let mut writer = BatchWriter::with_capacity(0);
    for Owned { timestamp, key, value, headers, .. } in records {
        let headers = &mut headers.iter().map(|(name, value)| (&name[..], value.as_deref()));
        let record = Outgoing { key: key.as_deref(), value: value.as_deref(), timestamp: *timestamp, headers };
        assert!(writer.push(record, 1, usize::MAX));
    }
    writer.seal(Stamp { producer_id, epoch: 3, sequence: 9 }, codec.map(|codec| Compression { codec, level: None }))
}

/// Makes the length and the checksum agree with the rest.
pub(super) fn mend(batch: &mut [u8]) {
    put(batch, LENGTH, &(batch.len() as i32 - 12).to_be_bytes());
    put(batch, CRC, &crc_fast::crc32_iscsi(&batch[ATTRIBUTES..]).to_be_bytes());
}

fn put(batch: &mut [u8], at: usize, bytes: &[u8]) {
    batch[at..at + bytes.len()].copy_from_slice(bytes);
}

impl Log {
    pub(super) fn random(rng: &mut Rng) -> Self {
        let mut log = Self::default();
        // Each producer's open transaction has its first offset, and the numbers of its batches.
        let mut open = BTreeMap::<i64, (i64, Vec<usize>)>::new();
        let (mut offset, mut epoch) = (rng.i64(0..1 << 40), 0);
        for _ in 0..rng.usize(1..16) {
            epoch += i32::from(rng.u32(..6) == 0);
            offset += rng.i64(-5..3).max(0);
            let producer = rng.i64(0..3);
            if open.contains_key(&producer) && rng.bool() {
                log.end_transaction(rng, producer, open.remove(&producer).unwrap(), offset, epoch);
            } else {
                if producer > 0 {
                    open.entry(producer).or_insert((offset, Vec::new())).1.push(log.batches.len());
                }
                log.batches.push(Batch::random(rng, producer, offset, epoch));
            }
            offset = log.batches.last().unwrap().end;
        }
        for (offset, (producer, transaction)) in (offset..).zip(open) {
            log.end_transaction(rng, producer, transaction, offset, epoch);
        }
        log
    }

    fn end_transaction(&mut self, rng: &mut Rng, producer_id: i64, open: (i64, Vec<usize>), offset: i64, epoch: i32) {
        let ((first_offset, batches), commits) = (open, rng.bool());
        if !commits {
            batches.into_iter().for_each(|number| self.batches[number].is_aborted = true);
            self.aborted.push((AbortedTransaction { producer_id, first_offset }, offset));
        }
        let marker = Owned { key: Some(vec![0, 0, 0, commits.into()]), value: Some(vec![0; 6]), ..Owned::default() };
        let mut bytes = write(&[marker], producer_id, None);
        bytes[ATTRIBUTES + 1] |= TRANSACTIONAL | CONTROL;
        self.batches.push(Batch::placed(bytes, offset, offset + 1, epoch, Vec::new()));
    }
}

impl Batch {
    /// Producer 0 has no transactions.
    fn random(rng: &mut Rng, producer: i64, offset: i64, epoch: i32) -> Self {
        let mut records = Vec::from_iter((offset..offset + rng.i64(1..12)).map(|offset| Owned::random(rng, offset)));
        let mut bytes = write(&records, producer, rng.choice(CODECS).unwrap());
        // Compaction leaves a batch its last offset, whichever records it removes.
        let end = offset + records.len() as i64 + rng.i64(-3..3).max(0);
        if rng.u32(..8) == 0 {
            bytes.truncate(RECORDS);
            records.clear();
            put(&mut bytes, COUNT, &[0; 4]);
        }
        if rng.u32(..4) == 0 {
            bytes[ATTRIBUTES + 1] |= LOG_APPEND_TIME;
            put(&mut bytes, MAX_TIMESTAMP, &77_i64.to_be_bytes());
            records.iter_mut().for_each(|record| record.timestamp = Some(77));
        }
        bytes[ATTRIBUTES + 1] |= if producer > 0 { TRANSACTIONAL } else { 0 };
        Self::placed(bytes, offset, end, epoch, records)
    }

    fn placed(mut bytes: Vec<u8>, offset: i64, end: i64, epoch: i32, records: Vec<Owned>) -> Self {
        put(&mut bytes, 0, &offset.to_be_bytes());
        put(&mut bytes, EPOCH, &epoch.to_be_bytes());
        put(&mut bytes, LAST_OFFSET_DELTA, &((end - offset - 1) as i32).to_be_bytes());
        mend(&mut bytes);
        Self { bytes, end, epoch, records, is_aborted: false }
    }
}
