//! Deliveries that a sink holds and has not started.

use std::collections::VecDeque;
use std::ops::Range;

use spouthost_core::Verdict;

use super::{Delivery, Report};

/// Oldest first, so in the order of their ids.
#[derive(Default)]
pub(super) struct Queue(VecDeque<Delivery>);

impl Queue {
    pub(super) fn push(&mut self, delivery: Delivery) {
        self.0.push_back(delivery);
    }

    /// Adds the tuple that follows the newest delivery's last, in the sending that this is a part of.
    pub(super) fn extend_newest(&mut self) {
        if let Some(newest) = self.0.back_mut() {
            newest.range.end += 1;
        }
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

    /// Drops those of `ids` that are here, and gives their verdicts.
    pub(super) fn withdraw(&mut self, ids: &Range<u64>) -> Vec<Report> {
        let start = self.0.partition_point(|delivery| delivery.ids().end <= ids.start);
        let end = self.0.partition_point(|delivery| delivery.first_id < ids.end).max(start);
        let (mut reports, mut kept) = (Vec::new(), Vec::new());
        for delivery in self.0.drain(start..end) {
            let held = delivery.ids();
            let common = held.start.max(ids.start)..held.end.min(ids.end);
            let rest = [held.start..common.start, common.end..held.end];
            kept.extend(rest.into_iter().filter(|ids| !ids.is_empty()).map(|ids| delivery.part(ids)));
            reports.push(Report::Verdict(common, Verdict::Withdrawn));
        }
        kept.into_iter().rev().for_each(|delivery| self.0.insert(start, delivery));
        reports
    }
}
