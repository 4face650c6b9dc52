//! From Kafka properties to the direct path's settings.
//!
//! Each property that is read is ticked off. Any other is a lack, so none can be ignored by oversight.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use spouthost_core::{Backoff, Bound};
use spouthost_wire::batch::{Codec, Compression, ReadOptions};
use spouthost_wire::fetch::FetchSettings;
use spouthost_wire::produce::{Partitioner, ProduceSettings};
use spouthost_wire::{Address, Settings};

use super::{login, tls};
use crate::config::{Properties, Scope};
use crate::kafka::transport::Lack;

const DEFAULT_PORT: u16 = 9092;

/// However small a tenant's `memory` is, a record of this size is unpacked.
const LEAST_RECORD_LIMIT: usize = 16 << 20;

/// These are about the group, or about librdkafka's own log. librdkafka keeps both, and acts on them.
const FOR_LIBRDKAFKA: [&str; 12] = [
    "coordinator.query.interval.ms",
    "group.id",
    "group.instance.id",
    "group.protocol",
    "group.protocol.type",
    "group.remote.assignor",
    "heartbeat.interval.ms",
    "log.connection.close",
    "log_level",
    "max.poll.interval.ms",
    "partition.assignment.strategy",
    "session.timeout.ms",
];

/// The direct path always does what these values say, and cannot do otherwise.
const FIXED: [(&str, &str); 6] = [
    ("broker.address.family", "any"),
    ("client.dns.lookup", "use_all_dns_ips"),
    ("enable.metrics.push", "false"),
    ("enable.sasl.oauthbearer.unsecure.jwt", "false"),
    ("metadata.recovery.strategy", "rebootstrap"),
    ("topic.metadata.refresh.sparse", "true"),
];

