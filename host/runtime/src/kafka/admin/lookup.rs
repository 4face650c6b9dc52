//! Lookups over a consumer's own connections. They block, so other threads than the driver's make them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::error::KafkaError;
use spouthost_core::cluster::{Descriptions, GroupCommits, Logs};
use spouthost_core::member::{Answer, Question};

use super::logs;
use super::probe::probe;
use crate::TopicPartition;
use crate::kafka::advice::Subject;
use crate::kafka::librdkafka::commit_list::fetch_commits;
use crate::kafka::librdkafka::consumer::{Consumer, Context};

const TIMEOUT: Duration = Duration::from_secs(5);

/// A handle on a consumer's client, which it keeps alive.
#[derive(Clone)]
pub(crate) struct Lookup(Arc<BaseConsumer<Context>>);

impl Consumer {
    pub(in crate::kafka) fn lookup(&self) -> Lookup {
        Lookup(self.client.clone())
    }
}

impl Lookup {
    pub(crate) fn answer(&self, question: &Question) -> anyhow::Result<Answer> {
        match question {
            Question::Topics(topics) => self.describe(topics.iter().map(|topic| &**topic)).map(Answer::Topics),
            Question::Commits(partitions) => self.commits(partitions).map(Answer::Commits),
            Question::Logs(partitions) => self.logs(partitions).map(Answer::Logs),
            Question::Divergence(extents) => probe(&self.0.context().properties, extents).map(Answer::Logs),
        }
    }

    /// The group's commits for those of `partitions` that have one. It waits for offsets in open transactions.
    pub(crate) fn commits(&self, partitions: &[TopicPartition]) -> anyhow::Result<GroupCommits> {
        let context = self.0.context();
        let subject = Subject::looking_up([]).in_group(context.properties.get("group.id"));
        fetch_commits(&self.0, partitions, TIMEOUT)
            .map_err(|error| anyhow!(subject.advise(&context.log.explain_failure(&error))))
    }

    pub(crate) fn describe<'a>(&self, topics: impl IntoIterator<Item = &'a str>) -> anyhow::Result<Descriptions> {
        logs::describe(&self.0, topics, self.timeout()).map_err(|error| self.explain(&error))
    }

    /// The logs of all of `partitions`, up to where this consumer may read.
    pub(crate) fn logs(&self, partitions: &[TopicPartition]) -> anyhow::Result<Logs> {
        logs::logs(&self.0, partitions, self.timeout()).map_err(|error| self.explain(&error))
    }

    /// Makes the consumer learn of new topics and partitions now. By itself it looks every five minutes.
    pub(crate) fn refresh_metadata(&self) -> anyhow::Result<()> {
        self.0.fetch_metadata(None, self.timeout()).map(drop).map_err(|error| self.explain(&error))
    }

    /// A request to a broker waits behind the fetch that is in flight.
    fn timeout(&self) -> Duration {
        TIMEOUT + self.0.context().properties.millis("fetch.wait.max.ms").unwrap_or_default()
    }

    fn explain(&self, error: &KafkaError) -> anyhow::Error {
        self.0.context().explain(error)
    }
}
