//! Tuples as Kafka records.

mod router;
mod writer;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use spouthost_core::{SinkPolicy, Tuples as _};

use self::router::{Router, Way};
use self::writer::{Held, Writer};
use super::delivery::WeakRouted;
use super::outage::Outage;
use super::queue::Queue;
use super::{Delivery, Report, Reporter, Routed, Sink};
use crate::config;
use crate::produce;
use crate::tenant::Tenant;

pub(crate) struct KafkaSink {
    /// Its number among the sinks.
    sink: usize,
    producer: produce::Shared,
    writer: Writer,
    /// What has come since the last flush.
    fresh: Queue,
    held: Held,
    /// Tuples that are yet to be committed, and that would have to wait. Each stands for all with its address.
    expected: Vec<(WeakRouted, usize)>,
    is_stalled: bool,
    outage: Outage,
}

impl KafkaSink {
    pub(crate) fn new(
        config: &config::KafkaSink,
        sink: usize,
        name: &str,
        tenant: Option<Arc<Tenant>>,
        producer: produce::Shared,
        reporter: Reporter,
    ) -> Self {
        Self {
            sink,
            producer,
            writer: Writer::new(Router::new(config, tenant), reporter),
            fresh: Queue::default(),
            held: Held::new(),
            expected: Vec::new(),
            is_stalled: false,
            outage: Outage::new(name),
        }
    }
}

impl Sink for KafkaSink {
    fn policy(&self) -> SinkPolicy {
        SinkPolicy::Bulk
    }

    /// This also looks again at all that waits.
    fn room(&mut self) -> usize {
        let (producer, writer) = (&mut *self.producer.lock(), &mut self.writer);
        let mut obstacle = None;
        let mut waits = |way| match way {
            Way::Wait(reason) => {
                obstacle = obstacle.take().or(reason);
                true
            }
            Way::Go(_) | Way::Fail(_) => false,
        };
        let is_closed = writer.router.fixed_way(producer).is_some_and(&mut waits);
        self.expected.retain(|(tuples, index)| {
            tuples.upgrade().is_some_and(|tuples| waits(writer.router.way(producer, &tuples.get(self.sink, *index))))
        });
        let freed = self.held.extract_if(.., |_, queue| {
            !queue.front().is_some_and(|front| waits(writer.router.way(producer, &front.tuple(front.first_id))))
        });
        for (_, mut queue) in Vec::from_iter(freed) {
            while let Some(delivery) = queue.pop(usize::MAX) {
                writer.write(producer, &delivery, &mut self.held);
            }
        }
        let stall = producer.stall(self.sink);
        self.is_stalled = stall.is_some();
        self.outage.update(stall.or(obstacle));
        // Tuples come back from a retiring producer in any order, and the core sorts those that it holds.
        if is_closed || producer.is_retiring() { 0 } else { usize::MAX }
    }

    fn obstacle(&self) -> Option<Arc<str>> {
        self.outage.reason()
    }

    fn expect(&mut self, tuples: &Routed) {
        let (producer, router) = (&mut *self.producer.lock(), &mut self.writer.router);
        let (mut last, mut waiting) = (None, HashSet::new());
        for index in 0..tuples.sources(self.sink).len() {
            let tuple = tuples.get(self.sink, index);
            let address = router.address(&tuple);
            if last.replace(address) != Some(address)
                && matches!(router.way(producer, &tuple), Way::Wait(_))
                && waiting.insert(address)
            {
                self.expected.push((WeakRouted::new(tuples), index));
            }
        }
    }

    fn is_ready(&self) -> bool {
        // One route's stall must not stop the others.
        self.expected.is_empty() && (!self.is_stalled || self.writer.router.uses_route())
    }

    fn send(&mut self, delivery: Delivery) {
        self.fresh.push(delivery);
    }

    fn cancel(&mut self, ids: Range<u64>) {
        let mut elsewhere = ids.end - ids.start;
        for report in self.held.values_mut().chain([&mut self.fresh]).flat_map(|queue| queue.withdraw(&ids)) {
            if let Report::Verdict(withdrawn, _) = &report {
                elsewhere -= withdrawn.end - withdrawn.start;
            }
            self.writer.reporter.report(report);
        }
        if elsewhere > 0 {
            self.producer.lock().cancel(self.sink);
        }
    }

    fn flush(&mut self) {
        while let Some(delivery) = self.fresh.pop(usize::MAX) {
            self.writer.write(&mut *self.producer.lock(), &delivery, &mut self.held);
        }
    }
}
