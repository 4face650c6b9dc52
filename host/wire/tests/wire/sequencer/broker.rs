//! One partition's leader, with Kafka's rules for idempotent producers.

use std::collections::{HashMap, VecDeque};

use spouthost_wire::batch::Stamp;
use spouthost_wire::produce::{Answer, Refusal};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Record {
    pub(super) number: usize,
    pub(super) bytes: usize,
    pub(super) is_invalid: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Batch {
    pub(super) stamp: Stamp,
    pub(super) records: Vec<Record>,
}

#[derive(Default)]
pub(super) struct Broker {
    pub(super) log: Vec<Batch>,
    /// How many batches all replicas have. A new leader may lack the others.
    confirmed: usize,
    producers: HashMap<i64, Producer>,
    /// What `producers` was when the log ended with the confirmed batches.
    confirmed_producers: HashMap<i64, Producer>,
    pub(super) max_batch_bytes: usize,
    pub(super) names_records: bool,
}

#[derive(Clone)]
struct Producer {
    epoch: i16,
    /// The first sequence number and the length of each of its last batches.
    batches: VecDeque<(i32, usize)>,
}

impl Batch {
    pub(super) fn bytes(&self) -> usize {
        self.records.iter().map(|record| record.bytes).sum()
    }
}

impl Broker {
    /// Appends the batch if it may. Until it is [confirmed](Self::confirm), an election can take it away.
    pub(super) fn append(&mut self, batch: &Batch) -> Answer {
        // Kafka validates a batch before it looks whether it is a repeat.
        if batch.bytes() > self.max_batch_bytes {
            return Answer::Refused { refusal: Refusal::OverTopicLimit, named: Vec::new() };
        }
        if batch.records.iter().any(|record| record.is_invalid) {
            let named = batch.records.iter().enumerate().filter(|(_, record)| record.is_invalid && self.names_records);
            return Answer::Refused {
                refusal: Refusal::NoKey,
                named: named.map(|(at, _)| (at, Refusal::NoKey)).collect(),
            };
        }
        let Stamp { producer_id, epoch, sequence } = batch.stamp;
        let numbers = (sequence, batch.records.len());
        let is_next = match self.producers.get(&producer_id) {
            None => true,
            Some(known) if epoch != known.epoch => epoch > known.epoch && sequence == 0,
            Some(known) if known.batches.contains(&numbers) => return Answer::Written,
            Some(known) => known
                .batches
                .back()
                .is_some_and(|&(first, length)| i64::from(sequence) == (i64::from(first) + length as i64) % (1 << 31)),
        };
        if !is_next {
            return Answer::OutOfSequence;
        }
        let producer = self.producers.entry(producer_id).or_insert(Producer { epoch, batches: VecDeque::new() });
        if std::mem::replace(&mut producer.epoch, epoch) != epoch {
            producer.batches.clear();
        }
        producer.batches.push_back(numbers);
        producer.batches.drain(..producer.batches.len().saturating_sub(5));
        self.log.push(batch.clone());
        Answer::Written
    }

    pub(super) fn confirm(&mut self) {
        self.confirmed = self.log.len();
        self.confirmed_producers.clone_from(&self.producers);
    }

    pub(super) fn elect_new_leader(&mut self) {
        self.log.truncate(self.confirmed);
        self.producers.clone_from(&self.confirmed_producers);
    }

    /// A snapshot has only each producer's last batch.
    pub(super) fn restart(&mut self) {
        self.producers.values_mut().for_each(|it| drop(it.batches.drain(..it.batches.len() - 1)));
        self.confirm();
    }

    pub(super) fn forget_producers(&mut self) {
        self.producers.clear();
        self.confirm();
    }
}
