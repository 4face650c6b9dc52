//! Which partitions are read, how far, and from which broker.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use kafka_protocol::ResponseError;
use spouthost_core::member::{Fetched, Origin};
use spouthost_core::{Bound, Offsets, TopicPartition};
use tokio::sync::Notify;
use uuid::Uuid;

use super::News;
use super::queue::{NO_RECORDS, Queue};
use crate::batch::Position;
use crate::client::Task;
use crate::error::describe;
use crate::metadata::{Leader, Metadata};
use crate::{Address, Client, Error};

pub(super) struct State<P> {
    pub(super) queue: Queue<P>,
    /// A partition that has halted is not among these.
    partitions: BTreeMap<TopicPartition, Partition>,
    metadata: Metadata,
    brokers: HashMap<i32, Broker>,
    last_ticket: u64,
    /// How many lookups in a row have failed.
    failed_lookups: u32,
}

struct Partition {
    /// It changes with every seek and every new leader. What was asked for under another is dropped.
    ticket: u64,
    /// Everything below this is in the queue, or has been taken.
    position: Position,
    /// The position as the owner will know it once it has taken all that is queued.
    told: Option<i64>,
    route: Option<Route>,
    resting_until: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Route {
    pub(super) topic_id: Uuid,
    pub(super) leader: Leader,
}

struct Broker {
    /// Tells the task that it has a partition to add to its next request.
    changed: Arc<Notify>,
    _task: Task,
}

/// One partition of a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Wanted {
    pub(super) partition: TopicPartition,
    pub(super) ticket: u64,
    pub(super) route: Route,
    pub(super) position: Position,
}

/// What a broker's task is to do next.
pub(super) struct Plan {
    pub(super) address: Option<Address>,
    pub(super) wanted: Vec<Wanted>,
    /// When the first of the broker's other partitions has rested enough.
    pub(super) rested_at: Option<Instant>,
    /// How many brokers share the memory.
    pub(super) brokers: usize,
    /// The topics whose metadata is too old.
    pub(super) stale: BTreeSet<Arc<str>>,
}

/// One failure is routine, as brokers close idle connections and restart.
pub(super) const FAILURES_BEFORE_TROUBLE: u32 = 3;

impl<P> State<P> {
    pub(super) fn new(client: Client) -> Self {
        Self {
            queue: Queue::new(client),
            partitions: BTreeMap::new(),
            metadata: Metadata::default(),
            brokers: HashMap::new(),
            last_ticket: 0,
            failed_lookups: 0,
        }
    }

    pub(super) fn read(&mut self, offsets: &Offsets) {
        self.queue.discard(|partition| offsets.contains_key(partition));
        for (name, &offset) in offsets {
            self.last_ticket += 1;
            let (ticket, route) = (self.last_ticket, route(&self.metadata, name));
            let position = Position { offset, leader_epoch: None };
            self.partitions
                .insert(name.clone(), Partition { ticket, position, told: None, route, resting_until: None });
            notify(&self.brokers, route);
        }
    }

    pub(super) fn stop(&mut self, partitions: &[TopicPartition]) {
        let stopped = BTreeSet::from_iter(partitions);
        self.queue.discard(|partition| stopped.contains(partition));
        self.partitions.retain(|partition, _| !stopped.contains(partition));
    }

    pub(super) fn close(&mut self) {
        self.partitions.clear();
        self.brokers.clear();
        self.queue.discard(|_| true);
    }

    pub(super) fn handle_metadata(&mut self, answer: Result<Metadata, Error>) {
        self.failed_lookups = if answer.is_ok() { 0 } else { self.failed_lookups.saturating_add(1) };
        match (answer, self.partitions.keys().next().cloned()) {
            (Ok(metadata), _) => self.reroute(metadata),
            (Err(Error::Unsupported(why)), Some(any)) => self.queue.push(&any, News::Unsupported(why), NO_RECORDS),
            (Err(error), Some(any)) if self.failed_lookups >= FAILURES_BEFORE_TROUBLE => {
                self.queue.push_trouble(&any, error.to_string());
            }
            (Err(_), _) => {}
        }
    }

    fn reroute(&mut self, metadata: Metadata) {
        self.metadata.update(metadata);
        for (name, partition) in &mut self.partitions {
            let route = route(&self.metadata, name);
            if route != partition.route {
                self.last_ticket += 1;
                (partition.ticket, partition.route, partition.resting_until) = (self.last_ticket, route, None);
                notify(&self.brokers, route);
            }
            // Whoever owns the group hears of a missing topic by itself.
            if let Some(&Err(error @ ResponseError::TopicAuthorizationFailed)) = self.metadata.topics.get(&name.topic) {
                self.queue.push_trouble(name, describe(error));
            }
        }
    }

