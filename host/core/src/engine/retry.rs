//! What follows a failure: the back-off, the rewind if one is needed, and the window after it.

use std::time::Duration;

use super::Core;
use crate::failures::{Failure, Letter, Replay};
use crate::partition::Partition;
use crate::settings::later;
use crate::streak::Streak;
use crate::window::Window;
use crate::{Action, Guarantee, Notice, PartitionId, Records, Refusal, RetryMode, Tuples};

/// A record is stuck once it has been failing for this long, or for `retry.timeout` if that is shorter.
const STUCK_AFTER: Duration = Duration::from_secs(5);

impl<R: Records, T: Tuples> Core<R, T> {
    /// Acts on each partition's lowest failure, and then aborts the transaction if it is doomed.
    pub(super) fn retry_failures(&mut self) {
        let failures = self.partitions.awake_mut().filter_map(|(id, it)| Some((id, it.failures.take_lowest()?)));
        for (id, failure) in failures.collect::<Vec<_>>() {
            self.retry(id, failure);
        }
        self.abort_if_doomed();
    }

    fn retry(&mut self, id: PartitionId, Failure { offset, wait, replay, cause }: Failure) {
        let is_in_place = replay == Replay::InPlace;
        let rewinding = !is_in_place || self.settings.retry.mode == RetryMode::Rewind;
        let fetches_again = self.extend_streak(id, offset, wait) && rewinding;
        if fetches_again {
            self.discard_from(id, offset);
        } else if !is_in_place {
            self.rewind(id, offset);
        }
        let partition = &mut self.partitions[id];
        if !is_in_place {
            partition.drop_ranges_from(offset);
        }
        // A window also lets the record be fetched while others fill the bound.
        if matches!(replay, Replay::Windowed | Replay::Isolated) || fetches_again {
            partition.window = Some(Window::new(offset, replay == Replay::Isolated));
        }
        if replay != Replay::AtOnce {
            partition.backoff_until = Some(later(self.now, wait));
        }
        if let Some(cause) = cause {
            let attempts = partition.failures.attempts(offset);
            let refusal = partition.failures.history(offset).and_then(|history| history.refusal);
            self.notify(match refusal {
                Some(Refusal::Unavailable) => Notice::Waiting { partition: id, offset, cause },
                _ => Notice::Retrying { partition: id, offset, attempts, wait, rewinding, cause },
            });
        }
        self.shed_if_stuck(id);
    }

    /// Notes a failure of the record at `offset`. Returns whether it is time to fetch that record again.
    fn extend_streak(&mut self, id: PartitionId, offset: i64, wait: Duration) -> bool {
        let streak = &mut self.partitions[id].streak;
        streak.take_if(|streak| streak.offset != offset);
        let streak = streak.get_or_insert(Streak::new(offset, self.now));
        streak.note_failure(self.now, wait, STUCK_AFTER.min(self.settings.retry.timeout))
    }

    /// Forgets a partition's records at and above `offset`, so that they are fetched again, and cancels their tuples.
    pub(super) fn discard_from(&mut self, id: PartitionId, offset: i64) {
        self.cancel_tuples_from(id, offset);
        let epoch = self.serials(1);
        self.partitions[id].discard_from(offset, epoch);
    }

    /// Takes the tuples and dead letters of a partition's records at and above `offset` away from the sinks.
    pub(super) fn cancel_tuples_from(&mut self, id: PartitionId, offset: i64) {
        let letters = self.dead_letter_sink();
        let partition = &mut self.partitions[id];
        for (sink, outbox) in self.outboxes.iter_mut().enumerate() {
            if sink == letters {
                for unsent in outbox.discard_letters(id, offset) {
                    if partition.failures.letter(unsent.offset) == Some(Letter::Sent(unsent.run)) {
                        partition.failures.set_letter(unsent.offset, Letter::Unsent);
                    }
                }
            } else {
                for run in partition.acks.reaching(offset) {
                    outbox.discard(sink, id, run, run.slice.count_below(offset)..run.slice.len());
                }
                outbox.discard_retries(id, offset);
            }
            let cancels = outbox.in_flight.cancel_from(id, offset);
            self.actions.extend(cancels.into_iter().map(|ids| Action::Cancel { sink, ids }));
        }
    }

    /// Ends back-offs, opens windows, announces stops, and forgets what cannot come back.
    pub(super) fn update_partitions(&mut self) {
        let guarantee = self.settings.guarantee;
        let widest = self.settings.max_in_flight.records;
        // A settled record's history matters only if a rewind brings it back, which in a transaction is likely.
        let most_histories = match guarantee {
            Guarantee::ExactlyOnce => usize::MAX,
            _ if self.rewinds() => widest,
            _ => 0,
        };
        for (id, partition) in self.partitions.awake_mut() {
            partition.backoff_until.take_if(|until| *until <= self.now);
            if partition.transforming == 0 {
                partition.state.forget_stored();
            }
            if round_succeeded(partition, guarantee)
                && let Some(window) = &mut partition.window
            {
                window.double();
            }
            partition.window.take_if(|window| window.size() > widest);
            partition.kept.forget_if_below(partition.next_to_release());
            let final_below = final_below(partition, guarantee);
            partition.failures.forget_below(final_below);
            partition.sweep_histories(most_histories);
            if let Some(stop) = partition.stop.as_mut().filter(|stop| !stop.announced && stop.offset <= final_below) {
                stop.announced = true;
                let notice = Notice::Stopped { partition: id, offset: stop.offset, cause: stop.cause.clone() };
                self.actions.push_back(Action::Notice(notice));
            }
        }
    }

    /// Whether records have settled since [`update_partitions`](Self::update_partitions), which must then run again.
    pub(super) fn needs_update(&self, partition: &Partition<R, T>) -> bool {
        let guarantee = self.settings.guarantee;
        let stop = partition.stop.as_ref().filter(|stop| !stop.announced);
        let is_past_kept = partition.kept.ranges().last().is_some_and(|last| last.end <= partition.next_to_release());
        round_succeeded(partition, guarantee)
            || is_past_kept
            || stop.is_some_and(|stop| stop.offset <= final_below(partition, guarantee))
    }
}

/// The offset below which nothing is read again.
pub(super) fn final_below<R: Records, T: Tuples>(partition: &Partition<R, T>, guarantee: Guarantee) -> i64 {
    if guarantee == Guarantee::ExactlyOnce { partition.base } else { partition.commit_point() }
}

/// Whether the window lets no more records through, and has settled those that it did.
pub(super) fn round_is_over<R: Records, T: Tuples>(partition: &Partition<R, T>) -> bool {
    partition.window.is_some_and(|window| {
        window.remaining() == 0 && partition.next_to_transform() >= window.from && !partition.acks.any_from(window.from)
    })
}

/// Whether the window may double. A transaction must be committed first, or each abort could undo all progress.
fn round_succeeded<R: Records, T: Tuples>(partition: &Partition<R, T>, guarantee: Guarantee) -> bool {
    round_is_over(partition)
        && (guarantee != Guarantee::ExactlyOnce || partition.acks.is_empty() && partition.released_to <= partition.base)
}
