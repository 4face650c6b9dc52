//! The client that lookups are made with, and its retries. It never joins a group or fetches a record.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};

use crate::config::{Properties, illegal_topic};
use crate::kafka::advice::Subject;
use crate::kafka::librdkafka::client::{Role, client_config, create_consumer};
use crate::kafka::librdkafka::client_log::ClientLog;
use crate::{Invalid, Offsets, TopicPartition, is_legal_topic};

/// When one broker cannot be reached, the others have this long to answer.
const GRACE: Duration = Duration::from_secs(4);
/// A refusal to name a group's coordinator is seen only between tries, so a short try comes before the attempts.
const SHORT_TRY: Duration = Duration::from_secs(1);
/// How often a client that is still connecting looks for errors.
const ERROR_CHECK_INTERVAL: Duration = Duration::from_millis(50);
/// librdkafka counts milliseconds in 32 bits.
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

/// The properties of a group's members. Some of them would make this client a member.
const MEMBERSHIP: [&str; 7] = [
    "group.id",
    "group.instance.id",
    "group.protocol",
    "group.remote.assignor",
    "heartbeat.interval.ms",
    "max.poll.interval.ms",
    "session.timeout.ms",
];

/// How often and for how long a lookup is tried.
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
    client: Arc<BaseConsumer<ClientLog>>,
    log: ClientLog,
    group: Option<String>,
    /// Whether the user may not ask who coordinates the group. A request that needs to know then only times out.
    is_group_forbidden: AtomicBool,
    is_connected: AtomicBool,
    pub(super) retries: RetryPolicy,
}

impl AdminClient {
    pub(super) fn new(properties: &Properties, group: Option<&str>) -> anyhow::Result<Self> {
        properties.check().map_err(Invalid)?;
        let mut config = client_config(properties, Role::Consumer);
        for name in MEMBERSHIP {
            config.remove(name);
        }
        // This client is polled only during a request, so statistics would pile up.
        config.remove("statistics.interval.ms");
        // A port that speaks another protocol seems to send a huge answer, which librdkafka's default limit refuses.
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
            client: create_consumer(&config, properties, log.clone())?,
            log,
            group: group.map(Into::into),
            is_group_forbidden: AtomicBool::new(false),
            is_connected: AtomicBool::new(false),
            retries: RetryPolicy::default(),
        })
    }

    /// Makes a request until it succeeds, fails for good or is out of attempts.
    ///
    /// If an ACL refuses the request, the error names what `subject` needs.
    pub(super) fn request<T>(
        &self,
        subject: Subject<'_>,
        mut request: impl FnMut(&BaseConsumer<ClientLog>, Duration) -> KafkaResult<T>,
    ) -> anyhow::Result<T> {
        self.wait_until_connected()?;
        let subject = subject.in_group(self.group.as_deref());
        let mut attempts = 0;
        let mut is_short_try = self.group.is_some();
        loop {
            let limit = if is_short_try { SHORT_TRY } else { MAX_TIMEOUT };
            let result = request(&self.client, self.retries.timeout.min(limit));
            self.serve_events();
            let error = match result {
                Ok(answer) => {
                    self.log.clear();
                    self.is_group_forbidden.store(false, Ordering::Relaxed);
                    return Ok(answer);
                }
                Err(error) => error,
            };
            if let Some(code) = self.forbidden(&error) {
                bail!("this user's ACLs do not allow it: {}", subject.advise(&code.to_string()));
            }
            let was_cut_short = is_short_try && error.rdkafka_error_code() == Some(Code::OperationTimedOut);
            is_short_try = false;
            if was_cut_short {
                continue;
            }
            attempts += 1;
            let is_refused = self.log.trouble().is_some_and(|trouble| trouble.is_refusal());
            if is_refused || attempts >= self.retries.attempts {
                bail!(subject.advise(&self.log.explain_failure(&error)));
            }
            tracing::debug!("asking Kafka again, after: {error}");
            thread::sleep(self.retries.interval);
        }
    }

    /// Waits for the cluster's first answer. It fails early if the client's log says that none will come.
    fn wait_until_connected(&self) -> anyhow::Result<()> {
        if self.is_connected.load(Ordering::Relaxed) {
            return Ok(());
        }
        let start = Instant::now();
        // The answer ends this wait at once. An error does not, so the log is read between waits.
        while self.client.client().fetch_cluster_id(ERROR_CHECK_INTERVAL).is_none() {
            self.serve_events();
            if let Some(trouble) = self.log.trouble()
                && (trouble.is_refusal() || start.elapsed() > GRACE.min(self.retries.timeout))
            {
                return Err(trouble.into());
            }
            if start.elapsed() > self.retries.timeout {
                // Some servers that speak Kafka's protocol have no cluster id.
                let metadata = self.client.fetch_metadata(None, Duration::from_secs(1));
                metadata.map_err(|error| anyhow!(self.log.explain_failure(&error)))?;
                break;
            }
        }
        self.is_connected.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Passes the client's queued errors and log lines to [`ClientLog`].
    fn serve_events(&self) {
        let deadline = Instant::now() + Duration::from_millis(100);
        // With no timeout at all, `poll` would return nothing after the first log line.
        while let Some(event) = self.client.poll(Duration::from_millis(1)) {
            if event.is_err_and(|error| error.rdkafka_error_code() == Some(Code::GroupAuthorizationFailed)) {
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

/// `offsets` as librdkafka's list. The names must have been checked.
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
