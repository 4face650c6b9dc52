//! Exactly-once: outputs, dead letters and offsets commit in one transaction.
//!
//! Whatever goes wrong, the producer is replaced by one with the same id. Its start-up fences the old one and makes the
//! broker finish the old transaction, one way or the other, after which the group's commits tell which way it was.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context as _, anyhow};
use crossbeam_channel::Receiver;
use parking_lot::Mutex;
use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerGroupMetadata};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::producer::Producer as _;

use super::commit_list::{CommitError, Refusal, commit_list, fetch_commits};
use super::consumer::{Consumer, Context};
use super::ffi::{self, Waker};
use super::producer::{Client, KafkaProducer};
use crate::TopicPartition;
use crate::kafka::commit::{Commits, Room};

/// One try of a call that is repeated until it has an answer.
const TRY: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(200);

/// A new cluster makes its transaction log when the first producer asks for it.
const START: Duration = Duration::from_secs(30);

pub(crate) struct Transactions {
    producer: Arc<Mutex<KafkaProducer>>,
    state: State,
    /// `transaction.timeout.ms`, after which the broker aborts a transaction anyway.
    timeout: Duration,
    waker: Waker,
    /// Tells the threads below to stop trying.
    dropped: Arc<AtomicBool>,
}

enum State {
    Open,
    /// librdkafka can wait for ever for a coordinator that it has forgotten, so this has a deadline of its own.
    Committing {
        answer: Receiver<Result<(), Failed>>,
        partitions: Vec<TopicPartition>,
        deadline: Instant,
    },
    /// The old producer's last reports are awaited.
    Purging(Failed),
    Replacing(Receiver<anyhow::Result<Outcome>>),
}

/// What became of a transaction, which is over.
pub(crate) enum Outcome {
    Known(Result<(), CommitError>),
    /// Its commit failed, and may have landed even so. These are its partitions' commits, as they are since.
    InDoubt(CommitError, Commits),
}

struct Failed {
    error: CommitError,
    /// The partitions of a transaction that may have committed after all.
    in_doubt: Option<Vec<TopicPartition>>,
}

impl Failed {
    fn new(reason: &str, in_doubt: Option<Vec<TopicPartition>>) -> Self {
        Self { error: CommitError { reason: reason.into(), refusal: None }, in_doubt }
    }
}

impl Transactions {
    /// Begins the first transaction, which blocks.
    pub(crate) fn start(producer: Arc<Mutex<KafkaProducer>>, waker: Waker) -> anyhow::Result<Self> {
        let (client, deadline) = (producer.lock().client(), Instant::now() + START);
        let timeout = producer.lock().transaction_timeout();
        begin(&client, || Instant::now() < deadline).context("cannot begin a Kafka transaction")?;
        Ok(Self { producer, state: State::Open, timeout, waker, dropped: Arc::default() })
    }

    /// Commits all that was sent, with `commits`. Every record must have its verdict.
    pub(crate) fn commit(&mut self, consumer: &Consumer, commits: &Commits, room: Room) {
        // Checked after the metadata is taken, so that it cannot be that of a member who has lost these partitions.
        let membership =
            consumer.client.group_metadata().filter(|_| ffi::is_member(&*consumer.client) && !consumer.is_lost());
        let Some(membership) = membership else {
            return self.fail(Failed::new("this member is no longer in the group", None));
        };
        let (client, list) = (self.producer.lock().client(), commit_list(&*consumer.client, commits, room));
        let (deadline, partitions) = (Instant::now() + self.timeout, Vec::from_iter(commits.keys().cloned()));
        let own = partitions.clone();
        let answer = self
            .spawn(move |wanted| commit(&client, &membership, &list, own, &|| wanted() && Instant::now() < deadline));
        self.state = State::Committing { answer, partitions, deadline };
    }

    pub(crate) fn abort(&mut self) {
        self.fail(Failed::new("the transaction was aborted", None));
    }

