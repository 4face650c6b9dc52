//! Adjusts properties that Java takes together and librdkafka would refuse, and those that depend on each other.

use rdkafka::ClientConfig;

use super::certificates::TRUST_STORE_PASSWORD;
use crate::config::Properties;

const FETCH_MAX_BYTES: u32 = 16 << 20;

/// This limits an answer from a broker, and a Zstandard batch once it is unpacked. As librdkafka triples its buffer
/// until the batch fits, only a third of this is sure to be read.
const RECEIVE_MAX_BYTES: u32 = 1_000_000_000;
/// What librdkafka wants between `fetch.max.bytes` and `receive.message.max.bytes`.
const FETCH_OVERHEAD: u32 = 512;

// These are librdkafka's defaults.
const MESSAGE_MAX_BYTES: u32 = 1_000_000;
const SESSION_TIMEOUT_MS: u32 = 45_000;
const MAX_POLL_INTERVAL_MS: u32 = 300_000;
const RECONNECT_BACKOFF_MS: u32 = 100;
const RECONNECT_BACKOFF_MAX_MS: u32 = 10_000;

pub(super) fn consumer(config: &mut ClientConfig) {
    if config.get("group.protocol") != Some("consumer") {
        set_default(config, "partition.assignment.strategy", "cooperative-sticky");
        // The driver polls all the time, so a longer interval changes nothing.
        let session = number(config, "session.timeout.ms").unwrap_or(SESSION_TIMEOUT_MS);
        if number(config, "max.poll.interval.ms").unwrap_or(MAX_POLL_INTERVAL_MS) < session {
            config.set("max.poll.interval.ms", session.to_string());
        }
    }
    let fetch = number(config, "fetch.max.bytes").unwrap_or(FETCH_MAX_BYTES);
    let receive = number(config, "receive.message.max.bytes").unwrap_or(RECEIVE_MAX_BYTES.max(fetch + FETCH_OVERHEAD));
    let fetch = fetch.min(receive - FETCH_OVERHEAD).max(1000);
    // librdkafka wants `message.max.bytes <= fetch.max.bytes`, though a consumer reads any record whatever they say.
    let message = number(config, "message.max.bytes").unwrap_or(MESSAGE_MAX_BYTES).min(fetch);
    config
        .set("receive.message.max.bytes", receive.to_string())
        .set("fetch.max.bytes", fetch.to_string())
        .set("message.max.bytes", message.to_string());
}

pub(super) fn producer(config: &mut ClientConfig, properties: &Properties) {
    match number(config, "transaction.timeout.ms") {
        None => {
            config.set("message.timeout.ms", "0");
        }
        // No request may outlast its transaction, and by default librdkafka sees to that.
        Some(timeout) if number(config, "socket.timeout.ms") > Some(timeout) => {
            config.remove("socket.timeout.ms");
        }
        Some(_) => {}
    }
    // An idempotent producer may have at most five requests in flight.
    if number(config, "max.in.flight.requests.per.connection").is_some_and(|requests| requests > 5) {
        config.remove("max.in.flight.requests.per.connection");
    }
    let codec = config.get("compression.type").unwrap_or("none");
    if let Some(level) = properties.get(&format!("compression.{codec}.level")) {
        config.set("compression.level", level);
    }
    if properties.get("partitioner.ignore.keys") == Some("true") {
        config.set("partitioner", "random");
    }
}

/// Keeps the first reconnect wait within the longest. As in Java, the longest wait wins only if it is set.
pub(super) fn reconnects(config: &mut ClientConfig) {
    let first = number(config, "reconnect.backoff.ms").unwrap_or(RECONNECT_BACKOFF_MS);
    match number(config, "reconnect.backoff.max.ms") {
        None if first > RECONNECT_BACKOFF_MAX_MS => {
            config.set("reconnect.backoff.max.ms", first.to_string());
        }
        Some(longest) if first > longest => {
            config.set("reconnect.backoff.ms", longest.to_string());
        }
        _ => {}
    }
}

pub(super) fn security(config: &mut ClientConfig, properties: &Properties) {
    // GSSAPI is Java's default mechanism, which Java too ignores without SASL.
    if config.get("sasl.mechanism") == Some("GSSAPI") && !properties.uses_sasl() {
        config.remove("sasl.mechanism");
    }
    if let Some(password) = properties.get(TRUST_STORE_PASSWORD) {
        config.set(TRUST_STORE_PASSWORD, password);
    }
    // The built-in OpenSSL does not know where this system keeps its authorities, unless the environment says.
    let told = ["SSL_CERT_FILE", "SSL_CERT_DIR"].into_iter().find_map(|name| std::env::var(name).ok());
    let authorities = told.filter(|path| std::path::Path::new(path).exists()).unwrap_or_else(|| "probe".into());
    if config.get("ssl.ca.pem").is_none() {
        set_default(config, "ssl.ca.location", &authorities);
    }
    if config.get("sasl.oauthbearer.token.endpoint.url").is_some() {
        set_default(config, "sasl.oauthbearer.method", "oidc");
        if config.get("https.ca.pem").is_none() {
            set_default(config, "https.ca.location", &authorities);
        }
    }
    // As in Java, an assertion that is read from a file needs none of what would make one.
    if config.get("sasl.oauthbearer.assertion.file").is_some() {
        let names = properties.iter().map(|(name, _)| name);
        for name in names.filter(|name| name.strip_prefix("sasl.oauthbearer.assertion.").is_some_and(|it| it != "file"))
        {
            config.remove(name);
        }
    }
}

/// Leaves the client nothing to connect to.
pub(super) fn offline(config: &mut ClientConfig) {
    config.remove("bootstrap.servers");
    // A client asks for its token as it is made. Without SASL it does not, and still checks the OAuth properties.
    if config.get("sasl.oauthbearer.method").is_some_and(|method| method.eq_ignore_ascii_case("oidc")) {
        let protocol = config.get("security.protocol").unwrap_or("plaintext").trim_start_matches("sasl_").to_owned();
        config.set("security.protocol", protocol);
    }
}

fn set_default(config: &mut ClientConfig, name: &str, value: &str) {
    if config.get(name).is_none() {
        config.set(name, value);
    }
}

fn number(config: &ClientConfig, name: &str) -> Option<u32> {
    config.get(name)?.parse().ok()
}
