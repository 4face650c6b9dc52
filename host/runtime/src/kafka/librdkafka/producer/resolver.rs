//! Asks the cluster about the topics that a producer is to write, and creates them, on threads of its own.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use rdkafka::error::RDKafkaErrorCode;

use super::limits::TopicLimits;
use super::refusal::forbidden;
use super::{Client, producer_config};
use crate::config::{NewTopics, Properties};
use crate::kafka::librdkafka::client::create;
use crate::kafka::librdkafka::client_log::ClientLog;
use crate::kafka::librdkafka::ffi::{self, DescribedTopic, Failure, NewTopic, ReportQueue, Shipment, Waker};
use crate::model::{OnDemandThread, printable};
use crate::tenant::Tenant;

const TIMEOUT: Duration = Duration::from_secs(5);

/// librdkafka remembers each name that it is asked about, so a client is let go when it is idle, and when it is old.
const MAX_IDLE: Duration = Duration::from_secs(3);
const MAX_AGE: Duration = Duration::from_secs(60);

/// The most topics in one request.
const MAX_QUESTIONS: usize = 500;

/// Tells how many partitions a source topic has. It may block.
type SourcePartitions = Arc<dyn Fn(&str) -> anyhow::Result<usize> + Send + Sync>;

/// What it takes to create a sink's topic.
#[derive(Clone)]
pub(crate) struct TopicCreation {
    pub(crate) source_partitions: SourcePartitions,
    /// The tenant whose cap it counts against.
    pub(crate) tenant: Option<Arc<Tenant>>,
}

/// No two questions that are unanswered may be about the same topic.
pub(super) struct TopicQuestion {
    pub(super) topic: Arc<str>,
    /// What it is to be made with if it is missing, and the source topic that it is to be like.
    pub(super) create: Option<(Arc<NewTopics>, String)>,
    pub(super) wants_limits: bool,
}

#[derive(Clone)]
pub(super) enum TopicAnswer {
    Exists {
        partitions: usize,
        /// The first partition that has no leader.
        leaderless: Option<i32>,
        /// Its limits, if they were asked for. Where its settings cannot be read, they forbid nothing.
        limits: Option<TopicLimits>,
    },
    Missing,
    /// The cluster does not let this user see, make or write the topic.
    Refused(Arc<str>),
    /// The cluster cannot be asked, or cannot tell yet.
    Unknown(Arc<str>),
}

#[derive(Clone)]
pub(super) struct TopicResolver {
    pub(super) properties: Properties,
    pub(super) creation: TopicCreation,
    pub(super) answers: Sender<(Arc<str>, TopicAnswer)>,
    pub(super) waker: Waker,
}

struct ResolverClient {
    client: Arc<Client>,
    client_log: ClientLog,
    made_at: Instant,
    /// Whether the producer compresses its batches.
    is_compressed: bool,
}

impl TopicResolver {
    /// Answers questions until the result is dropped.
    pub(super) fn start(self) -> OnDemandThread<TopicQuestion> {
        // Creating a topic can take seconds, which questions about others must not wait for.
        let creator = self.clone().on_demand(Self::create);
        self.on_demand(move |resolver, connection, questions| {
            let mut answers = connection.describe(questions)?;
            connection.add_limits(questions, &mut answers);
            for (question, answer) in questions.drain(..).zip(answers) {
                match answer {
                    TopicAnswer::Missing if question.create.is_some() => drop(creator.send(question)),
                    answer => resolver.reply(question, answer),
                }
            }
            Ok(())
        })
    }

