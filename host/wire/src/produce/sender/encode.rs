//! Fills the batches of one request.
//!
//! Keys scatter a parcel's records over the partitions. To fill one batch after another would miss the processor's cache
//! at every record, so all batches are filled together, a parcel at a time.

use std::iter::Peekable;
use std::time::Instant;

use super::Sender;
use super::topics::PartitionKey;
use crate::batch::BatchWriter;
use crate::produce::Scratch;
use crate::produce::parcels::{Entry, OpenParcel};
use crate::produce::sequencer::{Identity, Offer};

/// A batch that is being filled.
struct Filling<I: Iterator> {
    key: PartitionKey,
    batch: BatchWriter,
    records: Peekable<I>,
    /// A retry has none.
    max_bytes: Option<usize>,
    is_full: bool,
}

/// How large a request may be.
#[derive(Clone, Copy)]
pub(super) struct RequestRoom {
    /// The request is full at this size. It may have one record, or one retry, more than fits.
    pub(super) bytes: usize,
    /// How many brokers the parcels' records are spread over.
    pub(super) brokers: usize,
}

impl Sender {
    /// The next batch of each of these partitions, as far as there is room. The oldest records go first.
    pub(super) fn fill(
        &mut self,
        keys: &[PartitionKey],
        identity: Identity,
        room: RequestRoom,
        now: Instant,
    ) -> Vec<(PartitionKey, BatchWriter)> {
        let Self { topics, parcels, scratch, .. } = self;
        let mut fillings = Vec::from_iter(keys.iter().filter_map(|&key| {
            let partition = &topics[key.topic].partitions[key.partition];
            let Offer { records, max_bytes } = partition.sequencer.offer(identity, now)?;
            let expected = (records.size_hint().0 * partition.record_bytes).min(2 * room.bytes / keys.len());
            let batch = BatchWriter::with_capacity(expected);
            Some(Filling { key, batch, records: records.copied().peekable(), max_bytes, is_full: false })
        }));
        let mut left = room.bytes.max(1);
        for retry in fillings.iter_mut().filter(|filling| filling.max_bytes.is_none()) {
            if left > 0 {
                retry
                    .records
                    .by_ref()
                    .for_each(|it| _ = parcels.of(it).encode(it, &mut retry.batch, usize::MAX, scratch));
                left = left.saturating_sub(retry.batch.bytes());
            }
        }
        while left > 0
            && let Some(parcel) =
                fillings.iter_mut().filter_map(Filling::next).map(|it| parcels.of(it)).min_by_key(OpenParcel::sent_at)
        {
            parcel.warm(room.brokers, left);
            for filling in &mut fillings {
                left = filling.take_from(&parcel, left, scratch);
            }
        }
        fillings.into_iter().filter(|it| it.batch.records() > 0).map(|it| (it.key, it.batch)).collect()
    }
}

impl<I: Iterator<Item = Entry>> Filling<I> {
    fn next(&mut self) -> Option<Entry> {
        self.records.peek().copied().filter(|_| !self.is_full)
    }

    /// Takes its next records that are of `parcel`, until they have used up `left`. Returns what is left then.
    fn take_from(&mut self, parcel: &OpenParcel<'_>, left: usize, scratch: &mut Scratch) -> usize {
        let end = self.batch.bytes() + left;
        while self.batch.bytes() < end && self.next().is_some_and(|entry| parcel.has(entry)) {
            let max_bytes = self.max_bytes.unwrap_or(usize::MAX);
            self.is_full =
                self.records.next_if(|&entry| parcel.encode(entry, &mut self.batch, max_bytes, scratch)).is_none();
        }
        end.saturating_sub(self.batch.bytes())
    }
}
