//! Giving a record up: it stops its partition, is skipped, or is settled once its dead letter is confirmed.

use std::time::Duration;

use super::Core;
use crate::failures::{Cause, Failure, Letter, Replay};
use crate::outbox::Parcel;
use crate::partition::{Partition, Stop};
use crate::{Action, DeadLetter, GiveUp, Guarantee, Notice, PartitionId, Records, Tuples, Verdict};

impl<R: Records, T: Tuples> Core<R, T> {
    /// Gives up a record that is with the sinks, or at the front of the queue.
    pub(super) fn give_up(&mut self, id: PartitionId, offset: i64, cause: Cause) {
        let was_sent = self.partitions.get(id).is_some_and(|partition| offset < partition.next_to_transform());
        if self.give_up_or_stop(id, offset, cause) && was_sent {
            self.take_back(id, offset);
        }
    }

    /// Marks a record as given up and returns true, unless its partition must stop at it.
    pub(super) fn give_up_or_stop(&mut self, id: PartitionId, offset: i64, cause: Cause) -> bool {
        let at_most_once = self.is(Guarantee::AtMostOnce);
        let retry = &self.settings.retry;
        let Some(partition) = self.partitions.get_mut(id) else { return false };
        let was_transformed = offset < partition.next_to_transform();
        // An earlier owner has given the record up already, or delivered it.
        if !was_transformed && partition.kept.range_of(offset).is_some() {
            partition.failures.set_letter(offset, Letter::Done);
            return true;
        }
        // At-most-once has committed what it sent, so stopping for it would save nothing.
        if retry.give_up == GiveUp::Stop && !(at_most_once && was_transformed) {
            self.stop(id, offset, cause);
            return false;
        }
        if partition.failures.extend_row(partition.span_of(offset)) > retry.max_in_a_row {
            let most = retry.max_in_a_row;
            let last = &cause.message;
            let message = format!("more than {most} records in a row were given up (`retry.max_in_a_row`): {last}");
            self.stop(id, offset, Cause { message: message.into(), ..cause });
            return false;
        }
        partition.failures.set_letter(offset, Letter::Unsent);
        partition.failures.set_runs_for_writes(offset, self.has_state && was_transformed);
        let attempts = partition.failures.attempts(offset);
        self.counts.note_given_up(was_transformed);
        self.notify(Notice::GaveUp { partition: id, offset, attempts, cause });
        true
    }

    /// Takes a record that was given up away from the sinks.
    pub(super) fn take_back(&mut self, id: PartitionId, offset: i64) {
        if self.is(Guarantee::ExactlyOnce) {
            // Its other tuples must leave the transaction. The replay passes it over.
            self.replay_from(id, offset, Replay::Windowed);
        } else {
            self.settle_or_send_letter(id, offset);
        }
    }

    /// The partition reads up to `offset` and no further.
    fn stop(&mut self, id: PartitionId, offset: i64, cause: Cause) {
        let Some(partition) = self.partitions.get_mut(id) else { return };
        if partition.stop.as_ref().is_none_or(|stop| offset < stop.offset) {
            partition.stop = Some(Stop { offset, cause, announced: false });
        }
        partition.drop_ranges_from(offset);
        if offset < partition.released_to {
            self.doom_transaction();
        }
        self.abandon_released(id, offset);
        self.discard_from(id, offset);
    }

    fn replay_from(&mut self, id: PartitionId, offset: i64, replay: Replay) {
        if let Some(partition) = self.partitions.get_mut(id) {
            partition.acks.close(offset);
            partition.failures.fail(Failure { offset, wait: Duration::ZERO, replay, cause: None });
        }
        self.doom_transaction();
    }

    /// Whether a record that is given up gets a dead letter, by an operator's choice or else the pipeline's.
    pub(super) fn needs_letter(&self, partition: &Partition<R, T>, offset: i64) -> bool {
        let chosen = partition.failures.history(offset).and_then(|history| history.wants_letter);
        chosen.unwrap_or(self.settings.retry.give_up == GiveUp::DeadLetter)
    }