    /// Hands `answer` the questions that have piled up. Those that it leaves when it fails get its error.
    fn on_demand(
        self,
        answer: impl Fn(&Self, &ResolverClient, &mut Vec<TopicQuestion>) -> anyhow::Result<()> + Send + 'static,
    ) -> OnDemandThread<TopicQuestion> {
        let thread = OnDemandThread::new("spout-lookup", None);
        thread.serve(move |inbox| {
            let mut kept = None;
            while let Ok(first) = inbox.recv_timeout(MAX_IDLE) {
                let mut questions = Vec::from_iter([first].into_iter().chain(inbox.try_iter()).take(MAX_QUESTIONS));
                let young = kept.take().filter(|connection: &ResolverClient| connection.made_at.elapsed() < MAX_AGE);
                let connection = young.map_or_else(|| ResolverClient::new(&self.properties), Ok);
                // After a failure the next client may pick another broker.
                match connection.and_then(|connection| answer(&self, &connection, &mut questions).map(|()| connection))
                {
                    Ok(connection) => kept = Some(connection),
                    Err(error) => {
                        let answer = TopicAnswer::Unknown(format!("{error:#}").into());
                        questions.into_iter().for_each(|question| self.reply(question, answer.clone()));
                    }
                }
            }
            ControlFlow::Continue(())
        });
        thread
    }

    fn reply(&self, question: TopicQuestion, answer: TopicAnswer) {
        if self.answers.send((question.topic, answer)).is_ok() {
            (self.waker)();
        }
    }

    /// The number of replicas is by default the cluster's, as the source may be on a cluster of another size.
    fn create(&self, connection: &ResolverClient, questions: &mut Vec<TopicQuestion>) -> anyhow::Result<()> {
        let TopicCreation { source_partitions, tenant } = &self.creation;
        let mut counts = HashMap::new();
        let mut sized = Vec::new();
        for question in std::mem::take(questions) {
            if let Some(Err(why)) = tenant.as_ref().map(|tenant| tenant.reserve_topic(&question.topic)) {
                let reason = format!("cannot create topic {}: {why}", question.topic);
                self.reply(question, TopicAnswer::Refused(reason.into()));
                continue;
            }
            let (settings, source) = question.create.clone().unwrap_or_default();
            let partitions = match settings.partitions {
                Some(partitions) => &Ok(partitions as usize),
                None => &*counts.entry(source).or_insert_with_key(|source| source_partitions(source)),
            };
            match partitions {
                Ok(partitions) => {
                    sized.push(NewTopic { name: question.topic.clone(), partitions: *partitions as i32, settings });
                    questions.push(question);
                }
                Err(error) => {
                    let reason = format!("cannot create topic {}: {error:#}", question.topic);
                    self.reply(question, TopicAnswer::Unknown(reason.into()));
                }
            }
        }
        let mut results = connection.create(&sized)?;
        for (question, NewTopic { name: topic, partitions, settings }) in
            std::mem::take(questions).into_iter().zip(sized)
        {
            match results.remove(&*topic) {
                Some(Err(failure)) if failure.code != RDKafkaErrorCode::TopicAlreadyExists => {
                    let answer = not_created(&topic, &failure);
                    if let (Some(tenant), TopicAnswer::Refused(_)) = (tenant, &answer) {
                        tenant.release_topic(&topic);
                    }
                    self.reply(question, answer);
                    continue;
                }
                Some(Ok(())) => {
                    let source = question.create.as_ref().filter(|_| settings.partitions.is_none());
                    let like = source.map_or(String::new(), |(_, source)| format!(" like {source}"));
                    tracing::info!("created topic {topic}, with {partitions} partitions{like}");
                }
                _ => {}
            }
            questions.push(question);
        }
        self.await_new_topics(connection, questions)
    }

