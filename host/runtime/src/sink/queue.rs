//! Deliveries that a sink holds and has not started.

use std::collections::VecDeque;
use std::ops::Range;

use spouthost_core::Verdict;

use super::{Delivery, Report};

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

    /// Drops those of `ids` that are here, and gives their verdicts.
    pub(super) fn withdraw(&mut self, ids: &Range<u64>) -> Vec<Report> {
        let mut reports = Vec::new();
        for delivery in std::mem::take(&mut self.0) {
            let held = delivery.ids();
            let common = held.start.max(ids.start)..held.end.min(ids.end);
            if common.is_empty() {
                self.0.push_back(delivery);
                continue;
            }
            let kept = [held.start..common.start, common.end..held.end];
            self.0.extend(kept.into_iter().filter(|ids| !ids.is_empty()).map(|ids| delivery.part(ids)));
            reports.push(Report::Verdict(common, Verdict::Withdrawn));
        }
        reports
    }
}
