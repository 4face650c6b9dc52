//! A core on virtual time. Its log, plugin and commits answer at once, and its sinks when the test says so.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use spouthost_core::{
    Action, Assignment, Cause, Job, Notice, Order, PartitionId, Refusal, Settings, SinkPolicy, SinkSpec, Transformed,
    Verdict,
};

use crate::fakes::{Batch, Core, Output, RECORD_BYTES};

pub(crate) const BULK: SinkPolicy = SinkPolicy::Bulk;
pub(crate) const UNORDERED: SinkPolicy = single(usize::MAX, Order::None);
pub(crate) const SECOND: Duration = Duration::from_secs(1);

const BATCH: usize = 500;

pub(crate) const fn single(concurrency: usize, order: Order) -> SinkPolicy {
    SinkPolicy::Single { concurrency, order, times_out: false }
}

pub(crate) fn fail() -> Verdict {
    Verdict::Fail("failed".into())
}

pub(crate) fn reject() -> Verdict {
    Verdict::Reject("rejected".into())
}

pub(crate) fn unavailable() -> Verdict {
    Verdict::Unavailable { reason: "down".into(), may_have_arrived: false, retry_after: None }
}

pub(crate) fn ack_if(good: bool) -> Verdict {
    if good { Verdict::Ack } else { fail() }
}

/// One sending of a tuple or of a dead letter.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sent {
    pub(crate) sink: usize,
    pub(crate) id: u64,
    pub(crate) partition: usize,
    pub(crate) offset: i64,
    pub(crate) alone: bool,
    /// For a dead letter, whether it has its payload.
    pub(crate) letter: Option<bool>,
    pub(crate) at: Instant,
}

/// One ownership of a partition, and what the core has done to it.
pub(crate) struct Partition {
    pub(crate) id: PartitionId,
    pub(crate) log: Vec<i64>,
    start: i64,
    /// `None` while it is paused.
    pub(crate) cursor: Option<i64>,
    pub(crate) seeks: Vec<i64>,
    pub(crate) commits: Vec<i64>,
    /// The settled ranges of each commit.
    pub(crate) ranges: Vec<Vec<Range<i64>>>,
    /// Once it is let go, what was left uncommitted.
    pub(crate) released: Option<Range<i64>>,
}

pub(crate) struct Rig {
    pub(crate) core: Core,
    pub(crate) now: Instant,
    pub(crate) partitions: Vec<Partition>,
    /// What the plugin says of a partition's offset, on an attempt.
    pub(crate) refuses: fn(usize, i64, u32) -> Option<Refusal>,
    /// How many tuples go to a sink from an offset.
    pub(crate) tuples: fn(usize, i64) -> usize,
    pub(crate) key: fn(i64) -> Option<u64>,
    /// What the sinks make of new tuples.
    pub(crate) preview: fn(Output) -> Output,
    /// Leaves it to the test to answer commits.
    pub(crate) holds_commits: bool,
    pub(crate) aborts: usize,
    pub(crate) jobs: usize,
    pub(crate) sent: Vec<Sent>,
    pub(crate) unanswered: VecDeque<Sent>,
    pub(crate) cancelled: Vec<u64>,
    pub(crate) notices: Vec<Notice>,
}

impl Rig {
    /// Default settings, but for a commit at every reconcile and whatever `change` does.
    pub(crate) fn new(sinks: &[SinkPolicy], change: impl FnOnce(&mut Settings)) -> Self {
        let (mut settings, now) = (Settings::default(), Instant::now());
        settings.commit.interval = Duration::ZERO;
        change(&mut settings);
        let sinks = sinks.iter().map(|&policy| SinkSpec { name: "sink".into(), policy }).collect();
        Self {
            core: Core::new(settings, sinks, 2, now),
            now,
            partitions: Vec::new(),
            refuses: |_, _, _| None,
            tuples: |_, _| 1,
            key: |_| None,
            preview: |tuples| tuples,
            holds_commits: false,
            aborts: 0,
            jobs: 0,
            sent: Vec::new(),
            unanswered: VecDeque::new(),
            cancelled: Vec::new(),
            notices: Vec::new(),
        }
    }

    /// One partition with these records, all of them sent to one sink.
    pub(crate) fn emitting(log: impl IntoIterator<Item = i64>) -> Self {
        let mut rig = Self::new(&[UNORDERED], |_| {});
        rig.assign(log).run();
        rig
    }

    pub(crate) fn assign(&mut self, log: impl IntoIterator<Item = i64>) -> &mut Self {
        self.assign_at(0, log)
    }

