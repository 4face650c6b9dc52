//! Topics that were deleted and created again.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{KnownLog, StartPoint};
use crate::cluster::{Descriptions, GroupCommits, TopicId, Unavailable};
use crate::member::{DataLoss, Member, RunFailure};
use crate::{Records, TopicPartition, Tuples};

/// Where a partition stands, and in which topic.
struct TopicPosition {
    partition: TopicPartition,
    topic_id: TopicId,
    /// The first offset that is not done.
    unfinished: Option<i64>,
}

impl<R: Records, T: Tuples> Member<R, T> {
    /// Finds the topics that were created again, by the owned partitions and by the commits of those about to start.
    pub(super) fn compare_topics(
        &mut self,
        topics: &Descriptions,
        starting: &[TopicPartition],
        commits: &GroupCommits,
    ) -> Result<(), RunFailure> {
        let former_ids = self.known_topics.replace(topics, self.now);
        let mut recreated: BTreeMap<Arc<str>, Vec<TopicPosition>> = BTreeMap::new();
        for place in self.places(starting, commits, &former_ids) {
            if topics.id(&place.partition.topic).is_some_and(|id| id != place.topic_id) {
                recreated.entry(place.partition.topic.clone()).or_default().push(place);
            }
        }
        if former_ids.is_empty() && recreated.is_empty() {
            return Ok(());
        }
        former_ids.keys().for_each(|topic| self.bounds.forget(topic));
        recreated.values().for_each(|places| self.move_to_new_topic(places, topics));
        // librdkafka keeps a deleted topic's leader epochs, and ignores a new topic's leaders while theirs are lower.
        self.retire_consumer();
        recreated.into_iter().try_for_each(|(topic, places)| self.report_recreation(topic, places))
    }

    fn places(
        &self,
        starting: &[TopicPartition],
        commits: &GroupCommits,
        former_ids: &BTreeMap<String, TopicId>,
    ) -> Vec<TopicPosition> {
        let owned = self.statuses().filter_map(|(partition, status)| {
            let topic_id = self.owned.log(partition)?.topic_id?;
            Some(TopicPosition { partition: partition.clone(), topic_id, unfinished: Some(status.commit_point) })
        });
        // Kafka deletes a topic's commits with it, so often only this run's memory tells.
        let starting = starting.iter().filter_map(|partition| {
            let commit = commits.get(partition);
            let remembered_id = former_ids.get(&*partition.topic).copied();
            let topic_id = commit.and_then(|commit| commit.topic_id).or(remembered_id)?;
            let unfinished = commit.map(|commit| commit.offset).or(self.committed(partition));
            Some(TopicPosition { partition: partition.clone(), topic_id, unfinished })
        });
        owned.chain(starting).collect()
    }

    /// Even a run that now stops commits the move. With no commit, or an old one, the next run could skip new records.
    fn move_to_new_topic(&mut self, places: &[TopicPosition], topics: &Descriptions) {
        let mut gone = Vec::new();
        let mut starting = Vec::new();
        for TopicPosition { partition, .. } in places {
            let topic_id = topics.id(&partition.topic);
            self.lookups.cancel(partition);
            if topics.leader(partition) == Err(Unavailable::Gone) {
                gone.push(partition.clone());
            } else if self.owned.contains(partition) {
                self.move_to(partition, 0, KnownLog::at(topic_id, 0));
            } else {
                starting.push((partition.clone(), StartPoint::of_new_topic(topic_id)));
            }
        }
        self.lose(&gone);
        self.start(starting);
    }

    fn report_recreation(&mut self, topic: Arc<str>, places: Vec<TopicPosition>) -> Result<(), RunFailure> {
        let mut is_news = false;
        for place in &places {
            is_news |= self.known_topics.report(place.topic_id, self.now);
        }
        if !is_news {
            return Ok(());
        }
        let unfinished = places.into_iter().filter_map(|place| Some((place.partition, place.unfinished?))).collect();
        self.report_loss(DataLoss::Recreated { topic, unfinished })
    }
}
