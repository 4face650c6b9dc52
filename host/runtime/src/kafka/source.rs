//! The clients that a pipeline reads and commits with. Only this module knows which implementation each port has.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use spouthost_core::cluster::GroupCommits;
use spouthost_core::member::TransactionEvent;

use super::{Consumer, ConsumerFactory, Fetch, Group, Lookup, Statistics, Transactions, Waker};

pub(crate) struct SourceClients {
    consumer: Consumer,
    factory: Arc<Mutex<Box<dyn ConsumerFactory>>>,
    transactions: Option<Transactions>,
    waker: Waker,
}

impl SourceClients {
    /// `consumer` is the first that `factory` has made. `waker` is called whenever a port has something new.
    pub(crate) fn new(factory: Box<dyn ConsumerFactory>, mut consumer: Consumer, waker: Waker) -> Self {
        consumer.wake_with(&waker);
        Self { consumer, factory: Arc::new(Mutex::new(factory)), transactions: None, waker }
    }

    pub(crate) fn group(&self) -> &dyn Group {
        &self.consumer
    }

    pub(crate) fn group_mut(&mut self) -> &mut dyn Group {
        &mut self.consumer
    }

    pub(crate) fn fetch(&mut self) -> &mut dyn Fetch {
        &mut self.consumer
    }

    pub(crate) fn lookup(&self) -> Lookup {
        self.consumer.lookup()
    }

    pub(crate) fn statistics(&self) -> Option<Statistics> {
        self.consumer.statistics()
    }

    /// Returns the work of making the next consumer. It runs the user's factory, which may block.
    pub(crate) fn next_consumer(&self) -> impl FnOnce() -> anyhow::Result<Consumer> + Send + use<> {
        let factory = self.factory.clone();
        move || factory.lock().create()
    }

    pub(crate) fn replace_consumer(&mut self, mut consumer: Consumer) {
        consumer.wake_with(&self.waker);
        std::mem::replace(&mut self.consumer, consumer).close(Instant::now());
    }

    /// Offsets are committed in these transactions from now on.
    pub(crate) fn use_transactions(&mut self, transactions: Transactions) {
        self.transactions = Some(transactions);
    }

    pub(crate) fn commit_transaction(&mut self, commits: GroupCommits) {
        if let Some(transactions) = &mut self.transactions {
            transactions.commit(&mut self.consumer, commits);
        }
    }

    pub(crate) fn replace_producer(&mut self) {
        if let Some(transactions) = &mut self.transactions {
            transactions.replace_producer();
        }
    }

    pub(crate) fn poll_transaction(&mut self) -> anyhow::Result<Option<TransactionEvent>> {
        self.transactions.as_mut().map_or(Ok(None), |transactions| transactions.poll(&mut self.consumer))
    }

    /// Leaves the group, and waits for that until `deadline`. Any rebalance must be answered first.
    pub(crate) fn close(self, deadline: Instant) {
        drop(self.transactions);
        self.consumer.close(deadline);
    }
}
