//! The records in a piece of a partition's log, as a fetch brings it.
//!
//! The piece may begin before the offset that was asked for, and end in the middle of a batch.

use std::ops::ControlFlow;

use super::codec::Codec;
use super::header::{self, BatchHeader, HEADER_BYTES, MAGIC, MAGIC_AT, UNCOUNTED_BYTES};
use super::record::Record;
use super::transactions::{Aborted, AbortedTransaction};
use super::unpack::Bodies;

/// One call passes over about this many bytes at most, so that its thread is soon free for others.
const MAX_SKIPPED_BYTES: usize = 4 << 20;

/// How far a log has been read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// No record below this is unread.
    pub offset: i64,
    /// The epoch of the leader that wrote the last batch that was read from.
    pub leader_epoch: Option<i32>,
}

/// What a reader checks.
#[derive(Clone, Copy, Debug)]
pub struct ReadOptions {
    /// Whether each batch is held against its checksum.
    pub checks_crcs: bool,
    /// The largest record that is unpacked.
    pub max_record_bytes: usize,
}

/// Why a log cannot be read past a reader's position.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    /// The batch is of a message format other than 2.
    #[error("its records are in message format {0}")]
    Format(u8),
    /// The batch disagrees with its checksum.
    #[error("its batch failed CRC32C check")]
    Checksum,
    /// The batch's parts do not fit together.
    #[error("its batch is malformed")]
    Malformed,
    /// The batch names a codec that Kafka does not have.
    #[error("its batch has the unknown codec {0}")]
    UnknownCodec(i16),
    /// The codec refuses the batch.
    #[error("its batch cannot be unpacked as {0:?}: {1}")]
    Compression(Codec, std::io::Error),
    /// A compressed record is over [`ReadOptions::max_record_bytes`].
    #[error("a record unpacks to {bytes} bytes, and the limit is {limit}")]
    #[expect(missing_docs, reason = "the message explains the fields")]
    TooLarge { bytes: usize, limit: usize },
}

/// Reads the records of a piece of a log, and passes over markers and aborted transactions.
pub struct LogReader<'a> {
    /// The batches that have not been opened.
    rest: &'a [u8],
    open: Option<OpenBatch<'a>>,
    position: Position,
    aborted: Aborted,
    options: ReadOptions,
    /// What compressed batches are unpacked into. It is kept for its capacity.
    buffer: Vec<u8>,
}

struct OpenBatch<'a> {
    header: BatchHeader,
    end: i64,
    bodies: Bodies<'a>,
    /// How many records the header has promised that have not come yet.
    unread: i32,
    /// No later record may have a lower offset.
    least_offset: i64,
}

impl<'a> LogReader<'a> {
    /// Reads `log` from `position` on. With no `aborted` transactions, their records are read like any others.
    pub fn new(log: &'a [u8], position: Position, aborted: Vec<AbortedTransaction>, options: ReadOptions) -> Self {
        Self { rest: log, open: None, position, aborted: Aborted::new(aborted), options, buffer: Vec::new() }
    }

    /// How far the log has been read. After an error, this is where the trouble starts.
    pub fn position(&self) -> Position {
        self.position
    }

    /// About how much memory the reader takes, besides the log.
    pub fn memory(&self) -> usize {
        self.buffer.len() + self.open.as_ref().map_or(0, |batch| batch.bodies.memory())
    }

    /// Gives `take` the next records, until it breaks. Returns whether there may be more.
    ///
    /// The records of one call were all written under the [`position`](Self::position)'s leader epoch.
    pub fn read(&mut self, mut take: impl FnMut(Record<'_>) -> ControlFlow<()>) -> Result<bool, Unreadable> {
        let mut has_taken = false;
        let mut skipped = 0;
        loop {
            let Some(batch) = &mut self.open else {
                let Some((header, bytes)) = self.peek()? else { return Ok(false) };
                if has_taken && epoch_of(&header) != self.position.leader_epoch {
                    return Ok(true);
                }
                self.enter(header, bytes)?;
                continue;
            };
            while let Some(body) = batch.bodies.next()? {
                let record = Record::read(body, &batch.header).ok_or(Unreadable::Malformed)?;
                if record.offset < batch.least_offset || batch.unread == 0 {
                    return Err(Unreadable::Malformed);
                }
                batch.least_offset = record.offset + 1;
                batch.unread -= 1;
                if batch.header.is_control() {
                    self.aborted.handle_marker(batch.header.producer_id, record.key);
                } else if record.offset >= self.position.offset {
                    self.position = Position { offset: record.offset + 1, leader_epoch: epoch_of(&batch.header) };
                    has_taken = true;
                    if take(record).is_break() {
                        return Ok(true);
                    }
                    continue;
                }
                skipped += body.len();
                if skipped > MAX_SKIPPED_BYTES {
                    return Ok(true);
                }
            }
            self.leave()?;
        }
    }

    /// The next batch, if all of it is there.
    fn peek(&self) -> Result<Option<(BatchHeader, &'a [u8])>, Unreadable> {
        match self.rest.get(MAGIC_AT) {
            None => return Ok(None),
            Some(&MAGIC) => {}
            Some(&other) => return Err(Unreadable::Format(other)),
        }
        let length = bytes::Buf::get_i32(&mut &self.rest[UNCOUNTED_BYTES - 4..]);
        let length = usize::try_from(length).map_err(|_| Unreadable::Malformed)?;
        let Some(batch) = self.rest.get(..UNCOUNTED_BYTES + length) else { return Ok(None) };
        Ok(Some((BatchHeader::read(batch.first_chunk().ok_or(Unreadable::Malformed)?), batch)))
    }

    /// Opens the next batch, or passes over it if none of its records matter.
    fn enter(&mut self, header: BatchHeader, batch: &'a [u8]) -> Result<(), Unreadable> {
        if self.options.checks_crcs && !header::is_intact(batch) {
            return Err(Unreadable::Checksum);
        }
        let end = header.end().filter(|_| header.records >= 0).ok_or(Unreadable::Malformed)?;
        let is_aborted = self.aborted.includes(&header, end);
        let is_wanted = if header.is_control() { is_aborted } else { !is_aborted && end > self.position.offset };
        if is_wanted && header.records > 0 {
            let records = &batch[HEADER_BYTES..];
            let bodies = match header.codec() {
                0 => Bodies::Plain(records),
                number => {
                    let codec = Codec::with_number(number).ok_or(Unreadable::UnknownCodec(number))?;
                    Bodies::packed(codec, records, std::mem::take(&mut self.buffer), self.options.max_record_bytes)?
                }
            };
            self.open = Some(OpenBatch { header, end, bodies, unread: header.records, least_offset: i64::MIN });
        } else {
            self.pass(&header, end);
        }
        self.rest = &self.rest[batch.len()..];
        Ok(())
    }

    fn leave(&mut self) -> Result<(), Unreadable> {
        let batch = self.open.take_if(|batch| batch.unread == 0).ok_or(Unreadable::Malformed)?;
        self.pass(&batch.header, batch.end);
        if let Some(buffer) = batch.bodies.into_buffer() {
            self.buffer = buffer;
        }
        Ok(())
    }

    /// Goes on from the end of a batch, as compaction may have removed its last records.
    fn pass(&mut self, header: &BatchHeader, end: i64) {
        if end > self.position.offset {
            self.position = Position { offset: end, leader_epoch: epoch_of(header) };
        }
    }
}

fn epoch_of(header: &BatchHeader) -> Option<i32> {
    Some(header.leader_epoch).filter(|&epoch| epoch >= 0)
}
