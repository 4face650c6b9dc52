//! What a tenant's sinks may reach and ask for.

use super::spelling::quote;
use super::topic_rules::MAX_CONCURRENCY;
use super::{HttpSink, NewTopics, PostgresSink, SinkKind, TenantRules};

/// Partitions and segments cost the brokers, which are shared, and no budget counts them.
const MAX_PARTITIONS: u32 = 256;
const MAX_REPLICATION: u32 = 5;
const TOPIC_SETTINGS: [&str; 10] = [
    "cleanup.policy",
    "compression.type",
    "delete.retention.ms",
    "max.compaction.lag.ms",
    "max.message.bytes",
    "message.timestamp.type",
    "min.compaction.lag.ms",
    "min.insync.replicas",
    "retention.bytes",
    "retention.ms",
];

/// The key of a sink that breaks the rules, and the end of a sentence about the tenant that says how.
type Objection = Option<(&'static str, String)>;

impl TenantRules {
    pub(super) fn objection(&self, sink: &SinkKind) -> Objection {
        match sink {
            SinkKind::Http(http) => self.objection_to_url(http).or_else(|| too_concurrent(http.concurrency)),
            SinkKind::Postgres(postgres) => {
                self.objection_to_database(postgres).or_else(|| too_concurrent(postgres.concurrency))
            }
            SinkKind::Kafka(kafka) => objection_to_topics(&kafka.new_topics),
            SinkKind::Drop => None,
            SinkKind::Stdout | SinkKind::Bolt(_) => Some(("type", format!("may not use a {} sink", sink.name()))),
        }
    }

    fn objection_to_url(&self, http: &HttpSink) -> Objection {
        let allowed = list(self.http.iter().map(|prefix| prefix.to_string()));
        (!self.may_post(&http.url))
            .then(|| ("url", format!("may not post to this URL; its allowed prefixes are: {allowed}")))
    }

    fn objection_to_database(&self, PostgresSink { database, .. }: &PostgresSink) -> Objection {
        let why = if database.ca.is_some() || database.identity.is_some() {
            "may name no file of the server's, and trusts the server's authorities only".into()
        } else if database.client.get_user().is_none() {
            "must name a user, as in postgres://USER:PASSWORD@HOST/DATABASE".into()
        } else if !database.is_among(&self.postgres) {
            let allowed = list(self.postgres.iter().map(|it| match it.client.get_user() {
                Some(user) => format!("{it} as {user}"),
                None => it.to_string(),
            }));
            format!("may not write this database; `postgres` in the host file allows: {allowed}")
        } else {
            return None;
        };
        Some(("url", why))
    }
}

fn too_concurrent(concurrency: usize) -> Objection {
    (concurrency > MAX_CONCURRENCY).then(|| ("concurrency", format!("may ask for {MAX_CONCURRENCY} at most")))
}

fn objection_to_topics(new: &NewTopics) -> Objection {
    if new.partitions > Some(MAX_PARTITIONS) {
        return Some(("create.partitions", format!("may ask for {MAX_PARTITIONS} at most")));
    }
    if new.replication > Some(MAX_REPLICATION) {
        return Some(("create.replication", format!("may ask for {MAX_REPLICATION} at most")));
    }
    let name = new.config.keys().find(|name| !TOPIC_SETTINGS.contains(&name.as_str()))?;
    Some(("create.config", format!("may not set {}, only {}", quote(name), TOPIC_SETTINGS.join(", "))))
}

fn list(names: impl Iterator<Item = String>) -> String {
    names.reduce(|all, name| format!("{all}, {name}")).unwrap_or("none".into())
}
