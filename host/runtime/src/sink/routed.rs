//! A batch's tuples as the core holds them: sorted out by sink, shared and never copied.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use spouthost_core::Rejection;

use crate::batch::{Tuple, Tuples, Value};

/// The tuples of one batch, sorted out by sink.
#[derive(Clone)]
pub(crate) struct Routed(Arc<Inner>);

struct Inner {
    tuples: Tuples,
    shares: Vec<Share>,
    rejections: OnceLock<Vec<Rejection>>,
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
    /// `takes(sink, stream)` says who gets what, and `source` maps a tuple's record to its place in the core's batch.
    pub(crate) fn new(
        tuples: Tuples,
        sinks: usize,
        takes: impl Fn(usize, &str) -> bool,
        source: impl Fn(usize) -> usize,
    ) -> Self {
        let share = |sink| {
            let taken: Vec<bool> = tuples.streams().iter().map(|stream| takes(sink, stream.name())).collect();
            let indices = (0..tuples.len()).filter(|&index| taken[tuples.stream_index(index)]);
            let (tuples, sources) = indices.map(|index| (index as u32, source(tuples.source(index)) as u32)).unzip();
            Share { tuples, sources }
        };
        let shares = (0..sinks).map(share).collect();
        Self(Arc::new(Inner { tuples, shares, rejections: OnceLock::new() }))
    }

    pub(crate) fn all(&self) -> &Tuples {
        &self.0.tuples
    }

    #[inline]
    pub(crate) fn get(&self, sink: usize, index: usize) -> Tuple<'_> {
        self.all().get(self.0.shares[sink].tuples[index] as usize)
    }

    /// Names the records that sinks are known to reject. Only the first call counts.
    pub(super) fn set_rejections(&self, mut rejections: Vec<Rejection>) {
        rejections.sort_by_key(|rejection| rejection.record);
        self.0.rejections.get_or_init(|| rejections);
    }
}

impl spouthost_core::Tuples for Routed {
    fn bytes(&self) -> usize {
        self.all().bytes()
    }

    fn sources(&self, sink: usize) -> &[u32] {
        &self.0.shares[sink].sources
    }

    fn key(&self, sink: usize, index: usize) -> Option<u64> {
        let tuple = self.get(sink, index);
        let mut hasher = DefaultHasher::new();
        match tuple.key().or_else(|| tuple.record().key.map(Value::Bytes))? {
            Value::Null => return None,
            Value::Boolean(key) => key.hash(&mut hasher),
            Value::Integer(key) => key.hash(&mut hasher),
            Value::Float(key) => key.to_bits().hash(&mut hasher),
            Value::Text(key) | Value::Json(key) => key.as_bytes().hash(&mut hasher),
            Value::Bytes(key) => key.hash(&mut hasher),
        }
        Some(hasher.finish())
    }

    fn destination(&self, sink: usize, index: usize) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.all().records().partition().hash(&mut hasher);
        Address::of(&self.get(sink, index)).hash(&mut hasher);
        hasher.finish()
    }

    fn rejections(&self) -> &[Rejection] {
        self.0.rejections.get().map_or(&[], Vec::as_slice)
    }

    fn of_records(&self, indexes: &[usize]) -> Option<Self> {
        let Inner { tuples: all, shares, .. } = &*self.0;
        let takes = |sink: usize, stream: &str| {
            shares[sink].tuples.iter().any(|&tuple| all.streams()[all.stream_index(tuple as usize)].name() == stream)
        };
        Some(Self::new(all.of_records(indexes)?, shares.len(), takes, |source| source))
    }
}
