//! An idempotent producer that writes whole batches.
//!
//! It keeps no copy of a record. Each waits as a reference into its sender's [`Contents`], and is encoded only when a
//! connection is ready to write it. One task decides, and each broker's connection has a task of its own.

mod batch_size;
mod contents;
mod link;
mod outcome;
mod parcels;
mod partitioner;
mod sender;
pub mod sequencer;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

pub use self::contents::{Contents, Copies, Scratch};
pub use self::outcome::{Answer, Outcome, Refusal};
pub use self::partitioner::Partitioner;
pub use self::sender::too_large;
use self::sender::{Message, Sender};
use crate::Client;
use crate::batch::Compression;
use crate::client::Task;

/// How records are batched and sent.
#[derive(Clone, Copy, Debug)]
pub struct ProduceSettings {
    /// Whether a record that may have been written is sent again even if the broker cannot drop the repeat.
    pub may_repeat: bool,
    /// Whether the producer gives back what it can once it meets a broker that is too old. Otherwise it stalls.
    pub may_retire: bool,
    /// How long a record waits for others to share its batch.
    pub linger: Duration,
    /// The most bytes in a batch of several records, before compression.
    pub batch_bytes: usize,
    /// The most records in a batch.
    pub batch_records: usize,
    /// The largest request, and so the largest record.
    pub max_request_bytes: usize,
    /// The most requests that a broker has not answered.
    pub max_in_flight: usize,
    /// With none, batches are not compressed.
    pub compression: Option<Compression>,
    /// How a key decides its record's partition.
    pub partitioner: Partitioner,
    /// For how long the records whose partition it leaves open go to the same one.
    pub stickiness: Duration,
    /// How long a broker waits for its replicas.
    pub replica_timeout: Duration,
}

/// Where one record goes, and the id that gets its outcome.
#[derive(Clone, Copy, Debug)]
pub struct Envelope {
    /// The record's id in its [`Contents`].
    pub id: u64,
    /// Its topic.
    pub topic: TopicHandle,
    /// With none, the key decides.
    pub partition: Option<i32>,
}

/// A producer's number for a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TopicHandle(pub usize);

