//! Fetches partitions in the background, and decodes their records for the owner to take.
//!
//! Each leader has a task, which fetches, decodes what came as there is room for it, and fetches again. So a fetcher
//! holds one answer for each broker, and one short queue of decoded records.

mod broker;
mod decode;
mod queue;
mod session;
mod state;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use spouthost_core::member::Fetched;
use spouthost_core::{Bound, Offsets, TopicPartition};
use tokio::sync::Notify;

use self::state::State;
use crate::Client;
use crate::batch::{ReadOptions, Record};
use crate::metadata::Lookups;

/// What is asked of the brokers.
#[derive(Clone, Copy, Debug)]
pub struct FetchSettings {
    /// Whether open and aborted transactions are left out.
    pub reads_committed: bool,
    /// What is checked in each batch.
    pub read: ReadOptions,
    /// How long a broker may wait for records, unless none has come for seconds. A seek may wait that long too.
    pub max_wait: Duration,
    /// How much a broker waits for.
    pub min_bytes: usize,
    /// The most in one answer, unless a single batch is larger.
    pub max_bytes: usize,
    /// The most of one partition in one answer, unless a single batch is larger.
    pub max_partition_bytes: usize,
    /// Decoding waits while this much is decoded and not taken.
    pub max_queued: Bound,
    /// How long a partition rests after an error that new metadata does not cure.
    pub error_backoff: Duration,
}

/// Records of one partition in the owner's own layout, which they are decoded straight into.
pub trait Packed: Send + 'static {
    /// No records, with room for about `bytes` of them.
    fn with_room(partition: &TopicPartition, bytes: usize) -> Self;

    /// Copies a record to the end, and returns the size of them all.
    fn push(&mut self, record: Record<'_>) -> usize;

    /// Gives back the room that was not needed.
    fn finish(&mut self);
}

/// What a partition brought.
pub enum News<P> {
    /// Records, or news that any Kafka client can give.
    Fetched(Fetched<P>),
    /// The partition has halted at something that only a fuller client can read.
    Unsupported(String),
}

/// Fetching stops when this is dropped.
pub struct Fetcher<P: Packed>(Arc<Shared<P>>);

struct Shared<P> {
    client: Client,
    settings: FetchSettings,
    state: Mutex<State<P>>,
    /// Tells the tasks that the queue has room again, or that what they are decoding may not be wanted.
    room: Notify,
    lookups: Lookups,
}

impl Default for FetchSettings {
    fn default() -> Self {
        Self {
            reads_committed: true,
            read: ReadOptions { checks_crcs: true, max_record_bytes: 1_000_000_000 },
            max_wait: Duration::from_millis(100),
            min_bytes: 1,
            max_bytes: 4 << 20,
            max_partition_bytes: 1 << 20,
            max_queued: Bound { records: 100_000, bytes: 2 << 20 },
            error_backoff: Duration::from_millis(500),
        }
    }
}

impl<P: Packed> Fetcher<P> {
    /// A fetcher that connects once it is told to read.
    pub fn new(client: Client, settings: FetchSettings) -> Self {
        Self(Arc::new_cyclic(|weak: &std::sync::Weak<Shared<P>>| {
            let weak = weak.clone();
            let lookups = Lookups::start(&client, move |answer| {
                if let Some(shared) = weak.upgrade() {
                    shared.change(|state| state.handle_metadata(answer));
                }
            });
            Shared { state: Mutex::new(State::new(client.clone())), client, settings, room: Notify::new(), lookups }
        }))
    }

    /// Reads each partition from its offset, and drops whatever was fetched for it.
    pub fn read(&self, offsets: &Offsets) {
        self.0.change(|state| state.read(offsets));
    }

    /// Stops reading these partitions, and drops whatever was fetched for them.
    pub fn stop(&self, partitions: &[TopicPartition]) {
        self.0.change(|state| state.stop(partitions));
    }

    /// The next news of any partition. The waker is called when there is some after there was none.
    pub fn next(&self) -> Option<(TopicPartition, News<P>)> {
        let mut state = self.0.state.lock();
        let next = state.queue.pop()?;
        // Waking the tasks for each piece that is taken would cost more than decoding it.
        if state.queue.is_under_half_of(self.0.max_queued()) {
            self.0.room.notify_waiters();
        }
        Some(next)
    }

    /// What is decoded and not taken.
    pub fn queued(&self) -> Bound {
        self.0.state.lock().queue.load()
    }

    /// The client that it was made with.
    pub fn client(&self) -> &Client {
        &self.0.client
    }
}

impl<P: Packed> Drop for Fetcher<P> {
    fn drop(&mut self) {
        // The tasks hold the state that holds them.
        self.0.state.lock().close();
    }
}

impl<P: Packed> Shared<P> {
    /// Changes which partitions are read or where, and brings the tasks in line with that.
    fn change(self: &Arc<Self>, change: impl FnOnce(&mut State<P>)) {
        let mut state = self.state.lock();
        change(&mut state);
        state.unrouted_topics().for_each(|topic| self.lookups.ask(topic));
        state.staff_brokers(|id, changed| self.client.spawn(broker::run(self.clone(), id, changed)));
        self.room.notify_waiters();
    }

    /// Half of the allowance is for the queue, and half for the brokers' answers.
    fn max_queued(&self) -> Bound {
        let most = self.settings.max_queued;
        Bound { bytes: most.bytes.min(self.client.allowance() / 2), ..most }
    }

    fn max_answer_bytes(&self, brokers: usize) -> usize {
        self.settings.max_bytes.min(self.client.allowance() / 2 / brokers.max(1))
    }

    fn is_queue_full(&self) -> bool {
        !self.state.lock().queue.is_under(self.max_queued())
    }

    async fn wait_for_room(&self) {
        loop {
            let notified = self.room.notified();
            if !self.is_queue_full() {
                return;
            }
            notified.await;
        }
    }
}
