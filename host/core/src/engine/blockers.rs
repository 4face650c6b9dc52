//! The record that a partition waits for, and an operator's ways of getting past it.

use std::time::{Duration, Instant};

use super::Core;
use crate::failures::{Failure, Letter, Replay};
use crate::outbox::{Outbox, Whereabouts};
use crate::partition::Partition;
use crate::{
    Action, Blocker, Cause, Guarantee, NoRemedy, Notice, PartitionId, Records, Refusal, Remedy, SinkStatus, Tuples,
    Wait,
};

impl<R: Records, T: Tuples> Core<R, T> {
    /// The record that keeps a partition's commit from moving on, if it has any work.
    pub fn blocker(&self, id: PartitionId) -> Option<Blocker> {
        let partition = self.partitions.get(id)?;
        let offset = blocking_offset(partition)?;
        let history = partition.failures.history(offset);
        let (wait, retry_at, obstacle) = match self.wait_of(partition, offset) {
            (Wait::Plugin | Wait::BackOff | Wait::Room(_), _, obstacle) if partition.paused => {
                (Wait::Paused, None, obstacle)
            }
            waiting => waiting,
        };
        let explanation = match &wait {
            Wait::Unavailable(sink) => {
                self.outboxes.iter().find(|outbox| outbox.name == *sink).and_then(|it| it.health.explanation.clone())
            }
            _ => history.and_then(|history| history.explanation.clone()),
        };
        let cause = obstacle.or_else(|| history.map(|history| history.cause.clone()));
        Some(Blocker { offset, attempts: partition.failures.attempts(offset), wait, cause, explanation, retry_at })
    }

    /// How each sink is, and last the dead-letter topic.
    pub fn sinks(&self) -> impl Iterator<Item = SinkStatus> {
        self.outboxes.iter().map(|outbox| SinkStatus {
            name: outbox.name.clone(),
            outage: outbox.outage().map(|cause| cause.message),
            in_flight: outbox.in_flight.tuples(),
            waiting: outbox.waiting(),
        })
    }

    /// Applies `remedy` to the partition's [`blocker`](Self::blocker), which is returned as it was.
    ///
    /// If `offset` is given, it must be the blocker's. [`Remedy::DeadLetter`] needs a dead-letter sink that answers.
    pub fn unstick(
        &mut self,
        id: PartitionId,
        remedy: Remedy,
        offset: Option<i64>,
        now: Instant,
    ) -> Result<Blocker, NoRemedy> {
        self.reconcile(now);
        let blocker = self.blocker(id).ok_or(NoRemedy::NotStuck)?;
        let partition = &self.partitions[id];
        // A healthy partition's lowest record changes all the time, and skipping it would lose a good one.
        let cause = blocker.cause.clone().ok_or(NoRemedy::NotStuck)?;
        let may_have_left = self.is(Guarantee::AtMostOnce) && blocker.offset < partition.released_to;
        let needs_replay = self.is(Guarantee::ExactlyOnce) && partition.base < blocker.offset;
        if offset.is_some_and(|offset| offset != blocker.offset) {
            return Err(NoRemedy::OtherRecord(blocker.offset));
        } else if blocker.wait != Wait::Stopped && self.is_sealed_unreleased(partition, blocker.offset) {
            return Err(NoRemedy::NotStuck);
        } else if partition.leaving.is_some() {
            return Err(NoRemedy::Leaving);
        } else if partition.paused && remedy != Remedy::Retry && needs_replay {
            return Err(NoRemedy::Paused);
        }
        match (remedy, &blocker.wait) {
            (Remedy::Skip, Wait::Stopped) if may_have_left => self.pass_released(id),
            (_, Wait::Stopped) if may_have_left => return Err(NoRemedy::AlreadySent),
            (Remedy::Retry, Wait::Stopped) => self.read_again(id, blocker.offset),
            (Remedy::Retry, _) | (Remedy::DeadLetter, Wait::DeadLetter) => {}
            (Remedy::Skip | Remedy::DeadLetter, _) => self.give_up_now(id, &blocker, cause, remedy),
        }
        self.end_waits(id, blocker.offset, remedy);
        Ok(blocker)
    }

    /// What the record waits for, until when, and what is in its way if that is not its own failure.
    fn wait_of(&self, partition: &Partition<R, T>, offset: i64) -> (Wait, Option<Instant>, Option<Cause>) {
        let letters = self.dead_letter_sink();
        if let Some(stop) = partition.stop.as_ref().filter(|stop| stop.offset == offset) {
            return (Wait::Stopped, None, Some(stop.cause.clone()));
        }
        let is_given_up = partition.acks.find(offset).is_some_and(|(run, _)| run.tuples.is_none());
        let awaits_room = is_given_up && self.needs_letter(partition, offset) && !self.outboxes[letters].takes_tuples();
        if awaits_room || matches!(partition.failures.letter(offset), Some(Letter::Sent(_))) {
            let outbox = &self.outboxes[letters];
            return (Wait::DeadLetter, outbox.health.not_before().filter(|&time| time > self.now), outbox.outage());
        }
        let Some((run, record)) = partition.acks.find(offset) else {
            let refused = partition.failures.history(offset).and_then(|it| Some((it.refusal?, &it.cause)));
            let wait = match refused {
                Some((Refusal::Hold, _)) => Wait::Hold,
                Some((Refusal::Unavailable, cause)) => Wait::Unavailable(cause.stage.clone()),
                _ if partition.backoff_until.is_some() => Wait::BackOff,
                _ => Wait::Plugin,
            };
            return (wait, partition.backoff_until, None);
        };
        let tuples = |sink| run.tuples_of(sink, record..record + 1);
        let mut sinks = self.outboxes[..letters].iter().enumerate().filter(|&(sink, _)| !tuples(sink).is_empty());
        if record >= run.released {
            let down = sinks.find(|(_, outbox)| outbox.outage().is_some());
            return down.map_or((Wait::Commit, None, None), |(_, outbox)| self.wait_at(outbox, Whereabouts::Ready));
        }
        let found = sinks.filter_map(|(sink, outbox)| Some((outbox, outbox.locate(run.id, tuples(sink))?)));
        let worst = found.max_by_key(|&(outbox, whereabouts)| (outbox.outage().is_some(), whereabouts));
        worst.map_or((Wait::Commit, None, None), |(outbox, whereabouts)| self.wait_at(outbox, whereabouts))
    }

