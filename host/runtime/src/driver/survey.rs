//! Which topics and partitions there are to read, at the start and at every refresh.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, bail};

use super::Driver;
use super::membership::Change;
use crate::TopicPartition;
use crate::config::{Pipeline, TopicFilter, Topics};
use crate::kafka::{Descriptions, Lookup, NoSuchTopic, OffsetReader, TopicId, TopicList, Unavailable};
use crate::tenant::Tenant;
use crate::transform::SharedProvider;

/// The ids of topics that are gone are kept, to know them if they come back, until there are this many.
const MAX_TOPIC_IDS: usize = 100_000;

pub(super) struct Survey {
    surveyor: Surveyor,
    pub(super) topics: TopicList,
    /// The id that each topic had when it was last read, or else first seen.
    ids: BTreeMap<String, TopicId>,
    /// The topics that the ACLs keep from this user.
    forbidden: BTreeSet<String>,
    /// `None` while one is under way.
    due: Option<Instant>,
    /// Whether the provider was replaced after the last one began.
    is_outdated: bool,
}

#[derive(Clone)]
pub(super) struct Surveyor {
    pipeline: Arc<Pipeline>,
    tenant: Option<Arc<Tenant>>,
    reader: Arc<OffsetReader>,
    provider: Option<SharedProvider>,
}

impl Survey {
    /// The first survey, which blocks. Unlike later ones, it fails for a topic or partition that is missing.
    pub(super) fn first(
        pipeline: Arc<Pipeline>,
        tenant: Option<Arc<Tenant>>,
        reader: Arc<OffsetReader>,
        provider: Option<SharedProvider>,
        lookup: &Lookup,
    ) -> anyhow::Result<Self> {
        let surveyor = Surveyor { pipeline, tenant, reader, provider };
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
        let described = lookup.describe(names_of(&topics)).unwrap_or_default();
        let ids = described.ids().map(|(topic, id)| (topic.to_owned(), id)).collect();
        let due = Some(Instant::now() + source.refresh);
        Ok(Self { surveyor, topics, ids, forbidden: BTreeSet::new(), due, is_outdated: false })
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
        let named = self.surveyor.pipeline.source.topics.named();
        named.into_iter().filter_map(|name| Some((name, self.why_missing(name)?)))
    }

    fn why_missing(&self, topic: &str) -> Option<&'static str> {
        let pipeline = &self.surveyor.pipeline;
        let assigned = match &pipeline.source.topics {
            Topics::Assign(assigned) => assigned.iter().filter(|partition| &*partition.topic == topic).count(),
            _ => 0,
        };
        match self.topics.get(topic) {
            _ if !self.surveyor.may_read(topic) => Some("may not be read"),
            _ if self.forbidden.contains(topic) => Some("is not allowed by this user's ACLs"),
            None => Some("does not exist"),
            Some(partitions) if partitions.len() < assigned => Some("does not have every partition in `assign`"),
            Some(_) => None,
        }
    }

    /// Remembers the ids of these topics, and returns the former id of each that had another.
    pub(super) fn replace_ids(&mut self, topics: &Descriptions) -> BTreeMap<String, TopicId> {
        let former = topics.ids().filter_map(|(topic, id)| {
            Some((topic.to_owned(), self.ids.insert(topic.to_owned(), id).filter(|&known| known != id)?))
        });
        former.collect()
    }

    fn note_descriptions(&mut self, topics: &Descriptions) {
        self.forbidden = topics.forbidden().map(str::to_owned).collect();
        for (topic, id) in topics.ids() {
            self.ids.entry(topic.to_owned()).or_insert(id);
        }
        if self.ids.len() > MAX_TOPIC_IDS {
            self.ids.retain(|topic, _| self.topics.contains_key(topic));
        }
    }
}

impl Surveyor {
    /// Checks that another provider gives a pattern for the topics that there are.
    pub(super) fn try_provider(&self, provider: &SharedProvider) -> anyhow::Result<()> {
        Self { provider: Some(provider.clone()), ..self.clone() }.topics().map(drop)
    }

    fn may_read(&self, topic: &str) -> bool {
        self.tenant.as_ref().is_none_or(|tenant| tenant.may_read(topic))
    }

    fn topics(&self) -> anyhow::Result<TopicList> {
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

impl Driver {
    pub(super) fn survey_if_due(&mut self, now: Instant) -> anyhow::Result<()> {
        if self.survey.due.take_if(|due| *due <= now || self.survey.is_outdated).is_none() {
            return Ok(());
        }
        self.survey.is_outdated = false;
        let (surveyor, known, lookup) =
            (self.survey.surveyor.clone(), self.survey.topics.clone(), self.consumer.lookup());
        let survey = move || {
            let topics = surveyor.topics().and_then(|topics| {
                if topics != known {
                    lookup.refresh_metadata()?;
                }
                Ok(topics)
            });
            let names = topics.iter().chain([&known]).flat_map(names_of).chain(surveyor.pipeline.source.topics.named());
            let described = lookup.describe(names.filter(|name| surveyor.may_read(name)));
            (topics, described.ok())
        };
        self.control.errand(survey, move |driver, (topics, described)| {
            driver.survey.due = Some(now + driver.pipeline.source.refresh);
            if driver.ending.is_none() { driver.surveyed(topics, described) } else { Ok(()) }
        });
        if self.membership.is_steady() { self.consumer.restart_silent() } else { Ok(()) }
    }

    fn surveyed(&mut self, topics: anyhow::Result<TopicList>, described: Option<Descriptions>) -> anyhow::Result<()> {
        let missing: BTreeSet<_> = self.survey.missing_topics().map(|(name, _)| name.to_owned()).collect();
        let before = self.survey.topics.clone();
        match topics {
            Ok(topics) => self.survey.topics = topics,
            Err(error) => tracing::warn!("cannot refresh the topics, so those that are being read stay: {error:#}"),
        }
        if let Some(described) = &described {
            self.survey.note_descriptions(described);
            self.watch_logs(described)?;
        }
        for (name, why) in self.survey.missing_topics().filter(|(name, _)| !missing.contains(*name)) {
            tracing::warn!("topic {name} {why} any more, and is waited for");
        }
        self.read_topics(&before)
    }

    /// Checks each owned partition whose topic or leader has changed. One that is idle or paused brings no such news.
    fn watch_logs(&mut self, described: &Descriptions) -> anyhow::Result<()> {
        let (mut changed, mut led) = (Vec::new(), Vec::new());
        for (partition, id) in self.owned.iter() {
            let is_other_topic =
                self.owned.log(id).is_some_and(|log| log.is_other_topic(described.id(&partition.topic)));
            match described.leader(partition) {
                Ok(_) if !is_other_topic => led.push(partition.clone()),
                Err(Unavailable::Leaderless) if !is_other_topic => {}
                _ => changed.push(partition.clone()),
            }
        }
        let lookup = self.consumer.lookup();
        self.control.errand(
            move || lookup.logs(&led),
            |driver, logs| {
                for (partition, log) in logs.into_iter().flatten() {
                    let known = driver.owned.id(&partition).and_then(|id| driver.owned.log(id));
                    if known.is_some_and(|known| known.is_new_leader(log.leader_epoch)) {
                        driver.check_log(&partition, false)?;
                    }
                }
                Ok(())
            },
        );
        changed.iter().try_for_each(|partition| self.check_log(partition, false))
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
