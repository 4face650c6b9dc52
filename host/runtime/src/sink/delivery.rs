//! Tuples on their way to a sink, and the verdicts that it can give on them.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use spouthost_core::{Tuples as _, Verdict};

use super::{Report, Reporter, Routed};
use crate::batch::Tuple;
use crate::model::printable;

/// One sending of some tuples of one partition to a sink. It is owed a verdict, which any thread may give.
///
/// It keeps the tuples' whole batch in memory. A reason goes into the log and the dead letter, so it must not quote
/// the record.
#[derive(Clone)]
pub struct Delivery {
    pub(crate) routed: Routed,
    pub(crate) sink: usize,
    /// Which of the tuples that go to this sink.
    pub(crate) range: Range<usize>,
    /// The first tuple's id. The others follow it.
    pub(crate) first_id: u64,
    /// The sink has nothing else in flight, and will get nothing until this has a verdict.
    pub(crate) alone: bool,
    pub(crate) reporter: Reporter,
}

impl Delivery {
    /// The tuples, in order. A sink gets one at a time, unless its policy is [`Bulk`](super::SinkPolicy::Bulk).
    pub fn tuples(&self) -> impl ExactSizeIterator<Item = Tuple<'_>> {
        self.range.clone().map(|index| self.routed.get(self.sink, index))
    }

    /// A delivery for each tuple, so that each can have a verdict of its own.
    pub fn split(&self) -> impl Iterator<Item = Self> {
        self.ids().map(|id| self.part(id..id + 1))
    }

    /// The tuples have arrived.
    pub fn ack(&self) {
        self.judge(Verdict::Ack);
    }

    /// The tuples have failed, which costs each of their records one of `retry.attempts`.
    pub fn fail(&self, reason: &str) {
        self.judge(Verdict::Fail(printable(reason).into()));
    }

    /// No attempt can succeed, so the tuples' records are given up at once.
    pub fn reject(&self, reason: &str) {
        self.judge(Verdict::Reject(printable(reason).into()));
    }

    /// The receiver is down or busy. It is waited for, at least for `retry_after`, and no record loses an attempt.
    ///
    /// At-most-once does not send the tuples again, as they may have arrived.
    pub fn unavailable(&self, reason: &str, retry_after: Option<Duration>) {
        self.judge(Verdict::Unavailable { reason: printable(reason).into(), may_have_arrived: true, retry_after });
    }

    pub(crate) fn judge(&self, verdict: Verdict) {
        self.reporter.report(Report::Verdict(self.ids(), verdict));
    }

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

    /// The core's number for the destination of the tuple with this id.
    pub(crate) fn destination(&self, id: u64) -> u64 {
        self.routed.destination(self.sink, self.index(id))
    }

    pub(crate) fn tuples_with_ids(&self) -> impl Iterator<Item = (u64, Tuple<'_>)> {
        self.ids().zip(self.tuples())
    }

    /// The index, among the sink's tuples, of the one with this id.
    #[inline]
    pub(super) fn index(&self, id: u64) -> usize {
        self.range.start + (id - self.first_id) as usize
    }
}

/// Leaves the payloads out.
impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} tuples of {}", self.range.len(), self.routed.all().records().partition())
    }
}
