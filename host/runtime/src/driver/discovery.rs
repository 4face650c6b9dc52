//! Which topics and partitions there are to read, at the start and at every refresh.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use anyhow::bail;
use spouthost_core::cluster::Descriptions;

use super::Member;
use super::event::{Event, Mailbox};
use super::topic_finder::TopicFinder;
use crate::config::Topics;
use crate::kafka::{Lookup, NoSuchTopic, OffsetReader, SourceClients, TopicList};
use crate::transform::SharedProvider;

pub(super) struct TopicDiscovery {
    finder: TopicFinder,
    mailbox: Mailbox,
    topics: TopicList,
    /// The topics that the ACLs keep from this user.
    forbidden: BTreeSet<String>,
    /// When the last refresh began.
    began: Instant,
    is_under_way: bool,
    /// Whether the provider was replaced after the last refresh began.
    is_outdated: bool,
}

/// What a refresh has found.
pub(super) struct Discovered {
    topics: anyhow::Result<TopicList>,
    described: Option<Descriptions>,
}

/// The topics at the start of a run. Unlike a refresh, this fails for a topic or partition that is missing.
pub(super) fn first_topics(finder: &TopicFinder) -> anyhow::Result<TopicList> {
    let topics = finder.topics()?;
    let wanted = &finder.pipeline.source.topics;
    if let Some(missing) = wanted.named().into_iter().find(|name| !topics.contains_key(*name)) {
        return Err(NoSuchTopic(missing.into()).into());
    }
    if let Topics::Assign(assigned) = wanted
        && let Some(missing) = assigned.difference(&topics.values().flatten().cloned().collect()).next()
    {
        bail!("{missing} does not exist; check `assign`");
    }
    if topics.is_empty() {
        tracing::warn!("no topic matches the pattern yet; a topic is seen only with an ACL on it, such as Read");
    }
    Ok(topics)
}

impl TopicDiscovery {
    pub(super) fn new(finder: TopicFinder, topics: TopicList, mailbox: Mailbox, now: Instant) -> Self {
        Self {
            finder,
            mailbox,
            topics,
            forbidden: BTreeSet::new(),
            began: now,
            is_under_way: false,
            is_outdated: false,
        }
    }

    pub(super) fn topics(&self) -> &TopicList {
        &self.topics
    }

    pub(super) fn reader(&self) -> Arc<OffsetReader> {
        self.finder.reader.clone()
    }

    /// The new provider is asked as soon as no refresh is under way.
    pub(super) fn replace_provider(&mut self, provider: SharedProvider) {
        self.finder.provider = Some(provider);
        self.is_outdated = true;
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        match (self.is_under_way, self.is_outdated) {
            (true, _) => None,
            (false, true) => Some(self.began),
            (false, false) => self.began.checked_add(self.finder.pipeline.source.refresh),
        }
    }

    /// Returns whether a refresh has begun. [`Event::Discovered`] then follows.
    pub(super) fn refresh_if_due(&mut self, source: &SourceClients, now: Instant) -> bool {
        if self.deadline().is_none_or(|due| now < due) {
            return false;
        }
        self.began = now;
        self.is_under_way = true;
        self.is_outdated = false;
        let finder = self.finder.clone();
        let known = self.topics.clone();
        let lookup = source.lookup();
        self.mailbox.spawn_blocking(move || Event::Discovered(discover(&finder, &lookup, &known)));
        true
    }

    /// Tells the member what a refresh has found.
    pub(super) fn finish(&mut self, Discovered { topics, described }: Discovered, member: &mut Member) {
        self.is_under_way = false;
        let missing_before: BTreeSet<_> = self.missing_topics().map(|(name, _)| name.to_owned()).collect();
        match topics {
            Ok(topics) => self.topics = topics,
            Err(error) => tracing::warn!("cannot refresh the topics, so those that are being read stay: {error:#}"),
        }
        member.handle_topics(self.topics.clone());
        if let Some(described) = described {
            self.forbidden = described.forbidden().map(str::to_owned).collect();
            member.handle_descriptions(&described);
        }
        for (name, why) in self.missing_topics().filter(|(name, _)| !missing_before.contains(*name)) {
            tracing::warn!("topic {name} {why} any more, and is waited for");
        }
    }

    /// The topics that the pipeline names and cannot read, each with a reason such as "does not exist".
    pub(super) fn missing_topics(&self) -> impl Iterator<Item = (&str, &str)> {
        let named = self.finder.pipeline.source.topics.named();
        named.into_iter().filter_map(|name| Some((name, self.why_missing(name)?)))
    }

    fn why_missing(&self, topic: &str) -> Option<&'static str> {
        let assigned = match &self.finder.pipeline.source.topics {
            Topics::Assign(assigned) => assigned.iter().filter(|partition| &*partition.topic == topic).count(),
            _ => 0,
        };
        match self.topics.get(topic) {
            _ if !self.finder.may_read(topic) => Some("may not be read"),
            _ if self.forbidden.contains(topic) => Some("is not allowed by this user's ACLs"),
            None => Some("does not exist"),
            Some(partitions) if partitions.len() < assigned => Some("does not have every partition in `assign`"),
            Some(_) => None,
        }
    }
}

/// Finds the topics, and describes them together with those that were `known` or are named. This blocks.
fn discover(finder: &TopicFinder, lookup: &Lookup, known: &TopicList) -> Discovered {
    let topics = finder.topics().and_then(|topics| {
        if topics != *known {
            lookup.refresh_metadata()?;
        }
        Ok(topics)
    });
    let listed = topics.iter().chain([known]).flat_map(|topics| topics.keys().map(String::as_str));
    let names = listed.chain(finder.pipeline.source.topics.named()).filter(|name| finder.may_read(name));
    let described = lookup.describe(names).ok();
    Discovered { topics, described }
}
