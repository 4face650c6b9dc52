//! How to reach a cluster and log in to it.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use openssl::ssl::SslConnector;
use spouthost_core::Backoff;

/// What all of a client's connections have in common.
#[derive(Clone)]
pub struct Settings {
    /// The brokers to start from.
    pub servers: Vec<Address>,
    /// The name that the brokers' logs and quotas know the client by.
    pub client_id: String,
    /// With none, connections are plain.
    pub tls: Option<Tls>,
    /// With none, there is no SASL.
    pub login: Option<Login>,
    /// The time to connect and log in.
    pub connect_timeout: Duration,
    /// The time for an answer, beyond what its request lets the broker wait.
    pub answer_timeout: Duration,
    /// A connection that has had nothing to do for this long is closed.
    pub max_idle: Option<Duration>,
    /// The waits between connections that fail.
    pub reconnect: Backoff,
    /// The waits between requests that fail.
    pub retry: Backoff,
    /// Older metadata is asked for again when it is used.
    pub metadata_age: Duration,
    /// The largest answer that is read.
    pub max_answer_bytes: usize,
    /// The size of a socket's send buffer. With none, the system decides.
    pub send_buffer: Option<usize>,
    /// The size of a socket's receive buffer. With none, the system decides.
    pub receive_buffer: Option<usize>,
    /// Whether TCP probes a silent connection.
    pub keepalive: bool,
    /// Whether small writes leave at once.
    pub nodelay: bool,
}

/// Where a broker listens. The name is resolved anew for each connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// A name, or an IP address without brackets.
    pub host: String,
    /// The TCP port.
    pub port: u16,
}

/// How connections are encrypted.
#[derive(Clone)]
pub struct Tls {
    /// Gives what the next connection trusts and presents. It is asked each time, as certificates get renewed.
    pub connector: Arc<dyn Fn() -> SslConnector + Send + Sync>,
    /// Whether the broker's certificate must be for the name that it was reached by.
    pub checks_host: bool,
}

/// A SASL mechanism and its credentials.
#[derive(Clone)]
#[expect(missing_docs, reason = "the names are those of the mechanisms")]
pub enum Login {
    Plain { user: String, password: String },
    ScramSha256 { user: String, password: String },
    ScramSha512 { user: String, password: String },
    OAuthBearer { tokens: Arc<dyn TokenSource>, extensions: Vec<(String, String)> },
}

/// Where bearer tokens come from.
pub trait TokenSource: Send + Sync {
    /// A token that has some time left, or why there is none.
    fn token(&self) -> Pin<Box<dyn Future<Output = Result<String, String>> + Send + '_>>;
}

impl Settings {
    /// Plain connections to `servers`, with librdkafka's timeouts.
    pub fn new(servers: Vec<Address>) -> Self {
        Self {
            servers,
            client_id: "spout".into(),
            tls: None,
            login: None,
            connect_timeout: Duration::from_secs(30),
            answer_timeout: Duration::from_secs(60),
            max_idle: None,
            reconnect: Backoff { first: Duration::from_millis(20), max: Duration::from_secs(1) },
            retry: Backoff { first: Duration::from_millis(100), max: Duration::from_secs(1) },
            metadata_age: Duration::from_secs(300),
            max_answer_bytes: 1_000_000_000,
            send_buffer: None,
            receive_buffer: None,
            keepalive: false,
            nodelay: true,
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = crate::error::quote(&self.host);
        if host.contains(':') { write!(f, "[{host}]:{}", self.port) } else { write!(f, "{host}:{}", self.port) }
    }
}
