//! The consumer: its group's events, its commits, and which partitions it fetches from where.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context as _, anyhow};
use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::client::{Role, client_config, create_consumer};
use super::client_log::ClientLog;
use super::commit_list::{CommitError, Refusal, commit_list};
use super::fetch::{Fetched, Fetcher};
use super::ffi::{self, GroupQueue, Waker};
use super::list::{offset_list, partition_list};
use super::statistics::Statistics;
use super::topic_ids::TopicIds;
use crate::config::Properties;
use crate::kafka::commit::{Commits, Extent, Room, TopicId};
use crate::{Bound, Offsets, TopicPartition};

/// librdkafka cannot assign partitions without a group's name. This group is never joined or committed to.
const NO_GROUP: &str = "spout-no-group";

/// Seeks are answered by the client's own thread, with no request.
const SEEK_TIMEOUT: Duration = Duration::from_secs(10);

/// A Kafka consumer that never commits by itself, for a [`ConsumerFactory`](crate::ConsumerFactory) to return.
pub struct Consumer {
    // The queues come first, as the client cannot be destroyed while they exist.
    fetcher: Fetcher,
    group_queue: GroupQueue,
    pub(in crate::kafka) client: Arc<BaseConsumer<Context>>,
    /// Disconnects when the client is gone, which may be after a lookup that still holds it.
    gone: Receiver<()>,
}

/// Something that happened to this member of the group.
#[derive(Debug)]
pub(crate) enum GroupEvent {
    /// To be answered with [`Consumer::assign`], in the driver's own time.
    Assign(Vec<TopicPartition>),
    /// To be answered with [`Consumer::unassign`], in the driver's own time.
    Revoke(Vec<TopicPartition>),
    Committed(Result<(), CommitError>),
    /// The consumer has lost its partitions, and will never work again. If that is `permanent`, neither will a new one.
    Dead {
        reason: String,
        permanent: bool,
    },
}

/// Queues what librdkafka's callbacks bring, so that no work is done, and nothing is waited for, inside `poll`.
pub(in crate::kafka) struct Context {
    pub(in crate::kafka) log: ClientLog,
    pub(in crate::kafka) properties: Properties,
    topic_ids: Mutex<TopicIds>,
    events: Mutex<VecDeque<GroupEvent>>,
    closing: AtomicBool,
    _alive: Sender<()>,
}

impl Consumer {
    /// Connects in the background. Whatever `properties` say, auto commit is off and an offset out of range is an error.
    pub fn new(properties: &Properties) -> anyhow::Result<Self> {
        let mut config = client_config(properties, Role::Consumer);
        if properties.get("group.id").is_none() {
            config.set("group.id", NO_GROUP).remove("group.instance.id");
        }
        TopicIds::enable_log(&mut config);
        let (_alive, gone) = crossbeam_channel::bounded(0);
        let context = Context {
            log: ClientLog::new(properties),
            properties: properties.clone(),
            topic_ids: Mutex::default(),
            events: Mutex::default(),
            closing: AtomicBool::new(false),
            _alive,
        };
        let client = Arc::new(create_consumer(&config, context)?);
        Ok(Self { fetcher: Fetcher::new(client.clone()), group_queue: GroupQueue::new(client.clone()), client, gone })
    }

    pub(crate) fn properties(&self) -> &Properties {
        &self.client.context().properties
    }

    pub(crate) fn wake_with(&mut self, waker: &Waker) {
        self.fetcher.wake_with(waker.clone());
        self.group_queue.wake_with(waker.clone());
    }

    /// A channel that gets a message whenever there is something new to poll or fetch.
    pub(in crate::kafka) fn wake_channel(&mut self) -> Receiver<()> {
        let (wake, woken) = crossbeam_channel::bounded(1);
        let waker: Waker = Arc::new(move || {
            let _ = wake.try_send(());
        });
        self.wake_with(&waker);
        woken
    }

    /// Joins the group for these topics, or leaves it if there are none.
    pub(crate) fn subscribe(&self, topics: &[&str]) -> anyhow::Result<()> {
        if topics.is_empty() {
            self.client.unsubscribe();
            return Ok(());
        }
        self.client.subscribe(topics).context("cannot subscribe")
    }

    /// Serves the group, which keeps this member in it, and returns the next event.
    pub(crate) fn poll(&mut self) -> Option<GroupEvent> {
        self.serve();
        self.fatal_error().or_else(|| self.client.context().events.lock().pop_front())
    }

    fn fatal_error(&self) -> Option<GroupEvent> {
        use RDKafkaErrorCode::*;
        let (code, reason) = self.client.client().fatal_error()?;
        // Two processes with one `group.instance.id` would fence each other in turn.
        let permanent = matches!(
            code,
            FencedInstanceId
                | UnsupportedVersion
                | UnsupportedFeature
                | UnsupportedAssignor
                | InvalidRequest
                | GroupAuthorizationFailed
        );
        Some(GroupEvent::Dead { reason: self.client.context().log.advise(&reason), permanent })
    }