/// The properties for one kind of client, and which of them have not been read.
pub(super) struct Reader<'a> {
    pub(super) all: &'a Properties,
    scope: Scope,
    unread: BTreeMap<&'a str, &'a str>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(all: &'a Properties, scope: Scope) -> Self {
        Self { all, scope, unread: all.for_client(scope).collect() }
    }

    pub(super) fn text(&mut self, name: &str) -> Option<&'a str> {
        self.unread.remove(name);
        self.all.get(name)
    }

    /// Ticks off the properties of a feature that is turned off, which librdkafka has no use for either.
    pub(super) fn skip_prefix(&mut self, prefix: &str) {
        self.unread.retain(|name, _| !name.starts_with(prefix));
    }

    /// Fails if the property is set to something else than `T`.
    pub(super) fn parsed<T: FromStr>(&mut self, name: &str) -> Result<Option<T>, Lack> {
        self.text(name).map(|text| text.parse().map_err(|_| lacks_value(name))).transpose()
    }

    pub(super) fn flag(&mut self, name: &str) -> Option<bool> {
        self.text(name).map(|text| ["true", "t", "1"].iter().any(|word| text.eq_ignore_ascii_case(word)))
    }

    fn millis(&mut self, name: &str) -> Result<Option<Duration>, Lack> {
        let duration = |millis: f64| Duration::try_from_secs_f64(millis / 1000.0).map_err(|_| lacks_value(name));
        self.parsed(name)?.map(duration).transpose()
    }

    pub(super) fn wants_statistics(&mut self) -> Result<bool, Lack> {
        Ok(self.millis("statistics.interval.ms")?.is_some_and(|interval| !interval.is_zero()))
    }

    pub(super) fn refuse_unread(&self) -> Result<(), Lack> {
        let is_fixed = |name, value: &str| FIXED.iter().any(|it| it.0 == name && value.eq_ignore_ascii_case(it.1));
        match self.unread.iter().find(|&(&name, value)| !FOR_LIBRDKAFKA.contains(&name) && !is_fixed(name, value)) {
            Some((name, _)) => Err(Lack(format!("only librdkafka has the property `{name}`"))),
            None => Ok(()),
        }
    }

    pub(super) fn connection_settings(&mut self) -> Result<Settings, Lack> {
        let servers = self.text("bootstrap.servers").into_iter().flat_map(|servers| servers.split(','));
        let servers =
            servers.map(address).collect::<Option<Vec<_>>>().ok_or_else(|| lacks_value("bootstrap.servers"))?;
        let usual = Settings::new(if self.all.is_offline() { Vec::new() } else { servers });
        let protocol = self.text("security.protocol").unwrap_or_default();
        let ages = [self.millis("metadata.max.age.ms")?, self.millis("topic.metadata.refresh.interval.ms")?];
        let max_answer_bytes = self.parsed("receive.message.max.bytes")?.unwrap_or(usual.max_answer_bytes);
        // A consumer has one request in flight, and sends no records.
        if self.scope == Scope::Consumer {
            self.text("max.in.flight.requests.per.connection");
            self.text("message.max.bytes");
        }
        Ok(Settings {
            client_id: self.text("client.id").map_or(usual.client_id, Into::into),
            tls: tls::read(self, protocol.ends_with("ssl"))?,
            login: login::read(self, protocol.starts_with("sasl"))?,
            connect_timeout: self.millis("socket.connection.setup.timeout.ms")?.unwrap_or(usual.connect_timeout),
            answer_timeout: self.millis("socket.timeout.ms")?.unwrap_or(usual.answer_timeout),
            max_idle: self.millis("connections.max.idle.ms")?.filter(|time| !time.is_zero()),
            reconnect: self.backoff("reconnect", usual.reconnect)?,
            retry: self.backoff("retry", usual.retry)?,
            metadata_age: ages.into_iter().flatten().filter(|age| !age.is_zero()).min().unwrap_or(usual.metadata_age),
            send_buffer: self.parsed("socket.send.buffer.bytes")?.filter(|&bytes| bytes > 0),
            receive_buffer: self.parsed("socket.receive.buffer.bytes")?.filter(|&bytes| bytes > 0),
            keepalive: self.flag("socket.keepalive.enable").unwrap_or(usual.keepalive),
            nodelay: self.flag("socket.nagle.disable").unwrap_or(usual.nodelay),
            max_answer_bytes,
            servers: usual.servers,
        })
    }

    /// As in Java, the longest wait wins only if it is set. A wait of nothing would spin.
    fn backoff(&mut self, of: &str, usual: Backoff) -> Result<Backoff, Lack> {
        let first = self.millis(&format!("{of}.backoff.ms"))?.unwrap_or(usual.first);
        let max = self.millis(&format!("{of}.backoff.max.ms"))?.unwrap_or(usual.max.max(first));
        let least = Duration::from_millis(1);
        Ok(Backoff { first: first.max(least), max: max.max(least) })
    }

    /// `memory` is that of the pipeline's tenant.
    pub(super) fn fetch_settings(&mut self, memory: Option<usize>) -> Result<FetchSettings, Lack> {
        let usual = FetchSettings::default();
        let max_record_bytes = self.parsed("receive.message.max.bytes")?.unwrap_or(usual.read.max_record_bytes);
        let max_queued_bytes = self.parsed("queued.max.messages.kbytes")?.map(|kbytes: usize| kbytes << 10);
        // The queue wakes its fetcher as soon as it has room, so there is no back-off to bound.
        self.text("fetch.queue.backoff.ms");
        Ok(FetchSettings {
            reads_committed: self.text("isolation.level") != Some("read_uncommitted"),
            read: ReadOptions {
                checks_crcs: self.flag("check.crcs").unwrap_or(usual.read.checks_crcs),
                max_record_bytes: memory.map_or(usize::MAX, |it| it.max(LEAST_RECORD_LIMIT)).min(max_record_bytes),
            },
            max_wait: self.millis("fetch.wait.max.ms")?.unwrap_or(usual.max_wait),
            min_bytes: self.parsed("fetch.min.bytes")?.unwrap_or(usual.min_bytes),
            // An answer may have a batch more than was asked for.
            max_bytes: self.parsed("fetch.max.bytes")?.unwrap_or(usual.max_bytes).min(max_record_bytes / 2),
            max_partition_bytes: self.parsed("max.partition.fetch.bytes")?.unwrap_or(usual.max_partition_bytes),
            max_queued: Bound {
                records: self.parsed("queued.min.messages")?.unwrap_or(usual.max_queued.records),
                bytes: max_queued_bytes.unwrap_or(usual.max_queued.bytes),
            },
            error_backoff: self.millis("fetch.error.backoff.ms")?.unwrap_or(usual.error_backoff),
        })
    }

    pub(super) fn produce_settings(&mut self) -> Result<ProduceSettings, Lack> {
        let usual = ProduceSettings::default();
        let max_request_bytes = self.parsed("message.max.bytes")?.unwrap_or(usual.max_request_bytes);
        let max_in_flight = self.parsed("max.in.flight.requests.per.connection")?.unwrap_or(usual.max_in_flight);
        Ok(ProduceSettings {
            linger: self.millis("linger.ms")?.unwrap_or(usual.linger),
            batch_bytes: self.parsed("batch.size")?.unwrap_or(usual.batch_bytes),
            batch_records: self.parsed("batch.num.messages")?.unwrap_or(usual.batch_records),
            max_in_flight: max_in_flight.min(usual.max_in_flight),
            compression: self.compression()?,
            partitioner: self.partitioner()?,
            stickiness: self.millis("sticky.partitioning.linger.ms")?.unwrap_or(usual.stickiness),
            replica_timeout: self.millis("request.timeout.ms")?.unwrap_or(usual.replica_timeout),
            max_request_bytes,
            ..usual
        })
    }

    fn compression(&mut self) -> Result<Option<Compression>, Lack> {
        let general: Option<i32> = self.parsed("compression.level")?;
        let (name, codec) = match self.text("compression.type") {
            None | Some("none") => return Ok(None),
            Some(name @ "gzip") => (name, Codec::Gzip),
            Some(name @ "snappy") => (name, Codec::Snappy),
            Some(name @ "lz4") => (name, Codec::Lz4),
            Some(name @ "zstd") => (name, Codec::Zstd),
            Some(_) => return Err(lacks_value("compression.type")),
        };
        let level = self.parsed(&format!("compression.{name}.level"))?.or(general);
        let level = level.and_then(|level| u32::try_from(level).ok());
        // Snappy has no levels, and LZ4's first three are all its fast one.
        if codec == Codec::Lz4 && level > Some(2) {
            return Err(Lack("only librdkafka has the higher values of LZ4's `compression.level`".into()));
        }
        Ok(Some(Compression { codec, level }))
    }

    fn partitioner(&mut self) -> Result<Partitioner, Lack> {
        Ok(match self.text("partitioner") {
            _ if self.flag("partitioner.ignore.keys") == Some(true) => Partitioner::Random,
            Some("random") => Partitioner::Random,
            Some("consistent") => Partitioner::Consistent,
            Some("consistent_random") => Partitioner::ConsistentRandom,
            Some("murmur2") => Partitioner::Murmur2,
            Some("murmur2_random") | None => Partitioner::Murmur2Random,
            Some("fnv1a") => Partitioner::Fnv1a,
            Some("fnv1a_random") => Partitioner::Fnv1aRandom,
            Some(_) => return Err(lacks_value("partitioner")),
        })
    }
}

/// The value is left out, as it may be a secret.
pub(super) fn lacks_value(name: &str) -> Lack {
    Lack(format!("only librdkafka takes this value of `{name}`"))
}

/// Reads `host`, `host:port` or `[address]:port`.
fn address(server: &str) -> Option<Address> {
    let (host, port) = match server.trim().rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
        Some((host, port)) => (host, port.parse().ok()?),
        None => (server.trim(), DEFAULT_PORT),
    };
    (!host.contains('/')).then(|| Address { host: host.trim_matches(['[', ']']).into(), port })
}

#[cfg(test)]
mod tests;
