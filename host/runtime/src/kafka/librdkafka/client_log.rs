//! What librdkafka says in the background. A request that cannot get through only times out; the cause comes here.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};

use crate::config::Properties;
use crate::kafka::Statistics;
use crate::kafka::advice::Subject;
use crate::model::{LogThrottle, escape_invisible};

/// Each kind of message is logged once in this time.
const QUIET: Duration = Duration::from_secs(30);
/// An older error no longer explains a failure.
const RELEVANT: Duration = Duration::from_secs(60);

/// A client context that logs without flooding or secrets, and remembers the most specific error.
///
/// It gets messages only while its client is polled. Clones share what they know. Another context can hold one and
/// pass on `log`, `error` and `stats_raw`.
#[derive(Clone)]
pub(crate) struct ClientLog(Arc<Shared>);

struct Shared {
    servers: String,
    protocol: String,
    uses_iam: bool,
    secrets: Vec<String>,
    group: Option<String>,
    transactional_id: OnceLock<String>,
    /// Whether trouble is only remembered, as its owner will report it.
    silent: bool,
    state: Mutex<Heard>,
}

#[derive(Default)]
struct Heard {
    trouble: Option<(Instant, Trouble)>,
    logged: HashMap<String, LogThrottle>,
    statistics: Option<Statistics>,
}

/// Why the cluster cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Trouble {
    kind: TroubleKind,
    message: String,
}

/// The kinds of trouble, from the least specific to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum TroubleKind {
    Outage,
    Token,
    Certificate,
    Login,
}

impl Trouble {
    /// Whether a login or certificate was refused, which waiting will not fix.
    pub(crate) fn is_refusal(&self) -> bool {
        self.kind >= TroubleKind::Token
    }
}

impl ClientLog {
    pub(crate) fn new(properties: &Properties) -> Self {
        // An offline client would warn of what was taken from its properties to keep it offline.
        Self::with(properties, properties.is_offline())
    }

    /// A context that logs no connection errors, for a client whose calls return them.
    pub(crate) fn silent(properties: &Properties) -> Self {
        Self::with(properties, true)
    }

    fn with(properties: &Properties, silent: bool) -> Self {
        Self(Arc::new(Shared {
            servers: properties.get("bootstrap.servers").unwrap_or_default().into(),
            protocol: properties.get("security.protocol").unwrap_or("plaintext").into(),
            uses_iam: properties.uses_iam(),
            secrets: properties.secrets().map(Into::into).collect(),
            group: properties.get("group.id").map(Into::into),
            transactional_id: OnceLock::new(),
            silent,
            state: Mutex::default(),
        }))
    }

    /// Notes a producer's transactional id, so that advice can name the ACL that it needs.
    pub(super) fn with_transactional_id(self, id: Option<&str>) -> Self {
        if let Some(id) = id {
            self.0.transactional_id.get_or_init(|| id.into());
        }
        self
    }

    /// `reason`, and then the ACL or the setting that fixes it, if one is known.
    pub(super) fn advise(&self, reason: &str) -> String {
        let transactional_id = self.0.transactional_id.get().map(String::as_str);
        Subject::default().in_group(self.0.group.as_deref()).in_transaction(transactional_id).advise(reason)
    }

    /// The most specific recent error.
    pub(crate) fn trouble(&self) -> Option<Trouble> {
        self.state().trouble.clone().filter(|(at, _)| at.elapsed() < RELEVANT).map(|(_, trouble)| trouble)
    }

    pub(super) fn statistics(&self) -> Option<Statistics> {
        self.state().statistics.clone()
    }

    /// Forgets the trouble, once a request has got through.
    pub(crate) fn clear(&self) {
        self.state().trouble = None;
    }

    /// The cause of a request's failure to get through, or failing that its own error.
    pub(crate) fn explain(&self, error: impl std::fmt::Display) -> anyhow::Error {
        match self.trouble() {
            Some(trouble) => trouble.into(),
            None => anyhow::anyhow!("no answer from Kafka at {}: {error}", self.0.servers),
        }
    }

    /// Why a request failed. One that did not get through is explained by the recent trouble.
    pub(crate) fn explain_failure(&self, error: &KafkaError) -> String {
        match error.rdkafka_error_code() {
            Some(
                code @ (Code::BrokerTransportFailure
                | Code::AllBrokersDown
                | Code::OperationTimedOut
                | Code::RequestTimedOut
                | Code::WaitingForCoordinator),
            ) => self.explain(code).to_string(),
            Some(Code::UnstableOffsetCommit) => "a commit is part of a transaction that is still open".into(),
            Some(code) => code.to_string(),
            None => error.to_string(),
        }
    }

