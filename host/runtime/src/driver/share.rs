//! A pipeline's share of its tenant's CPU time, memory and file descriptors.

use std::time::{Duration, Instant};

use super::Core;
use crate::config::{Lookup, Pipeline, PluginSpec, SinkKind};
use crate::tenant::{Buffers, Descriptors, InFlight, ThreadCpu};

/// A tenant's other pipelines free memory with no event, so a busy pipeline looks at the budget this often.
const BUDGET_INTERVAL: Duration = Duration::from_millis(100);

/// For each broker, librdkafka has a socket and the two ends of a pipe, and the direct path at most two sockets.
const DESCRIPTORS_A_BROKER: usize = 3;

pub(super) struct Share {
    pub(super) buffers: Buffers,
    pub(super) cpu: ThreadCpu,
    /// How many sinks copy each tuple.
    pub(super) copies: usize,
    /// Nothing is fetched before the driver's own CPU time is paid for, as the driver must not sleep.
    pub(super) paid_at: Instant,
    pub(super) _descriptors: Descriptors,
}

impl Share {
    /// Holds the core to the memory that the pipeline can have now.
    pub(super) fn limit(&mut self, core: &mut Core, max_bytes: usize, now: Instant) {
        let in_flight = InFlight { bytes: core.in_flight().bytes, max_bytes, copies: self.copies };
        core.set_max_bytes(self.buffers.update(in_flight, now));
    }

    /// Counts the driver's CPU time. If it has taken in records, it takes no more until the time is paid for.
    pub(super) fn pay(&mut self, has_fetched: bool) {
        let wait = self.cpu.pay();
        if has_fetched {
            self.paid_at = Instant::now() + wait;
        }
    }

    pub(super) fn deadline(&self, now: Instant) -> Option<Instant> {
        let look_again = self.buffers.is_in_use().then(|| now + BUDGET_INTERVAL);
        look_again.into_iter().chain(Some(self.paid_at).filter(|&at| now < at)).min()
    }
}

/// About the most descriptors that a pipeline's Kafka clients hold, on a cluster of this many brokers.
pub(super) fn kafka_descriptors(pipeline: &Pipeline, brokers: usize) -> usize {
    let writes =
        pipeline.dead_letter.is_some() || pipeline.sinks.iter().any(|it| matches!(it.kind, SinkKind::Kafka(_)));
    // The consumer talks to its coordinator as if to a broker of its own. A producer has a client for its lookups.
    // State has a producer of its own too, and a consumer while it is restored. A table has a consumer and a reader.
    let is_table = |stage: &&PluginSpec| matches!(Lookup::of_stage(stage), Some(Lookup::Topic { .. }));
    let tables = pipeline.transforms.iter().filter(is_table).count();
    let clients = 2 + 2 * usize::from(writes) + 3 * usize::from(pipeline.changelog().is_some()) + 2 * tables;
    client_descriptors(clients, brokers)
}

/// The same for so many clients.
pub(crate) fn client_descriptors(clients: usize, brokers: usize) -> usize {
    DESCRIPTORS_A_BROKER * clients * (brokers + 1)
}
