//! The calls that begin and commit transactions. They block, so each producer has a thread that makes them.
//!
//! The core decides what a failure means, and when the producer is replaced.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context as _, anyhow};
use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;
use rdkafka::TopicPartitionList;
use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::producer::Producer as _;
use spouthost_core::cluster::{CommitError, GroupCommits};
use spouthost_core::member::TransactionEvent;

use super::commit_list::refusal_of;
use super::consumer::Consumer;
use super::ffi::Waker;
use super::producer::{ChangelogWrite, Client, KafkaProducer};

/// One try of a call that is repeated until it has an answer.
const TRY: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(200);

/// A new cluster makes its transaction log when the first producer asks for it.
const START: Duration = Duration::from_secs(30);

pub(crate) struct Transactions {
    producer: Arc<Mutex<KafkaProducer>>,
    /// `None` while the last reports of a producer that is being replaced are awaited.
    thread: Option<ProducerThread>,
    /// The commit whose changelog is being written, with those records until they are sent.
    writing: Option<(Call, Option<ChangelogWrite>)>,
    waker: Waker,
}

/// The thread of one producer. Dropping this makes the thread stop trying, and nothing more is heard from it.
struct ProducerThread {
    calls: Sender<Call>,
    events: Receiver<anyhow::Result<TransactionEvent>>,
    is_wanted: Arc<AtomicBool>,
}

enum Call {
    /// Fences the earlier producers of this id, and begins the first transaction.
    Begin,
    /// Commits with these offsets, and begins the next transaction. With no metadata, the member has left its group.
    Commit(TopicPartitionList, Option<ConsumerGroupMetadata>),
}

impl Transactions {
    /// Begins the first transaction, which blocks.
    pub(crate) fn start(producer: Arc<Mutex<KafkaProducer>>, waker: Waker) -> anyhow::Result<Self> {
        let client = producer.lock().client();
        let deadline = Instant::now() + START;
        begin(&client, &|| Instant::now() < deadline)?;
        let thread = ProducerThread::spawn(client, waker.clone())?;
        Ok(Self { producer, thread: Some(thread), writing: None, waker })
    }

    /// `transaction.timeout.ms`, after which the broker aborts a transaction anyway.
    pub(crate) fn timeout(&self) -> Duration {
        self.producer.lock().transaction_timeout()
    }

    /// Commits all that was sent, with `commits` and the `changelog`. Every record must have its verdict.
    pub(in crate::kafka) fn commit(
        &mut self,
        consumer: &mut Consumer,
        commits: GroupCommits,
        changelog: Option<ChangelogWrite>,
    ) {
        let Some(thread) = &self.thread else { return };
        // The membership is taken now, as a later one might let a member commit partitions that it has lost meanwhile.
        let call = Call::Commit(consumer.begin_commit(commits), consumer.group_metadata());
        if changelog.is_none() {
            return thread.call(call);
        }
        self.writing = Some((call, changelog));
        (self.waker)();
    }

    pub(in crate::kafka) fn changelog_end(&self, partition: i32) -> Option<i64> {
        self.producer.lock().changelog_end(partition)
    }

    pub(in crate::kafka) fn replace_producer(&mut self) {
        (self.thread, self.writing) = (None, None);
        self.producer.lock().purge();
        (self.waker)();
    }

    pub(in crate::kafka) fn poll(&mut self, consumer: &mut Consumer) -> anyhow::Result<Option<TransactionEvent>> {
        let Some(thread) = &self.thread else { return self.start_producer_if_purged().map(|()| None) };
        if let Some((call, mut unsent)) = self.writing.take() {
            match self.producer.lock().write_changelog(&mut unsent) {
                Ok(true) => thread.call(call),
                Ok(false) => self.writing = Some((call, unsent)),
                Err(why) => {
                    let error = CommitError::new(format!("cannot write the changelog: {why}"));
                    return Ok(Some(TransactionEvent::Refused(error)));
                }
            }
        }
        let event = thread.events.try_recv().ok().transpose()?;
        Ok(event.map(|event| match event {
            TransactionEvent::Committed { .. } => {
                TransactionEvent::Committed { is_producer_outdated: self.producer.lock().is_outdated() }
            }
            TransactionEvent::Refused(error) => TransactionEvent::Refused(consumer.learn_from(error)),
            TransactionEvent::Unknown(error) => TransactionEvent::Unknown(consumer.learn_from(error)),
            TransactionEvent::ProducerReplaced => event,
        }))
    }