    fn diagnose(&self, code: Code, reason: &str) -> Option<Trouble> {
        if let Some((_, why)) = reason.split_once("OAUTHBEARER token: ").filter(|_| self.0.uses_iam) {
            return Some(Trouble { kind: TroubleKind::Token, message: format!("cannot log in with IAM: {why}") });
        }
        let (kind, summary) = refusal(code, reason, self.0.uses_iam).or_else(|| self.outage(code, reason))?;
        Some(Trouble { kind, message: format!("{summary} ({reason})") })
    }

    fn outage(&self, code: Code, reason: &str) -> Option<(TroubleKind, String)> {
        let Shared { servers, protocol, .. } = &*self.0;
        let is_bootstrap = reason.contains("/bootstrap");
        let was_dropped =
            code == Code::SSL || contains_any(reason, &["Disconnected", "SSL handshake", "Invalid response size"]);
        let summary = match (was_dropped, is_bootstrap) {
            _ if !matches!(code, Code::BrokerTransportFailure | Code::Resolve | Code::SSL | Code::Authentication) => {
                return None;
            }
            (true, true) => format!(
                "Kafka at {servers} closed the connection; is `security.protocol={protocol}` right for that port?"
            ),
            (true, false) => format!("lost a connection to Kafka at {servers}"),
            (false, true) => format!("cannot reach Kafka at {servers}"),
            (false, false) => format!("cannot reach Kafka at {servers}, or at an address that it advertises"),
        };
        Some((TroubleKind::Outage, summary))
    }

    fn remember(&self, trouble: Trouble) {
        if self.trouble().is_none_or(|known| known.kind <= trouble.kind) {
            self.state().trouble = Some((Instant::now(), trouble));
        }
    }

    /// Warns of the first message of its kind in a while. The rest are for debugging.
    fn report(&self, kind: &str, message: &str) {
        let mut state = self.state();
        let now = Instant::now();
        state.logged.retain(|_, throttle| !throttle.is_idle(now));
        let is_news = state.logged.entry(kind.into()).or_insert_with(|| LogThrottle::new(1, QUIET)).admit(now);
        drop(state);
        if is_news && !self.0.silent {
            tracing::warn!(target: "librdkafka", "{message}");
        } else {
            tracing::debug!(target: "librdkafka", "{message}");
        }
    }

    fn state(&self) -> MutexGuard<'_, Heard> {
        self.0.state.lock()
    }
}

impl ClientContext for ClientLog {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        // Each message starts with the name of its thread.
        let message =
            message.strip_prefix("[thrd:").and_then(|rest| rest.split_once("]: ")).map_or(message, |(_, rest)| rest);
        let message = hide(message, &self.0.secrets);
        if facility == "FAIL" {
            // Some failures to connect come only this way.
            if let Some(trouble) = self.diagnose(Code::BrokerTransportFailure, &message) {
                self.remember(trouble);
            }
        }
        match level {
            // Debug lines come only when the `debug` property asks for them.
            RDKafkaLogLevel::Debug => tracing::info!(target: "librdkafka", "{facility} {message}"),
            RDKafkaLogLevel::Info | RDKafkaLogLevel::Notice => {
                tracing::debug!(target: "librdkafka", "{facility} {message}")
            }
            // Serious failures also come as errors.
            _ if matches!(facility, "FAIL" | "FATAL") => tracing::debug!(target: "librdkafka", "{facility} {message}"),
            // Spout sets this property itself.
            _ if message.contains("enable.gapless.guarantee is experimental") => {}
            _ => self.report(facility, &message),
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let code = error.rdkafka_error_code().unwrap_or(Code::Unknown);
        if code == Code::PartitionEOF || matches!(error, KafkaError::PartitionEOF(_)) {
            return;
        }
        let reason = hide(reason, &self.0.secrets);
        match self.diagnose(code, &reason) {
            Some(trouble) => {
                self.report(&format!("{:?}", trouble.kind), &trouble.message);
                self.remember(trouble);
            }
            // `AllBrokersDown` follows the errors that say why. Whoever polls the client reports the other two.
            None if matches!(code, Code::AllBrokersDown | Code::AutoOffsetReset | Code::GaplessGuarantee) => {
                tracing::debug!(target: "librdkafka", "{reason}");
            }
            None => self.report(&format!("{code:?}"), &self.advise(&reason)),
        }
    }

