//! A connection for questions and answers. It never joins a group or fetches a record.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};

use crate::config::{Properties, illegal_topic};
use crate::kafka::librdkafka::advice::Subject;
use crate::kafka::librdkafka::client::{Role, client_config, create_consumer};
use crate::kafka::librdkafka::client_log::ClientLog;
use crate::{Invalid, Offsets, TopicPartition, is_legal_topic};

/// Once a broker is known to be unreachable, the time left for another to answer.
const GRACE: Duration = Duration::from_secs(4);
/// A refusal to name a group's coordinator is heard only between tries, so a short one comes before the attempts.
const FIRST_TRY: Duration = Duration::from_secs(1);
/// librdkafka counts milliseconds in 32 bits.
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

/// They concern only a member, and some would make this client one.
const MEMBERSHIP: [&str; 7] = [
    "group.id",
    "group.instance.id",
    "group.protocol",
    "group.remote.assignor",
    "heartbeat.interval.ms",
    "max.poll.interval.ms",
    "session.timeout.ms",
];

/// How hard a question is pressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RetryPolicy {
    /// Attempts at each request, including the first.
    pub attempts: u32,
    /// The wait between attempts.
    pub interval: Duration,
    /// How long the first connection, and then each attempt, may take.
    pub timeout: Duration,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self { attempts: 3, interval: Duration::from_secs(1), timeout: Duration::from_secs(10) }
    }
}

pub(super) struct AdminClient {
    client: BaseConsumer<ClientLog>,
    log: ClientLog,
    group: Option<String>,
    /// Whether the user may not ask who coordinates the group. A request that needs to know then only times out.
    is_group_forbidden: AtomicBool,
    connected: OnceLock<()>,
    pub(super) retries: RetryPolicy,
}

impl AdminClient {
    pub(super) fn new(properties: &Properties, group: Option<&str>) -> anyhow::Result<Self> {
        properties.check().map_err(Invalid)?;
        let mut config = client_config(properties, Role::Consumer);
        for name in MEMBERSHIP {
            config.remove(name);
        }
        // It is polled only while it is asked something, so they would pile up.
        config.remove("statistics.interval.ms");
        // A port that speaks another protocol is found out by the size of what it seems to answer.
        if properties.get("receive.message.max.bytes").is_none() {
            config.remove("receive.message.max.bytes");
        }
        if let Some(group) = group {
            // A commit has no timeout of its own: it waits this long for the coordinator.
            config.set("group.id", group).set("session.timeout.ms", "10000");
        }
        // A broker that is back should be found within one attempt. Half of the first wait also passes at start-up.
        if properties.get("reconnect.backoff.ms").or(properties.get("reconnect.backoff.max.ms")).is_none() {
            config.set("reconnect.backoff.ms", "20").set("reconnect.backoff.max.ms", "1000");
        }
        let log = ClientLog::silent(properties);
        Ok(Self {
            client: create_consumer(&config, log.clone())?,
            log,
            group: group.map(Into::into),
            is_group_forbidden: AtomicBool::new(false),
            connected: OnceLock::new(),
            retries: RetryPolicy::default(),
        })
    }

    /// Makes a request until it succeeds, fails for good or is out of attempts.
    pub(super) fn ask<T>(
        &self,
        request: impl FnMut(&BaseConsumer<ClientLog>, Duration) -> KafkaResult<T>,
    ) -> anyhow::Result<T> {
        self.ask_about(Subject::looking_up([]), request)
    }

