//! What the servers of a fleet share. Kafka is all the coordination: there is no leader, and any server may write.
//!
//! | Topic | Holds | See |
//! |---|---|---|
//! | `TOPIC` | Each pipeline's desired state and history | [`record`], and [`catalog`] for what they come to |
//! | `TOPIC.files` | Plugins and other files | [`files`] |
//! | `TOPIC.calls` | Heartbeats, and the calls between servers | [`calls`] |
//!
//! Every value is [sealed](seal). The methods that write or catch up block.

mod calls;
mod catalog;
mod files;
mod joining;
mod peers;
mod record;
mod records;
mod seal;
mod tail;
#[cfg(test)]
mod tests;
mod upkeep;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crossbeam_channel::Receiver;
use jiff::Timestamp;
use parking_lot::Mutex;
use spouthost::config::{self, FleetSecret};
use spouthost::kafka::Journal;
use tokio::sync::mpsc::UnboundedReceiver;

pub(crate) use self::calls::{Calls, IncomingCall};
pub(crate) use self::catalog::Desired;
pub use self::peers::ServerState;
pub(crate) use self::peers::{Heartbeat, SILENT_AFTER};
pub(crate) use self::record::{PipelineRecord, Probation};
use self::record::{Record, Value};
use self::records::Records;
use self::seal::Seal;
use crate::history::HistoryEntry;
use crate::pipeline_id::PipelineId;
use crate::release::Revision;
use crate::store::Store;

/// Only closed segments are compacted. The lag leaves time to write a record again that another has displaced.
const COMPACTED: &[(&str, &str)] =
    &[("cleanup.policy", "compact"), ("segment.bytes", "67108864"), ("min.compaction.lag.ms", "3600000")];
/// A tap's records pass through the calls, and should not stay long.
const SHORT_LIVED: &[(&str, &str)] =
    &[("cleanup.policy", "delete"), ("retention.ms", "600000"), ("segment.ms", "600000")];

pub(crate) struct Fleet {
    pub(crate) calls: Arc<Calls>,
    records: Arc<Records>,
    files: Journal,
    seal: Arc<Seal>,
    store: Arc<Store>,
    fetching: Mutex<()>,
    /// Whether there may be records to seal with another secret.
    has_new_secrets: AtomicBool,
    /// Why the last round of upkeep failed, if it did.
    trouble: Mutex<Option<String>>,
}

impl Fleet {
    /// Begins to read in the background, and writes nothing until it [joins](Self::join). Returns the others' calls too.
    pub(crate) fn new(
        config: &config::Fleet,
        name: String,
        store: Arc<Store>,
    ) -> anyhow::Result<(Arc<Self>, UnboundedReceiver<IncomingCall>)> {
        let journal = |topic: &str, settings| Journal::new(topic, settings, &config.kafka, config.transport);
        let seal = Arc::new(Seal::new(&config.secrets)?);
        let records = Records::new(journal(&config.topic, COMPACTED)?, seal.clone());
        records.tail.start(records.reader())?;
        let (calls, asked) = Calls::start(journal(&config.calls_topic(), SHORT_LIVED)?, seal.clone(), name)?;
        let fleet = Self {
            calls,
            records,
            files: journal(&config.files_topic(), COMPACTED)?,
            seal,
            store,
            fetching: Mutex::default(),
            has_new_secrets: AtomicBool::new(config.secrets.len() > 1),
            trouble: Mutex::default(),
        };
        Ok((Arc::new(fleet), asked))
    }

    /// What this server is called.
    pub(crate) fn name(&self) -> &str {
        &self.calls.name
    }

    /// What tells this fleet from any other, once it has been joined.
    pub(crate) fn id(&self) -> Option<String> {
        if let Some(Value::Fleet { id }) = self.records.catalog().value(record::FLEET) {
            Some(id.clone())
        } else {
            None
        }
    }

    /// Why this server may be missing changes, while that is so.
    pub(crate) fn trouble(&self) -> Option<String> {
        self.trouble.lock().clone()
    }

