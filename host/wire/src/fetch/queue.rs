//! What has been decoded and not taken, in the order that it came.

use std::collections::VecDeque;

use spouthost_core::member::Fetched;
use spouthost_core::{Bound, TopicPartition};

use super::News;
use crate::Client;
use crate::client::Held;

/// About what an item takes besides its records. It bounds the queue while only news without records comes.
const ITEM_BYTES: usize = 256;

pub(super) const NO_RECORDS: Bound = Bound { records: 0, bytes: 0 };

pub(super) struct Queue<P> {
    client: Client,
    items: VecDeque<Item<P>>,
    load: Bound,
    held: Held,
}

struct Item<P> {
    partition: TopicPartition,
    news: News<P>,
    size: Bound,
}

impl<P> Queue<P> {
    pub(super) fn new(client: Client) -> Self {
        Self { held: client.hold(0), client, items: VecDeque::new(), load: NO_RECORDS }
    }

    pub(super) fn push(&mut self, partition: &TopicPartition, news: News<P>, size: Bound) {
        self.items.push_back(Item { partition: partition.clone(), news, size });
        self.set_load(self.load.records + size.records, self.load.bytes + size.bytes);
        if self.items.len() == 1 {
            self.client.wake();
        }
    }

    /// Adds trouble, unless some is queued already. An outage would otherwise fill a queue that nobody reads.
    pub(super) fn push_trouble(&mut self, partition: &TopicPartition, reason: String) {
        if !self.items.iter().any(|item| matches!(item.news, News::Fetched(Fetched::Trouble(_)))) {
            self.push(partition, News::Fetched(Fetched::Trouble(reason)), NO_RECORDS);
        }
    }

    pub(super) fn pop(&mut self) -> Option<(TopicPartition, News<P>)> {
        let Item { partition, news, size } = self.items.pop_front()?;
        self.set_load(self.load.records - size.records, self.load.bytes - size.bytes);
        Some((partition, news))
    }

    pub(super) fn discard(&mut self, is_unwanted: impl Fn(&TopicPartition) -> bool) {
        self.items.retain(|item| !is_unwanted(&item.partition));
        let sizes = || self.items.iter().map(|item| item.size);
        self.set_load(sizes().map(|size| size.records).sum(), sizes().map(|size| size.bytes).sum());
    }

    pub(super) fn load(&self) -> Bound {
        self.load
    }

    /// An empty queue is under any bound, so that there is always progress.
    pub(super) fn is_under(&self, bound: Bound) -> bool {
        let bytes = self.load.bytes + self.items.len() * ITEM_BYTES;
        self.items.is_empty() || self.load.records < bound.records && bytes < bound.bytes
    }

    pub(super) fn is_under_half_of(&self, bound: Bound) -> bool {
        self.is_under(Bound { records: bound.records / 2, bytes: bound.bytes / 2 })
    }

    fn set_load(&mut self, records: usize, bytes: usize) {
        self.load = Bound { records, bytes };
        self.held.set(bytes);
    }
}
