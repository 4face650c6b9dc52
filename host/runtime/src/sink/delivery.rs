//! Tuples on their way to sinks, shared and never copied.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, Weak};

use crate::batch::{Tuple, Tuples, Value};

/// One sending of some tuples to one sink. A [`Single`](spouthost_core::SinkPolicy::Single) sink gets one at a time.
#[derive(Clone)]
pub(crate) struct Delivery {
    pub(crate) routed: Routed,
    pub(crate) sink: usize,
    /// Which of the tuples that go to this sink.
    pub(crate) range: Range<usize>,
    /// The first tuple's id. The others follow it.
    pub(crate) first_id: u64,
    /// The sink has nothing else in flight, and will get nothing until this has a verdict.
    pub(crate) alone: bool,
}

impl Delivery {
    pub(crate) fn ids(&self) -> Range<u64> {
        self.first_id..self.first_id + self.range.len() as u64
    }

    /// The tuples with these ids, which must be among [`ids`](Self::ids).
    pub(crate) fn part(&self, ids: Range<u64>) -> Self {
        Self { range: self.index(ids.start)..self.index(ids.end), first_id: ids.start, ..self.clone() }
    }

    /// The tuple with this id, which must be among [`ids`](Self::ids).
    #[inline]
    pub(crate) fn tuple(&self, id: u64) -> Tuple<'_> {
        self.routed.get(self.sink, self.index(id))
    }

    /// The tuples with their ids, in order.
    pub(crate) fn tuples(&self) -> impl Iterator<Item = (u64, Tuple<'_>)> {
        self.ids().map(|id| (id, self.tuple(id)))
    }

    fn index(&self, id: u64) -> usize {
        self.range.start + (id - self.first_id) as usize
    }
}

/// The tuples of one batch, sorted out by sink.
#[derive(Clone)]
pub(crate) struct Routed(Arc<(Tuples, Vec<Share>)>);

/// A batch's tuples, for as long as something else holds them.
pub(super) struct WeakRouted(Weak<(Tuples, Vec<Share>)>);

impl WeakRouted {
    pub(super) fn new(routed: &Routed) -> Self {
        Self(Arc::downgrade(&routed.0))
    }

    pub(super) fn upgrade(&self) -> Option<Routed> {
        self.0.upgrade().map(Routed)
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
        Self(Arc::new((tuples, shares)))
    }

    pub(crate) fn all(&self) -> &Tuples {
        &self.0.0
    }

    #[inline]
    pub(crate) fn get(&self, sink: usize, index: usize) -> Tuple<'_> {
        self.all().get(self.0.1[sink].tuples[index] as usize)
    }
}

impl spouthost_core::Tuples for Routed {
    fn bytes(&self) -> usize {
        self.all().bytes()
    }

    fn sources(&self, sink: usize) -> &[u32] {
        &self.0.1[sink].sources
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

    fn of_records(&self, indexes: &[usize]) -> Option<Self> {
        let (all, shares) = &*self.0;
        let takes = |sink: usize, stream: &str| {
            shares[sink].tuples.iter().any(|&tuple| all.streams()[all.stream_index(tuple as usize)].name() == stream)
        };
        Some(Self::new(all.of_records(indexes)?, shares.len(), takes, |source| source))
    }
}
