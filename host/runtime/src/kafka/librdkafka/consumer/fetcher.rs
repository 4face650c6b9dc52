//! From librdkafka's messages to batches of one partition's records.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::types::RDKafkaRespErr::*;

use crate::batch::Records;
use crate::kafka::advice::Subject;
use crate::kafka::librdkafka::ffi::{Client, Code, FetchQueue, Message, Waker};
use crate::{Bound, Offsets, TopicPartition};

/// A batch is large enough to make its own cost vanish, and small enough to stay in the processor's cache.
const BATCH: Bound = Bound { records: 2048, bytes: 1 << 20 };

/// A partition that is fetched brings a record or its end much sooner than this.
const SILENCE: Duration = Duration::from_secs(20);

const END: Code = RD_KAFKA_RESP_ERR__PARTITION_EOF as Code;
const OUT_OF_RANGE: [Code; 2] =
    [RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET as Code, RD_KAFKA_RESP_ERR__LOG_TRUNCATION as Code];

/// After these errors librdkafka goes on with the next batch, which would skip records.
const UNREADABLE: [Code; 4] = [
    RD_KAFKA_RESP_ERR__BAD_MSG as Code,
    RD_KAFKA_RESP_ERR__BAD_COMPRESSION as Code,
    RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED as Code,
    RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE as Code,
];

/// What librdkafka's queue held for a partition. Errors come with librdkafka's words.
pub(in crate::kafka) enum Polled {
    /// Records that one leader wrote, and its epoch.
    Records(Records, Option<i32>),
    End(i64),
    OutOfRange(String),
    Unreadable(String),
    Trouble(String),
}

pub(super) struct Fetcher {
    queue: FetchQueue,
    assigned: BTreeMap<TopicPartition, Cursor>,
    /// The last time that there was nothing to take.
    emptied_at: Instant,
}

struct Cursor {
    /// One past the last record that was handed on.
    position: i64,
    /// When the partition was started, sought or resumed, if it has brought nothing since.
    silent_since: Option<Instant>,
}

impl Fetcher {
    pub(super) fn new(client: Arc<dyn Client>) -> Self {
        Self { queue: FetchQueue::new(client), assigned: BTreeMap::new(), emptied_at: Instant::now() }
    }

    pub(super) fn wake_with(&mut self, waker: Waker) {
        self.queue.wake_with(waker);
    }

    /// Expects these partitions' records from these offsets on.
    pub(super) fn start(&mut self, offsets: &Offsets) {
        self.queue.discard(|message| offsets.contains_key(&partition_of(message)));
        for (partition, &position) in offsets {
            self.queue.receive(partition);
            self.assigned.insert(partition.clone(), Cursor { position, silent_since: Some(Instant::now()) });
        }
    }

    pub(super) fn pause(&mut self, partitions: &[TopicPartition]) {
        for partition in partitions {
            if let Some(cursor) = self.assigned.get_mut(partition) {
                cursor.silent_since = None;
            }
        }
    }

    pub(super) fn stop(&mut self, partitions: &[TopicPartition]) {
        for partition in partitions {
            self.assigned.remove(partition);
        }
    }

    pub(super) fn topics(&self) -> HashSet<&str> {
        self.assigned.keys().map(|partition| &*partition.topic).collect()
    }

    pub(super) fn positions(&self) -> Offsets {
        self.assigned.iter().map(|(partition, cursor)| (partition.clone(), cursor.position)).collect()
    }

    pub(super) fn silent(&self) -> Vec<TopicPartition> {
        let is_silent = |cursor: &Cursor| cursor.silent_since.is_some_and(|since| since + SILENCE < self.emptied_at);
        self.assigned.iter().filter(|(_, cursor)| is_silent(cursor)).map(|(partition, _)| partition.clone()).collect()
    }

    pub(super) fn next(&mut self, room: Bound) -> Option<(TopicPartition, Polled)> {
        let messages = self.queue.peek(BATCH.records);
        let Some(first) = messages.clone().next() else {
            self.emptied_at = Instant::now();
            return None;
        };
        let partition = partition_of(first);
        let cursor = self.assigned.get_mut(&partition);
        let (polled, count) = match first.code() {
            0 => {
                let room = Bound { records: room.records.min(BATCH.records), bytes: room.bytes.min(BATCH.bytes) };
                let origin = first.origin();
                let epoch = first.leader_epoch();
                let is_alike = |it: &&Message| it.origin() == origin && it.code() == 0 && it.leader_epoch() == epoch;
                let records = gather(partition.clone(), messages.take_while(is_alike), room);
                let count = records.len();
                (Polled::Records(records, epoch), count)
            }
            END => (Polled::End(first.offset()), 1),
            code if OUT_OF_RANGE.contains(&code) => (Polled::OutOfRange(first.error_text()), 1),
            code if UNREADABLE.contains(&code) => (Polled::Unreadable(advice(first)), 1),
            _ => (Polled::Trouble(advice(first)), 1),
        };
        if let Some(cursor) = cursor
            && !matches!(polled, Polled::Trouble(..))
        {
            cursor.silent_since = None;
            if let Polled::Records(records, _) = &polled {
                cursor.position = records.offsets().last().map_or(cursor.position, |last| last + 1);
            }
        }
        self.queue.advance(count);
        Some((partition, polled))
    }
}

/// Copies records until `room` is used up. The first record always fits.
fn gather<'a>(partition: TopicPartition, messages: impl Iterator<Item = &'a Message> + Clone, room: Bound) -> Records {
    let size = |message: &Message| message.key().map_or(0, <[u8]>::len) + message.value().map_or(0, <[u8]>::len);
    let (count, bytes) =
        messages.clone().take(room.records).fold((0, 0), |(count, bytes), it| (count + 1, bytes + size(it)));
    let mut records = Records::with_capacity(partition, count, bytes.min(room.bytes));
    for message in messages.take(count) {
        let offset = message.offset();
        let headers = message.headers();
        if headers.is_none() {
            tracing::warn!(
                "{} offset {offset}: its headers cannot be read, so it goes on without them",
                records.partition()
            );
        }
        records.push(offset, message.timestamp(), message.key(), message.value(), headers.into_iter().flatten());
        if records.bytes(0..records.len()) >= room.bytes {
            break;
        }
    }
    records
}

fn advice(error: &Message) -> String {
    Subject::reading([&*partition_of(error).topic]).advise(&error.error_text())
}

fn partition_of(message: &Message) -> TopicPartition {
    TopicPartition::new(message.topic(), message.origin().1)
}
