//! A sequencer, a broker and the network between them, on a virtual clock.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use fastrand::Rng;
use spouthost_core::Backoff;
use spouthost_wire::batch::Stamp;
use spouthost_wire::produce::sequencer::{Identity, Offer, Rules, Sequencer};
use spouthost_wire::produce::{Answer, Outcome};

use super::broker::{Batch, Broker, Record};

/// The broker closes the connection on a larger request, if the seed gives it any that is.
pub(super) const MAX_REQUEST_BYTES: usize = 5000;

pub(super) struct World {
    pub(super) sequencer: Sequencer<Record>,
    pub(super) broker: Broker,
    pub(super) may_repeat: bool,
    pub(super) records: Vec<(Record, Option<Outcome>)>,
    /// Whether anything has happened after which the broker could not tell a repeat.
    pub(super) has_blinded_broker: bool,
    pub(super) identity: Identity,
    now: Instant,
    /// The batches that the broker has not read, and its answers that the sequencer has not had.
    requests: VecDeque<(u64, Batch)>,
    answers: VecDeque<(u64, Answer)>,
    /// What was on its way when a connection broke. The broker may read it at any later time.
    strays: Vec<VecDeque<Batch>>,
    /// Out of 100, how often a record is invalid, how often one is huge, and how often each fault strikes.
    invalid: u32,
    huge: u32,
    faults: [u32; 7],
}

impl World {
    pub(super) fn new(rng: &mut Rng) -> Self {
        let retry = Backoff { first: Duration::from_millis(10), max: Duration::from_millis(100) };
        let rules =
            Rules { may_repeat: rng.bool(), batch_bytes: rng.usize(50..2000), batch_records: rng.usize(1..12), retry };
        let mut sequencer = Sequencer::new(rules);
        if rng.u32(..4) == 0 {
            sequencer = sequencer.starting_at(Stamp { producer_id: 1, epoch: i16::MAX - 4, sequence: i32::MAX - 20 });
        }
        let mut broker = Broker::default();
        (broker.max_batch_bytes, broker.names_records) = (rng.usize(150..4000), rng.bool());
        let mut rate = |most| if rng.bool() { rng.u32(..most) } else { 0 };
        Self {
            invalid: rate(15),
            // At-most-once would wait for ever on a record that closes the connection.
            huge: if rules.may_repeat { rate(4) } else { 0 },
            faults: [40, 30, 30, 20, 10, 5, 20].map(rate),
            may_repeat: rules.may_repeat,
            records: Vec::new(),
            has_blinded_broker: false,
            identity: Identity { id: 1, epoch: 0 },
            now: Instant::now(),
            requests: VecDeque::new(),
            answers: VecDeque::new(),
            strays: Vec::new(),
            sequencer,
            broker,
        }
    }

    pub(super) fn push(&mut self, rng: &mut Rng) {
        let bytes = if rng.u32(..100) < self.huge { 2 * MAX_REQUEST_BYTES } else { rng.usize(1..200) };
        let record = Record { number: self.records.len(), bytes, is_invalid: rng.u32(..100) < self.invalid };
        self.records.push((record, None));
        self.sequencer.push(record);
    }

    /// Does one thing that a healthy system does.
    pub(super) fn step(&mut self, rng: &mut Rng) {
        self.now += Duration::from_millis(rng.u64(..8));
        match rng.u32(..7) {
            0..3 => self.send(),
            3..5 => self.serve(),
            _ => {
                if let Some((serial, answer)) = self.answers.pop_front() {
                    self.sequencer.handle_answer(serial, answer, self.now);
                }
            }
        }
        self.take_outcomes();
    }

    pub(super) fn perhaps_strike(&mut self, rng: &mut Rng) {
        let fault = rng.usize(..self.faults.len());
        if rng.u32(..100) >= self.faults[fault] {
            return;
        }
        match fault {
            0 => self.disconnect(Answer::Unknown),
            1 => self.answers.extend(self.requests.pop_front().map(|(serial, _)| (serial, Answer::NotWritten))),
            2 => self.time_out_at_replicas(),
            3 => self.deliver_stray(rng),
            4 => {
                self.disconnect(Answer::Unknown);
                if rng.bool() {
                    self.broker.elect_new_leader();
                } else {
                    self.has_blinded_broker = true;
                    self.broker.restart();
                }
            }
            5 => self.sequencer.withdraw(self.now),
            _ if self.sequencer.is_empty() => {
                self.now += Duration::from_secs(24 * 3600);
                self.strays.clear();
                self.broker.forget_producers();
            }
            _ => {}
        }
        self.take_outcomes();
    }

    fn send(&mut self) {
        if self.sequencer.needs_identity(Some(self.identity)) {
            // Nothing fences the batches of an earlier id, as with any Kafka client.
            self.strays.clear();
            self.identity.id += 1;
        }
        let Some(Offer { records, max_bytes }) = self.sequencer.offer(self.identity, self.now) else { return };
        let mut bytes = 0;
        let fitting = records.take_while(|record| {
            let fits = bytes == 0 || bytes + record.bytes <= max_bytes.unwrap_or(usize::MAX);
            bytes += if fits { record.bytes } else { 0 };
            fits
        });
        let records = Vec::from_iter(fitting.copied());
        let sending = self.sequencer.send(self.identity, records.len(), bytes);
        self.requests.push_back((sending.serial, Batch { stamp: sending.stamp, records }));
    }

    fn serve(&mut self) {
        match self.requests.front() {
            None => {}
            Some((_, batch)) if batch.bytes() > MAX_REQUEST_BYTES => {
                for (serial, answer) in std::mem::take(&mut self.answers) {
                    self.sequencer.handle_answer(serial, answer, self.now);
                }
                self.disconnect(Answer::Cut);
            }
            Some((serial, batch)) => {
                let answer = self.broker.append(batch);
                if answer == Answer::Written {
                    self.broker.confirm();
                }
                self.answers.push_back((*serial, answer));
                self.requests.pop_front();
            }
        }
    }

    /// The leader takes a batch, and cannot say that its replicas have it.
    fn time_out_at_replicas(&mut self) {
        if let Some((serial, batch)) = self.requests.pop_front_if(|(_, batch)| batch.bytes() <= MAX_REQUEST_BYTES) {
            let answer = self.broker.append(&batch);
            self.answers.push_back((serial, if answer == Answer::Written { Answer::Unknown } else { answer }));
        }
    }

    /// Every batch that is unanswered is in doubt, and the oldest gets `first`.
    fn disconnect(&mut self, first: Answer) {
        let unanswered = self.answers.drain(..).map(|(serial, _)| serial).chain(self.requests.iter().map(|it| it.0));
        for (serial, answer) in unanswered.zip([first].into_iter().chain(std::iter::repeat(Answer::Unknown))) {
            self.sequencer.handle_answer(serial, answer, self.now);
        }
        let unread = self.requests.drain(..).map(|(_, batch)| batch);
        self.strays.push(unread.take_while(|batch| batch.bytes() <= MAX_REQUEST_BYTES).collect());
    }

    fn deliver_stray(&mut self, rng: &mut Rng) {
        if let Some(batch) = rng.choice(&mut self.strays).and_then(VecDeque::pop_front) {
            self.broker.append(&batch);
        }
    }

    fn take_outcomes(&mut self) {
        while let Some((records, outcome)) = self.sequencer.poll_outcome() {
            for record in records {
                assert_eq!(self.records[record.number].1.replace(outcome.clone()), None, "a second outcome");
            }
        }
    }
}