    pub(crate) fn assign_at(&mut self, start: i64, log: impl IntoIterator<Item = i64>) -> &mut Self {
        let id = self.core.assign(Assignment { start, committed: Some(start), end: None });
        let log = log.into_iter().collect();
        self.partitions.push(Partition {
            id,
            log,
            start,
            cursor: Some(start),
            seeks: vec![],
            commits: vec![],
            ranges: vec![],
            released: None,
        });
        self
    }

    pub(crate) fn revoke(&mut self, partition: usize) -> &mut Self {
        self.core.revoke(self.partitions[partition].id, self.now);
        self
    }

    pub(crate) fn lose(&mut self, partition: usize) -> &mut Self {
        self.core.lose(self.partitions[partition].id);
        self.partitions[partition].cursor = None;
        self
    }

    pub(crate) fn ack(&mut self, offsets: impl IntoIterator<Item = i64>) -> &mut Self {
        offsets.into_iter().fold(self, |rig, offset| rig.answer(offset, Verdict::Ack))
    }

    pub(crate) fn fail(&mut self, offset: i64) -> &mut Self {
        self.answer(offset, fail())
    }

    /// Answers the oldest unanswered sending of `offset`. The core is not reconciled yet.
    pub(crate) fn answer(&mut self, offset: i64, verdict: Verdict) -> &mut Self {
        let index = self.unanswered.iter().position(|sent| sent.offset == offset);
        let sent = index.and_then(|index| self.unanswered.remove(index));
        self.judge(sent.unwrap_or_else(|| panic!("offset {offset} is not in flight")), verdict)
    }

    pub(crate) fn judge(&mut self, sent: Sent, verdict: Verdict) -> &mut Self {
        self.core.handle_verdict(sent.sink, sent.id..sent.id + 1, &verdict, self.now);
        self
    }

    pub(crate) fn answer_commit(&mut self, succeeded: bool) -> &mut Self {
        self.core.handle_commit(succeeded, self.now);
        self.run()
    }

    /// Goes round the caller's loop until nothing more happens without time or a verdict.
    pub(crate) fn run(&mut self) -> &mut Self {
        loop {
            self.core.reconcile(self.now);
            let actions: Vec<_> = std::iter::from_fn(|| self.core.poll_action()).collect();
            if actions.is_empty() && !self.fetch() {
                return self;
            }
            actions.into_iter().for_each(|action| self.perform(action));
        }
    }

    /// Lets time pass, waking the core only when it asks.
    pub(crate) fn wait(&mut self, time: Duration) -> &mut Self {
        self.serve_for(time, |_| None)
    }

    /// Lets `sinks` answer everything, for an hour.
    pub(crate) fn serve(&mut self, mut sinks: impl FnMut(&Sent) -> Verdict) -> &mut Self {
        self.serve_for(3600 * SECOND, |sent| Some(sinks(sent)))
    }

    pub(crate) fn serve_for(&mut self, time: Duration, mut sinks: impl FnMut(&Sent) -> Option<Verdict>) -> &mut Self {
        let end = self.now + time;
        loop {
            let before = self.run().unanswered.len();
            for sent in std::mem::take(&mut self.unanswered) {
                match sinks(&sent) {
                    Some(verdict) => _ = self.judge(sent, verdict),
                    None => self.unanswered.push_back(sent),
                }
            }
            if self.unanswered.len() == before {
                let Some(next) = self.core.poll_timeout().filter(|&next| next <= end) else { break };
                assert!(next > self.now, "the caller would spin");
                self.now = next;
            }
        }
        self.now = end;
        self
    }

    /// The first partition's last commit.
    pub(crate) fn committed(&self) -> i64 {
        self.committed_on(0)
    }

    pub(crate) fn committed_on(&self, partition: usize) -> i64 {
        self.partitions[partition].commits.last().copied().unwrap_or(0)
    }

    pub(crate) fn seeks(&self) -> &[i64] {
        &self.partitions[0].seeks
    }

    /// The offset of each failure that a partition went back to.
    pub(crate) fn rewinds(&self) -> Vec<i64> {
        let rewind = |notice: &Notice| match *notice {
            Notice::Retrying { offset, rewinding: true, .. } => Some(offset),
            _ => None,
        };
        self.notices.iter().filter_map(rewind).collect()
    }

    /// The offsets that await a verdict.
    pub(crate) fn in_flight(&self) -> Vec<i64> {
        self.unanswered.iter().map(|sent| sent.offset).collect()
    }

    /// The offsets of all tuples so far, in the order of sending.
    pub(crate) fn emitted(&self) -> Vec<i64> {
        self.sent.iter().filter(|sent| sent.letter.is_none()).map(|sent| sent.offset).collect()
    }

    pub(crate) fn times_emitted(&self, offset: i64) -> usize {
        self.emitted().into_iter().filter(|&other| other == offset).count()
    }

