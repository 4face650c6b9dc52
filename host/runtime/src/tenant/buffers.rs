//! One pipeline's part of its tenant's memory: its records and tuples in flight, their copies, and what is fetched ahead.
//!
//! Memory is promised before it is used, so pipelines that start together cannot each count on the same bytes.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use spouthost_wire::Meter;

use super::budget::Claim;
use super::{Priority, Tenant};

/// A pipeline may always buffer this much, so that a stuck one cannot stop its tenant's others.
const LEAST_BUFFER: usize = 256 << 10;

/// A pipeline is busy once it has used this much, and stays so for a while.
const BUSY_BYTES: usize = LEAST_BUFFER / 8;
const BUSY_FOR: Duration = Duration::from_secs(1);

/// The direct transport's buffers get a quarter of what a pipeline is promised, and have no use for more than this.
const MOST_FOR_WIRE: usize = 16 << 20;

/// Its memory counts until this is dropped.
pub(crate) struct Buffers {
    wire: Arc<WireMeter>,
    claim: Claim,
    busy_until: Option<Instant>,
}

/// What the pipeline's fetcher and producers use.
struct WireMeter {
    tenant: Arc<Tenant>,
    held: AtomicUsize,
    allowance: AtomicUsize,
}

/// A pipeline's records and tuples in flight.
#[derive(Clone, Copy)]
pub(crate) struct InFlight {
    pub(crate) bytes: usize,
    /// The most that its file allows.
    pub(crate) max_bytes: usize,
    /// How many of its sinks make a copy of each tuple.
    pub(crate) copies: usize,
}

impl Buffers {
    pub(crate) fn new(tenant: Arc<Tenant>) -> Self {
        let wire = WireMeter { tenant, held: AtomicUsize::new(0), allowance: AtomicUsize::new(LEAST_BUFFER / 4) };
        Self { wire: Arc::new(wire), claim: Claim::default(), busy_until: None }
    }

    pub(crate) fn meter(&self) -> Arc<dyn Meter> {
        self.wire.clone()
    }

    /// Whether it must be updated by the clock, to take up what others have freed or to give back its own.
    pub(crate) fn is_in_use(&self) -> bool {
        self.claim.reserved > 0
    }

    /// Notes what the pipeline has in flight, and returns how many bytes of that it may have.
    pub(crate) fn update(&mut self, in_flight: InFlight, now: Instant) -> usize {
        // Tuples are about half of what is in flight.
        let with_copies = |bytes: usize| bytes.saturating_mul(2 + in_flight.copies) / 2;
        let held = self.wire.held.load(Relaxed);
        let used = in_flight.bytes + held;
        if used >= BUSY_BYTES {
            self.busy_until = Some(now + BUSY_FOR);
        }
        let is_busy = self.busy_until.is_some_and(|until| now < until);
        let wanted = if is_busy { with_copies(in_flight.max_bytes).saturating_add(MOST_FOR_WIRE) } else { 0 };
        let mut promised = 0;
        self.claim = self.wire.tenant.budget.renew_claim(self.claim, |available| {
            promised = available.min(wanted);
            Claim { used, reserved: promised.max(with_copies(in_flight.bytes) + held), is_busy }
        });
        let promised = promised.max(LEAST_BUFFER);
        let for_wire = (promised / 4).min(MOST_FOR_WIRE);
        self.wire.allowance.store(for_wire, Relaxed);
        ((promised - for_wire) / (2 + in_flight.copies) * 2).min(in_flight.max_bytes)
    }
}

impl Drop for Buffers {
    fn drop(&mut self) {
        self.wire.tenant.budget.renew_claim(self.claim, |_| Claim::default());
    }
}

impl Meter for WireMeter {
    fn spend(&self, cpu: Duration) -> Duration {
        self.tenant.budget.spend(cpu, Priority::Live, Instant::now())
    }

    fn hold(&self, bytes: usize) {
        self.held.fetch_add(bytes, Relaxed);
    }

    fn release(&self, bytes: usize) {
        self.held.fetch_sub(bytes, Relaxed);
    }

    fn allowance(&self) -> usize {
        self.allowance.load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tenant::Rules;

    const KIB: usize = 1 << 10;
    const MIB: usize = 1 << 20;

    fn tenant() -> Arc<Tenant> {
        Tenant::new("acme", &Rules { memory: Some(16 * MIB), ..Rules::default() }).unwrap()
    }

    fn in_flight(bytes: usize) -> InFlight {
        InFlight { bytes, max_bytes: 64 * MIB, copies: 0 }
    }

    #[test]
    fn busy_pipelines_share_what_plugins_leave_and_none_is_promised_anothers_bytes() {
        let (tenant, now) = (tenant(), Instant::now());
        let [mut one, mut other] = [(); 2].map(|()| Buffers::new(tenant.clone()));
        tenant.budget.reserve(8 * MIB, Priority::Live).unwrap();
        assert_eq!((one.update(in_flight(MIB), now), one.meter().allowance()), (4608 * KIB, 1536 * KIB));
        assert_eq!(other.update(in_flight(BUSY_BYTES), now), LEAST_BUFFER / 4 * 3);
        assert_eq!([&mut one, &mut other].map(|it| it.update(in_flight(MIB), now)), [2304 * KIB; 2]);
        assert_eq!(tenant.usage().buffered, 2 * MIB);

        one.update(in_flight(0), now + BUSY_FOR);
        assert!(!one.is_in_use());
        assert_eq!(other.update(in_flight(MIB), now + BUSY_FOR), 4608 * KIB);
        drop(other);
        assert_eq!(tenant.usage().buffered, 0);
    }

    #[test]
    fn each_copy_of_the_tuples_leaves_less_for_what_is_in_flight() {
        let mut buffers = Buffers::new(tenant());
        let most = [0, 1, 7].map(|copies| buffers.update(InFlight { copies, ..in_flight(MIB) }, Instant::now()));
        assert_eq!(most, [9 * MIB, 6 * MIB, 2 * MIB]);
    }
}
