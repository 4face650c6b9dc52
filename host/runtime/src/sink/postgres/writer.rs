//! Takes a batch to the database, and tells the core what came of it.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use spouthost_core::{Availability, Backoff, Verdict};
use tokio::time::timeout;

use super::changes::{self, Changes};
use super::connection::{Connection, Connector};
use super::transaction::Transaction;
use super::trouble::{Trouble, cause};
use crate::config::PostgresSink;
use crate::sink::item::Gathered;
use crate::sink::{Context, Report, Reporter};

/// Routes come from records, so past this many tables that took no rows, all their back-offs start again.
const MAX_CLOSED: usize = 10_000;

pub(super) struct Writer {
    config: PostgresSink,
    connector: Connector,
    idle: Mutex<Vec<Connection>>,
    /// How often in a row each table has taken no rows, by the core's number for it.
    closed: Mutex<HashMap<u64, u32>>,
    timeout: Duration,
    backoff: Backoff,
    reporter: Reporter,
}

impl Writer {
    pub(super) fn new(config: &PostgresSink, context: Context<'_>) -> anyhow::Result<Self> {
        Ok(Self {
            config: config.clone(),
            connector: Connector::new(&config.database, context.retry.timeout)?,
            idle: Mutex::default(),
            closed: Mutex::default(),
            timeout: context.retry.timeout,
            backoff: context.retry.backoff,
            reporter: context.reporter,
        })
    }

    pub(super) async fn deliver(self: Arc<Self>, batch: Gathered, ids: Range<u64>, is_cancelled: Arc<AtomicBool>) {
        let changes = match changes::of(&batch, !self.config.key.is_empty()) {
            Ok(changes) => changes,
            Err(reason) => return self.reporter.verdict(ids.start, Verdict::Reject(reason)),
        };
        // A slow database must not keep the tuples' whole batches in memory.
        drop(batch);
        let id = ids.start;
        let report = match self.write(&changes, &is_cancelled).await {
            Ok(()) => {
                self.note_open(&changes);
                Report::Verdict(ids, Verdict::Ack)
            }
            Err(Trouble::Row { reason, words: None }) => Report::Verdict(ids, Verdict::Reject(reason.into())),
            Err(Trouble::Row { reason, words: Some(words) }) => {
                Report::Explained(id, Verdict::Reject(reason.into()), words.into())
            }
            Err(Trouble::Tables(tables)) => {
                tables.into_iter().for_each(|(table, reason)| self.close(table, reason.into()));
                Report::Returned(ids)
            }
            Err(Trouble::Cancelled) => Report::Returned(ids),
            Err(Trouble::Database { reason, may_have_arrived, is_too_slow }) => {
                if is_too_slow {
                    self.reporter.report(Report::TooLarge(id));
                }
                Report::Verdict(
                    ids,
                    Verdict::Unavailable { reason: reason.into(), may_have_arrived, retry_after: None },
                )
            }
        };
        self.reporter.report(report);
    }

    async fn write(&self, changes: &[Changes], is_cancelled: &AtomicBool) -> Result<(), Trouble> {
        let connection = self.connection().await?;
        let transaction = Transaction { client: &connection.client, config: &self.config, changes };
        let written = timeout(self.timeout, transaction.write(self.timeout)).await;
        let result = match written.unwrap_or_else(|_| Err(self.silence(false))) {
            Ok(()) if is_cancelled.load(Relaxed) => return Err(Trouble::Cancelled),
            Ok(()) => timeout(self.timeout, transaction.commit()).await.unwrap_or_else(|_| Err(self.silence(true))),
            Err(trouble) => Err(trouble),
        };
        if matches!(result, Err(Trouble::Database { .. })) {
            // After a failover, the others lead to the wrong server too.
            self.idle.lock().clear();
        } else {
            self.idle.lock().push(connection);
        }
        result
    }

    async fn connection(&self) -> Result<Connection, Trouble> {
        if let Some(idle) = std::iter::from_fn(|| self.idle.lock().pop()).find(|it| !it.client.is_closed()) {
            return Ok(idle);
        }
        let why = match timeout(self.timeout, self.connector.connect()).await {
            Ok(Ok(connection)) => return Ok(connection),
            Ok(Err(error)) => cause(&error),
            Err(_) => format!("no answer within {:?}", self.timeout),
        };
        Err(Trouble::database(format!("cannot connect to {}: {why}", self.config.database)))
    }

    fn silence(&self, is_of_commit: bool) -> Trouble {
        let reason = format!("{} did not answer within {:?}", self.config.database, self.timeout);
        Trouble::Database { reason, may_have_arrived: is_of_commit, is_too_slow: !is_of_commit }
    }

    /// Holds back a table's rows for a back-off. Only a write can tell whether its trouble is over.
    fn close(self: &Arc<Self>, table: u64, reason: Arc<str>) {
        let mut closed = self.closed.lock();
        if closed.len() >= MAX_CLOSED {
            closed.clear();
        }
        let failures = closed.entry(table).and_modify(|count| *count = count.saturating_add(1)).or_insert(1);
        let (wait, writer) = (self.backoff.after(*failures), Arc::downgrade(self));
        self.reporter.report(Report::Destination(table, Availability::Closed(reason.clone())));
        tokio::spawn(async move {
            tokio::time::sleep(wait).await;
            if let Some(writer) = writer.upgrade() {
                let is_closed = writer.closed.lock().contains_key(&table);
                let availability = if is_closed { Availability::Degraded(reason) } else { Availability::Open };
                writer.reporter.report(Report::Destination(table, availability));
            }
        });
    }

    fn note_open(&self, changes: &[Changes]) {
        let mut closed = self.closed.lock();
        for table in changes.iter().map(|it| it.destination).filter(|table| closed.remove(table).is_some()) {
            self.reporter.report(Report::Destination(table, Availability::Open));
        }
    }
}
