//! Every commit goes through here, whether it is a transaction's, the group's, or only remembered.

use std::time::Instant;

use anyhow::anyhow;
use crossbeam_channel::Sender;
use spouthost_core::PartitionId;

use super::{Driver, Message};
use crate::Offsets;
use crate::kafka::{CommitError, Subject, Transactions};

pub(super) struct Committer {
    method: Method,
    /// The offsets whose outcome is awaited. An abort has none.
    in_flight: Option<Offsets>,
    /// Why the last commit failed, if it did.
    failure: Option<String>,
    waiters: Vec<Waiter>,
}

pub(super) enum Method {
    /// With no group, offsets are only remembered.
    Memory,
    Group,
    Transaction(Transactions),
}

/// Someone who waits until these offsets are committed.
struct Waiter {
    offsets: Offsets,
    deadline: Instant,
    answer: Sender<anyhow::Result<()>>,
}

impl Committer {
    pub(super) fn new(method: Method) -> Self {
        Self { method, in_flight: None, failure: None, waiters: Vec::new() }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.in_flight.is_none()
    }

    /// Whether a commit is in flight that only the consumer can answer.
    pub(super) fn awaits_consumer(&self) -> bool {
        matches!(self.method, Method::Group) && !self.is_idle()
    }

    /// Why offsets that are ready are not committed.
    pub(super) fn obstacle(&self) -> Option<&str> {
        self.failure.as_deref().or(self
            .in_flight
            .as_ref()
            .filter(|it| !it.is_empty())
            .map(|_| "the broker did not answer"))
    }

    pub(super) fn abort(&mut self) {
        if let Method::Transaction(transactions) = &mut self.method {
            self.in_flight = Some(Offsets::new());
            transactions.abort();
        }
    }

    pub(super) fn wait_for(&mut self, offsets: Offsets, deadline: Instant, answer: Sender<anyhow::Result<()>>) {
        self.waiters.push(Waiter { offsets, deadline, answer });
    }

    pub(super) fn answer_waiters(&mut self, commits: &Offsets, now: Instant) {
        let is_met =
            |waiter: &Waiter| waiter.offsets.iter().all(|(partition, offset)| commits.get(partition) >= Some(offset));
        let over: Vec<_> = self.waiters.extract_if(.., |waiter| is_met(waiter) || waiter.deadline <= now).collect();
        for waiter in over {
            let failure =
                || anyhow!("the commit did not succeed in time: {}", self.obstacle().unwrap_or("a partition was lost"));
            let _ = waiter.answer.send(if is_met(&waiter) { Ok(()) } else { Err(failure()) });
        }
    }
}

impl Driver {
    pub(super) fn commit(&mut self, offsets: &[(PartitionId, i64)]) {
        let offsets: Offsets =
            offsets.iter().filter_map(|&(id, offset)| Some((self.owned.name(id)?.clone(), offset))).collect();
        match &mut self.committer.method {
            Method::Memory => self.control.send(Message::Call(Box::new(|driver| driver.committed(Ok(()))))),
            Method::Group => self.consumer.commit(&offsets),
            Method::Transaction(transactions) => transactions.commit(&self.consumer, offsets.clone()),
        }
        self.committer.in_flight = Some(offsets);
    }

    pub(super) fn poll_transaction(&mut self) -> anyhow::Result<()> {
        if let Method::Transaction(transactions) = &mut self.committer.method
            && let Some(outcome) = transactions.poll(&self.consumer)?
        {
            self.committed(outcome);
        }
        Ok(())
    }

    pub(super) fn committed(&mut self, outcome: Result<(), CommitError>) {
        let Some(offsets) = self.committer.in_flight.take() else { return };
        self.core.handle_commit(outcome.is_ok(), Instant::now());
        if offsets.is_empty() {
            return;
        }
        self.vitals.note_commit(&offsets, outcome.is_ok(), &self.owned);
        self.membership.note_commit(outcome.as_ref().is_err_and(|error| error.fenced));
        let subject = Subject::reading(offsets.keys().map(|it| &*it.topic)).in_group(self.pipeline.group.as_deref());
        let failure = outcome.as_ref().err().map(|error| subject.advise(&error.reason));
        match &failure {
            None => tracing::debug!("committed {offsets:?}"),
            Some(reason) if self.committer.failure != failure => {
                tracing::warn!("a commit failed, and is tried again: {reason}")
            }
            Some(_) => {}
        }
        self.committer.failure = failure;
        let outcome = outcome.map_err(anyhow::Error::new);
        if !matches!(self.committer.method, Method::Memory) {
            (self.hooks.on_commit)(&offsets, outcome.as_ref().copied());
        }
        if outcome.is_ok() {
            self.span.commits.extend(offsets);
        }
    }
}