    /// The outcome of the last commit or abort, once the next transaction has begun.
    pub(crate) fn poll(&mut self, consumer: &Consumer) -> anyhow::Result<Option<Outcome>> {
        let outcome = match std::mem::replace(&mut self.state, State::Open) {
            State::Committing { answer, partitions, .. } if !answer.is_empty() => match answer.recv()? {
                // The group's commits then show that it was committed.
                Ok(()) if self.producer.lock().is_outdated() => {
                    self.fail(Failed::new("the producer was replaced", Some(partitions)));
                    None
                }
                Ok(()) => Some(Outcome::Known(Ok(()))),
                Err(failed) => {
                    self.fail(failed);
                    None
                }
            },
            State::Committing { partitions, deadline, .. } if deadline <= Instant::now() => {
                self.fail(Failed::new("the transaction timed out", Some(partitions)));
                None
            }
            State::Purging(failed) if self.producer.lock().is_idle() => {
                self.producer.lock().replace()?;
                let (client, group) = (self.producer.lock().client(), consumer.client.clone());
                self.state = State::Replacing(self.spawn(move |wanted| recover(&client, &group, failed, wanted)));
                None
            }
            State::Replacing(answer) if !answer.is_empty() => Some(answer.recv()??),
            waiting => {
                self.state = waiting;
                None
            }
        };
        Ok(outcome)
    }

    fn fail(&mut self, failed: Failed) {
        self.producer.lock().purge();
        self.state = State::Purging(failed);
        (self.waker)();
    }

    fn spawn<T: Send + 'static>(&self, work: impl FnOnce(&dyn Fn() -> bool) -> T + Send + 'static) -> Receiver<T> {
        let (answer, receiver) = crossbeam_channel::bounded(1);
        let (dropped, waker) = (self.dropped.clone(), self.waker.clone());
        std::thread::spawn(move || {
            let _ = answer.send(work(&|| !dropped.load(Ordering::Relaxed)));
            waker();
        });
        receiver
    }
}

impl Drop for Transactions {
    fn drop(&mut self) {
        self.dropped.store(true, Ordering::Relaxed);
    }
}

fn begin(client: &Client, wanted: impl Fn() -> bool) -> anyhow::Result<()> {
    let begun = persist(wanted, || client.init_transactions(TRY)).and_then(|()| client.begin_transaction());
    begun.map_err(|error| anyhow!(client.context().advise(&error.to_string())))
}

fn commit(
    client: &Client,
    membership: &ConsumerGroupMetadata,
    commits: &TopicPartitionList,
    partitions: Vec<TopicPartition>,
    wanted: &dyn Fn() -> bool,
) -> Result<(), Failed> {
    let explain = |error: KafkaError| CommitError { reason: error.to_string(), refusal: Refusal::of(&error) };
    let sent = persist(wanted, || client.send_offsets_to_transaction(commits, membership, TRY));
    sent.map_err(|error| Failed { error: explain(error), in_doubt: None })?;
    let committed = persist(wanted, || client.commit_transaction(TRY)).and_then(|()| client.begin_transaction());
    committed.map_err(|error| Failed { error: explain(error), in_doubt: Some(partitions) })
}

/// Starts the new producer, and finds out what became of the old one's transaction.
fn recover(
    client: &Client,
    group: &BaseConsumer<Context>,
    failed: Failed,
    wanted: &dyn Fn() -> bool,
) -> anyhow::Result<Outcome> {
    begin(client, wanted).context("cannot begin a Kafka transaction")?;
    let Some(partitions) = failed.in_doubt else { return Ok(Outcome::Known(Err(failed.error))) };
    while wanted() {
        match fetch_commits(group, &partitions, TRY).map_err(|error| group.context().explain(&error)) {
            Ok(commits) => return Ok(Outcome::InDoubt(failed.error, commits)),
            Err(error) => tracing::warn!("cannot tell yet whether the last transaction was committed: {error:#}"),
        }
        std::thread::sleep(PAUSE);
    }
    Err(anyhow!("stopped before the last transaction's outcome was known"))
}

/// Repeats a call for as long as its error says to. After a timeout it is still going on in the background.
fn persist(wanted: impl Fn() -> bool, call: impl Fn() -> KafkaResult<()>) -> KafkaResult<()> {
    loop {
        match call() {
            Err(KafkaError::Transaction(error)) if error.is_retriable() && wanted() => std::thread::sleep(PAUSE),
            result => return result,
        }
    }
}
