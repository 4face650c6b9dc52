//! The few deliveries that a sink's own thread has been handed and has not started. All others wait in the core.

use std::collections::VecDeque;
use std::ops::Range;

use spouthost_core::Verdict;

use super::Delivery;

/// Oldest first, so in the order of their ids.
#[derive(Default)]
pub(super) struct Queue(VecDeque<Delivery>);

impl Queue {
    pub(super) fn push(&mut self, delivery: Delivery) {
        self.0.push_back(delivery);
    }

    pub(super) fn tuples(&self) -> usize {
        self.0.iter().map(|delivery| delivery.range.len()).sum()
    }

    pub(super) fn front(&self) -> Option<&Delivery> {
        self.0.front()
    }

    /// The oldest delivery, or its first `most` tuples.
    pub(super) fn pop(&mut self, most: usize) -> Option<Delivery> {
        let front = self.0.front_mut()?;
        if front.range.len() <= most {
            return self.0.pop_front();
        }
        let Range { start, end } = front.ids();
        let cut = start + most as u64;
        let taken = front.part(start..cut);
        *front = front.part(cut..end);
        Some(taken)
    }

    /// Drops those of `ids` that are here, and reports them as withdrawn.
    pub(super) fn withdraw(&mut self, ids: &Range<u64>) {
        let start = self.0.partition_point(|delivery| delivery.ids().end <= ids.start);
        let end = self.0.partition_point(|delivery| delivery.first_id < ids.end).max(start);
        let mut kept = Vec::new();
        for delivery in self.0.drain(start..end) {
            let held = delivery.ids();
            let common = held.start.max(ids.start)..held.end.min(ids.end);
            let rest = [held.start..common.start, common.end..held.end];
            kept.extend(rest.into_iter().filter(|ids| !ids.is_empty()).map(|ids| delivery.part(ids)));
            delivery.part(common).judge(Verdict::Withdrawn);
        }
        for delivery in kept.into_iter().rev() {
            self.0.insert(start, delivery);
        }
    }
}
