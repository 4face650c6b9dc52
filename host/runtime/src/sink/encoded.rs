//! What a worker has made of a batch's tuples for one sink: a Kafka sink's keys and values, or the items of batches.

use std::ops::Range;
use std::sync::Arc;

/// It has an entry for each of the batch's tuples, whether the sink takes it or not.
#[derive(Default)]
pub(crate) struct Encoded {
    pub(super) buffer: Vec<u8>,
    pub(super) entries: Vec<Entry>,
    /// A label for each entry if the sink takes batches, and otherwise none.
    pub(super) labels: Vec<Label>,
}

/// What the core forms a sink's batches by.
#[derive(Clone, Copy, Default)]
pub(super) struct Label {
    pub(super) key: Option<u64>,
    pub(super) destination: u64,
    pub(super) size: usize,
}

/// Where a tuple's key and value are in the buffer, or why the sink must reject the tuple.
pub(super) type Entry = Result<Parts<Range<usize>>, Arc<str>>;

/// A part that is `None` is null, or is not encoded.
#[derive(Clone)]
pub(super) struct Parts<T> {
    pub(super) key: Option<T>,
    pub(super) value: Option<T>,
}

impl<T> Parts<T> {
    pub(super) const NONE: Self = Self { key: None, value: None };

    fn map<U>(self, mut change: impl FnMut(T) -> U) -> Parts<U> {
        Parts { key: self.key.map(&mut change), value: self.value.map(change) }
    }
}

impl Encoded {
    pub(super) fn with_capacity(bytes: usize, tuples: usize) -> Self {
        Self { buffer: Vec::with_capacity(bytes), entries: Vec::with_capacity(tuples), labels: Vec::new() }
    }

    #[inline]
    pub(super) fn get(&self, tuple: usize) -> Result<Parts<&[u8]>, &Arc<str>> {
        self.entries[tuple].as_ref().map(|parts| parts.clone().map(|range| &self.buffer[range]))
    }

    /// The tuples that the sink must reject, and why.
    pub(crate) fn rejected(&self) -> impl Iterator<Item = (usize, &Arc<str>)> {
        self.entries.iter().enumerate().filter_map(|(tuple, entry)| Some((tuple, entry.as_ref().err()?)))
    }

    pub(super) fn bytes(&self) -> usize {
        self.buffer.len() + size_of_val(&self.entries[..]) + size_of_val(&self.labels[..])
    }

    /// A copy of only these tuples' entries.
    pub(super) fn subset(&self, tuples: impl Iterator<Item = usize> + Clone) -> Self {
        let labels = tuples.clone().filter_map(|tuple| self.labels.get(tuple).copied()).collect();
        let mut buffer = Vec::new();
        let mut copy = |bytes| append(&mut buffer, bytes);
        let entries = tuples.map(|tuple| Ok(self.get(tuple).map_err(Arc::clone)?.map(&mut copy))).collect();
        Self { buffer, entries, labels }
    }
}

/// Returns where in `buffer` the bytes have gone.
pub(super) fn append(buffer: &mut Vec<u8>, bytes: &[u8]) -> Range<usize> {
    buffer.extend_from_slice(bytes);
    buffer.len() - bytes.len()..buffer.len()
}