/// What the owner learns in a poll.
pub enum Report<'a> {
    /// All in-sync replicas have these records of this sink.
    Written(usize, Range<u64>),
    /// These records of this sink, for this topic, have another outcome.
    Unwritten(usize, Range<u64>, &'a str, Outcome),
    /// The topic is gone, or has another number of partitions than it was opened with.
    Changed(&'a str),
    /// The user may not write the topic.
    Forbidden(&'a str),
}

/// What the sender's task tells the producer.
enum Event {
    Written {
        sink: usize,
        ids: Range<u64>,
    },
    Unwritten {
        sink: usize,
        ids: Range<u64>,
        topic: usize,
        outcome: Outcome,
    },
    Changed(usize),
    Forbidden(usize),
    /// The topic's records should be given back. The owner's side decides when, so that no later one overtakes them.
    Stuck(usize),
    /// Every record that a withdrawal was about has had its outcome.
    Withdrawn,
    /// Why each sink's writes do not get through.
    Stalls(HashMap<usize, Arc<str>>),
    Unsupported(String),
}

/// What the sender's task leaves for the producer.
#[derive(Default)]
struct Outbox {
    events: Mutex<Vec<Event>>,
    is_congested: AtomicBool,
}

/// Nothing more is sent once this is dropped.
pub struct Producer {
    client: Client,
    sender: UnboundedSender<Message>,
    outbox: Arc<Outbox>,
    handles: HashMap<Arc<str>, TopicHandle>,
    /// Each topic's name, and how many partitions it was last opened with.
    topics: Vec<(Arc<str>, i32)>,
    stalls: HashMap<usize, Arc<str>>,
    /// How many records have had no outcome, and how many withdrawals are under way.
    outstanding: u64,
    withdrawals: usize,
    unsupported: Option<String>,
    _task: Task,
}

impl Default for ProduceSettings {
    fn default() -> Self {
        Self {
            may_repeat: true,
            may_retire: false,
            linger: Duration::from_millis(5),
            batch_bytes: 1_000_000,
            batch_records: 10_000,
            max_request_bytes: 100_000_000,
            max_in_flight: sequencer::MAX_IN_FLIGHT,
            compression: None,
            partitioner: Partitioner::Murmur2Random,
            stickiness: Duration::from_millis(10),
            replica_timeout: Duration::from_secs(30),
        }
    }
}

impl Producer {
    /// A producer that connects once a topic is opened.
    pub fn new(client: Client, settings: ProduceSettings) -> Self {
        let (sender, inbox) = unbounded_channel();
        let outbox = Arc::<Outbox>::default();
        let task = client.spawn(Sender::new(client.clone(), settings, sender.clone(), outbox.clone()).run(inbox));
        Self {
            client,
            sender,
            outbox,
            handles: HashMap::new(),
            topics: Vec::new(),
            stalls: HashMap::new(),
            outstanding: 0,
            withdrawals: 0,
            unsupported: None,
            _task: task,
        }
    }

    /// The handle of a topic, whose keys are spread over this many partitions from now on.
    pub fn open(&mut self, name: &str, partitions: i32) -> TopicHandle {
        let handle = self.handles.get(name).copied().unwrap_or_else(|| {
            self.topics.push((name.into(), 0));
            let handle = TopicHandle(self.topics.len() - 1);
            *self.handles.entry(self.topics[handle.0].0.clone()).or_insert(handle)
        });
        let (name, known) = &mut self.topics[handle.0];
        if std::mem::replace(known, partitions) != partitions {
            let message = Message::Open { topic: handle.0, name: name.clone(), partitions };
            self.tell(message);
        }
        handle
    }

    /// Sends records, whose ids must rise, for partitions that their topics were opened with. Each keeps its order.
    pub fn send(&mut self, sink: usize, envelopes: Vec<Envelope>, contents: Arc<dyn Contents>) {
        if !envelopes.is_empty() {
            self.outstanding += envelopes.len() as u64;
            self.tell(Message::Send { sink, envelopes, contents });
        }
    }

    /// Hands `receive` what has happened. The waker is called when there is something after there was nothing.
    pub fn poll(&mut self, mut receive: impl FnMut(Report<'_>)) {
        let events = std::mem::take(&mut *self.outbox.events.lock());
        for event in events {
            if let Event::Written { ids, .. } | Event::Unwritten { ids, .. } = &event {
                self.outstanding -= ids.end - ids.start;
            }
            match event {
                Event::Written { sink, ids } => receive(Report::Written(sink, ids)),
                Event::Unwritten { sink, ids, topic, outcome } => {
                    receive(Report::Unwritten(sink, ids, &self.topics[topic].0, outcome));
                }
                Event::Changed(topic) => receive(Report::Changed(&self.topics[topic].0)),
                Event::Forbidden(topic) => receive(Report::Forbidden(&self.topics[topic].0)),
                Event::Stuck(topic) => {
                    self.withdrawals += 1;
                    self.tell(Message::Withdraw(topic));
                }
                Event::Withdrawn => self.withdrawals -= 1,
                Event::Stalls(stalls) => self.stalls = stalls,
                Event::Unsupported(why) => {
                    self.unsupported = Some(why);
                    self.tell(Message::Retire);
                }
            }
        }
    }

    /// Some of what `sink` has sent is no longer wanted. If that stalls, it comes back with all else of its topic.
    pub fn cancel(&self, sink: usize) {
        self.tell(Message::Cancel(sink));
    }

    /// Whether records are coming back, in any order. None may be sent until they all have.
    pub fn is_draining(&self) -> bool {
        self.withdrawals > 0 || self.unsupported.is_some()
    }

    /// Whether a broker that is working has more waiting than it needs to stay busy. The waker is called when that ends.
    pub fn is_congested(&self) -> bool {
        self.outbox.is_congested.load(Ordering::Relaxed)
    }

    /// Why the producer has retired, once every record has had its outcome. Another producer may then take over.
    pub fn retirement(&self) -> Option<&str> {
        self.unsupported.as_deref().filter(|_| self.outstanding == 0)
    }

    /// Why records of `sink` have long been waiting, if they have.
    pub fn stall(&self, sink: usize) -> Option<&Arc<str>> {
        self.stalls.get(&sink)
    }

    /// How many records have had no outcome.
    pub fn outstanding(&self) -> u64 {
        self.outstanding
    }

    /// The client that it was made with.
    pub fn client(&self) -> &Client {
        &self.client
    }

    fn tell(&self, message: Message) {
        // The task ends only by a panic, which the client reports.
        let _ = self.sender.send(message);
    }
}
