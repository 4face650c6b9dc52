//! One partition's records on their way to the broker: their sequence numbers, their retries and their outcomes.
//!
//! It has no I/O and no clock, and holds no bytes. A batch that is sent again is encoded again, from the same records
//! and under the same stamp. These rules keep records in order, and keep the broker able to drop every repeat:
//!
//! 1. A broker remembers a producer's last five batches, so no batch is sent five or more after an unresolved one.
//! 2. A broker that has no memory of the producer takes any number. So batches travel one at a time until one has just
//!    been written.
//! 3. After a failure nothing is sent until every batch is answered, and then the oldest decides what happens.
//! 4. A number is never used for other records. To change a batch, all go on under a new epoch.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use spouthost_core::Backoff;

use super::batch_size::BatchSize;
use super::outcome::{Answer, Outcome, Refusal};
use crate::batch::Stamp;

/// How many of a producer's batches a broker remembers for each partition.
pub const MAX_IN_FLIGHT: usize = 5;

/// How long a broker that has written a batch is trusted to remember the producer. By default it does so for a day.
const MEMORY: Duration = Duration::from_secs(10);

/// A batch on which the broker has closed the connection this many times in a row is taken to be too large for it.
const MAX_CUTS: u32 = 3;

/// A producer's id and first epoch, as the cluster has given them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the type's description explains the fields")]
pub struct Identity {
    pub id: i64,
    pub epoch: i16,
}

/// What a sequencer may do.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// Whether a record that may have been written is sent again even if the broker cannot drop the repeat.
    pub may_repeat: bool,
    /// The most bytes in a batch of several records.
    pub batch_bytes: usize,
    /// The most records in a batch.
    pub batch_records: usize,
    /// The waits between tries.
    pub retry: Backoff,
}

/// What the next batch is to be made of.
pub struct Offer<I> {
    /// The records, in order.
    pub records: I,
    /// A new batch takes as many as fit in this size, and at least one. With none it is a retry, and takes them all.
    pub max_bytes: Option<usize>,
}

/// A batch that has been encoded, and is owed an [`Answer`].
#[derive(Clone, Copy, Debug)]
pub struct Sending {
    /// The number to give with the answer.
    pub serial: u64,
    /// What to seal it with.
    pub stamp: Stamp,
}

/// See the module's description.
pub struct Sequencer<T> {
    rules: Rules,
    unsent: VecDeque<T>,
    /// The batches that have been sent and have no outcome, the oldest first.
    sent: VecDeque<Batch<T>>,
    /// The stamp of the next new batch. There is none at first, and when the epochs of `spent_id` have run out.
    next: Option<Stamp>,
    spent_id: Option<i64>,
    next_serial: u64,
    /// When a batch was last written, if none has failed since.
    written_at: Option<Instant>,
    failures: u32,
    retry_at: Option<Instant>,
    size: BatchSize,
    search: Option<Search>,
    is_withdrawing: bool,
    outcomes: VecDeque<(Vec<T>, Outcome)>,
}

struct Batch<T> {
    serial: u64,
    stamp: Stamp,
    records: Vec<T>,
    bytes: usize,
    phase: Phase,
    /// Whether any try has ended without a sure no.
    may_be_written: bool,
    /// Whether a later batch has been written.
    is_overtaken: bool,
    cuts: u32,
}

#[derive(PartialEq)]
enum Phase {
    InFlight,
    Failed(Answer),
    /// It is to be sent again as it is.
    Due,
}

/// The first unsent records are those of a batch that was refused for the sake of some that the broker did not name.
#[derive(Clone, Copy)]
struct Search {
    suspects: usize,
    batch_records: usize,
}

impl<T> Sequencer<T> {
    /// A partition that has been sent nothing.
    pub fn new(rules: Rules) -> Self {
        Self {
            rules,
            unsent: VecDeque::new(),
            sent: VecDeque::new(),
            next: None,
            spent_id: None,
            next_serial: 0,
            written_at: None,
            failures: 0,
            retry_at: None,
            size: BatchSize::new(rules.batch_bytes),
            search: None,
            is_withdrawing: false,
            outcomes: VecDeque::new(),
        }
    }

    /// Goes on from `stamp`, as if the batches before it had been written. It lets a test reach the highest numbers.
    #[doc(hidden)]
    pub fn starting_at(self, stamp: Stamp) -> Self {
        Self { next: Some(stamp), ..self }
    }

    /// Queues a record. It gets exactly one outcome.
    #[inline]
    pub fn push(&mut self, record: T) {
        self.unsent.push_back(record);
    }

    /// The records that have no outcome yet, the oldest first.
    pub fn records(&self) -> impl Iterator<Item = &T> {
        self.sent.iter().flat_map(|batch| &batch.records).chain(&self.unsent)
    }

    /// The records that are in no batch.
    pub fn unsent(&self) -> &VecDeque<T> {
        &self.unsent
    }