    /// Likewise, for a request that names topics. A refusal then says which ACL is missing.
    pub(super) fn ask_about<T>(
        &self,
        subject: Subject<'_>,
        mut request: impl FnMut(&BaseConsumer<ClientLog>, Duration) -> KafkaResult<T>,
    ) -> anyhow::Result<T> {
        self.connect()?;
        let subject = subject.in_group(self.group.as_deref());
        let (mut attempts, mut first_try) = (0, self.group.as_ref().map(|_| FIRST_TRY));
        loop {
            let result = request(&self.client, self.retries.timeout.min(first_try.unwrap_or(MAX_TIMEOUT)));
            self.listen(Duration::from_millis(1));
            let error = match result {
                Ok(answer) => {
                    self.log.clear();
                    self.is_group_forbidden.store(false, Ordering::Relaxed);
                    return Ok(answer);
                }
                Err(error) => error,
            };
            let refused = self.log.trouble().is_some_and(|trouble| trouble.is_refusal());
            if let Some(code) = self.forbidden(&error) {
                return Err(anyhow!("this user's ACLs do not allow it: {}", subject.advise(&code.to_string())));
            }
            if first_try.take().is_some() && error.rdkafka_error_code() == Some(Code::OperationTimedOut) {
                continue;
            }
            attempts += 1;
            if refused || attempts >= self.retries.attempts {
                return Err(anyhow!(subject.advise(&self.log.explain_failure(&error))));
            }
            tracing::debug!("asking Kafka again, after: {error}");
            thread::sleep(self.retries.interval);
        }
    }

    /// Waits for the first answer, while listening for why there may never be one.
    fn connect(&self) -> anyhow::Result<()> {
        let start = Instant::now();
        while self.connected.get().is_none() && self.client.client().fetch_cluster_id(Duration::ZERO).is_none() {
            self.listen(Duration::from_millis(2));
            match self.log.trouble() {
                Some(trouble) if trouble.is_refusal() || start.elapsed() > GRACE.min(self.retries.timeout) => {
                    return Err(trouble.into());
                }
                _ if start.elapsed() > self.retries.timeout => {
                    // Some servers that speak Kafka's protocol have no cluster id.
                    self.client
                        .fetch_metadata(None, Duration::from_secs(1))
                        .map_err(|error| anyhow!(self.log.explain_failure(&error)))?;
                    break;
                }
                _ => {}
            }
        }
        self.connected.get_or_init(|| ());
        Ok(())
    }

    /// Lets the log hear what has happened.
    fn listen(&self, wait: Duration) {
        let deadline = Instant::now() + Duration::from_millis(100);
        while let Some(heard) = self.client.poll(wait) {
            if heard.is_err_and(|error| error.rdkafka_error_code() == Some(Code::GroupAuthorizationFailed)) {
                self.is_group_forbidden.store(true, Ordering::Relaxed);
            }
            if Instant::now() >= deadline {
                break;
            }
        }
    }

    /// The refusal by an ACL that is behind `error`, if there is one.
    fn forbidden(&self, error: &KafkaError) -> Option<Code> {
        use Code::{ClusterAuthorizationFailed, GroupAuthorizationFailed, TopicAuthorizationFailed};
        match error.rdkafka_error_code()? {
            code @ (TopicAuthorizationFailed | GroupAuthorizationFailed | ClusterAuthorizationFailed) => Some(code),
            _ => self.is_group_forbidden.load(Ordering::Relaxed).then_some(GroupAuthorizationFailed),
        }
    }
}

/// Refuses names that would make rdkafka panic.
pub(super) fn check_names<'a>(topics: impl IntoIterator<Item = &'a str>) -> Result<(), Invalid> {
    topics.into_iter().find(|topic| !is_legal_topic(topic)).map_or(Ok(()), |topic| Err(Invalid(illegal_topic(topic))))
}

/// A list for a request. The names must have been checked.
pub(super) fn to_list(offsets: &Offsets) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::with_capacity(offsets.len());
    for (partition, offset) in offsets {
        list.add_partition(&partition.topic, partition.partition).set_offset(rdkafka::Offset::from_raw(*offset))?;
    }
    Ok(list)
}

/// The partitions of an answer that have an offset, or the first error in it.
pub(super) fn from_list(list: &TopicPartitionList) -> KafkaResult<Offsets> {
    let mut offsets = Offsets::new();
    for element in list.elements() {
        element.error()?;
        if let rdkafka::Offset::Offset(offset @ 0..) = element.offset() {
            offsets.insert(TopicPartition::new(element.topic(), element.partition()), offset);
        }
    }
    Ok(offsets)
}