    /// The offset of each dead letter so far, and whether it had its payload.
    pub(crate) fn letters(&self) -> Vec<(i64, bool)> {
        self.sent.iter().filter_map(|sent| Some((sent.offset, sent.letter?))).collect()
    }

    /// The offset of each record that was given up, and its attempts.
    pub(crate) fn given_up(&self) -> Vec<(i64, u32)> {
        let given_up = |notice: &Notice| match *notice {
            Notice::GaveUp { offset, attempts, .. } => Some((offset, attempts)),
            _ => None,
        };
        self.notices.iter().filter_map(given_up).collect()
    }

    pub(crate) fn stop(&self) -> Option<(i64, &str)> {
        self.notices.iter().find_map(|notice| match notice {
            Notice::Stopped { offset, cause, .. } => Some((*offset, &*cause.message)),
            _ => None,
        })
    }

    fn fetch(&mut self) -> bool {
        let mut fetched = false;
        for (number, partition) in self.partitions.iter_mut().enumerate() {
            let (Some(cursor), room) = (partition.cursor, self.core.room()) else { continue };
            let unread = &partition.log[partition.log.partition_point(|&offset| offset < cursor)..];
            let batch = &unread[..unread.len().min(BATCH).min(room.records).min(room.bytes.div_ceil(RECORD_BYTES))];
            if let Some(last) = batch.last() {
                partition.cursor = Some(last + 1);
                self.core.handle_records(partition.id, Batch { partition: number, offsets: batch.into() });
                fetched = true;
            }
        }
        fetched
    }

    fn perform(&mut self, action: Action<Batch, Output>) {
        match action {
            Action::Read { partition, from } => {
                self.partition(partition).cursor = Some(from);
                self.partition(partition).seeks.push(from);
            }
            Action::Pause(partition) => self.partition(partition).cursor = None,
            Action::Transform(job) => self.transform(job),
            Action::Send(sending) => {
                let (sink, alone, at) = (sending.sink, sending.alone, self.now);
                for (id, tuple) in (sending.first_id..).zip(&sending.tuples.of(sink)[sending.range]) {
                    let (partition, offset) = (tuple.partition, tuple.offset);
                    self.send(Sent { sink, id, partition, offset, alone, letter: None, at });
                }
            }
            Action::DeadLetter(letter) => {
                let (sink, offset, at) = (self.core.dead_letter_sink(), letter.records.offsets[letter.index], self.now);
                let (id, partition, alone, letter) =
                    (letter.id, letter.records.partition, letter.alone, Some(letter.payload));
                self.send(Sent { sink, id, partition, offset, alone, letter, at });
            }
            Action::Cancel { ids, .. } => self.cancelled.extend(ids),
            Action::Commit(offsets) => {
                offsets.into_iter().for_each(|(partition, offset)| self.note_commit(partition, offset));
                if !self.holds_commits {
                    self.core.handle_commit(true, self.now);
                }
            }
            Action::Abort => {
                self.aborts += 1;
                self.core.handle_commit(false, self.now);
            }
            Action::Released { partition, uncommitted } => self.partition(partition).released = Some(uncommitted),
            Action::Notice(notice) => self.notices.push(notice),
        }
    }

    fn transform(&mut self, Job { partition, epoch, records, range, attempt }: Job<Batch>) {
        self.jobs += 1;
        let number = records.partition;
        let refusal = records.offsets[range.clone()].iter().enumerate().find_map(|(done, &offset)| {
            Some((done, (self.refuses)(number, offset, if done == 0 { attempt } else { 1 })?))
        });
        let done = refusal.map_or(range.len(), |(done, _)| done);
        let refusal =
            refusal.map(|(_, it)| (it, Cause { stage: "plugin".into(), version: None, message: "refused".into() }));
        let tuples =
            Output::new(&records, range.start..range.start + done, self.core.dead_letter_sink(), self.tuples, self.key);
        let tuples = (self.preview)(tuples);
        self.core.handle_transformed(Transformed { partition, epoch, done, tuples, refusal });
    }

    fn note_commit(&mut self, id: PartitionId, offset: i64) {
        let (ranges, partition) = (self.core.commit_ranges(id).to_vec(), self.partition(id));
        let last_ranges = partition.ranges.last().map_or(&[][..], Vec::as_slice);
        // A commit that only changes the ranges is not news to most tests.
        if ranges == last_ranges || offset != partition.commits.last().copied().unwrap_or(partition.start) {
            partition.commits.push(offset);
        }
        partition.ranges.push(ranges);
    }

    fn send(&mut self, sent: Sent) {
        self.sent.push(sent);
        self.unanswered.push_back(sent);
    }

    fn partition(&mut self, id: PartitionId) -> &mut Partition {
        self.partitions.iter_mut().find(|partition| partition.id == id).unwrap()
    }
}
