//! From a user's properties to a librdkafka client.

use std::collections::BTreeMap;
use std::sync::Arc;

use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext};
use rdkafka::error::KafkaError;
use rdkafka::producer::BaseProducer;
use rdkafka::{ClientConfig, ClientContext};

use super::client_log::{ClientLog, hide};
use super::ffi::Client;
use super::{adjust, certificates, iam};
use crate::config::{ClientLibrary, Librdkafka, Properties, Scope};
use crate::kafka::iam::Tokens;
use crate::{Invalid, invalid};

/// What a client is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Consumer,
    /// A producer is set up for transactions if the properties have `transaction.timeout.ms`.
    Producer,
}

const DEFAULTS: [(&str, &str); 2] = [("client.id", "spout"), ("socket.nagle.disable", "true")];

const CONSUMER_DEFAULTS: [(&str, &str); 5] = [
    // Without this check, a batch that was damaged on a broker's disk is delivered as it is.
    ("check.crcs", "true"),
    ("isolation.level", "read_committed"),
    // By default a full queue stops fetching for a second, however fast it drains.
    ("fetch.queue.backoff.ms", "10"),
    // A seek waits for the fetch that is in flight.
    ("fetch.wait.max.ms", "100"),
    ("queued.max.messages.kbytes", "16384"),
];

const CONSUMER_FORCED: [(&str, &str); 5] = [
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    // Any other value skips records silently when an offset is out of range.
    ("auto.offset.reset", "error"),
    ("enable.partition.eof", "true"),
    ("allow.auto.create.topics", "false"),
];

const PRODUCER_DEFAULTS: [(&str, &str); 3] = [
    // The Java client partitions this way.
    ("partitioner", "murmur2_random"),
    // The broker decides what is too large.
    ("message.max.bytes", "100000000"),
    ("linger.ms", "5"),
];

const PRODUCER_FORCED: [(&str, &str); 5] = [
    ("enable.idempotence", "true"),
    ("acks", "all"),
    // The delivery rules bound what is in flight.
    ("queue.buffering.max.messages", "2147483647"),
    ("queue.buffering.max.kbytes", "2147483647"),
    ("allow.auto.create.topics", "false"),
];

/// Checks that a consumer and a producer can be made, certificates and keys included. It opens no connection.
pub fn validate(properties: &Properties) -> anyhow::Result<()> {
    properties.check().map_err(Invalid)?;
    let mut offline = properties.clone();
    offline.go_offline();
    let log = ClientLog::new(properties);
    create::<BaseConsumer<ClientLog>, _>(&client_config(&offline, Role::Consumer), &offline, log.clone())?;
    create::<BaseProducer<ClientLog>, _>(&client_config(&offline, Role::Producer), &offline, log)?;
    Ok(())
}

/// The user's properties for `role`, over Spout's defaults and under what it forces. The caller sets `transactional.id`.
pub(crate) fn client_config(properties: &Properties, role: Role) -> ClientConfig {
    let (scope, defaults, forced) = match role {
        Role::Consumer => (Scope::Consumer, &CONSUMER_DEFAULTS[..], &CONSUMER_FORCED[..]),
        Role::Producer => (Scope::Producer, &PRODUCER_DEFAULTS[..], &PRODUCER_FORCED[..]),
    };
    let layers =
        DEFAULTS.iter().chain(defaults).copied().chain(properties.for_client(scope)).chain(forced.iter().copied());
    let layers: BTreeMap<_, _> = layers.collect();
    let mut config: ClientConfig = layers.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    match role {
        Role::Consumer => adjust::consumer(&mut config),
        Role::Producer => adjust::producer(&mut config, properties),
    }
    adjust::reconnects(&mut config);
    adjust::security(&mut config, properties);
    if properties.is_offline() {
        adjust::offline(&mut config);
    }
    let debugging = properties.get("debug").is_some();
    config.set_log_level(if debugging { RDKafkaLogLevel::Debug } else { RDKafkaLogLevel::Info });
    config
}

