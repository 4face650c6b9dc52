//! The changelog as a topic: making it, and looking at its logs. Every method blocks.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};

use super::StateSetup;
use super::changelog::Changelog;
use crate::invalid;
use crate::kafka::{OffsetReader, RetryPolicy, Survey, TopicMaker};

/// Only closed segments are compacted, so small ones keep a restore short.
const SETTINGS: [(&str, &str); 2] = [("cleanup.policy", "compact"), ("segment.bytes", "67108864")];

/// Kafka's default for `delete.retention.ms`.
const TOMBSTONE_MILLIS: i64 = 86_400_000;

pub(super) struct ChangelogTopic {
    pub(super) changelog: Changelog,
    setup: Arc<StateSetup>,
}

/// The changelog's logs up to their high watermarks, at a time after the restores that asked were begun.
pub(super) struct ChangelogSurvey {
    pub(super) survey: Survey,
    /// When that was, and for how long the topic keeps tombstones, in milliseconds.
    pub(super) time: i64,
    pub(super) tombstone_millis: i64,
}

impl ChangelogTopic {
    pub(super) fn new(changelog: Changelog, setup: &Arc<StateSetup>) -> Arc<Self> {
        Arc::new(Self { changelog, setup: setup.clone() })
    }

    /// Sees that the topic is compacted, and has at least this many partitions.
    pub(super) fn prepare(&self, partitions: i32) -> anyhow::Result<()> {
        self.prepare_with(&self.reader()?, partitions).map(drop)
    }

    pub(super) fn survey(&self, partitions: &BTreeSet<i32>) -> anyhow::Result<ChangelogSurvey> {
        let (reader, time) = (self.reader()?, jiff::Timestamp::now().as_millisecond());
        let tombstone_millis = self.prepare_with(&reader, partitions.last().map_or(1, |last| last + 1))?;
        let survey = reader.survey(&self.changelog.topic, |partition| partitions.contains(&partition))?;
        ensure!(survey.logs.len() == partitions.len(), "a broker has not heard of the changelog's new partitions yet");
        Ok(ChangelogSurvey { survey, time, tombstone_millis })
    }

    /// The last stable offset would not do: another member's open transaction holds it below writes that are committed.
    fn reader(&self) -> anyhow::Result<OffsetReader> {
        let mut properties = self.setup.pipeline.kafka.clone();
        properties.set("isolation.level", "read_uncommitted")?;
        let retries =
            RetryPolicy { interval: Duration::from_millis(200), attempts: 5, timeout: Duration::from_secs(5) };
        Ok(OffsetReader::new(&properties)?.with_patience(retries))
    }

    /// Returns for how long tombstones are kept.
    fn prepare_with(&self, reader: &OffsetReader, partitions: i32) -> anyhow::Result<i64> {
        let topic = &*self.changelog.topic;
        if let Some(why) = self.setup.tenant.as_ref().and_then(|tenant| tenant.forbids_writing(topic)) {
            return Err(invalid!("{why}"));
        }
        let extend = |found| self.extend(found, partitions).context("the pipeline's state needs a changelog");
        reader.ensure_partitions(topic, partitions, extend)?;
        let settings = reader.settings(topic)?;
        if let Some(policy) = settings.get("cleanup.policy").filter(|policy| *policy != "compact") {
            return Err(invalid!(
                "the changelog {topic} has `cleanup.policy={policy}`, so retention would delete state: set it to \
                 `compact`, or name another `topic` under [state]"
            ));
        }
        Ok(settings.get("delete.retention.ms").and_then(|millis| millis.parse().ok()).unwrap_or(TOMBSTONE_MILLIS))
    }

    fn extend(&self, found: i32, partitions: i32) -> anyhow::Result<()> {
        let (topic, maker) = (&*self.changelog.topic, TopicMaker::new(&self.setup.pipeline.kafka)?);
        if found == 0 {
            let tenant = self.setup.tenant.as_ref();
            tenant.map(|tenant| tenant.reserve_topic(topic)).transpose().map_err(anyhow::Error::msg)?;
            if maker.create(topic, partitions, &SETTINGS)? {
                tracing::info!("created the changelog {topic}, with {partitions} partitions");
                return Ok(());
            }
        }
        if maker.grow(topic, partitions)? {
            tracing::info!("the changelog {topic} now has {partitions} partitions");
        }
        Ok(())
    }
}
