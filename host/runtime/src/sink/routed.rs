//! A batch's tuples as the core holds them: sorted out by sink, shared and never copied.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use spouthost_core::Rejection;

use super::encoded::{Encoded, Label, Parts};
use super::fields::hash_of_key;
use crate::batch::{Tuple, Tuples};

/// About what a tuple takes for each sink that gets it, in the lists here and in a producer's.
const LISTING_BYTES: usize = 24;

/// The tuples of one batch, sorted out by sink.
#[derive(Clone)]
pub(crate) struct Routed(Arc<Inner>);

struct Inner {
    tuples: Tuples,
    shares: Vec<Share>,
    coded: Coded,
    /// What is added to a record's index in the tuples' batch to give its index in the core's.
    shift: isize,
    rejections: OnceLock<Vec<Rejection>>,
}

/// What `decode` and `encode` add to a batch.
#[derive(Default)]
pub(crate) struct Coded {
    /// The size of the decoded records, which the tuples keep in memory beside the fetched ones.
    pub(crate) decoded_bytes: usize,
    /// Each sink's keys and values. It is empty if no sink encodes.
    pub(crate) encoded: Vec<Option<Encoded>>,
}

/// What decides where a sink sends a tuple, besides the partition that it came from.
#[derive(Clone, Copy, PartialEq, Hash)]
pub(super) struct Address<'a> {
    stream: &'a str,
    route: Option<&'a str>,
    partition: Option<i64>,
}

impl<'a> Address<'a> {
    #[inline]
    pub(super) fn of(tuple: &Tuple<'a>) -> Self {
        Self { stream: tuple.stream().name(), route: tuple.route(), partition: tuple.partition() }
    }
}

/// The tuples that go to one sink.
#[derive(Default)]
struct Share {
    tuples: Vec<u32>,
    sources: Vec<u32>,
}

impl Routed {
    /// `takes(sink, stream)` says who gets what, and `shift` moves a tuple's record to its place in the core's batch.
    pub(crate) fn new(
        tuples: Tuples,
        sinks: usize,
        takes: impl Fn(usize, &str) -> bool,
        shift: isize,
        coded: Coded,
    ) -> Self {
        let source = |index: usize| index.wrapping_add_signed(shift);
        let share = |sink| {
            let taken: Vec<bool> = tuples.streams().iter().map(|stream| takes(sink, stream.name())).collect();
            let indices = (0..tuples.len()).filter(|&index| taken[tuples.stream_index(index)]);
            let (tuples, sources) = indices.map(|index| (index as u32, source(tuples.source(index)) as u32)).unzip();
            Share { tuples, sources }
        };
        let shares = (0..sinks).map(share).collect();
        Self(Arc::new(Inner { tuples, shares, coded, shift, rejections: OnceLock::new() }))
    }

    pub(crate) fn all(&self) -> &Tuples {
        &self.0.tuples
    }

    #[inline(always)]
    pub(crate) fn get(&self, sink: usize, index: usize) -> Tuple<'_> {
        self.all().get(self.0.shares[sink].tuples[index] as usize)
    }

    /// See [`Tuples::plain_stream`].
    #[inline]
    pub(super) fn plain_stream(&self, sink: usize, index: usize) -> Option<u16> {
        self.all().plain_stream(self.0.shares[sink].tuples[index] as usize)
    }

    pub(super) fn is_encoded(&self, sink: usize) -> bool {
        matches!(self.0.coded.encoded.get(sink), Some(Some(_)))
    }

    /// What the sink's `encode` made of a tuple, or why it must reject it.
    #[inline]
    pub(super) fn encoded(&self, sink: usize, index: usize) -> Result<Parts<&[u8]>, &Arc<str>> {
        match self.0.coded.encoded.get(sink) {
            Some(Some(encoded)) => encoded.get(self.0.shares[sink].tuples[index] as usize),
            _ => Ok(Parts::NONE),
        }
    }

    fn label(&self, sink: usize, index: usize) -> Option<&Label> {
        self.0.coded.encoded.get(sink)?.as_ref()?.labels.get(self.0.shares[sink].tuples[index] as usize)
    }

    /// Names the records that sinks are known to reject. Only the first call counts.
    pub(super) fn set_rejections(&self, mut rejections: Vec<Rejection>) {
        rejections.sort_by_key(|rejection| rejection.record);
        self.0.rejections.get_or_init(|| rejections);
    }
}

