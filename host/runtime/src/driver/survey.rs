//! Which topics and partitions there are to read, at the start and at every refresh.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{Context, bail};

use super::Driver;
use super::membership::Change;
use crate::TopicPartition;
use crate::config::{Pipeline, TopicFilter, Topics};
use crate::kafka::{Lookup, NoSuchTopic, OffsetReader, TopicList};
use crate::produce::lock;
use crate::transform::PatternProvider;

/// The ids of topics that are gone are kept, to know them if they come back, until there are this many.
const MAX_TOPIC_IDS: usize = 100_000;

pub(super) type SharedProvider = Arc<Mutex<dyn PatternProvider>>;

pub(super) struct Survey {
    surveyor: Surveyor,
    pub(super) topics: TopicList,
    ids: BTreeMap<String, u128>,
    /// `None` while one is under way.
    due: Option<Instant>,
    /// Whether the provider was replaced after the last one began.
    is_outdated: bool,
}

#[derive(Clone)]
pub(super) struct Surveyor {
    pipeline: Arc<Pipeline>,
    reader: Arc<OffsetReader>,
    provider: Option<SharedProvider>,
}

impl Survey {
    /// The first survey, which blocks. Unlike later ones, it fails for a topic or partition that is missing.
    pub(super) fn first(
        pipeline: Arc<Pipeline>,
        reader: Arc<OffsetReader>,
        provider: Option<SharedProvider>,
        lookup: &Lookup,
    ) -> anyhow::Result<Self> {
        let surveyor = Surveyor { pipeline, reader, provider };
        let (topics, source) = (surveyor.topics()?, &surveyor.pipeline.source);
        if let Some(missing) = source.topics.named().into_iter().find(|name| !topics.contains_key(*name)) {
            return Err(NoSuchTopic(missing.into()).into());
        }
        if let Topics::Assign(assigned) = &source.topics
            && let Some(missing) = assigned.difference(&partitions_of(&topics)).next()
        {
            bail!("{missing} does not exist; check `assign`");
        }
        if topics.is_empty() {
            tracing::warn!("no topic matches the pattern yet; a topic is seen only with an ACL on it, such as Read");
        }
        let (ids, due) = (lookup.topic_ids(&names_of(&topics)), Some(Instant::now() + source.refresh));
        Ok(Self { surveyor, topics, ids, due, is_outdated: false })
    }

    pub(super) fn surveyor(&self) -> Surveyor {
        self.surveyor.clone()
    }

    pub(super) fn replace_reader(&mut self, reader: Arc<OffsetReader>) {
        self.surveyor.reader = reader;
    }

    /// The new one is asked as soon as no survey is under way.
    pub(super) fn replace_provider(&mut self, provider: SharedProvider) {
        (self.surveyor.provider, self.is_outdated) = (Some(provider), true);
    }

    pub(super) fn partitions(&self) -> Vec<TopicPartition> {
        self.topics.values().flatten().cloned().collect()
    }

    /// The topics that the pipeline names and cannot read, each with a reason such as "does not exist".
    pub(super) fn missing_topics(&self) -> impl Iterator<Item = (&str, &str)> {
        let pipeline = &self.surveyor.pipeline;
        let missing = pipeline.source.topics.named().into_iter().filter(|name| !self.topics.contains_key(*name));
        missing.map(|name| (name, if pipeline.may_read(name) { "does not exist" } else { "may not be read" }))
    }

    /// Remembers a topic's id, and returns whether it had another before.
    pub(super) fn is_recreated(&mut self, topic: &str, id: u128) -> bool {
        self.ids.insert(topic.into(), id).is_some_and(|known| known != id)
    }
}

impl Surveyor {
    /// Checks that another provider gives a pattern for the topics that there are.
    pub(super) fn try_provider(&self, provider: &SharedProvider) -> anyhow::Result<()> {
        Self { provider: Some(provider.clone()), ..self.clone() }.topics().map(drop)
    }