/// Makes a client from the `config` for `properties`. The error is [`Invalid`], and holds no secret.
pub(in crate::kafka) fn create<T, C>(
    config: &ClientConfig,
    properties: &Properties,
    context: C,
) -> anyhow::Result<Arc<T>>
where
    C: ClientContext,
    T: FromClientConfigAndContext<C> + Client + 'static,
{
    // The files are read for each client, so that a replacement gets renewed certificates.
    let mut config = config.clone();
    certificates::load(&mut config).map_err(Invalid)?;
    let tokens = properties.uses_iam().then(|| Tokens::shared(properties)).transpose().map_err(Invalid)?;
    let client = config.create_with_context(context).map(Arc::new).map_err(|error| {
        let why = match error {
            // The error's own text ends with the value, which may be a secret.
            KafkaError::ClientConfig(_, why, name, _) => format!("`{name}`: {why}"),
            KafkaError::ClientCreation(why) => why,
            other => other.to_string(),
        };
        let secrets: Vec<_> =
            Properties::secret_names().filter_map(|name| config.get(name).map(String::from)).collect();
        invalid!("the Kafka properties cannot work: {}{}", hide(&why, &secrets), creation_hint(&why))
    })?;
    if let Some(tokens) = tokens.filter(|_| !properties.is_offline()) {
        iam::supply(&client, tokens)?;
    }
    Ok(client)
}

/// Makes a consumer that connects at once.
pub(crate) fn create_consumer<C: ConsumerContext + 'static>(
    config: &ClientConfig,
    properties: &Properties,
    context: C,
) -> anyhow::Result<Arc<BaseConsumer<C>>> {
    let consumer: Arc<BaseConsumer<C>> = create(config, properties, context)?;
    // A group's thread that started before the brokers were added sleeps for a second, unless a call wakes it.
    let _ = consumer.subscription();
    Ok(consumer)
}

impl ClientLibrary for Librdkafka {
    fn check_property(name: &str, value: &str) -> Result<(), String> {
        match ClientConfig::new().set(name, value).create_native_config() {
            Ok(_) => Ok(()),
            Err(KafkaError::ClientConfig(_, why, ..)) => Err(why.trim().into()),
            Err(_) => Err("librdkafka does not take this value".into()),
        }
    }
}

