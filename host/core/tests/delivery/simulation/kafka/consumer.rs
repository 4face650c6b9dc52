//! One member's consumer: what it is assigned, and what it fetches from where.

use std::collections::{BTreeMap, VecDeque};

use spouthost_core::member::{Fetched, GroupEvent, Origin};
use spouthost_core::{Bound, Offsets, TopicPartition};

use super::group::Session;
use super::log::{Log, Record};
use crate::fakes::{Batch, RECORD_BYTES};
use crate::simulation::event::{Event, MemberId, Rebalance};
use crate::simulation::situations::Situation;
use crate::simulation::world::{Task, World};

#[derive(Default)]
pub(crate) struct Consumer {
    /// Counts its member's consumers from zero.
    pub(crate) number: usize,
    pub(crate) topics: Vec<String>,
    pub(crate) session: Option<Session>,
    /// Whether it knows that its session is over.
    pub(crate) is_lost: bool,
    pub(crate) unanswered: Option<Rebalance>,
    /// Each assigned partition has a cursor, unless it is paused or has halted.
    cursors: BTreeMap<usize, Option<Cursor>>,
    /// The latest leader epoch of each partition that it has fetched. It ignores earlier ones, even of a new topic.
    epochs: BTreeMap<usize, i32>,
}

struct Cursor {
    next: i64,
    has_told_of_end: bool,
    /// What the broker has sent. The log may have lost these records since.
    prefetched: VecDeque<Record>,
    origin: Origin,
}

impl Cursor {
    fn at(next: i64) -> Option<Self> {
        let origin = Origin { topic_id: None, leader_epoch: None };
        Some(Self { next, has_told_of_end: false, prefetched: VecDeque::new(), origin })
    }

    /// Fetches at most `most` records of one epoch, or else returns why there are none.
    fn prefetch(&mut self, log: &Log, most: usize) -> Option<Fetched<Batch>> {
        if !(log.start..=log.end).contains(&self.next) {
            return Some(Fetched::OutOfRange);
        }
        let records = log.within(self.next..log.end);
        let last_read = records.first().map_or(log.end - 1, |first| first.offset);
        let leader_epoch = (self.next <= last_read).then(|| log.epoch_at(last_read));
        self.origin = Origin { topic_id: log.topic_id, leader_epoch };
        self.has_told_of_end = records.is_empty();
        self.prefetched.extend(records.iter().take(most).filter(|it| Some(log.epoch_at(it.offset)) == leader_epoch));
        self.next = self.prefetched.back().map_or(log.end, |last| last.offset + 1);
        records.is_empty().then_some(Fetched::End { offset: log.end, origin: self.origin })
    }
}

impl Consumer {
    pub(crate) fn assigned(&self) -> Vec<usize> {
        self.cursors.keys().copied().collect()
    }

    /// The partitions that have something to bring.
    pub(crate) fn fetchable<'a>(&'a self, logs: &'a [Log]) -> impl Iterator<Item = usize> + 'a {
        let has_news = move |partition: usize, cursor: &Cursor| {
            let log = &logs[partition];
            (cursor.next != log.end || !cursor.has_told_of_end)
                && log.unavailable().is_none()
                && self.epochs.get(&partition) <= Some(&log.leader_epoch())
        };
        let running = self.cursors.iter().filter_map(|(&partition, cursor)| Some((partition, cursor.as_ref()?)));
        running.filter(move |(it, cursor)| !cursor.prefetched.is_empty() || has_news(*it, cursor)).map(|(it, _)| it)
    }

    /// A rebalance pauses the partitions that stay, and drops what was fetched for them.
    fn pause_all(&mut self) {
        self.cursors.values_mut().for_each(|cursor| *cursor = None);
    }
}

impl World {
    pub(crate) fn assign(&mut self, member: MemberId, starts: &Offsets, waiting: &[TopicPartition]) {
        let partitions = self.plan.numbers_of(starts.keys().chain(waiting));
        let consumer = &mut self.processes.get_mut(&member).unwrap().consumer;
        consumer.pause_all();
        for &partition in &partitions {
            let start = starts.get(&self.plan.names[partition]);
            consumer.cursors.insert(partition, start.and_then(|&start| Cursor::at(start)));
        }
        self.answer_rebalance(member, Rebalance::Assign(partitions));
    }

