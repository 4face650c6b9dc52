//! What happens to logs and topics.

use std::cmp::Ordering;
use std::ops::Range;

use spouthost_core::cluster::Unavailable;

use crate::simulation::event::Event;
use crate::simulation::plan::pick;
use crate::simulation::situations::Situation;
use crate::simulation::world::{Task, World};

impl World {
    pub(super) fn disturb_brokers(&mut self) {
        self.expire_commits();
        if self.random.u8(..4) == 0 {
            self.mend_brokers();
        }
        let partition = self.random.usize(..self.plan.partitions);
        if !self.logs[partition].exists() {
            return;
        }
        self.clean(partition);
        self.change_leader(partition);
        let topic = self.plan.topic_of(partition);
        if self.strikes(self.plan.rates.forbidden_topic) {
            for log in self.logs[topic.clone()].iter_mut().filter(|log| log.exists()) {
                log.trouble = Some(Unavailable::Forbidden);
            }
        }
        if self.strikes(self.plan.rates.recreation * self.downtime_weight()) {
            self.delete_topic(topic.clone());
            if self.random.u8(..4) > 0 {
                self.create_topic_again(topic);
            }
        }
    }

    pub(super) fn mend_brokers(&mut self) {
        for partition in 0..self.plan.partitions {
            self.logs[partition].trouble = None;
            let topic = self.plan.topic_of(partition);
            if !self.logs[topic.start].exists() {
                self.create_topic_again(topic);
            }
        }
    }

    /// No member runs for only a small part of a storm, so what it would miss then happens more often.
    fn downtime_weight(&self) -> f64 {
        if self.processes.is_empty() { 4.0 } else { 1.0 }
    }

    fn clean(&mut self, partition: usize) {
        if self.strikes(self.plan.rates.compaction) {
            self.logs[partition].records.retain(|_| self.random.u8(..8) > 0);
        }
        if self.strikes(self.plan.rates.retention) {
            let log = &mut self.logs[partition];
            let start = self.random.i64(log.start..=log.end);
            log.start = start;
            self.trace(format_args!("retention deletes partition {partition} below {start}"));
        }
    }

    fn change_leader(&mut self, partition: usize) {
        let truncates = self.strikes(self.plan.rates.truncation * self.downtime_weight());
        if !truncates && !self.strikes(self.plan.rates.election) {
            return;
        }
        let log = &mut self.logs[partition];
        let end = if truncates { self.random.i64(log.start..=log.end) } else { log.end };
        let lost = log.end - end;
        log.elect(end, self.next_record);
        if self.random.u8(..3) == 0 {
            log.trouble.get_or_insert(Unavailable::Leaderless);
        }
        self.emit(Event::Elected { partition, lost });
        self.refill(partition, lost);
    }

    /// A log that has lost offsets often grows past its old end before anyone looks.
    fn refill(&mut self, partition: usize, lost: i64) {
        let count = pick(&mut self.random, [0, lost / 2, lost, lost + 2]);
        self.produce(partition, count);
    }

    fn delete_topic(&mut self, topic: Range<usize>) {
        for partition in topic {
            let log = &mut self.logs[partition];
            if log.exists() {
                log.delete(self.next_record);
                log.commit.take_if(|_| self.plan.deletes_commits);
                self.emit(Event::Deleted { partition });
            }
        }
        self.soon(Task::Rebalance);
    }

    fn create_topic_again(&mut self, topic: Range<usize>) {
        let last_deletion = |partition: usize| self.logs[partition].cuts.last().filter(|cut| cut.is_deletion);
        let old_ends = Vec::from_iter(topic.clone().map(|it| last_deletion(it).map_or(0, |cut| cut.offsets.end)));
        let count = if self.random.bool() { topic.len() } else { self.random.usize(1..=topic.len()) };
        let old_count = self.create_topic(topic.start..topic.start + count);
        self.reach(match count.cmp(&old_count) {
            Ordering::Less => Situation::RecreatedWithFewerPartitions,
            Ordering::Equal => Situation::RecreatedWithSamePartitions,
            Ordering::Greater => Situation::RecreatedWithMorePartitions,
        });
        for (partition, old_end) in topic.zip(old_ends) {
            self.refill(partition, old_end.min(20));
        }
        self.soon(Task::Rebalance);
    }

    /// Returns how many partitions the last topic of that name had.
    pub(crate) fn create_topic(&mut self, partitions: Range<usize>) -> usize {
        let topic_id = self.topics_made.len() as u128;
        let former = self.topics_made.iter().rfind(|former| former.start == partitions.start).map_or(0, Range::len);
        self.topics_made.push(partitions.clone());
        self.trace(format_args!("partitions {partitions:?} are created, as topic {topic_id}"));
        self.logs[partitions].iter_mut().for_each(|log| log.create(topic_id));
        former
    }
}
