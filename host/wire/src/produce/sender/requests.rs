//! Which batches go out now, and their encoding.

use std::collections::BTreeMap;
use std::time::Instant;

use super::Sender;
use super::brokers::{Request, SentBatch};
use super::topics::PartitionKey;
use crate::batch::BatchWriter;
use crate::produce::link::{Load, Sealed};
use crate::produce::parcels::Encoder;
use crate::produce::{Answer, Refusal};

/// However little memory a tenant has left, a request may have this size.
const LEAST_REQUEST_BYTES: usize = 16 << 10;

/// The partitions of one broker that have a batch to send.
struct Candidates {
    keys: Vec<PartitionKey>,
    /// About how much they have to send.
    bytes: usize,
    /// When the first of them must go. The others go with it.
    due_at: Instant,
}

impl Sender {
    /// Sends a request to each broker that has one due, and can take it. Returns when to look again.
    pub(super) fn send_requests(&mut self, now: Instant) -> Option<Instant> {
        let mut deadlines = Vec::new();
        let by_broker = self.candidates(now, &mut deadlines);
        let share = (self.client.allowance() / 4 / by_broker.len().max(1)).max(LEAST_REQUEST_BYTES);
        for (id, candidates) in by_broker {
            let (max_in_flight, paid_at) = (self.settings.max_in_flight, self.paid_at);
            let broker = self.connect(id, now);
            let max_bytes = broker.request_size.at(now).min(share);
            match &broker.link {
                None => {
                    deadlines.push(broker.connect_at);
                    candidates.keys.iter().for_each(|key| self.lookups.ask(&self.topics[key.topic].name));
                }
                Some(link) if !link.is_ready || link.requests.len() >= max_in_flight => {}
                Some(_) if now < candidates.due_at && candidates.bytes < max_bytes => deadlines.push(candidates.due_at),
                Some(_) if now < paid_at => deadlines.push(paid_at),
                Some(_) => {
                    deadlines.extend(self.send_request(id, &candidates.keys, max_bytes, now));
                    self.paid_at = now + self.client.pay();
                }
            }
        }
        deadlines.into_iter().min()
    }

    /// Adds to `deadlines` when the partitions that are backing off will be ready.
    fn candidates(&mut self, now: Instant, deadlines: &mut Vec<Instant>) -> BTreeMap<i32, Candidates> {
        let mut by_broker = BTreeMap::new();
        let mut needs_identity = false;
        let mut described = None;
        for &key in &self.busy {
            let topic = &self.topics[key.topic];
            let partition = &topic.partitions[key.partition];
            let sequencer = &partition.sequencer;
            let Some(ready_at) = sequencer.ready_at(now) else { continue };
            if described.is_none_or(|(number, _)| number != key.topic) {
                let found = self.metadata.topic(&topic.name);
                if found.is_some_and(|it| it.described_at + self.client.settings().metadata_age <= now) {
                    self.lookups.ask(&topic.name);
                }
                described = Some((key.topic, found));
            }
            match described.and_then(|(_, found)| found?.leader(key.partition as i32)) {
                None => self.lookups.ask(&topic.name),
                Some(_) if now < ready_at => deadlines.push(ready_at),
                Some(_) if sequencer.needs_identity(self.identities.newest) => needs_identity = true,
                Some(leader) if sequencer.has_in_flight() && partition.broker != Some(leader.broker) => {}
                Some(leader) => {
                    let bytes = sequencer.unsent() * partition.record_bytes;
                    let is_full =
                        bytes >= self.settings.batch_bytes || sequencer.unsent() >= self.settings.batch_records;
                    let due_at = partition.due_at.filter(|_| !is_full && !sequencer.is_retrying()).unwrap_or(now);
                    let candidates =
                        by_broker.entry(leader.broker).or_insert(Candidates { keys: Vec::new(), bytes: 0, due_at });
                    candidates.keys.push(key);
                    candidates.bytes += bytes;
                    candidates.due_at = candidates.due_at.min(due_at);
                }
            }
        }
        if needs_identity {
            self.ask_for_new_identity();
        }
        by_broker
    }

    /// Encodes a batch of each partition until the request is full. If that came to nothing, it returns `now`.
    fn send_request(&mut self, id: i32, keys: &[PartitionKey], max_bytes: usize, now: Instant) -> Option<Instant> {
        let mut request = Request { batches: Vec::new(), bytes: 0, sent_at: now };
        let mut loads = Vec::new();
        let mut served = 0;
        for &key in keys {
            if request.bytes >= max_bytes && !loads.is_empty() {
                break;
            }
            served += 1;
            if let Some((sent, bytes, load)) = self.encode(id, key, max_bytes, now) {
                request.batches.push(sent);
                request.bytes += bytes;
                loads.push((key, load));
            }
        }
        // The partitions that did not fit come first the next time.
        if let Some(first_left) = keys.get(served).and_then(|key| self.busy.iter().position(|it| it == key)) {
            self.busy.rotate_left(first_left);
        }
        if loads.is_empty() {
            return Some(now);
        }
        loads.sort_by_key(|(key, _)| *key);
        let link = self.brokers.get_mut(&id)?.link.as_mut()?;
        link.is_ready = false;
        link.requests.push_back(request);
        // If the link has ended, the news of that is on its way, and fails the request.
        let _ = link.loads.send(loads.into_iter().map(|(_, load)| load).collect());
        None
    }

    /// A partition's next batch, and its size before compression.
    fn encode(
        &mut self,
        id: i32,
        key: PartitionKey,
        max_bytes: usize,
        now: Instant,
    ) -> Option<(SentBatch, usize, Load)> {
        let topic = &mut self.topics[key.topic];
        let partition = &mut topic.partitions[key.partition];
        let expected = (partition.sequencer.unsent() * partition.record_bytes).min(self.settings.batch_bytes);
        let batch = BatchWriter::with_capacity(expected.min(max_bytes));
        let mut encoder = Encoder { parcels: &self.parcels, scratch: &mut self.scratch, batch };
        let sending = partition.sequencer.send(self.identities.newest?, max_bytes, &mut encoder, now)?;
        let (bytes, batch) = (encoder.batch.bytes(), encoder.batch);
        partition.broker = Some(id);
        if partition.sequencer.unsent() == 0 {
            partition.due_at = None;
        }
        if bytes > self.settings.max_request_bytes {
            let answer = Answer::Refused { refusal: Refusal::OverOwnLimit, named: Vec::new() };
            partition.sequencer.handle_answer(sending.serial, answer, now);
            self.settle(key, now);
            return None;
        }
        let batch = match self.settings.compression {
            None => Sealed::Ready(batch.seal(sending.stamp, None)),
            some => Sealed::Compressing(self.client.spawn(async move { batch.seal(sending.stamp, some) })),
        };
        let held = self.client.hold(bytes);
        let load = Load { topic: topic.wire_name.clone(), partition: key.partition as i32, batch, held };
        Some((SentBatch { key, serial: sending.serial, records: sending.records }, bytes, load))
    }
}
