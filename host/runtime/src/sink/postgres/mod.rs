//! Tuples as rows of PostgreSQL tables, with a transaction for each batch.

mod catalog;
mod changes;
mod connection;
mod rows;
mod statement;
mod transaction;
mod trouble;
mod writer;

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use spouthost_core::{Order, SinkPolicy};
use tokio::runtime::Handle;
use tokio::task::JoinSet;

pub(super) use self::rows::Rows;
use self::writer::Writer;
use super::context::reserve_connections;
use super::item::Gathered;
use super::{Context, Delivery, Sink};
use crate::model::io_runtime;
use crate::tenant::{Descriptors, Tenant};
use crate::{config, invalid};

/// A batch that is no longer wanted is rolled back, as it could land on what the partition's next owner has written.
pub(super) struct PostgresSink {
    writer: Arc<Writer>,
    gathered: Gathered,
    /// They end with the sink.
    tasks: JoinSet<()>,
    /// The ids of the batches under way, and whether each is cancelled.
    under_way: Vec<(Range<u64>, Weak<AtomicBool>)>,
    concurrency: usize,
    runtime: Handle,
    _descriptors: Option<Descriptors>,
}

impl PostgresSink {
    pub(super) fn start(
        config: &config::PostgresSink,
        context: Context<'_>,
        tenant: Option<&Arc<Tenant>>,
    ) -> anyhow::Result<Self> {
        let writer = Writer::new(config, context).map_err(|error| invalid!("the postgres sink's TLS: {error:#}"))?;
        let (concurrency, descriptors) = reserve_connections(config.concurrency, tenant);
        Ok(Self {
            writer: Arc::new(writer),
            gathered: Gathered::default(),
            tasks: JoinSet::new(),
            under_way: Vec::new(),
            concurrency,
            runtime: io_runtime()?.clone(),
            _descriptors: descriptors,
        })
    }
}

impl Sink for PostgresSink {
    /// A database that is silent is down, whatever the rows, so the sink keeps the time itself.
    fn policy(&self) -> SinkPolicy {
        SinkPolicy::Single { concurrency: self.concurrency, order: Order::Key, times_out: false }
    }

    fn send(&mut self, delivery: Delivery) {
        self.gathered.push(delivery);
    }

    fn flush(&mut self) {
        let Some((batch, ids)) = self.gathered.take() else { return };
        while self.tasks.try_join_next().is_some() {}
        self.under_way.retain(|(_, is_cancelled)| is_cancelled.strong_count() > 0);
        let is_cancelled = Arc::default();
        self.under_way.push((ids.clone(), Arc::downgrade(&is_cancelled)));
        self.tasks.spawn_on(self.writer.clone().deliver(batch, ids, is_cancelled), &self.runtime);
    }

    fn cancel(&mut self, ids: Range<u64>) {
        let batches = self.under_way.iter().filter(|(batch, _)| batch.start < ids.end && ids.start < batch.end);
        batches.filter_map(|(_, is_cancelled)| is_cancelled.upgrade()).for_each(|it| it.store(true, Relaxed));
    }
}