    fn start_producer_if_purged(&mut self) -> anyhow::Result<()> {
        let mut producer = self.producer.lock();
        if producer.is_idle() {
            producer.replace()?;
            self.thread.insert(ProducerThread::spawn(producer.client(), self.waker.clone())?).call(Call::Begin);
        }
        Ok(())
    }
}

impl ProducerThread {
    fn spawn(client: Arc<Client>, waker: Waker) -> anyhow::Result<Self> {
        let (calls, queued_calls) = crossbeam_channel::unbounded();
        let (report, events) = crossbeam_channel::unbounded();
        let thread = Self { calls, events, is_wanted: Arc::new(AtomicBool::new(true)) };
        let is_wanted = thread.is_wanted.clone();
        let serve = move || {
            for call in queued_calls {
                let _ = report.send(make(call, &client, &|| is_wanted.load(Ordering::Relaxed)));
                waker();
            }
        };
        std::thread::Builder::new().name("spout-commit".into()).spawn(serve).context("cannot start a thread")?;
        Ok(thread)
    }

    fn call(&self, call: Call) {
        let _ = self.calls.send(call);
    }
}

impl Drop for ProducerThread {
    fn drop(&mut self) {
        self.is_wanted.store(false, Ordering::Relaxed);
    }
}

fn make(call: Call, client: &Client, is_wanted: &dyn Fn() -> bool) -> anyhow::Result<TransactionEvent> {
    Ok(match call {
        Call::Begin => begin(client, is_wanted).map(|()| TransactionEvent::ProducerReplaced)?,
        Call::Commit(offsets, Some(member)) => commit(client, &offsets, &member, is_wanted),
        Call::Commit(_, None) => TransactionEvent::Refused(CommitError::new("this member is no longer in the group")),
    })
}

fn begin(client: &Client, is_wanted: &dyn Fn() -> bool) -> anyhow::Result<()> {
    let begun = persist(is_wanted, || client.init_transactions(TRY)).and_then(|()| client.begin_transaction());
    begun
        .map_err(|error| anyhow!(client.context().advise(&error.to_string())))
        .context("cannot begin a Kafka transaction")
}

fn commit(
    client: &Client,
    offsets: &TopicPartitionList,
    member: &ConsumerGroupMetadata,
    is_wanted: &dyn Fn() -> bool,
) -> TransactionEvent {
    let explain = |error: KafkaError| CommitError { reason: error.to_string(), refusal: refusal_of(&error) };
    if let Err(error) = persist(is_wanted, || client.send_offsets_to_transaction(offsets, member, TRY)) {
        return TransactionEvent::Refused(explain(error));
    }
    match persist(is_wanted, || client.commit_transaction(TRY)).and_then(|()| client.begin_transaction()) {
        Ok(()) => TransactionEvent::Committed { is_producer_outdated: false },
        Err(error) => TransactionEvent::Unknown(explain(error)),
    }
}

/// Repeats a call for as long as its error says to. After a timeout the call is still going on in the background.
fn persist(is_wanted: &dyn Fn() -> bool, call: impl Fn() -> KafkaResult<()>) -> KafkaResult<()> {
    loop {
        match call() {
            Err(KafkaError::Transaction(error)) if error.is_retriable() && is_wanted() => std::thread::sleep(PAUSE),
            result => return result,
        }
    }
}
