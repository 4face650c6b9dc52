//! The clients that a pipeline reads and commits with. Only this module knows which implementation each port has.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use spouthost_core::cluster::GroupCommits;
use spouthost_core::member::{Fetched, TransactionEvent};

use super::wire::DirectFetch;
use super::{ChangelogWrite, ClientSetup, Consumer, ConsumerFactory, Fetch, Group, Lookup, Statistics, Transactions};
use crate::batch::Records;
use crate::{Bound, Offsets, TopicPartition};

pub(crate) struct SourceClients {
    consumer: Consumer,
    /// While there is one, `consumer` holds its partitions paused.
    direct: Option<DirectFetch>,
    factory: Arc<Mutex<Box<dyn ConsumerFactory>>>,
    transactions: Option<Transactions>,
    setup: ClientSetup,
}

impl SourceClients {
    /// `consumer` is the first that `factory` has made.
    pub(crate) fn new(
        factory: Box<dyn ConsumerFactory>,
        mut consumer: Consumer,
        setup: ClientSetup,
    ) -> anyhow::Result<Self> {
        consumer.wake_with(&setup.waker);
        let direct = setup.choose("fetch", || DirectFetch::new(consumer.properties(), &setup))?;
        Ok(Self { consumer, direct, factory: Arc::new(Mutex::new(factory)), transactions: None, setup })
    }

    pub(crate) fn group(&self) -> &dyn Group {
        &self.consumer
    }

    pub(crate) fn group_mut(&mut self) -> &mut dyn Group {
        &mut self.consumer
    }

    pub(crate) fn fetch(&mut self) -> &mut dyn Fetch {
        match &mut self.direct {
            Some(direct) => direct,
            None => &mut self.consumer,
        }
    }

    /// Like [`Group::assign`], whichever client fetches.
    pub(crate) fn assign(&mut self, starts: &Offsets, waiting: &[TopicPartition]) -> anyhow::Result<()> {
        let Some(direct) = &mut self.direct else { return self.consumer.assign(starts, waiting) };
        self.consumer.assign(&Offsets::new(), &Vec::from_iter(starts.keys().chain(waiting).cloned()))?;
        direct.pause(waiting)?;
        direct.read(starts)
    }

    /// Like [`Group::unassign`], whichever client fetches.
    pub(crate) fn unassign(&mut self, partitions: &[TopicPartition]) -> anyhow::Result<()> {
        self.direct.as_mut().map(|direct| direct.pause(partitions)).transpose()?;
        self.consumer.unassign(partitions)
    }

    /// Like [`Fetch::next`]. If the direct path has met something that it lacks, librdkafka goes on from there.
    pub(crate) fn next(&mut self, room: Bound) -> anyhow::Result<Option<(TopicPartition, Fetched<Records>)>> {
        let next = self.fetch().next(room);
        if let Some((lack, positions)) = self.direct.as_ref().map(DirectFetch::lack).transpose()?.flatten() {
            self.setup.fall_back("fetch", lack)?;
            self.consumer.read(positions)?;
            self.direct = None;
        }
        Ok(next)
    }

    pub(crate) fn lookup(&self) -> Lookup {
        self.consumer.lookup()
    }

    pub(crate) fn statistics(&self) -> Option<Statistics> {
        self.direct.as_ref().map_or_else(|| self.consumer.statistics(), DirectFetch::statistics)
    }

    /// Returns the work of making the next consumer. It runs the user's factory, which may block.
    pub(crate) fn next_consumer(&self) -> impl FnOnce() -> anyhow::Result<Consumer> + Send + use<> {
        let factory = self.factory.clone();
        move || factory.lock().create()
    }

    /// The direct path starts afresh too, as the new consumer may have come with new credentials.
    pub(crate) fn replace_consumer(&mut self, mut consumer: Consumer) -> anyhow::Result<()> {
        consumer.wake_with(&self.setup.waker);
        std::mem::replace(&mut self.consumer, consumer).close(Instant::now());
        if self.direct.take().is_some() {
            self.direct = self.setup.choose("fetch", || DirectFetch::new(self.consumer.properties(), &self.setup))?;
        }
        Ok(())
    }

    /// Offsets are committed in these transactions from now on.
    pub(crate) fn use_transactions(&mut self, transactions: Transactions) {
        self.transactions = Some(transactions);
    }

    pub(crate) fn commit_transaction(&mut self, commits: GroupCommits, changelog: Option<ChangelogWrite>) {
        if let Some(transactions) = &mut self.transactions {
            transactions.commit(&mut self.consumer, commits, changelog);
        }
    }

    /// Where the last transaction's records end in this partition of the changelog.
    pub(crate) fn changelog_end(&self, partition: i32) -> Option<i64> {
        self.transactions.as_ref()?.changelog_end(partition)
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
        drop((self.direct, self.transactions));
        self.consumer.close(deadline);
    }
}