    /// Whether every record has its outcome.
    pub fn is_empty(&self) -> bool {
        self.sent.is_empty() && self.unsent.is_empty()
    }

    /// Whether a batch awaits its answer. Until none does, all must go through one connection, which keeps their order.
    pub fn has_in_flight(&self) -> bool {
        self.sent.iter().any(|batch| batch.phase == Phase::InFlight)
    }

    /// Whether a batch has been written, for all that is known, so that another producer could repeat it.
    pub fn has_doubts(&self) -> bool {
        self.sent.iter().any(|batch| batch.phase == Phase::InFlight || batch.may_be_written)
    }

    /// Whether the next batch is one that has failed.
    pub fn is_retrying(&self) -> bool {
        self.sent.iter().any(|batch| batch.phase == Phase::Due)
    }

    /// The size of the oldest batch, if the broker closes the connection on it again and again.
    pub fn cut_bytes(&self) -> Option<usize> {
        self.sent.front().filter(|batch| batch.cuts >= MAX_CUTS).map(|batch| batch.bytes)
    }

    /// Whether nothing can be sent until the cluster has given an id other than the `newest`.
    pub fn needs_identity(&self, newest: Option<Identity>) -> bool {
        self.next.is_none() && newest.is_none_or(|newest| Some(newest.id) == self.spent_id)
    }

    /// From when there is a batch to [`offer`](Self::offer), unless that takes a record or an answer first.
    pub fn ready_at(&self, now: Instant) -> Option<Instant> {
        let has_failed = self.sent.iter().any(|batch| matches!(batch.phase, Phase::Failed(_)));
        let is_remembered = self.written_at.is_some_and(|at| now < at + MEMORY);
        let is_in_window =
            self.sent.front().is_none_or(|oldest| self.next_serial - oldest.serial < MAX_IN_FLIGHT as u64);
        let has_batch = self.is_retrying() || is_in_window && !self.unsent.is_empty();
        let may_send = !self.is_withdrawing && !has_failed && (is_remembered || !self.has_in_flight());
        (has_batch && may_send).then(|| self.retry_at.map_or(now, |at| at.max(now)))
    }

    /// The records for the next batch, if one may be sent now.
    pub fn offer(&self, newest: Identity, now: Instant) -> Option<Offer<impl Iterator<Item = &T>>> {
        if self.ready_at(now) != Some(now) || self.needs_identity(Some(newest)) {
            return None;
        }
        let most = self.search.map_or(self.rules.batch_records, |search| search.batch_records.min(search.suspects));
        let (again, new, max_bytes) = match self.sent.iter().find(|batch| batch.phase == Phase::Due) {
            Some(due) => (&due.records[..], 0, None),
            None => (&[][..], most.max(1), Some(self.size.at(now))),
        };
        Some(Offer { records: again.iter().chain(self.unsent.iter().take(new)), max_bytes })
    }

    /// Takes note that the first `count` records of the [`offer`](Self::offer) are being sent, as a batch of `bytes`.
    pub fn send(&mut self, newest: Identity, count: usize, bytes: usize) -> Sending {
        if let Some(due) = self.sent.iter_mut().find(|batch| batch.phase == Phase::Due) {
            due.phase = Phase::InFlight;
            return Sending { serial: due.serial, stamp: due.stamp };
        }
        self.search = self.search.map(|it| Search { suspects: it.suspects - count, ..it }).filter(|it| it.suspects > 0);
        let stamp = self.next.unwrap_or(Stamp { producer_id: newest.id, epoch: newest.epoch, sequence: 0 });
        // Sequence numbers wrap round to 0.
        self.next = Some(Stamp { sequence: stamp.sequence.wrapping_add(count as i32) & i32::MAX, ..stamp });
        let serial = self.next_serial;
        self.next_serial += 1;
        self.sent.push_back(Batch {
            serial,
            stamp,
            records: self.unsent.drain(..count).collect(),
            bytes,
            phase: Phase::InFlight,
            may_be_written: false,
            is_overtaken: false,
            cuts: 0,
        });
        Sending { serial, stamp }
    }

    /// Takes the answer to the batch with this number.
    pub fn handle_answer(&mut self, serial: u64, answer: Answer, now: Instant) {
        let Some(index) = self.sent.iter().position(|it| it.serial == serial && it.phase == Phase::InFlight) else {
            return;
        };
        if answer == Answer::Written {
            self.sent.range_mut(..index).for_each(|earlier| earlier.is_overtaken = true);
            self.outcomes.extend(self.sent.remove(index).map(|batch| (batch.records, Outcome::Written)));
            if index == 0 {
                (self.written_at, self.failures) = (Some(now), 0);
            }
        } else {
            let batch = &mut self.sent[index];
            batch.may_be_written |= matches!(answer, Answer::Unknown | Answer::Cut);
            batch.cuts = if answer == Answer::Cut { batch.cuts + 1 } else { 0 };
            batch.phase = Phase::Failed(answer);
            self.written_at = None;
        }
        self.recover(now);
    }

