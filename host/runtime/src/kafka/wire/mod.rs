//! The Fetch and Produce ports on the crate `spouthost-wire`, which moves whole batches: the direct transport.

mod fetch;
mod login;
mod produce;
mod properties;
mod tls;

use anyhow::ensure;
use spouthost_wire::Client;

pub(super) use self::fetch::DirectFetch;
pub(super) use self::produce::DirectProducer;
use self::properties::Reader;
use super::transport::Lack;
use super::{ClientSetup, Statistics};
use crate::inspection::{self, Broker, Load};
use crate::model::wire_runtime;

/// A client, once every property that `properties` has not been asked for is known to be no business of the direct path.
fn client(mut properties: Reader<'_>, setup: &ClientSetup) -> Result<Client, Lack> {
    let settings = properties.connection_settings()?;
    properties.refuse_unread()?;
    let runtime = wire_runtime().map_err(|error| Lack(format!("it {error:#}")))?.clone();
    Ok(Client::new(settings, runtime, setup.meter.clone(), setup.waker.clone()))
}

fn ensure_no_panic(client: &Client) -> anyhow::Result<()> {
    ensure!(!client.has_panicked(), "the direct transport has met a bug; `transport = \"librdkafka\"` goes round it");
    Ok(())
}

fn statistics(client: &Client, queued: Load) -> Statistics {
    let brokers = client.loads().into_iter().map(|(address, load)| {
        let round_trip_seconds = load.round_trip.map(|time| time.as_secs_f64());
        (address, Broker { round_trip_seconds, requests: load.requests as u64 })
    });
    Statistics::Direct(inspection::Client { name: String::new(), queued, brokers: brokers.collect() })
}
