//! The producer's deciding task. It takes a turn whenever records, answers or a deadline have come.

mod answers;
mod brokers;
mod encode;
mod identity;
mod requests;
mod stalls;
mod topics;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::time::timeout_at;

use self::brokers::Broker;
use self::identity::Identities;
use self::stalls::Stalls;
pub use self::stalls::too_large;
use self::topics::{PartitionKey, Topic};
use super::contents::{Contents, Scratch};
use super::link::LinkEvent;
use super::parcels::Parcels;
use super::sequencer::Identity;
use super::{Envelope, Event, Outbox, ProduceSettings};
use crate::metadata::{Lookups, Metadata};
use crate::{Client, Error};

/// The most messages in one turn, so that requests leave while more records keep coming.
const MESSAGES_A_TURN: usize = 256;

/// While the sender has records, it looks this often for those that are slow.
const CHECK_PERIOD: Duration = Duration::from_millis(100);

pub(super) enum Message {
    Open { topic: usize, name: Arc<str>, partitions: i32 },
    Send { sink: usize, envelopes: Vec<Envelope>, contents: Arc<dyn Contents> },
    Cancel(usize),
    Withdraw(usize),
    Retire,
    Metadata(Result<Metadata, Error>),
    Identity(Result<Identity, Error>),
    Link((i32, u64), LinkEvent),
}

pub(super) struct Sender {
    client: Client,
    settings: ProduceSettings,
    /// What other tasks tell this one through.
    inbox: UnboundedSender<Message>,
    /// The events of this turn.
    events: Vec<Event>,
    outbox: Arc<Outbox>,
    parcels: Parcels,
    topics: Vec<Topic>,
    topic_numbers: HashMap<Arc<str>, usize>,
    /// The partitions that have records, or had some a moment ago, in their order.
    busy: Vec<PartitionKey>,
    /// The topics whose records are being given back.
    withdrawing: Vec<usize>,
    metadata: Metadata,
    lookups: Lookups,
    brokers: HashMap<i32, Broker>,
    links_made: u64,
    identities: Identities,
    stalls: Stalls,
    retirement: Retirement,
    /// No request is encoded before the CPU time so far is paid for.
    paid_at: Instant,
    affordable_bytes: usize,
    scratch: Scratch,
}

/// How near the producer is to handing over, once it has met a broker that is too old.
#[derive(PartialEq)]
enum Retirement {
    NotNeeded,
    Asked,
    Begun,
}

impl Sender {
    pub(super) fn new(
        client: Client,
        settings: ProduceSettings,
        inbox: UnboundedSender<Message>,
        outbox: Arc<Outbox>,
    ) -> Self {
        let answers = inbox.clone();
        Self {
            lookups: Lookups::start(&client, move |answer| drop(answers.send(Message::Metadata(answer)))),
            client,
            settings,
            inbox,
            events: Vec::new(),
            outbox,
            parcels: Parcels::default(),
            topics: Vec::new(),
            topic_numbers: HashMap::new(),
            busy: Vec::new(),
            withdrawing: Vec::new(),
            metadata: Metadata::default(),
            brokers: HashMap::new(),
            links_made: 0,
            identities: Identities::default(),
            stalls: Stalls::default(),
            retirement: Retirement::NotNeeded,
            paid_at: Instant::now(),
            affordable_bytes: requests::FIRST_REQUEST_BYTES,
            scratch: Scratch::default(),
        }
    }

    pub(super) async fn run(mut self, mut inbox: UnboundedReceiver<Message>) {
        let mut check_at = Instant::now();
        let mut deadline: Option<Instant> = None;
        loop {
            let first = match deadline {
                Some(deadline) => timeout_at(deadline.into(), inbox.recv()).await.unwrap_or_default(),
                None => inbox.recv().await,
            };
            let now = Instant::now();
            for message in first.into_iter().chain(std::iter::from_fn(|| inbox.try_recv().ok())).take(MESSAGES_A_TURN) {
                self.handle(message, now);
            }
            if check_at <= now {
                check_at = now + CHECK_PERIOD;
                self.parcels.relieve_slow(&self.client, now, &mut self.events);
                self.check_stalls(now);
            }
            self.give_back(now);
            self.publish();
            let send_at = self.send_requests(now);
            self.publish();
            deadline = (!self.busy.is_empty()).then(|| send_at.map_or(check_at, |at| at.min(check_at)));
        }
    }

    fn handle(&mut self, message: Message, now: Instant) {
        match message {
            Message::Open { topic, name, partitions } => self.open(topic, name, partitions),
            Message::Send { sink, envelopes, contents } => self.place(sink, &envelopes, contents, now),
            Message::Cancel(sink) => self.parcels.cancel(sink),
            Message::Withdraw(topic) => self.withdrawing.push(topic),
            Message::Retire => self.retirement = Retirement::Begun,
            Message::Metadata(Ok(metadata)) => self.handle_metadata(metadata, now),
            Message::Metadata(Err(error)) => self.stalls.cluster_trouble = Some(self.note_error(error)),
            Message::Identity(answer) => self.handle_identity(answer),
            Message::Link(name, event) => self.handle_link(name, event, now),
        }
    }

    /// Gives back the records of the topics that are being withdrawn, or all that another producer can safely send.
    fn give_back(&mut self, now: Instant) {
        if self.withdrawing.is_empty() && self.retirement != Retirement::Begun {
            return;
        }
        for key in self.busy.clone() {
            let sequencer = &mut self.topics[key.topic].partitions[key.partition].sequencer;
            if self.withdrawing.contains(&key.topic) || self.retirement == Retirement::Begun && !sequencer.has_doubts()
            {
                sequencer.withdraw(now);
                self.settle(key, now);
            }
        }
        let is_empty = |topic: &Topic| topic.partitions.iter().all(|partition| partition.sequencer.is_empty());
        for topic in Vec::from_iter(self.withdrawing.extract_if(.., |topic| is_empty(&self.topics[*topic]))) {
            self.topics[topic].is_stuck = false;
            self.events.push(Event::Withdrawn);
        }
    }

    /// The error's words. If a broker is too old, the owner is told.
    fn note_error(&mut self, error: Error) -> String {
        match error {
            Error::Unsupported(why) if self.settings.may_retire => {
                if self.retirement == Retirement::NotNeeded {
                    self.retirement = Retirement::Asked;
                    self.events.push(Event::Unsupported(why.clone()));
                }
                why
            }
            Error::Unsupported(why) => format!("{why}; set `transport` to \"auto\""),
            error => error.to_string(),
        }
    }

    fn publish(&mut self) {
        if self.events.is_empty() {
            return;
        }
        let mut outbox = self.outbox.events.lock();
        let was_empty = outbox.is_empty();
        outbox.append(&mut self.events);
        drop(outbox);
        if was_empty {
            self.client.wake();
        }
    }
}
