//! Which topics a producer can write to. It learns that from metadata, as a send would take 30 s to say so.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, anyhow};
use crossbeam_channel::{Receiver, Sender};
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::Producer as _;

use super::client::create;
use super::ffi::{Topic, Waker};
use super::producer::Client;
use super::watch::Watch;
use crate::produce::{Destination, Found};

const TIMEOUT: Duration = Duration::from_secs(5);

/// How long it is believed that a topic or partition is missing.
const FRESH: Duration = Duration::from_millis(500);

/// Routes come from records, so past this many names all are forgotten and learnt again.
const MAX_TOPICS: usize = 10_000;

/// Tells how many partitions a source topic has. It may block.
pub(crate) type SourcePartitions = Arc<dyn Fn(&str) -> anyhow::Result<usize> + Send + Sync>;

pub(super) struct Destinations {
    by_name: HashMap<Arc<str>, Entry>,
    handles: Vec<Topic>,
    client: Arc<Client>,
    questions: Sender<Question>,
    answers: Receiver<(Arc<str>, Answer)>,
}

#[derive(Default)]
struct Entry {
    answer: Option<(Instant, Answer)>,
    asking: bool,
    handle: Option<usize>,
}

struct Question {
    topic: Arc<str>,
    create_like: Option<String>,
}

/// How many partitions the topic has, or `None` if it does not exist.
type Answer = Result<Option<usize>, Arc<str>>;

/// Asks the cluster, on a thread of its own.
pub(super) struct Scout {
    pub(super) client: Arc<Client>,
    pub(super) admin_config: ClientConfig,
    pub(super) source_partitions: SourcePartitions,
    pub(super) waker: Waker,
}

impl Destinations {
    pub(super) fn new(scout: Scout) -> Self {
        let (questions, inbox) = crossbeam_channel::unbounded::<Question>();
        let (outbox, answers) = crossbeam_channel::unbounded();
        let client = scout.client.clone();
        std::thread::spawn(move || {
            for question in inbox {
                let answer = scout.answer(&question).map_err(|error| format!("{error:#}").into());
                if outbox.send((question.topic, answer)).is_err() {
                    break;
                }
                (scout.waker)();
            }
        });
        Self { by_name: HashMap::new(), handles: Vec::new(), client, questions, answers }
    }

    /// Takes in the scout's answers. Any [`Destination`] from before is void.
    pub(super) fn update(&mut self) {
        if self.by_name.len() > MAX_TOPICS {
            self.forget();
        }
        for (topic, answer) in self.answers.try_iter() {
            let entry = self.by_name.entry(topic).or_default();
            (entry.answer, entry.asking) = (Some((Instant::now(), answer)), false);
        }
    }

    /// Asks about every topic again. Any [`Destination`] from before is void.
    pub(super) fn forget(&mut self) {
        self.by_name.clear();
        self.handles.clear();
    }

    /// A record has gone to this partition, which may be one that was added since the topic was asked about.
    pub(super) fn note_used(&mut self, topic: &str, partition: usize) {
        if let Some(Entry { answer, .. }) = self.by_name.get_mut(topic) {
            answer.take_if(|(_, answer)| matches!(answer, Ok(Some(partitions)) if *partitions <= partition));
        }
    }

    pub(super) fn handle(&self, destination: Destination) -> &Topic {
        &self.handles[destination.handle]
    }

    pub(super) fn find(&mut self, topic: &str, partition: Option<i32>, create_like: Option<&str>) -> Found {
        if !self.by_name.contains_key(topic) {
            self.by_name.insert(topic.into(), Entry::default());
        }
        let Some(entry) = self.by_name.get_mut(topic) else { return Found::Pending };
        let wanted = partition.unwrap_or(0) as usize;
        match &entry.answer {
            Some((_, Ok(Some(partitions)))) if wanted < *partitions => {
                if entry.handle.is_none() {
                    let Some(handle) = Topic::new(self.client.clone(), topic) else { return Found::Pending };
                    entry.handle = Some(self.handles.len());
                    self.handles.push(handle);
                }
                let partitions = *partitions as i32;
                entry.handle.map_or(Found::Pending, |handle| Found::Ready(Destination { handle, partitions }))
            }
            Some((at, answer)) if at.elapsed() < FRESH => match answer {
                Ok(None) => Found::Missing(format!("topic {topic} does not exist").into()),
                Ok(Some(_)) => Found::Missing(format!("topic {topic} has no partition {wanted}").into()),
                Err(reason) => Found::Unavailable(reason.clone()),
            },
            _ => {
                if !std::mem::replace(&mut entry.asking, true) {
                    let _ =
                        self.questions.send(Question { topic: topic.into(), create_like: create_like.map(Into::into) });
                }
                Found::Pending
            }
        }
    }
}

impl Scout {
    fn answer(&self, Question { topic, create_like }: &Question) -> anyhow::Result<Option<usize>> {
        let found = self.partitions(topic)?;
        let Some(source) = create_like.as_deref().filter(|_| found.is_none()) else { return Ok(found) };
        let partitions = (self.source_partitions)(source)?;
        self.create(topic, partitions).with_context(|| format!("cannot create topic {topic}"))?;
        tracing::info!("created topic {topic}, with {partitions} partitions like {source}");
        // Brokers hear of a new topic a moment after the controller has made it.
        let deadline = Instant::now() + TIMEOUT;
        loop {
            match self.partitions(topic)? {
                None if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(20)),
                None => return Err(anyhow!("topic {topic} was created, but is not there yet")),
                found => return Ok(found),
            }
        }
    }

    fn partitions(&self, topic: &str) -> anyhow::Result<Option<usize>> {
        let metadata = self.client.client().fetch_metadata(Some(topic), TIMEOUT);
        let metadata = metadata.map_err(|error| self.client.context().explain(error))?;
        let Some(found) = metadata.topics().first() else { return Ok(None) };
        match found.error().map(RDKafkaErrorCode::from) {
            None => Ok(Some(found.partitions().len())),
            Some(RDKafkaErrorCode::UnknownTopicOrPartition | RDKafkaErrorCode::InvalidTopic) => Ok(None),
            Some(code) => Err(anyhow!("topic {topic}: {code}")),
        }
    }

    /// The number of replicas is the cluster's default, as the source may be on a cluster of another size.
    fn create(&self, topic: &str, partitions: usize) -> anyhow::Result<()> {
        let admin: AdminClient<Watch> = create(&self.admin_config, (**self.client.context()).clone())?;
        let new = NewTopic::new(topic, i32::try_from(partitions)?, TopicReplication::Fixed(-1));
        let options = AdminOptions::new().request_timeout(Some(2 * TIMEOUT)).operation_timeout(Some(TIMEOUT));
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        match runtime.block_on(admin.create_topics([&new], &options))?.pop() {
            Some(Err((_, code))) if code != RDKafkaErrorCode::TopicAlreadyExists => Err(code.into()),
            _ => Ok(()),
        }
    }
}
