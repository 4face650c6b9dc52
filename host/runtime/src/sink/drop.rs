//! A sink for streams that nobody wants.

use spouthost_core::SinkPolicy;

use super::{Delivery, Sink};

pub(super) struct DropSink;

impl Sink for DropSink {
    fn send(&mut self, delivery: Delivery) {
        delivery.ack();
    }

    fn policy(&self) -> SinkPolicy {
        SinkPolicy::Bulk
    }
}
