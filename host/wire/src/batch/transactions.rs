//! Which batches belong to aborted transactions. The broker only lists where each of those begins.

use std::collections::HashSet;

use super::header::BatchHeader;

/// A transaction that was aborted, as a fetch's answer names it.
#[derive(Clone, Copy, Debug)]
pub struct AbortedTransaction {
    /// Its producer.
    pub producer_id: i64,
    /// The offset of its first record.
    pub first_offset: i64,
}

pub(super) struct Aborted {
    /// The transactions that have not begun yet. The next one is last.
    ahead: Vec<AbortedTransaction>,
    /// The producers whose aborted transaction has begun, and has not met its marker.
    producers: HashSet<i64>,
}

impl Aborted {
    pub(super) fn new(mut transactions: Vec<AbortedTransaction>) -> Self {
        transactions.sort_unstable_by_key(|transaction| std::cmp::Reverse(transaction.first_offset));
        Self { ahead: transactions, producers: HashSet::new() }
    }

    /// Whether the next batch, which ends before `end`, is of an aborted transaction or is its marker.
    pub(super) fn includes(&mut self, batch: &BatchHeader, end: i64) -> bool {
        while let Some(begun) = self.ahead.pop_if(|transaction| transaction.first_offset < end) {
            self.producers.insert(begun.producer_id);
        }
        batch.is_transactional() && self.producers.contains(&batch.producer_id)
    }

    /// Takes in a control record of `producer_id`. Its key is a version and a type, and type 0 is an abort.
    pub(super) fn handle_marker(&mut self, producer_id: i64, key: Option<&[u8]>) {
        if let Some([_, _, 0, 0, ..]) = key {
            self.producers.remove(&producer_id);
        }
    }
}
