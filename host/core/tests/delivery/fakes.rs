//! Records and tuples with no content but where they came from.

use std::ops::Range;
use std::rc::Rc;

use spouthost_core::{Records, Tuples};

pub(crate) const RECORD_BYTES: usize = 100;

pub(crate) type Core = spouthost_core::Core<Batch, Output>;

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
}

/// For each sink, its tuples and the indexes of their records.
#[derive(Clone, Debug)]
pub(crate) struct Output(Rc<[(Vec<u32>, Vec<Tuple>)]>);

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
            (0..count(sink, offset)).map(move |_| (index as u32, Tuple { partition, offset, key }))
        };
        Self((0..sinks).map(|sink| range.clone().flat_map(|index| tuples_of(sink, index)).unzip()).collect())
    }

    pub(crate) fn of(&self, sink: usize) -> &[Tuple] {
        &self.0[sink].1
    }
}

impl Tuples for Output {
    fn bytes(&self) -> usize {
        self.0.iter().map(|(sources, _)| sources.len() * RECORD_BYTES).sum()
    }

    fn sources(&self, sink: usize) -> &[u32] {
        &self.0[sink].0
    }

    fn key(&self, sink: usize, index: usize) -> Option<u64> {
        self.of(sink)[index].key
    }

    fn of_records(&self, indexes: &[usize]) -> Option<Self> {
        let renumber = |(&source, &tuple)| Some((indexes.binary_search(&(source as usize)).ok()? as u32, tuple));
        Some(Self(self.0.iter().map(|(sources, all)| sources.iter().zip(all).filter_map(renumber).unzip()).collect()))
    }
}
