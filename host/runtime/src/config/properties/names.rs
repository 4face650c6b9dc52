//! The properties that exist, and which client each is for.

/// Who reads a property.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Both,
    Consumer,
    Producer,
    /// Spout acts on it, and librdkafka never sees it.
    Spout,
}

const BOTH: &str = "
    bootstrap.servers client.id client.rack client.dns.lookup client.software.name client.software.version debug
    log_level log.connection.close statistics.interval.ms enable.metrics.push allow.auto.create.topics
    message.max.bytes message.copy.max.bytes receive.message.max.bytes max.in.flight.requests.per.connection
    metadata.recovery.strategy metadata.recovery.rebootstrap.trigger.ms metadata.max.age.ms topic.blacklist
    topic.metadata.refresh.interval.ms topic.metadata.refresh.fast.interval.ms topic.metadata.refresh.sparse
    topic.metadata.propagation.max.ms socket.timeout.ms socket.send.buffer.bytes socket.receive.buffer.bytes
    socket.keepalive.enable socket.nagle.disable socket.max.fails socket.connection.setup.timeout.ms
    broker.address.ttl broker.address.family connections.max.idle.ms reconnect.backoff.ms reconnect.backoff.max.ms
    retry.backoff.ms retry.backoff.max.ms api.version.request.timeout.ms

    security.protocol ssl.cipher.suites ssl.curves.list ssl.sigalgs.list ssl.key.location ssl.key.password ssl.key.pem
    ssl.certificate.location ssl.certificate.pem ssl.ca.location ssl.ca.pem ssl.crl.location ssl.keystore.location
    ssl.keystore.password ssl.providers enable.ssl.certificate.verification ssl.endpoint.identification.algorithm
    https.ca.location https.ca.pem

    sasl.mechanism sasl.username sasl.password sasl.oauthbearer.config enable.sasl.oauthbearer.unsecure.jwt
    sasl.oauthbearer.method sasl.oauthbearer.client.id sasl.oauthbearer.client.secret sasl.oauthbearer.scope
    sasl.oauthbearer.extensions sasl.oauthbearer.token.endpoint.url sasl.oauthbearer.sub.claim.name
    sasl.oauthbearer.grant.type sasl.oauthbearer.metadata.authentication.type sasl.oauthbearer.assertion.algorithm
    sasl.oauthbearer.assertion.file sasl.oauthbearer.assertion.jwt.template.file
    sasl.oauthbearer.assertion.private.key.file sasl.oauthbearer.assertion.private.key.passphrase
    sasl.oauthbearer.assertion.private.key.pem sasl.oauthbearer.assertion.claim.aud
    sasl.oauthbearer.assertion.claim.exp.seconds sasl.oauthbearer.assertion.claim.iss
    sasl.oauthbearer.assertion.claim.jti.include sasl.oauthbearer.assertion.claim.nbf.seconds
    sasl.oauthbearer.assertion.claim.sub";

const CONSUMER: &str = "
    group.id group.instance.id group.protocol group.protocol.type group.remote.assignor partition.assignment.strategy
    session.timeout.ms heartbeat.interval.ms max.poll.interval.ms coordinator.query.interval.ms isolation.level
    check.crcs queued.min.messages queued.max.messages.kbytes fetch.wait.max.ms fetch.queue.backoff.ms
    max.partition.fetch.bytes fetch.max.bytes fetch.min.bytes fetch.error.backoff.ms
    enable.auto.commit enable.auto.offset.store enable.partition.eof";

const PRODUCER: &str = "
    linger.ms batch.size batch.num.messages compression.type compression.level partitioner
    sticky.partitioning.linger.ms request.timeout.ms retries transaction.timeout.ms
    acks enable.idempotence message.timeout.ms queue.buffering.max.messages queue.buffering.max.kbytes
    delivery.report.only.error enable.gapless.guarantee";

const SPOUT: &str = "
    auto.offset.reset auto.commit.interval.ms max.poll.records key.deserializer value.deserializer transactional.id
    ssl.keystore.type ssl.truststore.password partitioner.ignore.keys
    compression.gzip.level compression.lz4.level compression.zstd.level
    sasl.aws.region sasl.aws.profile sasl.aws.access.key.id sasl.aws.secret.access.key sasl.aws.session.token
    sasl.aws.role.arn sasl.aws.role.session.name sasl.aws.role.external.id sasl.aws.sts.region";

/// Other spellings: librdkafka's own, then the Java client's.
const ALIASES: [(&str, &str); 23] = [
    ("metadata.broker.list", "bootstrap.servers"),
    ("max.in.flight", "max.in.flight.requests.per.connection"),
    ("sasl.mechanisms", "sasl.mechanism"),
    ("sasl.oauthbearer.client.credentials.client.id", "sasl.oauthbearer.client.id"),
    ("sasl.oauthbearer.client.credentials.client.secret", "sasl.oauthbearer.client.secret"),
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
    ("auto.commit.enable", "enable.auto.commit"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("message.send.max.retries", "retries"),
    ("compression.codec", "compression.type"),
    ("request.required.acks", "acks"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("fetch.max.wait.ms", "fetch.wait.max.ms"),
    ("max.fetch.wait.ms", "fetch.wait.max.ms"),
    ("max.request.size", "message.max.bytes"),
    ("send.buffer.bytes", "socket.send.buffer.bytes"),
    ("receive.buffer.bytes", "socket.receive.buffer.bytes"),
    ("ssl.truststore.location", "ssl.ca.location"),
    ("ssl.truststore.certificates", "ssl.ca.pem"),
    ("ssl.keystore.key", "ssl.key.pem"),
    ("ssl.keystore.certificate.chain", "ssl.certificate.pem"),
    ("sasl.oauthbearer.assertion.private.key.location", "sasl.oauthbearer.assertion.private.key.file"),
    ("sasl.oauthbearer.assertion.template.file", "sasl.oauthbearer.assertion.jwt.template.file"),
];

/// The one name under which `name` is kept. Other names come back in lower case.
pub(in crate::config) fn canonical(name: &str) -> String {
    let name = name.trim().to_lowercase();
    let known = |name: &str| {
        let alias = ALIASES.iter().find(|(alias, _)| *alias == name).map(|(_, canonical)| *canonical);
        alias.or_else(|| all().map(|(known, _)| known).find(|known| *known == name))
    };
    // librdkafka takes a topic's properties with a prefix too.
    known(&name).or_else(|| known(name.strip_prefix("topic.")?)).map_or(name, Into::into)
}

pub(super) fn scope(canonical: &str) -> Option<Scope> {
    all().find(|(name, _)| *name == canonical).map(|(_, scope)| scope)
}

pub(super) fn spellings() -> impl Iterator<Item = &'static str> {
    all().map(|(name, _)| name).chain(ALIASES.map(|(alias, _)| alias)).chain(["sasl.jaas.config"])
}

pub(super) fn is_secret(canonical: &str) -> bool {
    let ends =
        ["password", "secret", "passphrase", "key.pem", ".config", ".extensions", ".access.key", ".session.token"];
    ends.iter().any(|end| canonical.ends_with(end))
}

pub(super) fn is_path(canonical: &str) -> bool {
    canonical.ends_with(".location") || canonical.ends_with(".file")
}

fn all() -> impl Iterator<Item = (&'static str, Scope)> {
    [(BOTH, Scope::Both), (CONSUMER, Scope::Consumer), (PRODUCER, Scope::Producer), (SPOUT, Scope::Spout)]
        .into_iter()
        .flat_map(|(names, scope)| names.split_whitespace().map(move |name| (name, scope)))
}
