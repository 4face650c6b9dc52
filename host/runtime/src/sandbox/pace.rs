//! How many records go into each packed call.
//!
//! A call has only one record's limits, so it is sized to use a small part of them. One that faults all the same is
//! halved until the record at fault is alone.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use super::Limits;
use crate::TopicPartition;
use crate::batch::{Answer, Records};
use crate::transform::{BATCH_BYTES, BATCH_TIME};

/// Larger calls are no faster, as they fall out of the processor's cache.
const MAX_INPUT_BYTES: usize = 256 << 10;

/// A call has at most this many times the records that the last call got through, so few are copied in vain.
const GROWTH: usize = 4;

/// How long a call should wait for its lookups.
const MAX_WAIT: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(super) struct Pace {
    limits: Limits,
    window: usize,
    /// The records of the last call that faulted.
    suspects: Option<(TopicPartition, RangeInclusive<i64>)>,
}

/// How much output a call should stop at.
pub(super) fn output_budget(limits: &Limits) -> usize {
    BATCH_BYTES.min(limits.output / 4)
}

impl Pace {
    pub(super) fn new(limits: Limits) -> Self {
        Self { limits, window: 1, suspects: None }
    }

    /// The prefix of `range` to send next: at least one record.
    pub(super) fn next(&self, records: &Records, range: Range<usize>) -> Range<usize> {
        let offsets = &records.offsets()[range.clone()];
        let mut count = range.len().min(self.window);
        if let Some(suspects) = self.suspects_from(records, range.start) {
            count = count.min(offsets.partition_point(|offset| suspects.contains(offset)) / 2);
        }
        let max_bytes = MAX_INPUT_BYTES.min(self.limits.memory / 16).min(output_budget(&self.limits));
        range.start..range.start + count.min(records.fitting(range.start, max_bytes)).max(1)
    }

    /// Learns from a call that was sent `sent` records and used `time`.
    pub(super) fn succeeded(&mut self, sent: usize, answer: &Answer, time: Duration) {
        let seen = answer.seen();
        let affordable = |budget: u128, used: u128| usize::try_from(seen as u128 * budget / used.max(1));
        let by_time = affordable((BATCH_TIME / 2).min(self.limits.time / 4).as_nanos(), time.as_nanos());
        let by_output = affordable(output_budget(&self.limits) as u128, answer.tuples.bytes() as u128);
        let grown = if seen < sent { seen * GROWTH } else { self.window.max(seen * GROWTH) };
        self.window = by_time.into_iter().chain(by_output).fold(grown, usize::min).max(1);
    }

    /// Learns that a call has `waited` for the lookups of `seen` records, of which `concurrency` can run at once.
    pub(super) fn waited(&mut self, seen: usize, waited: Duration, concurrency: usize) {
        let affordable = MAX_WAIT.div_duration_f64(waited) * seen as f64;
        self.window = self.window.min((affordable as usize).max(concurrency));
    }

    /// Learns that the call with `sent` faulted. Returns whether that is a new fault, and not a step in the halving.
    pub(super) fn faulted(&mut self, records: &Records, sent: Range<usize>) -> bool {
        let is_new = self.suspects_from(records, sent.start).is_none();
        self.window = sent.len().div_ceil(2);
        let offsets = records.offsets();
        self.suspects = Some((records.partition().clone(), offsets[sent.start]..=offsets[sent.end - 1]));
        is_new
    }

    fn suspects_from(&self, records: &Records, index: usize) -> Option<&RangeInclusive<i64>> {
        let (partition, offsets) = self.suspects.as_ref()?;
        (partition == records.partition() && offsets.contains(&records.offsets()[index])).then_some(offsets)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::batch::{Builder, Stream};
    use crate::transform::TransformError;

    fn records(count: i64, size: usize) -> Arc<Records> {
        let mut records = Records::with_capacity(TopicPartition::new("orders", 0), 0, 0);
        (0..count).for_each(|offset| records.push(offset * 3, None, None, Some(&vec![0; size]), []));
        Arc::new(records)
    }

    fn answer(records: &Arc<Records>, done: usize, error: Option<TransformError>) -> Answer {
        Answer { done, ..Builder::new(records, 0, Stream::defaults()).finish(error) }
    }

    fn warm() -> Pace {
        Pace { window: 1000, ..Pace::new(Limits::default()) }
    }

    #[test]
    fn calls_grow_until_they_take_half_the_batch_time() {
        let (records, mut pace) = (records(1000, 0), Pace::new(Limits::default()));
        let sizes = [(); 6].map(|()| {
            let sent = pace.next(&records, 0..1000).len();
            pace.succeeded(sent, &answer(&records, sent, None), Duration::from_micros(50) * sent as u32);
            sent
        });
        assert_eq!(sizes, [1, 4, 16, 64, 100, 100]);
    }

    #[test]
    fn a_short_prefix_shrinks_the_next_call() {
        let (records, mut pace) = (records(1000, 0), warm());
        pace.succeeded(1000, &answer(&records, 0, Some(TransformError::Invalid(String::new()))), Duration::ZERO);
        assert_eq!(pace.next(&records, 1..1000), 1..1 + GROWTH);
    }

    #[test]
    fn large_records_go_a_few_at_a_time() {
        assert_eq!(warm().next(&records(9, 100 << 10), 1..9), 1..3);
        assert_eq!(warm().next(&records(2, 1 << 20), 0..2), 0..1);
    }

    #[test]
    fn halving_finds_any_record_in_few_calls() {
        let records = records(512, 0);
        for culprit in 0..512 {
            let (mut pace, mut start, mut calls) = (warm(), 0, 0);
            loop {
                let sent = pace.next(&records, start..512);
                calls += 1;
                if sent == (culprit..culprit + 1) {
                    break;
                } else if sent.contains(&culprit) {
                    assert_eq!(pace.faulted(&records, sent), calls == 1);
                } else {
                    pace.succeeded(sent.len(), &answer(&records, sent.len(), None), Duration::ZERO);
                    start = sent.end;
                }
            }
            assert!(calls <= 11, "{calls} calls to find {culprit}");
        }
    }
}