    pub(crate) fn unassign(&mut self, member: MemberId, partitions: &[TopicPartition]) {
        let partitions = self.plan.numbers_of(partitions);
        let consumer = &mut self.process(member).consumer;
        consumer.pause_all();
        consumer.cursors.retain(|partition, _| !partitions.contains(partition));
        self.answer_rebalance(member, Rebalance::Revoke(partitions));
    }

    pub(crate) fn read(&mut self, member: MemberId, partition: usize, from: i64) {
        let process = self.process(member);
        process.consumer.cursors.entry(partition).and_modify(|cursor| *cursor = Cursor::at(from));
        let lease = process.lease_on(partition);
        self.emit(Event::Read { lease, from });
    }

    pub(crate) fn pause(&mut self, member: MemberId, partition: usize) {
        self.process(member).consumer.cursors.entry(partition).and_modify(|cursor| *cursor = None);
        self.emit(Event::ReadingPaused { member, partition });
    }

    /// Hands the member what one of its partitions brings, if it has room.
    pub(crate) fn fetch(&mut self, member: MemberId) {
        let error = self.fetch_error();
        let process = self.processes.get_mut(&member).unwrap();
        let Bound { records, bytes } = process.member.room();
        let fetchable = Vec::from_iter(process.consumer.fetchable(&self.logs));
        let Some(partition) = self.random.choice(fetchable).filter(|_| records > 0) else { return };
        let log = &self.logs[partition];
        let slot = process.consumer.cursors.get_mut(&partition).unwrap();
        let cursor = slot.as_mut().unwrap();
        let mut news = error;
        if news.is_none() && cursor.prefetched.is_empty() {
            process.consumer.epochs.insert(partition, log.leader_epoch());
            news = cursor.prefetch(log, 2 * self.plan.batch);
        }
        if let Some(news) = news {
            slot.take_if(|_| matches!(news, Fetched::OutOfRange));
            return process.member.handle_fetched(&self.plan.names[partition], news);
        }
        let most = self.random.usize(1..=self.plan.batch).min(records).min(bytes.div_ceil(RECORD_BYTES));
        let records = Vec::from_iter(cursor.prefetched.drain(..most.min(cursor.prefetched.len())));
        let origin = cursor.origin;
        self.hand_over(member, partition, records, origin);
    }

    /// An offset that is out of range may be one from before a seek.
    fn fetch_error(&mut self) -> Option<Fetched<Batch>> {
        self.strikes(self.plan.rates.fetch_error).then(|| match self.random.u8(..8) {
            0 => Fetched::Unreadable("corrupt".into()),
            1 => Fetched::Trouble("disconnected".into()),
            _ => Fetched::OutOfRange,
        })
    }

    fn hand_over(&mut self, member: MemberId, partition: usize, mut records: Vec<Record>, origin: Origin) {
        let process = self.processes.get_mut(&member).unwrap();
        let (name, log) = (&self.plan.names[partition], &self.logs[partition]);
        // The consumer goes on fetching a partition that its member has dropped, until it is unassigned.
        let Some(id) = process.member.id(name) else { return };
        let lease = process.lease_on(partition);
        let batch = Batch { partition: self.batches.len(), offsets: records.iter().map(|it| it.offset).collect() };
        self.batches.push((lease, records.clone()));

        let before = process.member.core().status(id).unwrap().position;
        process.member.handle_fetched(name, Fetched::Records { records: batch, origin, log_end: Some(log.end) });
        let after = process.member.core().status(id).unwrap().position;
        records.retain(|record| (before..after).contains(&record.offset));
        self.emit(Event::Fetched { lease, records });
    }

    /// The group learns that the consumer is gone when its session ends, and nothing that it awaits is answered.
    pub(crate) fn close_consumer(&mut self, member: MemberId) {
        let consumer = &mut self.process(member).consumer;
        let closed = std::mem::replace(consumer, Consumer { number: consumer.number + 1, ..Consumer::default() });
        self.emit(Event::ConsumerClosed(member));
        if let Some(session) = closed.session {
            self.soon(Task::Expel(session));
        }
    }

    pub(crate) fn break_consumer(&mut self, member: MemberId) {
        let is_permanent = self.random.u8(..4) == 0;
        self.reach(Situation::FailedConsumer);
        self.close_consumer(member);
        if !self.plan.has_transactions() {
            self.emit(Event::CommitAnswered { member, succeeded: false });
        }
        self.tell_group_event(member, GroupEvent::ConsumerFailed { reason: "fatal".into(), is_permanent });
    }
}
