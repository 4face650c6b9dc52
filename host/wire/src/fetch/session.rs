//! Fetch requests. Within a session (KIP-227) each names only the partitions that have changed since the one before.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic, ForgottenTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::{FetchRequest, FetchResponse, TopicName};
use kafka_protocol::protocol::StrBytes;
use spouthost_core::TopicPartition;
use uuid::Uuid;

use super::state::Wanted;

#[derive(Default)]
pub(super) struct Session {
    /// It is 0 while the broker has granted none.
    id: i32,
    /// With 0, the next request names every partition, and ends the session that has `id`.
    epoch: i32,
    /// The partitions of the last request, with those that it left out as unchanged.
    wanted: BTreeMap<TopicPartition, Wanted>,
    /// How many requests have named every partition.
    full_requests: usize,
}

impl Session {
    /// The next request, without the numbers that are about all of its partitions.
    pub(super) fn request(&mut self, wanted: &[Wanted], max_partition_bytes: i32) -> FetchRequest {
        let all = wanted.iter().map(|it| (it.partition.clone(), it.clone())).collect();
        let earlier = std::mem::replace(&mut self.wanted, all);
        let mut named = Vec::from_iter(wanted);
        let mut forgotten = Vec::new();
        if self.epoch == 0 {
            // A broker fills its answer in order, and only within a session does it let the last ones have a turn.
            named.rotate_left(self.full_requests % wanted.len().max(1));
            self.full_requests = self.full_requests.wrapping_add(1);
        } else {
            named.retain(|it| earlier.get(&it.partition) != Some(it));
            let is_kept = |old: &Wanted| self.wanted.get(&old.partition).is_some_and(|new| is_same_topic(old, new));
            forgotten.extend(earlier.values().filter(|old| !is_kept(old)));
        }
        let topics = named.chunk_by(|one, other| is_same_topic(one, other)).map(|of_topic| {
            let partitions = of_topic.iter().map(|it| partition(it).with_partition_max_bytes(max_partition_bytes));
            let (name, id) = topic(of_topic[0]);
            FetchTopic::default().with_topic(name).with_topic_id(id).with_partitions(partitions.collect())
        });
        let forgotten = forgotten.chunk_by(|one, other| is_same_topic(one, other)).map(|of_topic| {
            let partitions = of_topic.iter().map(|it| it.partition.partition);
            let (name, id) = topic(of_topic[0]);
            ForgottenTopic::default().with_topic(name).with_topic_id(id).with_partitions(partitions.collect())
        });
        FetchRequest::default()
            .with_session_id(self.id)
            .with_session_epoch(self.epoch)
            .with_topics(topics.collect())
            .with_forgotten_topics_data(forgotten.collect())
    }

    /// Takes the answer to the last request, and returns what it has for each partition that was wanted.
    pub(super) fn handle(&mut self, response: FetchResponse) -> Vec<(Wanted, PartitionData)> {
        self.id = response.session_id;
        self.epoch = if self.id == 0 { 0 } else { self.epoch.checked_add(1).unwrap_or(1) };
        let names: HashMap<Uuid, &Arc<str>> =
            self.wanted.values().map(|it| (it.route.topic_id, &it.partition.topic)).collect();
        let mut answered = BTreeMap::new();
        for topic in response.responses {
            let name = match names.get(&topic.topic_id) {
                Some(&name) if topic.topic.is_empty() => name.clone(),
                _ => topic.topic.as_str().into(),
            };
            for data in topic.partitions {
                let partition = TopicPartition::new(name.clone(), data.partition_index);
                // A partition that came twice would be read twice.
                if let Some(wanted) = self.wanted.get(&partition) {
                    answered.entry(partition).or_insert((wanted.clone(), data));
                }
            }
        }
        answered.into_values().collect()
    }

    /// Starts afresh, as it is not known what the broker has made of the last request.
    pub(super) fn restart(&mut self) {
        self.epoch = 0;
    }
}

fn is_same_topic(one: &Wanted, other: &Wanted) -> bool {
    one.partition.topic == other.partition.topic && one.route.topic_id == other.route.topic_id
}

fn topic(wanted: &Wanted) -> (TopicName, Uuid) {
    (StrBytes::from(wanted.partition.topic.to_string()).into(), wanted.route.topic_id)
}

/// With both epochs the broker checks that it is the leader, and that its log holds what was read (KIP-320, KIP-595).
fn partition(wanted: &Wanted) -> FetchPartition {
    FetchPartition::default()
        .with_partition(wanted.partition.partition)
        .with_current_leader_epoch(wanted.route.leader.epoch)
        .with_fetch_offset(wanted.position.offset)
        .with_last_fetched_epoch(wanted.position.leader_epoch.unwrap_or(-1))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::Position;
    use crate::fetch::state::Route;
    use crate::metadata::Leader;

    fn wanted(topic_id: u128, partition: i32, offset: i64) -> Wanted {
        let route = Route { topic_id: Uuid::from_u128(topic_id), leader: Leader { broker: 1, epoch: 0 } };
        let position = Position { offset, leader_epoch: None };
        Wanted { partition: TopicPartition::new("orders", partition), ticket: 1, route, position }
    }

    /// The epoch, the named partitions and the forgotten ones of a request that the broker answers with `id`.
    fn exchange(session: &mut Session, wanted: &[Wanted], id: i32) -> (i32, Vec<i32>, Vec<i32>) {
        let request = session.request(wanted, 1);
        session.handle(FetchResponse::default().with_session_id(id));
        let named = request.topics.iter().flat_map(|topic| &topic.partitions).map(|it| it.partition);
        let forgotten = request.forgotten_topics_data.iter().flat_map(|topic| topic.partitions.clone());
        (request.session_epoch, named.collect(), forgotten.collect())
    }

    #[test]
    fn a_session_names_only_what_has_moved_left_or_become_another_topic() {
        let session = &mut Session::default();
        assert_eq!(exchange(session, &[wanted(7, 0, 0), wanted(7, 1, 0)], 5), (0, vec![0, 1], vec![]));
        assert_eq!(exchange(session, &[wanted(7, 0, 0), wanted(7, 1, 0)], 5), (1, vec![], vec![]));
        assert_eq!(exchange(session, &[wanted(7, 1, 9), wanted(7, 2, 0)], 5), (2, vec![1, 2], vec![0]));
        assert_eq!(exchange(session, &[wanted(8, 1, 9)], 5), (3, vec![1], vec![1, 2]));
        session.restart();
        assert_eq!(exchange(session, &[wanted(8, 1, 9)], 6), (0, vec![1], vec![]));
    }

    #[test]
    fn without_a_session_each_partition_comes_first_in_turn() {
        let session = &mut Session::default();
        let all = [wanted(7, 0, 0), wanted(7, 1, 0), wanted(7, 2, 0)];
        assert_eq!([(); 3].map(|()| exchange(session, &all, 0).1), [[0, 1, 2], [1, 2, 0], [2, 0, 1]]);
    }
}
