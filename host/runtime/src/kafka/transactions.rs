//! Exactly-once: outputs, dead letters and offsets commit in one transaction.
//!
//! Whatever goes wrong, the producer is replaced by one with the same id. Its start-up fences the old one and makes the
//! broker finish the old transaction, one way or the other, after which the group's offsets tell which way it was.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context as _, anyhow};
use crossbeam_channel::Receiver;
use rdkafka::consumer::{Consumer as _, ConsumerGroupMetadata};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::producer::Producer as _;

use super::consumer::{CommitError, offset_list};
use super::ffi::{self, Waker};
use super::producer::Client;
use super::{Consumer, KafkaProducer, Lookup};
use crate::Offsets;
use crate::produce::lock;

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
        offsets: Offsets,
        deadline: Instant,
    },
    /// The old producer's last reports are awaited.
    Purging(Failed),
    Replacing(Receiver<anyhow::Result<Result<(), CommitError>>>),
}

struct Failed {
    reason: String,
    /// The offsets of a transaction that may have committed after all.
    in_doubt: Option<Offsets>,
}

impl Transactions {
    /// Begins the first transaction, which blocks.
    pub(crate) fn start(producer: Arc<Mutex<KafkaProducer>>, waker: Waker) -> anyhow::Result<Self> {
        let (client, deadline) = (lock(&producer).client(), Instant::now() + START);
        let timeout = lock(&producer).transaction_timeout();
        begin(&client, || Instant::now() < deadline).context("cannot begin a Kafka transaction")?;
        Ok(Self { producer, state: State::Open, timeout, waker, dropped: Arc::default() })
    }

    /// Commits all that was sent, with `offsets`. Every record must have its verdict.
    pub(crate) fn commit(&mut self, consumer: &Consumer, offsets: Offsets) {
        // Checked after the metadata is taken, so that it cannot be that of a member who has lost these partitions.
        let membership =
            consumer.client.group_metadata().filter(|_| ffi::is_member(&*consumer.client) && !consumer.is_lost());
        let Some(membership) = membership else {
            return self.fail("this member is no longer in the group".into(), None);
        };
        let client = lock(&self.producer).client();
        let (deadline, own) = (Instant::now() + self.timeout, offsets.clone());
        let answer =
            self.spawn(move |wanted| commit(&client, &membership, own, &|| wanted() && Instant::now() < deadline));
        self.state = State::Committing { answer, offsets, deadline };
    }

    pub(crate) fn abort(&mut self) {
        self.fail("the transaction was aborted".into(), None);
    }

    /// The outcome of the last commit or abort, once it is certain and the next transaction has begun.
    pub(crate) fn poll(&mut self, consumer: &Consumer) -> anyhow::Result<Option<Result<(), CommitError>>> {
        let outcome = match std::mem::replace(&mut self.state, State::Open) {
            State::Committing { answer, offsets, .. } if !answer.is_empty() => match answer.recv()? {
                // The group's offsets then show that it was committed.
                Ok(()) if lock(&self.producer).is_outdated() => {
                    self.fail("the producer was replaced".into(), Some(offsets));
                    None
                }
                Ok(()) => Some(Ok(())),
                Err(Failed { reason, in_doubt }) => {
                    self.fail(reason, in_doubt);
                    None
                }
            },
            State::Committing { offsets, deadline, .. } if deadline <= Instant::now() => {
                self.fail("the transaction timed out".into(), Some(offsets));
                None
            }
            State::Purging(failed) if lock(&self.producer).is_idle() => {
                lock(&self.producer).replace()?;
                let (client, lookup) = (lock(&self.producer).client(), consumer.lookup());
                self.state = State::Replacing(self.spawn(move |wanted| recover(&client, &lookup, failed, wanted)));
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

    fn fail(&mut self, reason: String, in_doubt: Option<Offsets>) {
        lock(&self.producer).purge();
        self.state = State::Purging(Failed { reason, in_doubt });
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
    offsets: Offsets,
    wanted: &dyn Fn() -> bool,
) -> Result<(), Failed> {
    let list = offset_list(&offsets);
    let sent = persist(wanted, || client.send_offsets_to_transaction(&list, membership, TRY));
    sent.map_err(|error| Failed { reason: error.to_string(), in_doubt: None })?;
    let committed = persist(wanted, || client.commit_transaction(TRY)).and_then(|()| client.begin_transaction());
    committed.map_err(|error| Failed { reason: error.to_string(), in_doubt: Some(offsets) })
}

/// Starts the new producer, and finds out what became of the old one's transaction.
fn recover(
    client: &Client,
    lookup: &Lookup,
    failed: Failed,
    wanted: &dyn Fn() -> bool,
) -> anyhow::Result<Result<(), CommitError>> {
    begin(client, wanted).context("cannot begin a Kafka transaction")?;
    let aborted = Err(CommitError { reason: failed.reason, fenced: false });
    let Some(offsets) = failed.in_doubt else { return Ok(aborted) };
    let partitions: Vec<_> = offsets.keys().cloned().collect();
    while wanted() {
        match lookup.committed(&partitions) {
            Ok(committed) => return Ok(if committed == offsets { Ok(()) } else { aborted }),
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
