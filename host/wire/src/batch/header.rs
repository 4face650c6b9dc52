//! The fixed part at the start of a record batch.

use bytes::{Buf, BufMut};

pub(super) const HEADER_BYTES: usize = 61;

/// A batch's length does not count its base offset or the length itself.
pub(super) const UNCOUNTED_BYTES: usize = 12;

/// Every message format has its number at this place.
pub(super) const MAGIC_AT: usize = 16;
pub(super) const MAGIC: u8 = 2;

/// The checksum is at this place, and covers all that follows it.
const CRC_AT: usize = 17;
const CHECKED_FROM: usize = CRC_AT + 4;

const CODEC_BITS: i16 = 0x07;
const LOG_APPEND_TIME: i16 = 0x08;
const TRANSACTIONAL: i16 = 0x10;
const CONTROL: i16 = 0x20;

#[derive(Clone, Copy, Debug)]
pub(super) struct BatchHeader {
    pub(super) base_offset: i64,
    pub(super) leader_epoch: i32,
    pub(super) attributes: i16,
    pub(super) last_offset_delta: i32,
    pub(super) base_timestamp: i64,
    pub(super) max_timestamp: i64,
    pub(super) producer_id: i64,
    pub(super) producer_epoch: i16,
    pub(super) base_sequence: i32,
    pub(super) records: i32,
}

impl BatchHeader {
    pub(super) fn read(bytes: &[u8; HEADER_BYTES]) -> Self {
        let mut unchecked = &bytes[..];
        let mut checked = &bytes[CHECKED_FROM..];
        let base_offset = unchecked.get_i64();
        let _length = unchecked.get_i32();
        Self {
            base_offset,
            leader_epoch: unchecked.get_i32(),
            attributes: checked.get_i16(),
            last_offset_delta: checked.get_i32(),
            base_timestamp: checked.get_i64(),
            max_timestamp: checked.get_i64(),
            producer_id: checked.get_i64(),
            producer_epoch: checked.get_i16(),
            base_sequence: checked.get_i32(),
            records: checked.get_i32(),
        }
    }

    /// Writes the header over the start of `batch`, whose records are in place.
    pub(super) fn write(&self, batch: &mut [u8]) {
        let length = batch.len() - UNCOUNTED_BYTES;
        let mut out = &mut *batch;
        out.put_i64(self.base_offset);
        out.put_i32(length as i32);
        out.put_i32(self.leader_epoch);
        out.put_u8(MAGIC);
        out.put_u32(0);
        out.put_i16(self.attributes);
        out.put_i32(self.last_offset_delta);
        out.put_i64(self.base_timestamp);
        out.put_i64(self.max_timestamp);
        out.put_i64(self.producer_id);
        out.put_i16(self.producer_epoch);
        out.put_i32(self.base_sequence);
        out.put_i32(self.records);
        let crc = crc_of(batch);
        batch[CRC_AT..CHECKED_FROM].copy_from_slice(&crc);
    }

    /// The offset after the batch. Compaction may have removed any of the records below it.
    pub(super) fn end(&self) -> Option<i64> {
        self.base_offset.checked_add(i64::from(u32::try_from(self.last_offset_delta).ok()?) + 1)
    }

    pub(super) fn codec(&self) -> i16 {
        self.attributes & CODEC_BITS
    }

    pub(super) fn has_log_append_time(&self) -> bool {
        self.attributes & LOG_APPEND_TIME != 0
    }

    pub(super) fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL != 0
    }

    pub(super) fn is_control(&self) -> bool {
        self.attributes & CONTROL != 0
    }
}

/// Whether a batch, which has at least a header, agrees with its checksum.
pub(super) fn is_intact(batch: &[u8]) -> bool {
    batch[CRC_AT..CHECKED_FROM] == crc_of(batch)
}

fn crc_of(batch: &[u8]) -> [u8; 4] {
    crc_fast::crc32_iscsi(&batch[CHECKED_FROM..]).to_be_bytes()
}