    /// The topic of each partition whose leader is not known.
    pub(super) fn unrouted_topics(&self) -> impl Iterator<Item = &Arc<str>> {
        self.partitions.iter().filter(|(_, partition)| partition.route.is_none()).map(|(name, _)| &name.topic)
    }

    /// Has `start` make a task for each leader that has none.
    pub(super) fn staff_brokers(&mut self, start: impl Fn(i32, Arc<Notify>) -> Task) {
        for Route { leader, .. } in self.partitions.values().filter_map(|partition| partition.route) {
            self.brokers.entry(leader.broker).or_insert_with(|| {
                let changed = Arc::new(Notify::new());
                Broker { _task: start(leader.broker, changed.clone()), changed }
            });
        }
    }

    /// Metadata from before `fresh_since` is too old.
    pub(super) fn plan(&self, broker: i32, now: Instant, fresh_since: Option<Instant>) -> Plan {
        let address = self.metadata.brokers.get(&broker).cloned();
        let mut plan =
            Plan { address, wanted: Vec::new(), rested_at: None, brokers: self.brokers.len(), stale: BTreeSet::new() };
        for (name, partition) in &self.partitions {
            let Some(route) = partition.route.filter(|route| route.leader.broker == broker) else { continue };
            let &Partition { ticket, position, resting_until, .. } = partition;
            match resting_until.filter(|&until| now < until) {
                Some(until) => plan.rested_at = Some(plan.rested_at.map_or(until, |first| first.min(until))),
                None => plan.wanted.push(Wanted { partition: name.clone(), ticket, route, position }),
            }
        }
        for of_topic in plan.wanted.chunk_by(|one, other| one.partition.topic == other.partition.topic) {
            let name = &of_topic[0].partition.topic;
            if self.metadata.topic(name).is_some_and(|topic| Some(topic.described_at) < fresh_since) {
                plan.stale.insert(name.clone());
            }
        }
        plan
    }

    /// Queues records that come before `end`, if the partition is still wanted as it was asked for.
    pub(super) fn handle_records(&mut self, of: &Wanted, fetched: Fetched<P>, size: Bound, end: Position) {
        let Some(partition) = self.current(of) else { return };
        (partition.position, partition.told) = (end, Some(end.offset));
        self.queue.push(&of.partition, News::Fetched(fetched), size);
    }

    /// Takes note that there is no further record below `position`.
    pub(super) fn handle_position(&mut self, of: &Wanted, position: Position) {
        let Some(partition) = self.current(of) else { return };
        partition.position = position;
        if partition.told.replace(position.offset) != Some(position.offset) {
            let end = Fetched::End { offset: position.offset, origin: of.origin(position) };
            self.queue.push(&of.partition, News::Fetched(end), NO_RECORDS);
        }
    }

    /// Stops a partition until it is read again, and tells the owner why.
    pub(super) fn halt(&mut self, of: &Wanted, why: News<P>) {
        if self.current(of).is_some() {
            self.partitions.remove(&of.partition);
            self.queue.push(&of.partition, why, NO_RECORDS);
        }
    }

    /// Leaves a partition out of requests until `until`, or until it has a new leader.
    pub(super) fn rest(&mut self, of: &Wanted, until: Instant) {
        if let Some(partition) = self.current(of) {
            partition.resting_until = Some(until);
        }
    }

    pub(super) fn is_current(&mut self, wanted: &Wanted) -> bool {
        self.current(wanted).is_some()
    }

    fn current(&mut self, wanted: &Wanted) -> Option<&mut Partition> {
        self.partitions.get_mut(&wanted.partition).filter(|partition| partition.ticket == wanted.ticket)
    }
}

impl Wanted {
    /// The origin of what was read up to `position`.
    pub(super) fn origin(&self, position: Position) -> Origin {
        let topic_id = Some(self.route.topic_id.as_u128()).filter(|&id| id != 0);
        Origin { topic_id, leader_epoch: position.leader_epoch }
    }
}

fn route(metadata: &Metadata, partition: &TopicPartition) -> Option<Route> {
    let topic = metadata.topic(&partition.topic)?;
    Some(Route { topic_id: topic.id, leader: topic.leader(partition.partition)? })
}

fn notify(brokers: &HashMap<i32, Broker>, route: Option<Route>) {
    if let Some(broker) = route.and_then(|route| brokers.get(&route.leader.broker)) {
        broker.changed.notify_one();
    }
}
