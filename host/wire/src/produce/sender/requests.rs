//! When each broker is sent a request, and how large that is.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::Sender;
use super::brokers::{Request, SentBatch};
use super::encode::RequestRoom;
use super::topics::PartitionKey;
use crate::batch::BatchWriter;
use crate::produce::link::{Load, Sealed};
use crate::produce::sequencer::Identity;
use crate::produce::{Answer, Refusal};

/// A larger request is no faster, unless its partitions are so many that their batches would be small.
const REQUEST_BYTES: usize = 1 << 20;
const WORTHWHILE_BATCH_BYTES: usize = 16 << 10;

/// However little memory a tenant has left, a request may have this size.
const LEAST_REQUEST_BYTES: usize = 16 << 10;

/// A request is paid for only after it is compressed, so requests grow from this size as the CPU budget allows.
pub(super) const FIRST_REQUEST_BYTES: usize = 64 << 10;

/// A partition whose records have waited this long is held up, and must not keep the others from getting more.
const HELD_UP: Duration = Duration::from_millis(500);

/// The partitions of one broker that have records to send.
#[derive(Default)]
struct Backlog {
    /// Those that may send a batch now.
    ready: Vec<PartitionKey>,
    /// About how much those have to send.
    ready_bytes: usize,
    /// When the first of them must go. The others go with it.
    due_at: Option<Instant>,
    /// How many there are in all, and about how much those have that are not held up.
    partitions: usize,
    moving_bytes: usize,
}

impl Sender {
    /// Sends a request to each broker that has one due, and can take it. Returns when to look again.
    pub(super) fn send_requests(&mut self, now: Instant) -> Option<Instant> {
        let mut deadlines = Vec::new();
        let backlogs = self.backlogs(now, &mut deadlines);
        let brokers = backlogs.len().max(1);
        let share = (self.client.allowance() / 4 / brokers).min(self.affordable_bytes).max(LEAST_REQUEST_BYTES);
        let mut is_congested = false;
        for (id, backlog) in backlogs {
            let (max_in_flight, paid_at) = (self.settings.max_in_flight, self.paid_at);
            let wanted = REQUEST_BYTES.max(backlog.partitions * WORTHWHILE_BATCH_BYTES);
            is_congested |= backlog.moving_bytes > 2 * wanted;
            let Some(due_at) = backlog.due_at else { continue };
            let broker = self.connect(id, now);
            let room = RequestRoom { bytes: broker.request_size.at(now).min(wanted).min(share), brokers };
            match &broker.link {
                None => {
                    deadlines.push(broker.connect_at);
                    backlog.ready.iter().for_each(|key| self.lookups.ask(&self.topics[key.topic].name));
                }
                Some(link) if !link.is_ready || link.requests.len() >= max_in_flight => {}
                Some(_) if now < due_at && backlog.ready_bytes < room.bytes => deadlines.push(due_at),
                Some(_) if now < paid_at => deadlines.push(paid_at),
                Some(_) => deadlines.extend(self.send_request(id, &backlog.ready, room, now)),
            }
        }
        if self.outbox.is_congested.swap(is_congested, Ordering::Relaxed) && !is_congested {
            self.client.wake();
        }
        deadlines.into_iter().min()
    }

    /// Pays for a request that has been compressed and written. Over the budget, the next ones start small again.
    pub(super) fn pay(&mut self, now: Instant) {
        let wait = self.client.pay();
        self.paid_at = self.paid_at.max(now + wait);
        let is_dear = !wait.is_zero() && self.settings.compression.is_some();
        self.affordable_bytes = if is_dear { FIRST_REQUEST_BYTES } else { self.affordable_bytes.saturating_mul(2) };
    }

    /// Each leader's backlog. This adds to `deadlines` when the partitions that are backing off will be ready.
    fn backlogs(&mut self, now: Instant, deadlines: &mut Vec<Instant>) -> BTreeMap<i32, Backlog> {
        let mut backlogs = BTreeMap::<_, Backlog>::new();
        let mut needs_identity = false;
        for of_topic in self.busy.chunk_by(|one, other| one.topic == other.topic) {
            let topic = &self.topics[of_topic[0].topic];
            let described = self.metadata.topic(&topic.name);
            if described.is_some_and(|it| it.described_at + self.client.settings().metadata_age <= now) {
                self.lookups.ask(&topic.name);
            }
            for &key in of_topic.iter().filter(|key| !topic.partitions[key.partition].sequencer.is_empty()) {
                let Some(leader) = described.and_then(|described| described.leader(key.partition as i32)) else {
                    self.lookups.ask(&topic.name);
                    continue;
                };
                let partition = &topic.partitions[key.partition];
                let (sequencer, unsent) = (&partition.sequencer, partition.sequencer.unsent());
                let bytes = unsent.len() * partition.record_bytes;
                let queued_at = unsent.front().map(|&oldest| self.parcels.of(oldest).sent_at());
                let backlog = backlogs.entry(leader.broker).or_default();
                backlog.partitions += 1;
                backlog.moving_bytes += if queued_at.is_some_and(|at| now < at + HELD_UP) { bytes } else { 0 };
                match sequencer.ready_at(now) {
                    None => {}
                    Some(ready_at) if now < ready_at => deadlines.push(ready_at),
                    Some(_) if sequencer.needs_identity(self.identities.newest) => needs_identity = true,
                    Some(_) if sequencer.has_in_flight() && partition.broker != Some(leader.broker) => {}
                    Some(_) => {
                        let is_full = bytes >= self.settings.batch_bytes || unsent.len() >= self.settings.batch_records;
                        let lingers = queued_at.filter(|_| !is_full && !sequencer.is_retrying());
                        let due_at = lingers.map_or(now, |at| at + self.settings.linger);
                        backlog.due_at = Some(backlog.due_at.map_or(due_at, |first| first.min(due_at)));
                        backlog.ready.push(key);
                        backlog.ready_bytes += bytes;
                    }
                }
            }
        }
        if needs_identity {
            self.ask_for_new_identity();
        }
        backlogs
    }

    /// If no batch came of it, this returns `now`, as there may be others.
    fn send_request(&mut self, id: i32, keys: &[PartitionKey], room: RequestRoom, now: Instant) -> Option<Instant> {
        let identity = self.identities.newest?;
        let mut request = Request { batches: Vec::new(), bytes: 0, sent_at: now };
        let mut loads = Vec::new();
        for (key, batch) in self.fill(keys, identity, room, now) {
            let bytes = batch.bytes();
            if let Some((sent, load)) = self.seal(id, key, batch, identity, now) {
                request.batches.push(sent);
                request.bytes += bytes;
                loads.push(load);
            }
        }
        if loads.is_empty() {
            return Some(now);
        }
        let link = self.brokers.get_mut(&id)?.link.as_mut()?;
        link.is_ready = false;
        link.requests.push_back(request);
        // If the link has ended, the news of that is on its way, and fails the request.
        let _ = link.loads.send(loads);
        None
    }

    /// Numbers a batch, and starts its compression. One that no request could carry is refused here.
    fn seal(
        &mut self,
        id: i32,
        key: PartitionKey,
        batch: BatchWriter,
        identity: Identity,
        now: Instant,
    ) -> Option<(SentBatch, Load)> {
        let topic = &mut self.topics[key.topic];
        let partition = &mut topic.partitions[key.partition];
        let (records, bytes) = (batch.records(), batch.bytes());
        let sending = partition.sequencer.send(identity, records, bytes);
        partition.broker = Some(id);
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
        Some((SentBatch { key, serial: sending.serial, records }, load))
    }
}
