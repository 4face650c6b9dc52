//! Which topic each name stood for, so that one that was deleted and created again is known.

use std::collections::{BTreeMap, BTreeSet};

use crate::TopicList;
use crate::cluster::{Descriptions, TopicId};

/// The ids of topics that are gone are kept, to know them if they come back, until there are this many.
const MAX_TOPIC_IDS: usize = 100_000;

#[derive(Default)]
pub(crate) struct KnownTopics {
    /// The id that each topic had when it was last read, or else first seen.
    ids: BTreeMap<String, TopicId>,
    /// The ids of the topics that were reported as deleted and created again.
    reported: BTreeSet<TopicId>,
}

impl KnownTopics {
    /// Remembers the ids of the topics that are seen for the first time.
    pub(super) fn note_new(&mut self, described: &Descriptions, present: &TopicList) {
        for (topic, id) in described.ids() {
            self.ids.entry(topic.to_owned()).or_insert(id);
        }
        if self.ids.len() > MAX_TOPIC_IDS {
            self.ids.retain(|topic, _| present.contains_key(topic));
        }
    }

    /// Remembers the ids of all these topics, and returns the former id of each that had another.
    pub(super) fn replace(&mut self, described: &Descriptions) -> BTreeMap<String, TopicId> {
        let mut former = BTreeMap::new();
        for (topic, id) in described.ids() {
            if let Some(known) = self.ids.insert(topic.to_owned(), id).filter(|&known| known != id) {
                former.insert(topic.to_owned(), known);
            }
        }
        former
    }

    /// Whether a broker that is behind has described a topic that is known to be deleted.
    pub(super) fn is_outdated(&self, described: &Descriptions) -> bool {
        described.ids().any(|(_, id)| self.reported.contains(&id))
    }

    /// Notes that the topic with this id was created again. Returns whether that is news.
    pub(super) fn report(&mut self, former_id: TopicId) -> bool {
        self.reported.insert(former_id)
    }
}