    fn topics(&self) -> anyhow::Result<TopicList> {
        let readable = || {
            let mut topics = self.reader.topics()?;
            topics.retain(|name, partitions| {
                !partitions.is_empty() && !self.pipeline.writes_to(name) && self.pipeline.may_read(name)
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
                let pattern = lock(provider).pattern(&topics.keys().cloned().collect::<Vec<_>>());
                let filter = pattern.and_then(|pattern| Ok(TopicFilter::new(&pattern)?));
                matching(topics, &filter.context("the topic provider failed")?)
            }
            (None, Topics::Pattern(filter)) => matching(readable()?, filter),
            (None, chosen) => {
                let mut names = chosen.named();
                names.retain(|name| self.pipeline.may_read(name));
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

impl Driver {
    pub(super) fn survey_if_due(&mut self, now: Instant) -> anyhow::Result<()> {
        if self.survey.due.take_if(|due| *due <= now || self.survey.is_outdated).is_none() {
            return Ok(());
        }
        self.survey.is_outdated = false;
        let (surveyor, known, lookup) =
            (self.survey.surveyor.clone(), self.survey.topics.clone(), self.consumer.lookup());
        let survey = move || {
            let topics = surveyor.topics()?;
            if topics != known {
                lookup.refresh_metadata()?;
            }
            let ids = lookup.topic_ids(&names_of(&topics));
            anyhow::Ok((topics, ids))
        };
        self.control.errand(survey, move |driver, found| {
            driver.survey.due = Some(now + driver.pipeline.source.refresh);
            match found {
                Ok((topics, ids)) if driver.ending.is_none() => return driver.surveyed(topics, &ids),
                Ok(_) => {}
                Err(error) => tracing::warn!("cannot refresh the topics, so those that are being read stay: {error:#}"),
            }
            Ok(())
        });
        if self.membership.is_steady() { self.consumer.restart_silent() } else { Ok(()) }
    }

    fn surveyed(&mut self, topics: TopicList, ids: &BTreeMap<String, u128>) -> anyhow::Result<()> {
        let before = std::mem::replace(&mut self.survey.topics, topics);
        for name in self.pipeline.source.topics.named() {
            if before.contains_key(name) && !self.survey.topics.contains_key(name) {
                let why = if self.pipeline.may_read(name) { "does not exist" } else { "may not be read" };
                tracing::warn!("topic {name} {why} any more, and is waited for");
            }
        }
        for (topic, &id) in ids {
            if self.survey.is_recreated(topic, id) {
                self.topic_recreated(topic)?;
            }
        }
        if self.survey.ids.len() > MAX_TOPIC_IDS {
            self.survey.ids.retain(|topic, _| self.survey.topics.contains_key(topic));
        }
        self.read_topics(&before)
    }

    /// Makes the consumer read the surveyed topics, where it read those of `before`.
    pub(super) fn read_topics(&mut self, before: &TopicList) -> anyhow::Result<()> {
        let topics = &self.survey.topics;
        if self.joins_group() {
            return if topics.keys().eq(before.keys()) { Ok(()) } else { self.consumer.subscribe(&names_of(topics)) };
        }
        let (old, new) = (partitions_of(before), partitions_of(topics));
        let (gone, added): (Vec<_>, Vec<_>) =
            (old.difference(&new).cloned().collect(), new.difference(&old).cloned().collect());
        if !gone.is_empty() {
            self.membership.request(Change::Revoke(gone));
        }
        if !added.is_empty() {
            self.membership.request(Change::Assign(added));
        }
        Ok(())
    }

    /// Whether the group hands out the partitions.
    pub(super) fn joins_group(&self) -> bool {
        self.pipeline.group.is_some() && !matches!(self.pipeline.source.topics, Topics::Assign(_))
    }
}

fn names_of(topics: &TopicList) -> Vec<&str> {
    topics.keys().map(String::as_str).collect()
}

fn partitions_of(topics: &TopicList) -> BTreeSet<TopicPartition> {
    topics.values().flatten().cloned().collect()
}