    /// Gives back every record, as soon as no batch is in flight. Until then nothing is sent.
    pub fn withdraw(&mut self, now: Instant) {
        self.is_withdrawing = true;
        self.recover(now);
    }

    /// The next records whose outcome is known.
    pub fn poll_outcome(&mut self) -> Option<(Vec<T>, Outcome)> {
        self.outcomes.pop_front()
    }

    fn recover(&mut self, now: Instant) {
        if self.has_in_flight() {
            return;
        }
        if let Some(oldest) = self.sent.front_mut()
            && let Phase::Failed(answer) = std::mem::replace(&mut oldest.phase, Phase::Due)
        {
            // The broker takes no batch before it has the one before.
            let are_unwritten = !oldest.may_be_written && !oldest.is_overtaken;
            let is_too_large = oldest.cuts >= MAX_CUTS && self.rules.may_repeat;
            for batch in &mut self.sent {
                batch.phase = Phase::Due;
                batch.may_be_written &= !are_unwritten;
            }
            match answer {
                Answer::Refused { refusal, named } => self.handle_refusal(&refusal, named, now),
                Answer::Cut if is_too_large => self.handle_refusal(&Refusal::ClosesConnection, Vec::new(), now),
                Answer::OutOfSequence => {
                    self.renumber();
                    self.back_off(now);
                }
                _ => self.back_off(now),
            }
        }
        if std::mem::take(&mut self.is_withdrawing) {
            self.give_back_all();
        }
    }

    fn back_off(&mut self, now: Instant) {
        self.failures = self.failures.saturating_add(1);
        self.retry_at = Some(now + self.rules.retry.after(self.failures));
    }

    /// The broker has refused the oldest batch whole, for the sake of the `named` records if it names any.
    fn handle_refusal(&mut self, refusal: &Refusal, mut named: Vec<(usize, Refusal)>, now: Instant) {
        let is_sent_again = self.sent.front().is_some_and(|oldest| self.may_send_anew(oldest));
        let mut search = None;
        if let Some(oldest) = self.sent.front_mut().filter(|_| is_sent_again) {
            let count = oldest.records.len();
            named.retain(|(index, _)| *index < count);
            if count == 1 && named.is_empty() {
                named.push((0, refusal.clone()));
            } else if named.is_empty() {
                search = Some(Search { suspects: count, batch_records: count.div_ceil(2) });
                if refusal.is_about_size() {
                    self.size.refused(oldest.bytes, now);
                }
            }
            named.sort_by_key(|(index, _)| *index);
            named.dedup_by_key(|(index, _)| *index);
            let mut named = named.into_iter().peekable();
            for (index, record) in std::mem::take(&mut oldest.records).into_iter().enumerate() {
                match named.next_if(|(at, _)| *at == index) {
                    Some((_, refusal)) => self.outcomes.push_back((vec![record], Outcome::Refused(refusal))),
                    None => oldest.records.push(record),
                }
            }
        }
        self.renumber();
        self.search = search;
    }

    /// Whether a batch's records may be sent under other numbers, which the broker would not know for a repeat.
    fn may_send_anew(&self, batch: &Batch<T>) -> bool {
        !batch.is_overtaken && (self.rules.may_repeat || !batch.may_be_written)
    }

    /// Takes every batch apart, and goes on under a new epoch.
    fn renumber(&mut self) {
        while let Some(batch) = self.sent.pop_back() {
            if self.may_send_anew(&batch) {
                batch.records.into_iter().rev().for_each(|record| self.unsent.push_front(record));
            } else {
                self.outcomes.push_back((batch.records, Outcome::Failed { may_be_written: batch.may_be_written }));
            }
        }
        (self.search, self.written_at) = (None, None);
        if let Some(stamp) = self.next {
            // Kafka keeps the highest epoch for its own use.
            let epoch = stamp.epoch.checked_add(1).filter(|&epoch| epoch < i16::MAX);
            self.next = epoch.map(|epoch| Stamp { epoch, sequence: 0, ..stamp });
            self.spent_id = Some(stamp.producer_id);
        }
    }

    fn give_back_all(&mut self) {
        if !self.sent.is_empty() {
            for Batch { records, may_be_written, is_overtaken, .. } in std::mem::take(&mut self.sent) {
                let is_simple = !may_be_written && !is_overtaken;
                let outcome = if is_simple { Outcome::Withdrawn } else { Outcome::Failed { may_be_written } };
                self.outcomes.push_back((records, outcome));
            }
            self.renumber();
        }
        self.search = None;
        self.outcomes.push_back((std::mem::take(&mut self.unsent).into(), Outcome::Withdrawn));
    }
}
