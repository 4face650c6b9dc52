//! The sink behind [`Spout`](super::Spout): tuples wait here until the caller takes them.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use spouthost_core::{Order, SinkPolicy, Verdict};

use crate::TopicPartition;
use crate::sink::{Delivery, Sink};

/// This many tuples keep the caller busy while the driver turns, and are few enough that a retry does not wait long.
const ROOM: usize = 256;

#[derive(Default)]
pub(super) struct Handoff {
    state: Mutex<HandoffState>,
    changed: Condvar,
}

#[derive(Default)]
struct HandoffState {
    waiting: BTreeMap<u64, Delivery>,
    wakers: Vec<Waker>,
    ended: bool,
}

pub(super) struct HandoffSink {
    pub(super) handoff: Arc<Handoff>,
    pub(super) order: Order,
    pub(super) times_out: bool,
    /// Under at-most-once a tuple is committed before it gets here, so it is never withdrawn.
    pub(super) withdraws: bool,
    pub(super) unwanted: HashSet<TopicPartition>,
    /// The deliveries since the last flush, which are handed over under one lock.
    pub(super) fresh: Vec<Delivery>,
}

impl Handoff {
    /// The next tuple. `Ready(None)` means that the pipeline has ended.
    pub(super) fn take(&self, timeout: Duration) -> Poll<Option<Delivery>> {
        let mut state = self.state.lock();
        self.changed.wait_while_for(&mut state, |state| state.waiting.is_empty() && !state.ended, timeout);
        state.take()
    }

    pub(super) fn poll_take(&self, waker: &Waker) -> Poll<Option<Delivery>> {
        let mut state = self.state.lock();
        let taken = state.take();
        if taken.is_pending() && !state.wakers.iter().any(|known| known.will_wake(waker)) {
            state.wakers.push(waker.clone());
        }
        taken
    }

    /// The lowest offset of `partition` that waits to be taken.
    pub(super) fn lowest_offset(&self, partition: &TopicPartition) -> Option<i64> {
        let state = self.state.lock();
        let waiting = state.waiting.values().filter(|delivery| partition_of(delivery) == partition);
        waiting.flat_map(Delivery::tuples).map(|tuple| tuple.record().offset).min()
    }

    fn update(&self, change: impl FnOnce(&mut HandoffState)) {
        let mut state = self.state.lock();
        change(&mut state);
        let wakers = std::mem::take(&mut state.wakers);
        drop(state);
        self.changed.notify_all();
        wakers.into_iter().for_each(Waker::wake);
    }
}

impl HandoffState {
    fn take(&mut self) -> Poll<Option<Delivery>> {
        match self.waiting.pop_first() {
            Some((_, delivery)) => Poll::Ready(Some(delivery)),
            None if self.ended => Poll::Ready(None),
            None => Poll::Pending,
        }
    }
}

impl HandoffSink {
    fn withdraw(&mut self, ids: Range<u64>, unwanted: impl Fn(&Delivery) -> bool) {
        self.flush();
        for (_, delivery) in self.handoff.state.lock().waiting.extract_if(ids, |_, delivery| unwanted(delivery)) {
            delivery.judge(Verdict::Withdrawn);
        }
    }
}

impl Sink for HandoffSink {
    fn policy(&self) -> SinkPolicy {
        SinkPolicy::Single { concurrency: usize::MAX, order: self.order, times_out: self.times_out }
    }

    fn room(&mut self) -> usize {
        ROOM.saturating_sub(self.handoff.state.lock().waiting.len())
    }

    fn send(&mut self, delivery: Delivery) {
        if !self.unwanted.is_empty() && self.unwanted.contains(partition_of(&delivery)) {
            return delivery.judge(Verdict::Withdrawn);
        }
        self.fresh.push(delivery);
    }

    fn cancel(&mut self, ids: Range<u64>) {
        self.withdraw(ids, |_| true);
    }

    fn set_wanted(&mut self, partition: &TopicPartition, wanted: bool) {
        if wanted {
            self.unwanted.remove(partition);
        } else if self.withdraws {
            self.unwanted.insert(partition.clone());
            self.withdraw(0..u64::MAX, |delivery| partition_of(delivery) == partition);
        }
    }

    fn flush(&mut self) {
        if !self.fresh.is_empty() {
            self.handoff.update(|state| state.waiting.extend(self.fresh.drain(..).map(|it| (it.first_id, it))));
        }
    }
}

impl Drop for HandoffSink {
    fn drop(&mut self) {
        self.handoff.update(|state| {
            state.waiting.clear();
            state.ended = true;
        });
    }
}

fn partition_of(delivery: &Delivery) -> &TopicPartition {
    delivery.routed.all().records().partition()
}
