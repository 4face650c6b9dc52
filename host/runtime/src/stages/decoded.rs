//! A job's records, decoded for the stages a chunk at a time.
//!
//! The stages may answer for only a part of a chunk. The rest is kept for the partition's next job, so that it is not
//! decoded twice, and so that a chain finds the records that it has worked ahead on.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::Instant;

use crate::TopicPartition;
use crate::batch::Records;
use crate::registry::{CodingError, RecordDecoder};
use crate::transform::BATCH_TIME;

/// JSON can be far longer than what it was decoded from, so a chunk ends at this size.
const CHUNK_BYTES: usize = 512 << 10;

/// The most that is kept between jobs, for all partitions. Past it, the work is done again.
const MAX_KEPT_BYTES: usize = 8 << 20;

/// The records that the stages are given.
pub(super) struct View {
    pub(super) records: Arc<Records>,
    pub(super) range: Range<usize>,
    /// The index, among the fetched records, of the one that the first of `records` stands for.
    pub(super) start: usize,
}

pub(super) struct Chunks {
    decoder: RecordDecoder,
    kept: HashMap<TopicPartition, Chunk>,
    kept_bytes: usize,
}

struct Chunk {
    fetched: Weak<Records>,
    start: usize,
    decoded: Arc<Records>,
}

impl Chunks {
    pub(super) fn new(decoder: RecordDecoder) -> Self {
        Self { decoder, kept: HashMap::new(), kept_bytes: 0 }
    }

    /// The first records of `range`, up to one that cannot be decoded. That one's error comes when it is the first.
    pub(super) fn view(&mut self, fetched: &Arc<Records>, range: Range<usize>) -> Result<View, CodingError> {
        let kept = self.kept.remove(fetched.partition());
        self.kept_bytes -= kept.as_ref().map_or(0, Chunk::bytes);
        let (start, records) = match kept.filter(|chunk| chunk.has(fetched, range.start)) {
            Some(chunk) => (chunk.start, chunk.decoded),
            None => (range.start, Arc::new(self.decode(fetched, range.clone())?)),
        };
        Ok(View { range: range.start - start..records.len().min(range.end - start), records, start })
    }

    /// Keeps the view's chunk, if it has records after the `answered` ones.
    pub(super) fn keep_rest(&mut self, fetched: &Arc<Records>, view: View, answered: usize) {
        if view.range.start + answered < view.records.len() {
            let chunk = Chunk { fetched: Arc::downgrade(fetched), start: view.start, decoded: view.records };
            if self.kept_bytes + chunk.bytes() > MAX_KEPT_BYTES {
                self.kept.clear();
                self.kept_bytes = 0;
            }
            self.kept_bytes += chunk.bytes();
            self.kept.insert(fetched.partition().clone(), chunk);
        }
    }

    fn decode(&mut self, fetched: &Records, range: Range<usize>) -> Result<Records, CodingError> {
        let started = Instant::now();
        let likely_bytes = (2 * fetched.bytes(range.clone())).min(CHUNK_BYTES);
        let mut decoded = Records::with_capacity(fetched.partition().clone(), range.len(), likely_bytes);
        for index in range {
            match self.decoder.decode(&fetched.get(index), &mut decoded) {
                Err(error) if decoded.is_empty() => return Err(error),
                Err(_) => break,
                Ok(()) => {}
            }
            let done = decoded.len();
            let is_late = (done.is_power_of_two() || done.is_multiple_of(64)) && started.elapsed() >= BATCH_TIME;
            if is_late || decoded.bytes(0..done) >= CHUNK_BYTES {
                break;
            }
        }
        decoded.shrink_to_fit();
        Ok(decoded)
    }
}

impl Chunk {
    fn has(&self, fetched: &Arc<Records>, index: usize) -> bool {
        self.fetched.as_ptr() == Arc::as_ptr(fetched) && (self.start..self.start + self.decoded.len()).contains(&index)
    }

    fn bytes(&self) -> usize {
        self.decoded.bytes(0..self.decoded.len())
    }
}