    /// Runs the context's callbacks for all that librdkafka has queued.
    fn serve(&self) {
        loop {
            // Errors reach the context by themselves, and records never come this way.
            let _ = self.client.poll(Duration::ZERO);
            if self.group_queue.is_empty() {
                break;
            }
        }
    }

    /// Whether the partitions that are being revoked may belong to another member already.
    pub(crate) fn is_lost(&self) -> bool {
        self.client.assignment_lost()
    }

    /// Why this consumer is not in its group, if it is not.
    pub(crate) fn why_not_joined(&self) -> Option<String> {
        if ffi::has_joined(&*self.client) {
            return None;
        }
        Some(self.client.context().log.trouble().map_or("it is joining".into(), |trouble| trouble.to_string()))
    }

    /// The next records of one partition, within `room`, or its end, or an error.
    pub(crate) fn fetch(&mut self, room: Bound) -> Option<Fetched> {
        self.fetcher.next(room)
    }

    /// The id by which `topic` is fetched. Nothing that [`fetch`](Self::fetch) has returned is of a later topic.
    pub(crate) fn topic_id(&self, topic: &str) -> Option<TopicId> {
        if !self.group_queue.is_empty() {
            self.serve();
        }
        self.client.context().topic_ids.lock().get(topic)
    }

    /// The leader epoch of the record or transaction marker before `end`, if that is the last that was fetched.
    pub(crate) fn epoch_before(&self, partition: &TopicPartition, end: i64) -> Option<i32> {
        let mut list = partition_list(std::slice::from_ref(partition));
        ffi::position(&*self.client, &mut list);
        let is_at_end = list.elements().first()?.offset() == Offset::Offset(end);
        ffi::details(&list).next().filter(|_| is_at_end)?.leader_epoch
    }

    /// Starts fetching each partition from its offset. Those of `waiting` are taken on paused.
    pub(crate) fn assign(&mut self, starts: &Offsets, waiting: &[TopicPartition]) -> anyhow::Result<()> {
        // A pause outlives the assignment that it was meant for.
        self.client.resume(&offset_list(starts))?;
        let mut all = starts.clone();
        all.extend(waiting.iter().map(|partition| (partition.clone(), 0)));
        self.fetcher.start(&all);
        self.pause(waiting)?;
        Ok(assign(&self.client, &offset_list(&all))?)
    }

    /// Starts fetching each partition from the end of its extent, if its log holds that. If not, it is out of range.
    pub(in crate::kafka) fn assign_validated(
        &mut self,
        extents: &BTreeMap<TopicPartition, Extent>,
    ) -> anyhow::Result<()> {
        if extents.is_empty() {
            return Ok(());
        }
        self.assign(&Offsets::new(), &Vec::from_iter(extents.keys().cloned()))?;
        let mut list = offset_list(&extents.iter().map(|(name, extent)| (name.clone(), extent.end)).collect());
        ffi::set_leader_epochs(&mut list, extents.values().map(|extent| Some(extent.epoch)));
        let sought = self.client.seek_partitions(list, SEEK_TIMEOUT).context("cannot seek")?;
        sought.elements().iter().try_for_each(|element| element.error()).context("cannot seek")?;
        Ok(self.client.resume(&sought)?)
    }

    pub(crate) fn unassign(&mut self, partitions: &[TopicPartition]) -> anyhow::Result<()> {
        self.fetcher.stop(partitions);
        let topics = self.fetcher.topics();
        self.client.context().topic_ids.lock().retain(|topic| topics.contains(topic));
        Ok(unassign(&self.client, &partition_list(partitions))?)
    }

    pub(crate) fn pause(&mut self, partitions: &[TopicPartition]) -> anyhow::Result<()> {
        self.fetcher.pause(partitions);
        Ok(self.client.pause(&partition_list(partitions))?)
    }

    /// Resumes each partition at its offset. No rebalance may be awaiting its answer.
    pub(crate) fn read_from(&mut self, offsets: &Offsets) -> anyhow::Result<()> {
        self.fetcher.start(offsets);
        // The seek also wakes the fetcher, which a resume alone leaves asleep for up to a second.
        self.client.resume(&offset_list(offsets))?;
        let sought = self.client.seek_partitions(offset_list(offsets), SEEK_TIMEOUT).context("cannot seek")?;
        let halted = sought.elements().into_iter().filter(|element| element.error().is_err());
        self.restart(
            &halted.map(|element| TopicPartition::new(element.topic(), element.partition())).collect::<Vec<_>>(),
        )
    }

    /// Restarts the partitions that have been silent for too long since they were started, sought or resumed.
    pub(crate) fn restart_silent(&mut self) -> anyhow::Result<()> {
        self.restart(&self.fetcher.silent())
    }