    fn wait_at(&self, outbox: &Outbox, whereabouts: Whereabouts) -> (Wait, Option<Instant>, Option<Cause>) {
        let sink = outbox.name.clone();
        match whereabouts {
            _ if outbox.outage().is_some() => {
                (Wait::Unavailable(sink), outbox.health.not_before().filter(|&time| time > self.now), outbox.outage())
            }
            Whereabouts::BackingOff(until) => (Wait::BackOff, Some(until), None),
            Whereabouts::Sent => (Wait::Verdict(sink), None, None),
            Whereabouts::Ready => (Wait::Room(sink), None, None),
        }
    }

    /// Gives the record up, whatever its attempts and the pipeline's own way of giving up.
    fn give_up_now(&mut self, id: PartitionId, blocker: &Blocker, cause: Cause, remedy: Remedy) {
        let Blocker { offset, attempts, .. } = *blocker;
        let letters = self.dead_letter_sink();
        let partition = &mut self.partitions[id];
        let is_released = partition.acks.find(offset).is_some_and(|(run, record)| record < run.released);
        let is_transformed = partition.acks.find(offset).is_some();
        let is_news = partition.failures.letter(offset).is_none();
        let is_stages_refusal = partition.failures.history(offset).is_some_and(|history| history.refusal.is_some());
        let history = partition.failures.note(offset, &cause);
        history.runs_for_writes =
            self.has_state && (is_transformed || !is_stages_refusal && (is_news || history.runs_for_writes));
        history.wants_letter = Some(remedy == Remedy::DeadLetter);
        history.explanation = blocker.explanation.clone();
        partition.failures.set_letter(offset, Letter::Unsent);
        if let Some((run, record)) = partition.acks.find(offset).filter(|_| is_released) {
            for (sink, outbox) in self.outboxes[..letters].iter_mut().enumerate() {
                let tuples = run.tuples_of(sink, record..record + 1);
                // A sink that holds the record in its queue would go on waiting for it.
                let cancels = outbox.in_flight.ids_of(run.id, &tuples);
                self.actions.extend(cancels.into_iter().map(|ids| Action::Cancel { sink, ids }));
                outbox.set_apart(run.id, tuples);
            }
            self.take_back(id, offset);
        } else if offset >= partition.next_to_transform() || is_transformed {
            self.read_again(id, offset);
        }
        if is_news {
            self.counts.note_given_up(is_transformed);
            self.notify(Notice::GaveUp { partition: id, offset, attempts, cause });
        }
    }

    /// Reads on from a record that is not with the sinks, as after a failure. That passes the bound, if need be.
    fn read_again(&mut self, id: PartitionId, offset: i64) {
        let partition = &mut self.partitions[id];
        partition.stop.take_if(|stop| stop.offset == offset);
        partition.failures.offer_payload(offset);
        partition.failures.fail(Failure { offset, wait: Duration::ZERO, replay: Replay::Windowed, cause: None });
    }

    /// Ends a stop under at-most-once, and goes on after the records that the sinks were handed before it.
    fn pass_released(&mut self, id: PartitionId) {
        let partition = &self.partitions[id];
        let mut next = partition.released_to;
        // To run these records again would count them twice.
        if self.is_sealed_unreleased(partition, next) {
            let sealed = next..partition.promised;
            next = sealed.end;
            self.name_abandoned(id, vec![sealed]);
        }
        let partition = &mut self.partitions[id];
        partition.stop = None;
        partition.advance_to(next);
        partition.mark_for_seek();
    }

    /// Ends the waits that are in the record's way. A tuple that was given up then lets those behind it go.
    fn end_waits(&mut self, id: PartitionId, offset: i64, remedy: Remedy) {
        self.partitions[id].backoff_until = None;
        for outbox in &mut self.outboxes {
            outbox.hurry(id, offset);
            if remedy == Remedy::Retry {
                outbox.health.hurry();
            }
        }
    }
}

fn blocking_offset<R: Records, T: Tuples>(partition: &Partition<R, T>) -> Option<i64> {
    let lowest = partition.commit_point();
    // An abort goes back to the commit, but what the partition then waits for is the record that failed.
    let failed = partition.streak.map(|streak| streak.offset).filter(|&offset| {
        partition.backoff_until.is_some()
            && partition.acks.is_empty()
            && partition.failures.lowest_unconfirmed().is_none()
            && (lowest..partition.limit()).contains(&offset)
            && partition.failures.history(offset).is_some()
    });
    let has_work = lowest < partition.position || partition.failures.history(lowest).is_some();
    failed.or(has_work.then_some(lowest))
}