impl spouthost_core::Tuples for Routed {
    fn bytes(&self) -> usize {
        let Coded { decoded_bytes, encoded } = &self.0.coded;
        let listed: usize = self.0.shares.iter().map(|share| share.tuples.len()).sum();
        self.all().bytes()
            + listed * LISTING_BYTES
            + decoded_bytes
            + encoded.iter().flatten().map(Encoded::bytes).sum::<usize>()
    }

    fn sources(&self, sink: usize) -> &[u32] {
        &self.0.shares[sink].sources
    }

    fn key(&self, sink: usize, index: usize) -> Option<u64> {
        self.label(sink, index).map_or_else(|| hash_of_key(&self.get(sink, index)), |label| label.key)
    }

    fn destination(&self, sink: usize, index: usize) -> u64 {
        if let Some(label) = self.label(sink, index) {
            return label.destination;
        }
        let mut hasher = DefaultHasher::new();
        self.all().records().partition().hash(&mut hasher);
        Address::of(&self.get(sink, index)).hash(&mut hasher);
        hasher.finish()
    }

    fn size(&self, sink: usize, index: usize) -> usize {
        self.label(sink, index).map_or(0, |label| label.size)
    }

    fn rejections(&self) -> &[Rejection] {
        self.0.rejections.get().map_or(&[], Vec::as_slice)
    }

    fn of_records(&self, indexes: &[usize]) -> Option<Self> {
        let Inner { tuples: all, shares, coded, shift, .. } = &*self.0;
        let takes = |sink: usize, stream: &str| {
            shares[sink].tuples.iter().any(|&tuple| all.streams()[all.stream_index(tuple as usize)].name() == stream)
        };
        let indexes: Vec<_> = indexes.iter().map(|index| index.wrapping_add_signed(-shift)).collect();
        let copy = all.of_records(&indexes)?;
        let kept = || (0..all.len()).filter(|&tuple| indexes.binary_search(&all.source(tuple)).is_ok());
        let coded = Coded {
            decoded_bytes: coded.decoded_bytes.min(copy.records().bytes(0..indexes.len())),
            encoded: coded.encoded.iter().map(|encoded| Some(encoded.as_ref()?.subset(kept()))).collect(),
        };
        Some(Self::new(copy, shares.len(), takes, 0, coded))
    }
}

#[cfg(test)]
mod tests {
    use spouthost_core::Tuples as _;

    use super::*;
    use crate::sink::testing::deliveries;

    #[test]
    fn a_compacted_copy_of_a_decoded_chunk_keeps_each_tuples_encoding() {
        let tuples = deliveries(4).routed.all().clone();
        let value = |index| Ok(Parts { key: None, value: Some(index..index + 1) });
        let encoded = Encoded {
            buffer: b"abcd".into(),
            entries: vec![value(0), value(1), Err("misfit".into()), value(3)],
            labels: Vec::new(),
        };
        let coded = Coded { decoded_bytes: 1000, encoded: vec![None, Some(encoded)] };
        let routed = Routed::new(tuples, 2, |_, _| true, 10, coded);
        assert_eq!(routed.sources(1), [10, 11, 12, 13]);

        let copy = routed.of_records(&[12, 13]).unwrap();
        assert_eq!((copy.sources(1), copy.all().records().offsets()), (&[0, 1][..], &[2, 3][..]));
        let value = |sink, index| copy.encoded(sink, index).map(|parts| parts.value).map_err(|reason| &**reason);
        assert_eq!([value(1, 0), value(1, 1), value(0, 0)], [Err("misfit"), Ok(Some(&b"d"[..])), Ok(None)]);
        assert!(copy.bytes() < 1000 && 1000 < routed.bytes());
    }
}
