//! Finds the topics and partitions that a pipeline should read. This blocks.

use std::sync::Arc;

use anyhow::Context;

use crate::config::{Pipeline, TopicFilter, Topics};
use crate::kafka::{OffsetReader, TopicList};
use crate::tenant::Tenant;
use crate::transform::SharedProvider;

#[derive(Clone)]
pub(super) struct TopicFinder {
    pub(super) pipeline: Arc<Pipeline>,
    pub(super) tenant: Option<Arc<Tenant>>,
    pub(super) reader: Arc<OffsetReader>,
    pub(super) provider: Option<SharedProvider>,
    /// A redrive reads only its dead-letter topic, which its tenant need only be allowed to write.
    pub(super) is_redrive: bool,
}

impl TopicFinder {
    /// Checks that another provider gives a pattern for the topics that there are.
    pub(super) fn try_provider(&self, provider: &SharedProvider) -> anyhow::Result<()> {
        Self { provider: Some(provider.clone()), ..self.clone() }.topics().map(drop)
    }

    pub(super) fn may_read(&self, topic: &str) -> bool {
        self.tenant
            .as_ref()
            .is_none_or(|tenant| if self.is_redrive { tenant.may_write(topic) } else { tenant.may_read(topic) })
    }

    pub(super) fn topics(&self) -> anyhow::Result<TopicList> {
        let readable = || {
            let mut topics = self.reader.topics()?;
            topics.retain(|name, partitions| {
                !partitions.is_empty() && !self.pipeline.writes_to(name) && self.may_read(name)
            });
            anyhow::Ok(topics)
        };
        let matching = |mut topics: TopicList, filter: &TopicFilter| {
            topics.retain(|name, _| filter.matches(name));
            topics
        };
        Ok(match (&self.provider, &self.pipeline.source.topics) {
            (Some(provider), _) => {
                let topics = readable()?;
                let pattern = provider.lock().pattern(&topics.keys().cloned().collect::<Vec<_>>());
                let filter = pattern.and_then(|pattern| Ok(TopicFilter::new(&pattern)?));
                matching(topics, &filter.context("the topic provider failed")?)
            }
            (None, Topics::Pattern(filter)) => matching(readable()?, filter),
            (None, chosen) => {
                let mut names = chosen.named();
                names.retain(|name| self.may_read(name));
                let mut topics = if names.is_empty() { TopicList::new() } else { self.reader.topics_named(&names)? };
                if let Topics::Assign(assigned) = chosen {
                    topics
                        .values_mut()
                        .for_each(|partitions| partitions.retain(|partition| assigned.contains(partition)));
                }
                topics
            }
        })
    }
}
