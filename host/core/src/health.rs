//! Telling a sink's outage, which costs nobody an attempt, from a record's own failure.

use std::time::{Duration, Instant};

use crate::{Backoff, PartitionId};

/// A sink that fails this many different records, with no ack between, is taken to be down.
pub(crate) const FAILURES_THAT_MEAN_DOWN: usize = 20;

/// A record that failed since the sink's last ack.
pub(crate) struct Casualty {
    pub(crate) partition: PartitionId,
    pub(crate) offset: i64,
    /// The attempts that this has cost it.
    pub(crate) charged: u32,
}

#[derive(Default)]
pub(crate) struct Health {
    /// While the sink is down, how many probes it was sent.
    probes: Option<u32>,
    /// An ack of something sent earlier ends an outage, but not the wait that the sink asked for.
    quiet_until: Option<Instant>,
    next_probe: Option<Instant>,
    acks: u64,
    casualties: Vec<Casualty>,
}

impl Health {
    pub(crate) fn is_down(&self) -> bool {
        self.probes.is_some()
    }

    pub(crate) fn acks(&self) -> u64 {
        self.acks
    }

    /// The time before which nothing may be sent.
    pub(crate) fn not_before(&self) -> Option<Instant> {
        self.quiet_until.max(self.next_probe)
    }

    /// Returns whether this ends an outage.
    pub(crate) fn ack(&mut self) -> bool {
        self.acks += 1;
        self.casualties.clear();
        self.next_probe = None;
        self.probes.take().is_some()
    }

    /// Notes a failure. If that shows the sink to be down, returns the records that paid for it.
    pub(crate) fn fail(&mut self, partition: PartitionId, offset: i64) -> Option<Vec<Casualty>> {
        if self.casualty(partition, offset).is_none() {
            self.casualties.push(Casualty { partition, offset, charged: 0 });
        }
        (self.casualties.len() >= FAILURES_THAT_MEAN_DOWN).then(|| std::mem::take(&mut self.casualties))
    }

    pub(crate) fn charge(&mut self, partition: PartitionId, offset: i64) {
        if let Some(casualty) = self.casualty(partition, offset) {
            casualty.charged = casualty.charged.saturating_add(1);
        }
    }

    /// Starts or prolongs an outage.
    pub(crate) fn go_down(&mut self, now: Instant, wait: Duration) {
        self.probes.get_or_insert(0);
        self.quiet_until = self.quiet_until.max(Some(now + wait));
    }

    /// If the sink is down, notes a probe and returns how many came before it.
    pub(crate) fn probe(&mut self, now: Instant, backoff: Backoff) -> Option<u32> {
        let earlier = self.probes?;
        self.probes = Some(earlier.saturating_add(1));
        self.next_probe = Some(now + backoff.after(earlier.saturating_add(2)));
        Some(earlier)
    }

    pub(crate) fn probes(&self) -> Option<u32> {
        self.probes
    }

    fn casualty(&mut self, partition: PartitionId, offset: i64) -> Option<&mut Casualty> {
        self.casualties.iter_mut().find(|casualty| (casualty.partition, casualty.offset) == (partition, offset))
    }
}
