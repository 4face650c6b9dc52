//! A sink of the library's user, whose panic must not take the pipeline's thread with it.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::anyhow;
use spouthost_core::SinkPolicy;

use super::{Delivery, Report, Reporter, Sink};
use crate::TopicPartition;

/// Fails the run at the sink's first panic, and calls it no more. What the sink has acked is still committed.
pub(crate) struct Guarded<S> {
    sink: S,
    policy: SinkPolicy,
    reporter: Reporter,
    has_panicked: bool,
}

impl<S: Sink> Guarded<S> {
    pub(crate) fn new(sink: S, reporter: Reporter) -> Self {
        let mut guarded = Self { sink, policy: SinkPolicy::Bulk, reporter, has_panicked: false };
        if let Some(policy) = guarded.call(|sink| sink.policy()) {
            guarded.policy = policy;
        }
        guarded
    }

    fn call<T>(&mut self, method: impl FnOnce(&mut S) -> T) -> Option<T> {
        if self.has_panicked {
            return None;
        }
        let result = catch_unwind(AssertUnwindSafe(|| method(&mut self.sink)));
        if result.is_err() {
            self.has_panicked = true;
            // The panic's message may quote a record, so it stays out of the error. The panic hook has shown it.
            self.reporter.report(Report::Broken(anyhow!("the sink panicked")));
        }
        result.ok()
    }
}

impl<S: Sink> Sink for Guarded<S> {
    fn send(&mut self, delivery: Delivery) {
        if matches!(self.policy, SinkPolicy::Single { times_out: true, .. }) {
            self.reporter.report(Report::Taken(delivery.first_id));
        }
        self.call(|sink| sink.send(delivery));
    }

    fn policy(&self) -> SinkPolicy {
        self.policy
    }

    fn flush(&mut self) {
        self.call(S::flush);
    }

    fn room(&mut self) -> usize {
        self.call(S::room).unwrap_or(0)
    }

    fn cancel(&mut self, ids: Range<u64>) {
        self.call(|sink| sink.cancel(ids));
    }

    fn set_wanted(&mut self, partition: &TopicPartition, wanted: bool) {
        self.call(|sink| sink.set_wanted(partition, wanted));
    }
}
