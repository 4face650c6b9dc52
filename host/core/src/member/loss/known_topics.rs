//! Which topic each name stood for, so that one that was deleted and created again is known.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::TopicList;
use crate::cluster::{Descriptions, TopicId};

/// The ids of topics that are gone are kept, to know them if they come back, until there are this many.
const MAX_TOPIC_IDS: usize = 100_000;

/// Ids have no order, so a topic that was taken to be the deleted one is believed again if it is still listed after this.
const TIME_TO_CATCH_UP: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct KnownTopics {
    /// The id that each topic had when it was last read, or else first seen.
    ids: BTreeMap<String, KnownId>,
    /// The ids of the topics that were reported as deleted and created again, each with when.
    reported: BTreeMap<TopicId, Instant>,
}

#[derive(Clone, Copy)]
struct KnownId {
    id: TopicId,
    since: Instant,
}

/// What the cluster has said of some topics, at some time after `asked_at`.
pub(crate) struct Described {
    pub(crate) topics: Descriptions,
    pub(crate) asked_at: Instant,
}

impl KnownTopics {
    /// Remembers the ids of the topics that are seen for the first time.
    pub(super) fn note_new(&mut self, described: &Descriptions, present: &TopicList, now: Instant) {
        for (topic, id) in described.ids() {
            self.ids.entry(topic.to_owned()).or_insert(KnownId { id, since: now });
        }
        if self.ids.len() > MAX_TOPIC_IDS {
            self.ids.retain(|topic, _| present.contains_key(topic));
        }
    }

    /// Remembers the ids of all these topics, and returns the former id of each that had another.
    pub(super) fn replace(&mut self, described: &Descriptions, now: Instant) -> BTreeMap<String, TopicId> {
        let mut former = BTreeMap::new();
        for (topic, id) in described.ids() {
            let known = self.ids.entry(topic.to_owned()).or_insert(KnownId { id, since: now });
            self.reported.remove(&id);
            if known.id != id {
                former.insert(topic.to_owned(), known.id);
                *known = KnownId { id, since: now };
            }
        }
        former
    }

    /// Whether a description may be of a deleted topic, as its broker is behind or a later answer has overtaken it.
    pub(super) fn is_outdated(&self, described: &Described) -> bool {
        described.topics.ids().any(|(topic, id)| {
            let is_overtaken = |known: &KnownId| known.id != id && described.asked_at <= known.since;
            let is_deleted = self.reported.get(&id).is_some_and(|&time| described.asked_at < time + TIME_TO_CATCH_UP);
            is_deleted || self.ids.get(topic).is_some_and(is_overtaken)
        })
    }

    /// Notes that the topic with this id was created again. Returns whether that is news.
    pub(super) fn report(&mut self, former_id: TopicId, now: Instant) -> bool {
        self.reported.insert(former_id, now).is_none()
    }
}
