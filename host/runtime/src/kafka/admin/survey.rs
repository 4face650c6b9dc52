//! What a reader of a whole topic must know before it begins.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, bail};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use spouthost_core::cluster::{Description, Logs, TopicId, Unavailable};

use super::logs;
use super::offsets::OffsetReader;
use super::topics::NoSuchTopic;
use crate::TopicPartition;
use crate::kafka::advice::Subject;
use crate::kafka::librdkafka::ffi;

/// A topic's logs, which end as the reader's `isolation.level` says.
pub(crate) struct Survey {
    pub(crate) id: Option<TopicId>,
    pub(crate) logs: Logs,
}

impl OffsetReader {
    /// The error for a missing topic is a [`NoSuchTopic`].
    pub(crate) fn describe(&self, topic: &str) -> anyhow::Result<Description> {
        let described = self
            .admin
            .request(Subject::looking_up([topic]), |client, timeout| logs::describe(client, [topic], timeout));
        match described.with_context(|| format!("cannot look up topic {topic}"))?.0.remove(topic) {
            Some(Ok(description)) => Ok(description),
            None | Some(Err(Unavailable::Gone)) => Err(NoSuchTopic(topic.into()).into()),
            Some(Err(Unavailable::Forbidden)) => {
                bail!(Subject::reading([topic]).advise(&Code::TopicAuthorizationFailed.to_string()))
            }
            Some(Err(why)) => bail!("cannot look up topic {topic}: {why}"),
        }
    }

    /// The logs of those of the topic's partitions that are `wanted`.
    pub(crate) fn survey(&self, topic: &str, wanted: impl Fn(i32) -> bool) -> anyhow::Result<Survey> {
        let Description { id, leaders } = self.describe(topic)?;
        let partitions = leaders.into_keys().filter(|&number| wanted(number));
        let partitions = Vec::from_iter(partitions.map(|number| TopicPartition::new(topic, number)));
        let logs = self
            .admin
            .request(Subject::looking_up([topic]), |client, timeout| logs::logs(client, &partitions, timeout));
        Ok(Survey { id, logs: logs.with_context(|| format!("cannot look up the offsets of topic {topic}"))? })
    }

    /// A topic's settings. There are none if this user may not read them.
    pub(crate) fn settings(&self, topic: &str) -> anyhow::Result<BTreeMap<String, String>> {
        let settings = self.admin.request(Subject::looking_up([topic]), |client, timeout| {
            ffi::topic_settings(client, &BTreeSet::from([topic]), timeout).map_err(KafkaError::AdminOp)
        });
        Ok(settings
            .with_context(|| format!("cannot look up the settings of topic {topic}"))?
            .remove(topic)
            .unwrap_or_default())
    }
}