fn creation_hint(why: &str) -> &'static str {
    if why.contains("key values mismatch") || why.contains("Private key check failed") {
        " (the client's private key and its certificate must both be given, and belong together)"
    } else if why.contains("key too small") || why.contains("md too weak") {
        " (the client's certificate is too weak for OpenSSL: have a new one made)"
    } else if why.contains("ssl.certificate.location") {
        " (it must be a PEM file; a JKS or PKCS#12 file goes in `ssl.keystore.location`)"
    } else if why.contains("ssl.ca.location") {
        " (it must hold the certificates of the authorities to trust)"
    } else {
        ""
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use parking_lot::Mutex;
    use rdkafka::producer::{DeliveryResult, Producer, ProducerContext};

    use super::*;

    fn config(pairs: &[(&str, &str)], role: Role) -> ClientConfig {
        client_config(&Properties::from_pairs(pairs.iter().copied()).unwrap(), role)
    }

    #[test]
    fn every_codec_and_login_is_built_in() {
        let features = ClientConfig::new().create_native_config().unwrap().get("builtin.features").unwrap();
        for feature in ["gzip", "snappy", "lz4", "zstd", "ssl", "sasl_plain", "sasl_scram", "sasl_oauthbearer", "oidc"]
        {
            assert!(features.split(',').any(|built| built == feature), "{feature} is not among {features}");
        }
    }

    #[test]
    fn users_beat_defaults_and_not_what_is_forced() {
        let pairs = [
            ("fetch.max.wait.ms", "7"),
            ("enable.auto.commit", "true"),
            ("auto.offset.reset", "latest"),
            ("acks", "1"),
            ("queue.buffering.max.ms", "50"),
            ("transactional.id", "mine"),
        ];
        let (consumer, producer) = (config(&pairs, Role::Consumer), config(&pairs, Role::Producer));
        assert_eq!(consumer.get("fetch.wait.max.ms"), Some("7"));
        assert_eq!(consumer.get("enable.auto.commit"), Some("false"));
        assert_eq!(consumer.get("auto.offset.reset"), Some("error"));
        assert_eq!(consumer.get("partition.assignment.strategy"), Some("cooperative-sticky"));
        assert_eq!(consumer.get("ssl.ca.location").map(str::is_empty), Some(false));
        assert_eq!(producer.get("linger.ms"), Some("50"));
        assert_eq!(producer.get("acks"), Some("all"));
        assert_eq!(producer.get("message.timeout.ms"), Some("0"));
        assert_eq!(producer.get("transactional.id"), None);
        assert_eq!(config(&[("transaction.timeout.ms", "10000")], Role::Producer).get("message.timeout.ms"), None);
    }

    #[test]
    fn defaults_give_way_where_librdkafka_would_refuse_the_pair() {
        for pair in [
            ("group.protocol", "consumer"),
            ("max.request.size", "50000000"),
            ("fetch.max.bytes", "2000"),
            ("max.in.flight", "9"),
            ("max.poll.interval.ms", "1000"),
            ("session.timeout.ms", "600000"),
            ("receive.message.max.bytes", "1000000"),
            ("reconnect.backoff.ms", "20000"),
            ("reconnect.backoff.max.ms", "50"),
        ] {
            validate(&Properties::from_pairs([("bootstrap.servers", "unused:1"), pair]).unwrap()).unwrap();
        }
    }

    #[test]
    fn each_codec_has_its_own_level() {
        let levels =
            [("compression.gzip.level", "4"), ("compression.lz4.level", "9"), ("compression.zstd.level", "15")];
        for (codec, level) in [("gzip", Some("4")), ("lz4", None), ("zstd", Some("12")), ("snappy", None)] {
            let pairs = [&levels[..], &[("compression.type", codec)]].concat();
            assert_eq!(config(&pairs, Role::Producer).get("compression.level"), level, "{codec}");
        }
    }

    #[test]
    fn validation_names_a_missing_file_and_a_clash() {
        for (pair, cause) in [
            (("ssl.truststore.location", "no/ca.pem"), "cannot read no/ca.pem"),
            (("session.timeout.ms", "9000"), "session.timeout.ms"),
        ] {
            let pairs = [("bootstrap.servers", "unused:1"), ("group.protocol", "consumer"), pair];
            let error = validate(&Properties::from_pairs(pairs).unwrap()).unwrap_err();
            assert!(Invalid::is_cause_of(&error) && error.to_string().contains(cause), "{error}");
        }
    }

    #[derive(Default)]
    struct Warnings(Mutex<Vec<String>>);

    impl ClientContext for Warnings {
        fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
            self.0.lock().extend((facility == "CONFWARN").then(|| message.into()));
        }
    }

    impl ConsumerContext for Warnings {}

    impl ProducerContext for Warnings {
        type DeliveryOpaque = ();

        fn delivery(&self, _: &DeliveryResult<'_>, (): ()) {}
    }

    #[test]
    fn each_client_gets_only_its_own_properties() {
        let pairs =
            [("session.timeout.ms", "9000"), ("linger.ms", "1"), ("request.timeout.ms", "900"), ("check.crcs", "true")];
        let none = Properties::new();
        let consumer: Arc<BaseConsumer<_>> =
            create(&config(&pairs, Role::Consumer), &none, Warnings::default()).unwrap();
        let producer: Arc<BaseProducer<_>> =
            create(&config(&pairs, Role::Producer), &none, Warnings::default()).unwrap();
        // The warning about having no broker is the last of them.
        let is_last = |warning: &String| warning.contains("No `bootstrap.servers`");
        for _ in 0..1000 {
            consumer.poll(Duration::from_millis(5));
            producer.poll(Duration::from_millis(5));
            let heard = [consumer.context(), producer.context()].map(|context| context.0.lock().clone());
            if heard.iter().all(|warnings| warnings.iter().any(is_last)) {
                return assert_eq!(heard.concat().len(), 2, "{heard:?}");
            }
        }
        panic!("librdkafka's warnings never came");
    }
}
