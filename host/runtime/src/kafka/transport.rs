//! The choice between the direct path and librdkafka, for one client.

use std::sync::Arc;

use spouthost_wire::Meter;

use super::Waker;
use super::wire::DirectFetch;
use crate::config::{Properties, Transport};
use crate::invalid;

/// What all of a pipeline's clients are made with.
#[derive(Clone)]
pub(crate) struct ClientSetup {
    pub(crate) transport: Transport,
    /// Counts what the direct path uses against a tenant's budget.
    pub(crate) meter: Option<Arc<dyn Meter>>,
    /// The tenant's `memory`. No larger record is unpacked.
    pub(crate) memory: Option<usize>,
    /// It is called whenever a port has something new.
    pub(crate) waker: Waker,
}

/// What a client needs, and the direct path does not have.
#[derive(Debug, PartialEq)]
pub(super) struct Lack(pub(super) String);

/// Which of the two will fetch with these properties, as far as can be told before a broker has answered.
pub fn transport_at_start(transport: Transport, properties: &Properties) -> Transport {
    match transport {
        Transport::Auto if DirectFetch::would_give_statistics(properties, None).is_err() => Transport::Librdkafka,
        Transport::Auto => Transport::Direct,
        chosen => chosen,
    }
}

impl ClientSetup {
    /// Makes librdkafka's statistics rare, if the direct path will fetch and give its own. They are a fifth of what an
    /// idle pipeline costs, and are only kept for the case that librdkafka takes over later.
    pub(crate) fn slow_unused_statistics(&self, consumer: &mut Properties) -> anyhow::Result<()> {
        let has_statistics =
            self.transport != Transport::Librdkafka && consumer.get("statistics.interval.ms").is_some();
        if has_statistics && DirectFetch::would_give_statistics(consumer, self.memory) == Ok(true) {
            consumer.set("statistics.interval.ms", "60000")?;
        }
        Ok(())
    }

    /// The direct client that `make` gives, or `None` if librdkafka is to be used. `job` is "fetch" or "produce".
    pub(super) fn choose<T>(&self, job: &str, make: impl FnOnce() -> Result<T, Lack>) -> anyhow::Result<Option<T>> {
        if self.transport == Transport::Librdkafka {
            return Ok(None);
        }
        match make() {
            Ok(client) => Ok(Some(client)),
            Err(lack) => self.fall_back(job, &lack).map(|()| None),
        }
    }

    /// Logs that librdkafka takes over, or fails if it may not.
    pub(super) fn fall_back(&self, job: &str, Lack(why): &Lack) -> anyhow::Result<()> {
        if self.transport == Transport::Direct {
            return Err(invalid!("the direct transport cannot {job}, as {why}; set `transport` to \"auto\""));
        }
        tracing::info!("librdkafka will {job} in place of the direct transport, as {why}");
        Ok(())
    }
}
