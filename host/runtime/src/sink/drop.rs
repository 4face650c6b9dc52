//! A sink for streams that nobody wants.

use spouthost_core::{SinkPolicy, Verdict};

use super::{Delivery, Report, Reporter, Sink};

pub(super) struct DropSink(pub(super) Reporter);

impl Sink for DropSink {
    fn policy(&self) -> SinkPolicy {
        SinkPolicy::Bulk
    }

    fn send(&mut self, delivery: Delivery) {
        self.0.report(Report::Verdict(delivery.ids(), Verdict::Ack));
    }
}