    fn stats_raw(&self, json: &[u8]) {
        self.state().statistics = Some(Statistics::Librdkafka(json.into()));
    }
}

impl ConsumerContext for ClientLog {}

impl ProducerContext for ClientLog {
    type DeliveryOpaque = ();

    fn delivery(&self, _: &DeliveryResult<'_>, (): ()) {}
}

/// Recognises a refused login, token or certificate.
///
/// librdkafka gives most of them the code of any broken connection, so only its words tell them apart.
fn refusal(code: Code, reason: &str, uses_iam: bool) -> Option<(TroubleKind, String)> {
    const ALERTS: [&str; 5] =
        ["certificate required", "bad certificate", "unknown ca", "certificate unknown", "certificate expired"];
    // A broker that goes down in the middle of a login has refused nothing.
    let was_cut = contains_any(reason, &["Local: Broker transport failure", "Local: Timed out", "Disconnected"]);
    let (kind, summary, check) =
        if contains_any(reason, &["Failed to acquire SASL OAUTHBEARER token", "Failed to retrieve OIDC"]) {
            (TroubleKind::Token, "cannot get an OAuth token", "the token endpoint, client id and secret")
        } else if reason.contains("Request not valid in current SASL state") {
            (TroubleKind::Login, "the broker takes no SASL login on this port", "`security.protocol` and the port")
        } else if code == Code::Authentication && !was_cut && uses_iam {
            (TroubleKind::Login, "authentication failed", "the AWS credentials, their region and their IAM policy")
        } else if code == Code::Authentication && !was_cut {
            (TroubleKind::Login, "authentication failed", "the user name, password and `sasl.mechanism`")
        } else if reason.contains("certificate verify failed") {
            (
                TroubleKind::Certificate,
                "the broker's certificate is not trusted",
                "`ssl.ca.location` and the broker's host name",
            )
        } else if contains_any(reason, &["alert handshake failure", "alert protocol version"]) {
            (
                TroubleKind::Certificate,
                "the broker refused the TLS handshake",
                "`ssl.cipher.suites`, that it has TLS 1.2 or later, and whether it wants `ssl.certificate.location`",
            )
        } else if contains_any(reason, &ALERTS) {
            (
                TroubleKind::Certificate,
                "the broker wants a client certificate that it trusts",
                "`ssl.certificate.location`",
            )
        } else {
            return None;
        };
    Some((kind, format!("{summary}; check {check}")))
}

fn contains_any(reason: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| reason.contains(phrase))
}

/// librdkafka's text, on one line and without `secrets`.
pub(super) fn hide(text: &str, secrets: &[String]) -> String {
    // A short secret is found inside ordinary words, where hiding it would give it away. librdkafka prints no password.
    let secrets = secrets.iter().filter(|secret| secret.len() > "password".len());
    escape_invisible(&secrets.fold(text.trim().to_owned(), |text, secret| text.replace(secret, "[hidden]")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn remembers_the_most_specific_error_without_its_secret() {
        let properties = Properties::from_pairs([("bootstrap.servers", "a:1"), ("sasl.password", "open-sesame")]);
        let log = ClientLog::new(&properties.unwrap());
        let fail = |code, reason| log.error(KafkaError::Global(code), reason);

        fail(Code::PartitionEOF, "reached the end");
        assert!(log.trouble().is_none());
        fail(Code::Authentication, "SASL handshake failed: Local: Broker transport failure");
        assert!(!log.trouble().unwrap().is_refusal());
        fail(Code::BrokerTransportFailure, "a:1/0: Disconnected (after 9ms in state UP)");
        assert!(log.explain("").to_string().starts_with("lost a connection"));
        fail(Code::BrokerTransportFailure, "a:1/0: Connection refused");
        assert!(log.explain("").to_string().starts_with("cannot reach"));

        fail(Code::Authentication, "open-sesame is wrong\n\x1b[2J");
        fail(Code::BrokerTransportFailure, "Connection refused");
        fail(Code::AllBrokersDown, "1/1 brokers are down");
        assert!(log.trouble().unwrap().is_refusal());
        assert!(log.explain("timed out").to_string().ends_with(r"([hidden] is wrong\n\u{1b}[2J)"));

        log.clear();
        assert_eq!(log.explain("timed out").to_string(), "no answer from Kafka at a:1: timed out");
    }
}