    /// Brokers hear of a new topic a moment after the controller has made it.
    fn await_new_topics(&self, connection: &ResolverClient, questions: &mut Vec<TopicQuestion>) -> anyhow::Result<()> {
        let deadline = Instant::now() + TIMEOUT;
        while !questions.is_empty() {
            let answers = connection.describe(questions)?;
            for (question, answer) in std::mem::take(questions).into_iter().zip(answers) {
                match answer {
                    TopicAnswer::Missing if Instant::now() < deadline => questions.push(question),
                    TopicAnswer::Missing => {
                        let reason = format!("topic {} was created, but is not there yet", question.topic);
                        self.reply(question, TopicAnswer::Unknown(reason.into()));
                    }
                    answer => self.reply(question, answer),
                }
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }
}

impl ResolverClient {
    fn new(properties: &Properties) -> anyhow::Result<Self> {
        let mut config = producer_config(properties);
        config.remove("enable.idempotence").remove("statistics.interval.ms");
        let codecs = ["compression.type", "compression.codec"].map(|name| config.get(name));
        let is_compressed = codecs.into_iter().flatten().any(|codec| codec != "none");
        let client_log = ClientLog::silent(properties);
        let client = create(&config, properties, client_log.clone())?;
        Ok(Self { client, client_log, made_at: Instant::now(), is_compressed })
    }

    /// Reads the settings of the topics whose limits are wanted.
    fn add_limits(&self, questions: &[TopicQuestion], answers: &mut [TopicAnswer]) {
        let wanted = questions.iter().filter(|question| question.wants_limits);
        let topics: BTreeSet<&str> = wanted.map(|question| &*question.topic).collect();
        if topics.is_empty() {
            return;
        }
        let mut settings = ffi::topic_settings(&*self.client, &topics, TIMEOUT).unwrap_or_default();
        for (question, answer) in questions.iter().zip(answers).filter(|(question, _)| question.wants_limits) {
            if let TopicAnswer::Exists { limits, .. } = answer {
                let settings = settings.remove(&*question.topic).unwrap_or_default();
                *limits = Some(TopicLimits::new(&settings, self.is_compressed));
            }
        }
    }

    /// The answers, in the order of the questions.
    fn describe(&self, questions: &[TopicQuestion]) -> anyhow::Result<Vec<TopicAnswer>> {
        let topics = questions.iter().map(|question| &*question.topic);
        let mut results =
            self.explain(ffi::describe_topics(&*self.client, &topics.clone().collect(), None, TIMEOUT))?;
        Ok(topics.map(|topic| results.remove(topic).map_or(TopicAnswer::Missing, |it| described(topic, it))).collect())
    }

    fn create(&self, topics: &[NewTopic]) -> anyhow::Result<BTreeMap<String, Result<(), Failure>>> {
        if topics.is_empty() {
            return Ok(BTreeMap::new());
        }
        self.explain(ffi::create_topics(&*self.client, topics, 2 * TIMEOUT))
    }

    /// A request that cannot get through only times out. The cause is among the client's events.
    fn explain<T>(&self, result: Result<T, RDKafkaErrorCode>) -> anyhow::Result<T> {
        ReportQueue::new(self.client.clone(), Arc::new(|| {})).next(&mut Shipment::default(), &self.client_log);
        result.map_err(|code| self.client_log.explain(code))
    }
}

fn described(topic: &str, result: Result<DescribedTopic, RDKafkaErrorCode>) -> TopicAnswer {
    use RDKafkaErrorCode::*;
    match result {
        Ok(DescribedTopic { may_write: false, .. }) | Err(TopicAuthorizationFailed) => {
            TopicAnswer::Refused(forbidden(topic))
        }
        Ok(DescribedTopic { leaders, .. }) if !leaders.is_empty() => {
            let leaderless = leaders.iter().find(|(_, leader)| leader.is_none()).map(|(&partition, _)| partition);
            TopicAnswer::Exists { partitions: leaders.len(), leaderless, limits: None }
        }
        Ok(_) | Err(UnknownTopicOrPartition) => TopicAnswer::Missing,
        Err(code @ InvalidTopic) => TopicAnswer::Refused(format!("topic {topic}: {code}").into()),
        Err(code) => TopicAnswer::Unknown(format!("topic {topic}: {code}").into()),
    }
}

fn not_created(topic: &str, failure: &Failure) -> TopicAnswer {
    use RDKafkaErrorCode::*;
    let code = failure.code;
    let message = printable(&failure.message);
    let reason = format!("cannot create topic {topic}: {code}: {message}");
    match code {
        TopicAuthorizationFailed | ClusterAuthorizationFailed => {
            TopicAnswer::Refused(format!("{}; grant Create on Topic {topic}", reason.trim_end_matches('.')).into())
        }
        InvalidTopic | PolicyViolation | InvalidRequest => TopicAnswer::Refused(reason.into()),
        // No record chose these, so even a routed one waits.
        InvalidPartitions | InvalidReplicationFactor | InvalidConfig => {
            TopicAnswer::Unknown(format!("{}; check the sink's `create`", reason.trim_end_matches('.')).into())
        }
        _ => TopicAnswer::Unknown(reason.into()),
    }
}
