//! Each broker's link, and what is known of the requests on it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::Sender;
use super::topics::PartitionKey;
use crate::Error;
use crate::client::Task;
use crate::produce::batch_size::BatchSize;
use crate::produce::link::{LinkEvent, LinkTask, Load};

/// A request that is this old is given up once its partition has another leader.
const LATE: Duration = Duration::from_secs(2);

/// A request is full at this size, however many partitions it has.
const MAX_REQUEST_BYTES: usize = 8 << 20;

pub(super) struct Broker {
    pub(super) link: Option<Link>,
    /// How many links in a row have ended without an answer, and when the next may be made.
    failures: u32,
    pub(super) connect_at: Instant,
    /// Why the last one ended.
    pub(super) trouble: Option<String>,
    pub(super) request_size: BatchSize,
}

pub(super) struct Link {
    number: u64,
    pub(super) loads: UnboundedSender<Vec<Load>>,
    /// Whether its task waits for a request.
    pub(super) is_ready: bool,
    /// The requests that are unanswered, the oldest first.
    pub(super) requests: VecDeque<Request>,
    _task: Task,
}

pub(super) struct Request {
    pub(super) batches: Vec<SentBatch>,
    /// Its size before compression.
    pub(super) bytes: usize,
    pub(super) sent_at: Instant,
}

pub(super) struct SentBatch {
    pub(super) key: PartitionKey,
    pub(super) serial: u64,
    pub(super) records: usize,
}

impl Sender {
    /// The broker, with a link unless it is too early for a new one.
    pub(super) fn connect(&mut self, id: i32, now: Instant) -> &mut Broker {
        // A request may have one batch more than makes it full.
        let request_size = BatchSize::new(MAX_REQUEST_BYTES.min(self.settings.max_request_bytes / 2));
        let new = Broker { link: None, failures: 0, connect_at: now, trouble: None, request_size };
        let broker = self.brokers.entry(id).or_insert(new);
        if let Some(address) =
            self.metadata.brokers.get(&id).filter(|_| broker.link.is_none() && broker.connect_at <= now)
        {
            self.links_made += 1;
            let (loads, requests) = unbounded_channel();
            let (client, sender, address) = (self.client.clone(), self.inbox.clone(), address.clone());
            let task =
                LinkTask { client, settings: self.settings, address, name: (id, self.links_made), requests, sender };
            let (number, task) = (self.links_made, self.client.spawn(task.run()));
            broker.link = Some(Link { number, loads, is_ready: false, requests: VecDeque::new(), _task: task });
        }
        broker
    }

    pub(super) fn handle_link(&mut self, (id, number): (i32, u64), event: LinkEvent, now: Instant) {
        let Some(broker) = self.brokers.get_mut(&id) else { return };
        let Some(link) = broker.link.as_mut().filter(|link| link.number == number) else { return };
        match event {
            LinkEvent::Ready => {
                link.is_ready = true;
                self.pay(now);
            }
            LinkEvent::Answered(response) => {
                (broker.failures, broker.trouble) = (0, None);
                if let Some(request) = link.requests.pop_front() {
                    self.handle_response(&request, &response, now);
                }
            }
            LinkEvent::Ended(error) => self.end_link(id, error, now),
        }
    }

    /// Closes the link to each broker that is late with a batch for a partition that it no longer leads.
    pub(super) fn abandon_deposed_leaders(&mut self, now: Instant) {
        let is_deposed = |id: i32, broker: &Broker| {
            let oldest = broker.link.as_ref().and_then(|link| link.requests.front());
            let batches = oldest.filter(|request| request.sent_at + LATE <= now).into_iter().flat_map(|it| &it.batches);
            batches.filter_map(|batch| self.leader(batch.key)).any(|leader| leader != id)
        };
        let deposed = self.brokers.iter().filter(|&(&id, broker)| is_deposed(id, broker)).map(|(&id, _)| id);
        for id in Vec::from_iter(deposed) {
            self.end_link(id, None, now);
        }
    }

    fn end_link(&mut self, id: i32, error: Option<Error>, now: Instant) {
        let was_closed = matches!(error, Some(Error::Closed(_)));
        let trouble = error.map(|error| self.note_error(error));
        let Some(broker) = self.brokers.get_mut(&id) else { return };
        let Some(link) = broker.link.take() else { return };
        // A broker closes a connection that is idle, which is no trouble.
        if trouble.is_some() && !(link.is_ready && link.requests.is_empty()) {
            broker.failures = broker.failures.saturating_add(1);
            broker.trouble = trouble;
        }
        broker.connect_at = now + self.client.settings().reconnect.after(broker.failures);
        // A broker reads one request at a time, so only the oldest can have made it close the connection.
        for (index, request) in link.requests.iter().enumerate() {
            self.handle_unanswered(id, request, was_closed && index == 0, now);
        }
    }

    pub(super) fn leader(&self, key: PartitionKey) -> Option<i32> {
        Some(self.metadata.topic(&self.topics[key.topic].name)?.leader(key.partition as i32)?.broker)
    }
}
