//! A handle on a Kafka cluster.

use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::admin::AdminClient;
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::BaseConsumer;

use crate::{Group, Producer, Topic, root};

/// The SASL user of the shared broker, under PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512.
pub const USER: &str = "test";
/// The password of [`USER`].
pub const PASSWORD: &str = "open-sesame";

/// How long one request may take before it is tried again.
pub(crate) const REQUEST: Duration = Duration::from_secs(10);

/// A cluster, as its clients see it. Cheap to clone.
#[derive(Clone)]
pub struct Kafka {
    servers: String,
    admin: Arc<OnceLock<AdminClient<DefaultClientContext>>>,
}

impl Kafka {
    /// The broker that `tests/run` starts for all tests.
    pub fn shared() -> Kafka {
        static SHARED: LazyLock<Kafka> = LazyLock::new(|| Kafka::at(setting("SPOUT_TEST_BROKER")));
        SHARED.clone()
    }

    /// The cluster with these bootstrap servers.
    pub fn at(servers: impl Into<String>) -> Kafka {
        Kafka { servers: servers.into(), admin: Arc::default() }
    }

    /// The values of `group.protocol` that the tests' brokers have. That of KIP-848 came with Kafka 4.
    pub fn group_protocols() -> &'static [&'static str] {
        let is_kafka_3 = std::env::var("SPOUT_TEST_KAFKA_VERSION").is_ok_and(|version| version.starts_with("3."));
        if is_kafka_3 { &["classic"] } else { &["classic", "consumer"] }
    }

    /// The last of [`Kafka::group_protocols`].
    pub fn newest_group_protocol() -> &'static str {
        Kafka::group_protocols().last().expect("a protocol")
    }

    /// The value for `bootstrap.servers`.
    pub fn servers(&self) -> &str {
        &self.servers
    }

    /// Creates a topic with a unique name.
    pub fn topic(&self, partitions: i32) -> Topic {
        self.topic_with(partitions, &[])
    }

    /// Creates a topic with a unique name and topic configs, such as `("cleanup.policy", "compact")`.
    pub fn topic_with(&self, partitions: i32, configs: &[(&str, &str)]) -> Topic {
        let topic = self.missing_topic(unique("topic"));
        topic.create_with(partitions, configs);
        topic
    }

    /// Creates a topic with this name, which should come from [`unique`].
    pub fn topic_named(&self, name: impl Into<String>, partitions: i32) -> Topic {
        let topic = self.missing_topic(name);
        topic.create(partitions);
        topic
    }

    /// A handle on a topic that is not there yet, for Spout or [`Topic::create`] to make.
    pub fn missing_topic(&self, name: impl Into<String>) -> Topic {
        Topic::new(self.clone(), name.into())
    }

    /// A handle on a consumer group.
    pub fn group(&self, id: impl Into<String>) -> Group {
        Group::new(self.clone(), id.into())
    }

    /// A producer with extra properties, such as `("compression.type", "zstd")`.
    pub fn producer(&self, properties: &[(&str, &str)]) -> Producer {
        Producer::new(self, properties)
    }

    /// A transactional producer, with a transaction open.
    pub fn transaction(&self) -> Producer {
        Producer::transactional(self)
    }

    /// The properties that any other rdkafka client starts from.
    pub fn client_config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.servers).set("reconnect.backoff.max.ms", "500");
        config
    }

    /// Makes a new client each time, so that no answer comes from a cache.
    pub(crate) fn observer(&self) -> BaseConsumer {
        self.client_config().set("isolation.level", "read_uncommitted").create().expect("a consumer")
    }

    pub(crate) fn admin(&self) -> &AdminClient<DefaultClientContext> {
        self.admin.get_or_init(|| self.client_config().create().expect("an admin client"))
    }
}

/// The secured listeners of the shared broker.
#[derive(Clone, Copy, Debug)]
pub enum Security {
    /// `SSL`. Trust `key_file("ca.crt")`.
    Tls,
    /// `SSL` that also wants `key_file("client.crt")` and `key_file("client.key")`.
    MutualTls,
    /// `SASL_PLAINTEXT`, for [`USER`].
    Sasl,
    /// `SASL_SSL`, for [`USER`].
    SaslTls,
}

impl Security {
    /// The value for `bootstrap.servers`.
    pub fn servers(self) -> String {
        setting(match self {
            Security::Tls => "SPOUT_TEST_BROKER_TLS",
            Security::MutualTls => "SPOUT_TEST_BROKER_MTLS",
            Security::Sasl => "SPOUT_TEST_BROKER_SASL",
            Security::SaslTls => "SPOUT_TEST_BROKER_SASL_TLS",
        })
    }
}

/// The path of `ca`, `client` or `stranger` (whom the broker does not trust) as `.crt`, `.key` or both in one `.pem`.
pub fn key_file(name: &str) -> PathBuf {
    PathBuf::from(setting("SPOUT_TEST_KEYS")).join(name)
}

/// Runs one of the Java programs in `tests/kafka` with Kafka's own client, and returns what it prints.
#[track_caller]
pub fn run_java(program: &str, arguments: &[&str]) -> String {
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", "libs/*", program]);
    let output = java.args(arguments).current_dir(root().join("tests/kafka")).output().expect("Java");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).expect("text")
}

/// The folder in which the shared broker keeps its partitions. It lies beside the folder of keys.
pub fn shared_data_folder() -> PathBuf {
    key_file("../data")
}

/// The first segment of a partition on the shared broker.
pub fn shared_log_file(topic: &Topic, partition: i32) -> PathBuf {
    shared_data_folder().join(format!("{topic}-{partition}/{:020}.log", 0))
}

/// A name that no other test, or run of tests, has.
pub fn unique(prefix: &str) -> String {
    let suffix: String = std::iter::repeat_with(fastrand::lowercase).take(10).collect();
    format!("{prefix}-{suffix}")
}

pub(crate) fn setting(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set: use `tests/run e2e`, or export what `tests/run broker` prints"))
}