    /// Refuses secrets that could not open what the fleet has now.
    pub(crate) fn set_secrets(&self, secrets: &[FleetSecret]) -> anyhow::Result<()> {
        let in_use = self.records.catalog().secrets();
        if self.seal.set_secrets(secrets, &in_use)? {
            // What another server has sealed with the new secret was ignored.
            self.records.tail.read_again();
        }
        self.has_new_secrets.store(secrets.len() > 1, Ordering::Relaxed);
        self.records.wake_watchers();
        Ok(())
    }

    /// Waits until this server knows every change that the fleet has made.
    pub(crate) fn catch_up(&self) -> anyhow::Result<()> {
        self.records.tail.catch_up()
    }

    /// A channel that has a message whenever something may have changed.
    pub(crate) fn watch(&self) -> Receiver<()> {
        self.records.watch()
    }

    /// Every pipeline that the fleet has, or has had.
    pub(crate) fn pipelines(&self) -> Vec<PipelineId> {
        self.records.catalog().pipelines().collect()
    }

    pub(crate) fn desired(&self, id: &PipelineId) -> anyhow::Result<Desired> {
        self.records.catalog().desired(id)
    }

    pub(crate) fn history(&self, id: &PipelineId) -> Vec<HistoryEntry> {
        self.records.catalog().history(id, Timestamp::now())
    }

    /// Makes `next` the pipeline's record, unless the fleet has left the revision `base` meanwhile. Returns whether it did.
    pub(crate) fn change(
        &self,
        id: &PipelineId,
        base: Option<&str>,
        next: PipelineRecord,
        entry: HistoryEntry,
    ) -> anyhow::Result<bool> {
        self.share_files(&id.tenant, next.revisions.digests())?;
        self.catch_up()?;
        let catalog = self.records.catalog();
        if catalog.desired(id)?.record.revisions.current_id() != base {
            return Ok(false);
        }
        let mut values = vec![(record::pipeline_key(id), Value::Pipeline(next)), self.history_value(id, entry)];
        if base.is_none() {
            // A pipeline that was removed while it was paused does not come back paused.
            values.insert(0, (record::paused_key(id), Value::Paused(false)));
        }
        let records =
            Vec::from_iter(values.into_iter().map(|(key, value)| (key.clone(), catalog.next_record(&key, value))));
        drop(catalog);
        self.records.write(&records).map(|()| true)
    }

    pub(crate) fn set_paused(&self, id: &PipelineId, paused: bool, entry: HistoryEntry) -> anyhow::Result<()> {
        let (key, entry) = self.history_value(id, entry);
        self.records
            .write(&[self.next_record(record::paused_key(id), Value::Paused(paused)), self.next_record(key, entry)])
    }

    /// Has the whole fleet return to the revision before `failed`. It does not block, and cannot fail.
    pub(crate) fn report_failure(&self, id: &PipelineId, failed: &Revision, why: &str, entry: HistoryEntry) {
        // Servers that see the same failure write the same keys, and a late report cannot hide a later revision's.
        let (key, entry) = self.history_value(id, HistoryEntry { id: failed.id.clone(), ..entry });
        let why = format!("on server {}, {why}", self.name());
        let failure = Record::new(failed.number, Value::Failed { revision_id: failed.id.clone(), why });
        self.records.propose(vec![(record::failed_key(id), failure), (key, Record::new(1, entry))]);
    }

    /// Keeps servers that start later from running `revision` again. It does not block, and cannot fail.
    pub(crate) fn report_end(&self, id: &PipelineId, revision: &Revision) {
        let end = Record::new(revision.number, Value::Finished { revision_id: revision.id.clone() });
        self.records.propose(vec![(record::finished_key(id), end)]);
    }

    /// An entry that Kafka does not take now is written later.
    pub(crate) fn add_to_history(&self, id: &PipelineId, entry: HistoryEntry) {
        let (key, entry) = self.history_value(id, entry);
        let records = vec![self.next_record(key, entry)];
        if self.trouble().is_some() || self.records.write(&records).is_err() {
            self.records.propose(records);
        }
    }

    fn history_value(&self, id: &PipelineId, entry: HistoryEntry) -> (String, Value) {
        (record::history_key(id, &entry.id), Value::History(HistoryEntry { server: Some(self.name().into()), ..entry }))
    }

    fn next_record(&self, key: String, value: Value) -> (String, Record) {
        let record = self.records.catalog().next_record(&key, value);
        (key, record)
    }
}