    /// A partition that met an offset out of range refuses to seek, and only a new assignment starts it again.
    fn restart(&mut self, partitions: &[TopicPartition]) -> anyhow::Result<()> {
        if partitions.is_empty() {
            return Ok(());
        }
        let is_eager = is_eager(&self.client);
        let mut positions = self.fetcher.positions();
        positions.retain(|partition, _| is_eager || partitions.contains(partition));
        unassign(&self.client, &offset_list(&positions))?;
        // A partition stops in the background, and then forgets its queue. This seek fails, but only after that.
        let _ = self.client.seek_partitions(offset_list(&positions), SEEK_TIMEOUT);
        self.fetcher.start(&positions);
        Ok(assign(&self.client, &offset_list(&positions))?)
    }

    /// Starts a commit. [`GroupEvent::Committed`] follows.
    pub(crate) fn commit(&self, commits: &Commits, room: Room) {
        let code = self.group_queue.commit(&commit_list(&*self.client, commits, room));
        if code != RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR {
            self.client
                .context()
                .commit_callback(Err(KafkaError::ConsumerCommit(code.into())), &TopicPartitionList::new());
        }
    }

    pub(crate) fn statistics(&self) -> Option<Statistics> {
        self.client.context().log.statistics()
    }

    /// Where the last fetch saw the log end.
    pub(crate) fn log_end(&self, partition: &TopicPartition) -> Option<i64> {
        ffi::cached_log_end(&*self.client, partition)
    }

    /// Leaves the group, and waits for that until `deadline`. Any rebalance must be answered first.
    pub(crate) fn close(self, deadline: Instant) {
        let context = self.client.context();
        context.closing.store(true, Ordering::Relaxed);
        for event in std::mem::take(&mut *context.events.lock()) {
            match event {
                GroupEvent::Assign(_) => answer_at_once(&self.client, true, &TopicPartitionList::new()),
                GroupEvent::Revoke(partitions) => answer_at_once(&self.client, false, &partition_list(&partitions)),
                GroupEvent::Committed(_) | GroupEvent::Dead { .. } => {}
            }
        }
        let gone = self.gone.clone();
        // Dropping the client closes it, which with the broker away can block for a whole session.
        // If no thread can be started, the closure is dropped here, and the client with it.
        let _ = std::thread::Builder::new().name("spout-close".into()).spawn(move || drop(self));
        let _ = gone.recv_deadline(deadline);
    }
}

impl Context {
    /// Why a request of this consumer failed, and what to do about it if that is known.
    pub(in crate::kafka) fn explain(&self, error: &KafkaError) -> anyhow::Error {
        anyhow!(self.log.advise(&self.log.explain_failure(error)))
    }

    /// librdkafka looks for the coordinator of [`NO_GROUP`] too, and it does not matter what comes of that.
    fn concerns_no_group(&self, text: &str) -> bool {
        self.properties.get("group.id").is_none() && (text.contains(NO_GROUP) || text.contains("FindCoordinator"))
    }
}

impl ClientContext for Context {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        if matches!(level, RDKafkaLogLevel::Debug) {
            self.topic_ids.lock().read_line(message);
            if self.properties.get("debug").is_none() {
                return;
            }
        }
        self.log.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        if !self.concerns_no_group(reason) {
            self.log.error(error, reason);
        }
    }

    fn stats_raw(&self, json: &[u8]) {
        self.log.stats_raw(json);
    }
}

impl ConsumerContext for Context {
    fn rebalance(&self, client: &BaseConsumer<Self>, kind: RDKafkaRespErr, list: &mut TopicPartitionList) {
        let assigns = kind == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        if self.closing.load(Ordering::Relaxed) {
            return answer_at_once(client, assigns, list);
        }
        let partitions = list.elements().iter().map(|it| TopicPartition::new(it.topic(), it.partition())).collect();
        self.events.lock().push_back(if assigns {
            GroupEvent::Assign(partitions)
        } else {
            GroupEvent::Revoke(partitions)
        });
    }

    fn commit_callback(&self, result: KafkaResult<()>, offsets: &TopicPartitionList) {
        // The broker may take some partitions and refuse others.
        let result = result.and_then(|()| offsets.elements().iter().try_for_each(|element| element.error()));
        let result = result.map_err(|error| {
            let code = error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Unknown);
            CommitError { reason: code.to_string(), refusal: Refusal::of(&error) }
        });
        self.events.lock().push_back(GroupEvent::Committed(result));
    }
}

/// A consumer that is closing takes nothing and drains nothing.
fn answer_at_once(client: &BaseConsumer<Context>, assigns: bool, partitions: &TopicPartitionList) {
    let _ = if assigns { assign(client, &TopicPartitionList::new()) } else { unassign(client, partitions) };
}

/// An eager group hands over whole assignments. Any other, and a consumer with no group, takes increments.
fn is_eager(client: &BaseConsumer<Context>) -> bool {
    matches!(client.rebalance_protocol(), RebalanceProtocol::Eager)
}

fn assign(client: &BaseConsumer<Context>, list: &TopicPartitionList) -> KafkaResult<()> {
    if is_eager(client) { client.assign(list) } else { client.incremental_assign(list) }
}

fn unassign(client: &BaseConsumer<Context>, list: &TopicPartitionList) -> KafkaResult<()> {
    if is_eager(client) { client.unassign() } else { client.incremental_unassign(list) }
}