    /// Settles a released record that was given up, or sends the dead letter that it must wait for.
    pub(super) fn settle_or_send_letter(&mut self, id: PartitionId, offset: i64) {
        let letters = self.dead_letter_sink();
        let needs_letter = self.partitions.get(id).is_some_and(|partition| self.needs_letter(partition, offset));
        let Some(partition) = self.partitions.get_mut(id) else { return };
        partition.acks.close(offset);
        let Some((run, record)) = partition.acks.find(offset) else { return };
        for (sink, outbox) in self.outboxes[..letters].iter_mut().enumerate() {
            outbox.discard(sink, id, run, record..record + 1);
        }
        match partition.failures.letter(offset) {
            Some(Letter::Sent(_)) => {}
            Some(Letter::Unsent) if needs_letter => {
                let place = offset.abs_diff(run.id.first_offset) as usize;
                let parcel = Parcel::new(id, run.id, place..place + 1, offset);
                self.outboxes[letters].queue(Parcel { alone: run.alone, ..parcel });
                partition.failures.set_letter(offset, Letter::Sent(run.id));
                #[cfg(feature = "sabotage")]
                if crate::sabotage::settles_early() {
                    self.settle_given_up(id, offset);
                }
            }
            _ => self.settle_given_up(id, offset),
        }
    }

    fn settle_given_up(&mut self, id: PartitionId, offset: i64) {
        if let Some(partition) = self.partitions.get_mut(id) {
            partition.failures.set_letter(offset, Letter::Done);
            partition.acks.settle_closed(offset);
        }
    }

    pub(super) fn send_letter(&mut self, parcel: Parcel) {
        let Some(partition) = self.partitions.get_mut(parcel.partition) else { return };
        let (Some((run, record)), Some(history)) =
            (partition.acks.find(parcel.offset), partition.failures.history(parcel.offset))
        else {
            // A rewind took the record away. It is given up again if it comes back.
            return partition.failures.set_letter(parcel.offset, Letter::Unsent);
        };
        let letter = DeadLetter {
            id: 0,
            records: run.slice.records.clone(),
            index: run.slice.range.start + record,
            attempts: history.attempts,
            cause: history.cause.clone(),
            explanation: history.explanation.clone(),
            payload: !history.payload_refused,
            alone: parcel.alone,
        };
        let offset = parcel.offset;
        let id = self.note_sent(self.dead_letter_sink(), parcel, offset);
        self.note_request(self.dead_letter_sink());
        self.actions.push_back(Action::DeadLetter(DeadLetter { id, ..letter }));
    }

    pub(super) fn judge_letter(&mut self, parcel: Parcel, verdict: &Verdict) {
        let Parcel { partition: id, offset, .. } = parcel;
        let letters = self.dead_letter_sink();
        let Some(partition) = self.partitions.get_mut(id) else { return };
        if partition.failures.letter(offset) != Some(Letter::Sent(parcel.run)) {
            return;
        }
        let alone = match verdict {
            Verdict::Ack => return self.settle_given_up(id, offset),
            Verdict::Fail(reason) | Verdict::Reject(reason) if !partition.failures.refuse_payload(offset) => {
                partition.failures.set_letter(offset, Letter::Unsent);
                let message = format!("the dead letter was refused, even without its payload: {reason}");
                return self.stop(id, offset, self.cause(letters, &message.into()));
            }
            Verdict::Suspect { .. } => true,
            _ => parcel.alone,
        };
        if self.is(Guarantee::ExactlyOnce) {
            self.replay_from(id, offset, if alone { Replay::Isolated } else { Replay::Windowed });
        } else if matches!(verdict, Verdict::Suspect { .. }) {
            self.outboxes[letters].queue_suspect(parcel);
        } else {
            self.outboxes[letters].queue(parcel);
        }
    }
}
