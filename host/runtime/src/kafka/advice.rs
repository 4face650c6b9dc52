//! The ACL or the setting that fixes one of Kafka's errors.
//!
//! Errors are known by their words, as librdkafka gives a fatal error or a failed transaction a code of its own.

use std::collections::BTreeSet;

use crate::model::escape_invisible;

/// A refusal names at most this many topics.
const MAX_TOPICS: usize = 10;

/// Words of an error, in lower case, and what fixes it.
const FIXES: [(&str, &str); 13] = [
    (
        "cluster authorization failed",
        "grant Write on each Topic that is written to; before Kafka 2.8, also IdempotentWrite on Cluster kafka-cluster",
    ),
    (
        "invalid session timeout",
        "set `session.timeout.ms` between the broker's `group.min.session.timeout.ms` and \
         `group.max.session.timeout.ms`",
    ),
    (
        "inconsistent group protocol",
        "give `partition.assignment.strategy` an assignor that the group's other members have, or use another group",
    ),
    ("group has reached maximum size", "run fewer members, or raise the broker's `group.max.size`"),
    ("the assignor or its version range", "set `group.remote.assignor` to one that the broker has, such as `uniform`"),
    ("static consumer fenced", "give each process a `group.instance.id` of its own"),
    ("instance id is still used", "give each process a `group.instance.id` of its own"),
    (
        "transaction timeout is larger",
        "lower `transaction.timeout.ms`, or raise the broker's `transaction.max.timeout.ms`",
    ),
    ("consumergroupheartbeatrequest not supported", "set `group.protocol=classic`"),
    ("consumergroupheartbeat fatal error: broker: api version", "set `group.protocol=classic`"),
    // Zstandard is the one codec whose output librdkafka limits, and it reports that as any other failure.
    (
        "decompression (codec 0x4)",
        "unless the batch is damaged, raise `receive.message.max.bytes` to three times its unpacked size",
    ),
    ("a record unpacks to", "raise `receive.message.max.bytes`, or on a server the tenant's `memory`"),
    (
        "failed crc32",
        "the batch was damaged on the broker's disk or on its way here: pass over it with `spout offsets reset`, \
         or read it as it is with `check.crcs=false`",
    ),
];

/// What a request was about, in the names that ACLs go by.
#[derive(Default)]
pub(crate) struct Subject<'a> {
    topics: BTreeSet<&'a str>,
    group: Option<&'a str>,
    transactional_id: Option<&'a str>,
    /// Whether the request only looks something up, for which Describe is enough.
    is_lookup: bool,
}

impl<'a> Subject<'a> {
    /// A request that fetches from these topics, or commits for them.
    pub(crate) fn reading(topics: impl IntoIterator<Item = &'a str>) -> Self {
        Self { topics: topics.into_iter().collect(), ..Self::default() }
    }

    /// A request for these topics' partitions, offsets or commits.
    pub(crate) fn looking_up(topics: impl IntoIterator<Item = &'a str>) -> Self {
        Self { is_lookup: true, ..Self::reading(topics) }
    }

    pub(crate) fn in_group(self, group: Option<&'a str>) -> Self {
        Self { group, ..self }
    }

    pub(crate) fn in_transaction(self, transactional_id: Option<&'a str>) -> Self {
        Self { transactional_id, ..self }
    }

    /// `reason`, and then its fix if one is known.
    pub(crate) fn advise(&self, reason: &str) -> String {
        let words = reason.to_lowercase();
        let listed = || FIXES.iter().find(|(known, _)| words.contains(known)).map(|(_, fix)| (*fix).to_owned());
        match self.missing_acl(&words).or_else(|| self.why_unanswered(&words)).or_else(listed) {
            Some(fix) => format!("{}; {fix}", reason.trim_end_matches('.')),
            None => reason.into(),
        }
    }

    /// The usual reasons why a cluster that is up gives no answer.
    ///
    /// librdkafka silently asks again while a broker says that there is no coordinator yet, as one does that cannot
    /// make its internal topics. It does the same while a group's commit is part of an open transaction.
    fn why_unanswered(&self, words: &str) -> Option<String> {
        let check = if self.transactional_id.is_some() && words.contains("timed out waiting for operation") {
            "it has as many brokers as its `transaction.state.log.replication.factor`"
        } else if self.group.is_some() && self.is_lookup && words.starts_with("no answer from kafka") {
            "no open transaction holds the group's commits, and that it has as many brokers as its \
             `offsets.topic.replication.factor`"
        } else {
            return None;
        };
        Some(format!("if the cluster is up, check that {check}"))
    }

    fn missing_acl(&self, words: &str) -> Option<String> {
        if words.contains("transactional id authorization failed") {
            // Each process ends its id with a number of its own.
            let prefix = escape_invisible(self.transactional_id?.rsplit_once('-')?.0);
            return Some(format!("grant Write on TransactionalId {prefix}- with the pattern type PREFIXED"));
        }
        let resource = if words.contains("group authorization failed") {
            format!("Group {}", escape_invisible(self.group?))
        } else if words.contains("topic authorization failed") && !self.topics.is_empty() {
            let named: Vec<_> = self.topics.iter().take(MAX_TOPICS).copied().collect();
            format!("Topic {}{}", named.join(", "), if self.topics.len() > MAX_TOPICS { " and the rest" } else { "" })
        } else {
            return None;
        };
        Some(if self.is_lookup {
            format!("grant Read on {resource} to consume, or Describe on {resource} only to look")
        } else {
            format!("grant Read on {resource}")
        })
    }
}

#[cfg(test)]
mod tests {
    use rdkafka::error::RDKafkaErrorCode as Code;

    use super::*;

    #[test]
    fn knows_librdkafkas_words() {
        let subject = Subject::reading(["b", "a", "b"]).in_group(Some("g")).in_transaction(Some("my-id-0f"));
        for (code, fix) in [
            (Code::TopicAuthorizationFailed, "; grant Read on Topic a, b"),
            (Code::GroupAuthorizationFailed, "; grant Read on Group g"),
            (
                Code::TransactionalIdAuthorizationFailed,
                "Write on TransactionalId my-id- with the pattern type PREFIXED",
            ),
            (Code::ClusterAuthorizationFailed, "IdempotentWrite on Cluster"),
            (Code::InvalidSessionTimeout, "`session.timeout.ms`"),
            (Code::InconsistentGroupProtocol, "`partition.assignment.strategy`"),
            (Code::GroupMaxSizeReached, "`group.max.size`"),
            (Code::UnsupportedAssignor, "`group.remote.assignor`"),
            (Code::FencedInstanceId, "`group.instance.id`"),
            (Code::UnreleasedInstanceId, "`group.instance.id`"),
            (Code::InvalidTransactionTimeout, "`transaction.timeout.ms`"),
        ] {
            let advice = subject.advise(&code.to_string());
            assert!(advice.starts_with(&code.to_string()) && advice.contains(fix), "{advice}");
        }
        assert_eq!(subject.advise("Timed out."), "Timed out.");
    }
}
