//! Records and tuples with no content but where they came from.

use std::ops::Range;
use std::rc::Rc;

use spouthost_core::{Records, Rejection, Tuples};

pub(crate) const RECORD_BYTES: usize = 100;

pub(crate) type Core = spouthost_core::Core<Batch, Output>;

/// What a record's tuple adds to a batch. Every hundredth is large.
pub(crate) fn size_at(offset: i64) -> usize {
    if offset % 100 == 99 { 100 * RECORD_BYTES } else { RECORD_BYTES }
}

/// Some records of a partition, which the tests know by its number.
#[derive(Clone, Debug)]
pub(crate) struct Batch {
    pub(crate) partition: usize,
    pub(crate) offsets: Rc<[i64]>,
}

impl Records for Batch {
    fn offsets(&self) -> &[i64] {
        &self.offsets
    }

    fn bytes(&self, range: Range<usize>) -> usize {
        range.len() * RECORD_BYTES
    }

    fn subset(&self, indexes: &[usize]) -> Option<Self> {
        Some(Self { partition: self.partition, offsets: indexes.iter().map(|&index| self.offsets[index]).collect() })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tuple {
    pub(crate) partition: usize,
    pub(crate) offset: i64,
    pub(crate) key: Option<u64>,
    pub(crate) route: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct Output {
    /// For each sink, the indexes of its tuples' records, and the tuples.
    shares: Rc<[(Vec<u32>, Vec<Tuple>)]>,
    rejections: Rc<[Rejection]>,
}

impl Output {
    /// Makes `count(sink, offset)` tuples of each of these records.
    pub(crate) fn new(
        records: &Batch,
        range: Range<usize>,
        sinks: usize,
        count: impl Fn(usize, i64) -> usize,
        key: impl Fn(i64) -> Option<u64>,
    ) -> Self {
        let tuples_of = |sink, index: usize| {
            let (partition, offset, key) = (records.partition, records.offsets[index], key(records.offsets[index]));
            (0..count(sink, offset)).map(move |_| (index as u32, Tuple { partition, offset, key, route: 0 }))
        };
        let shares = (0..sinks).map(|sink| range.clone().flat_map(|index| tuples_of(sink, index)).unzip()).collect();
        Self { shares, rejections: Rc::default() }
    }

    /// Sends each tuple to the destination `route(sink, offset)`.
    pub(crate) fn with_routes(mut self, route: impl Fn(usize, i64) -> u64) -> Self {
        for (sink, (_, tuples)) in Rc::make_mut(&mut self.shares).iter_mut().enumerate() {
            tuples.iter_mut().for_each(|tuple| tuple.route = route(sink, tuple.offset));
        }
        self
    }

    pub(crate) fn with_rejections(self, rejections: Vec<Rejection>) -> Self {
        Self { rejections: rejections.into(), ..self }
    }

    pub(crate) fn of(&self, sink: usize) -> &[Tuple] {
        &self.shares[sink].1
    }
}

impl Tuples for Output {
    fn bytes(&self) -> usize {
        self.shares.iter().map(|(sources, _)| sources.len() * RECORD_BYTES).sum()
    }

    fn sources(&self, sink: usize) -> &[u32] {
        &self.shares[sink].0
    }

    fn key(&self, sink: usize, index: usize) -> Option<u64> {
        self.of(sink)[index].key
    }

    fn destination(&self, sink: usize, index: usize) -> u64 {
        self.of(sink)[index].route
    }

    fn size(&self, sink: usize, index: usize) -> usize {
        size_at(self.of(sink)[index].offset)
    }

    fn rejections(&self) -> &[Rejection] {
        &self.rejections
    }

    fn of_records(&self, indexes: &[usize]) -> Option<Self> {
        let renumber = |(&source, &tuple)| Some((indexes.binary_search(&(source as usize)).ok()? as u32, tuple));
        let shares = self.shares.iter().map(|(sources, all)| sources.iter().zip(all).filter_map(renumber).unzip());
        Some(Self { shares: shares.collect(), rejections: Rc::default() })
    }
}
