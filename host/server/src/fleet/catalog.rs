//! What the fleet's records come to, and what is to be done about them. It has no I/O and no clock.
//!
//! Compaction keeps each key's last record, which may be forged, replayed, or the loser of a race. So a server that
//! knows a better one writes that again, and a server that starts later reads the same as the others.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::bail;
use jiff::Timestamp;
use spouthost::invalid;

use super::record::{self, FileRecord, PipelineRecord, Record, Value};
use super::seal::SecretId;
use crate::history::{self, HistoryEntry};
use crate::pipeline_id::PipelineId;

/// A file that no revision names is kept this long, as its deploy or rehearsal may be under way.
const FILE_GRACE_MILLIS: i64 = 3_600_000;
/// One tenant may have this much of such files, which is four times the largest deploy.
const MAX_UNUSED_BYTES: u64 = 2 << 30;
const MAX_UNUSED_FILES: usize = 16_384;

#[derive(Default)]
pub(super) struct Catalog(BTreeMap<String, Slot>);

struct Slot {
    record: Record,
    /// The secret of the key's last record in the topic, if that is this one.
    sealed_with: Option<SecretId>,
}

/// What one record of the topic turns out to be.
pub(super) enum Found {
    Signed(Record, SecretId),
    /// Kafka's tombstone, which cannot be signed.
    Tombstone,
    Unsigned,
}

/// What every server is to make of a pipeline.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Desired {
    /// A revision that has failed is taken out.
    pub(crate) record: PipelineRecord,
    pub(crate) paused: bool,
    /// Whether the current revision has reached its end, and so must not be started again.
    pub(crate) finished: bool,
    /// Why the last revision has failed, if it has.
    pub(crate) failure: Option<String>,
}

impl Desired {
    pub(crate) fn is_deployed(&self) -> bool {
        self.record.revisions.current().is_some()
    }
}

impl Catalog {
    /// Takes the topic's next record. Returns false if no server of the fleet can have meant it.
    pub(super) fn read(&mut self, key: &str, found: Found, now: Timestamp) -> bool {
        match found {
            Found::Signed(record, secret) => {
                self.offer(key, record, Some(secret));
                true
            }
            Found::Tombstone if self.may_be_deleted(key, now) => {
                self.0.remove(key);
                true
            }
            Found::Tombstone | Found::Unsigned => {
                self.0.get_mut(key).into_iter().for_each(|slot| slot.sealed_with = None);
                false
            }
        }
    }

    /// Takes a record that counts at once, and is written when Kafka allows.
    pub(super) fn propose(&mut self, key: &str, record: Record) {
        if self.0.get(key).is_none_or(|slot| slot.record.version < record.version) {
            self.offer(key, record, None);
        }
    }

    /// The topic is read from its start, and may have lost records. Files are forgotten, as they may have gone too.
    pub(super) fn begin_again(&mut self) {
        self.0.retain(|key, _| !key.starts_with(record::FILES));
        self.0.values_mut().for_each(|slot| slot.sealed_with = None);
    }

    pub(super) fn value(&self, key: &str) -> Option<&Value> {
        self.0.get(key).map(|slot| &*slot.record.value)
    }

    /// A record that beats the one that `key` has.
    pub(super) fn next_record(&self, key: &str, value: Value) -> Record {
        Record::new(self.0.get(key).map_or(0, |slot| slot.record.version.count) + 1, value)
    }

    /// Every pipeline that the fleet has, or has had.
    pub(super) fn pipelines(&self) -> impl Iterator<Item = PipelineId> {
        let names = self.under(record::PIPELINES).filter_map(|(key, _)| record::names_in(key));
        names.map(|(tenant, name)| PipelineId::new(tenant, name))
    }

    pub(super) fn desired(&self, id: &PipelineId) -> anyhow::Result<Desired> {
        let mut desired = match self.value(&record::pipeline_key(id)) {
            None => return Ok(Desired::default()),
            Some(Value::Pipeline(record)) => Desired { record: record.clone(), ..Desired::default() },
            Some(_) => bail!("a newer Spout deployed it: upgrade this server"),
        };
        if let Some(Value::Failed { revision_id, why }) = self.value(&record::failed_key(id))
            && desired.record.revisions.current_id() == Some(revision_id)
        {
            desired.record.revisions.drop_current();
            (desired.record.probation, desired.failure) = (None, Some(why.clone()));
        }
        desired.finished = matches!(self.value(&record::finished_key(id)), Some(Value::Finished { revision_id })
            if desired.record.revisions.current_id() == Some(revision_id));
        desired.paused = desired.is_deployed() && self.value(&record::paused_key(id)) == Some(&Value::Paused(true));
        Ok(desired)
    }

    pub(super) fn history(&self, id: &PipelineId, now: Timestamp) -> Vec<HistoryEntry> {
        let entries = self.under(&record::history_key(id, "")).filter_map(|(_, value)| match value {
            Value::History(entry) => Some(entry.clone()),
            _ => None,
        });
        history::kept(entries.collect(), now)
    }

    pub(super) fn file(&self, key: &str) -> Option<FileRecord> {
        if let Some(Value::File(file)) = self.value(key) { Some(*file) } else { None }
    }

    /// The secrets that its records and files are sealed with.
    pub(super) fn secrets(&self) -> BTreeSet<SecretId> {
        let of_files = self.under(record::FILES).filter_map(|(key, _)| Some(self.file(key)?.secret));
        self.0.values().filter_map(|slot| slot.sealed_with).chain(of_files).collect()
    }

    /// The records to write again: those that are not their key's last, and any not sealed with `secret`.
    pub(super) fn to_rewrite(&self, secret: Option<SecretId>) -> Vec<(String, Record)> {
        let is_due = |slot: &Slot| slot.sealed_with.is_none() || secret.is_some_and(|it| slot.sealed_with != Some(it));
        self.0.iter().filter(|(_, slot)| is_due(slot)).map(|(key, slot)| (key.clone(), slot.record.clone())).collect()
    }

    /// The keys of the files that kept revisions need, or `None` if a newer Spout may need others.
    pub(super) fn needed_files(&self) -> Option<BTreeSet<String>> {
        let mut needed = BTreeSet::new();
        for (key, value) in self.under(record::PIPELINES) {
            let (Value::Pipeline(pipeline), (tenant, _)) = (value, record::names_in(key)?) else { return None };
            needed.extend(pipeline.revisions.digests().map(|sha256| record::file_key(tenant, sha256)));
        }
        Some(needed)
    }

    /// Refuses a file of the tenant's if too many of its others are there for no revision.
    pub(super) fn check_room(&self, tenant: &str, sha256: &str) -> anyhow::Result<()> {
        let Some(needed) = self.needed_files().filter(|it| !it.contains(&record::file_key(tenant, sha256))) else {
            return Ok(());
        };
        let unneeded = self.under(&record::file_key(tenant, "")).filter(|(key, _)| !needed.contains(*key));
        let sizes = Vec::from_iter(unneeded.filter_map(|(key, _)| Some(self.file(key)?.bytes)));
        if sizes.len() >= MAX_UNUSED_FILES || sizes.iter().sum::<u64>() >= MAX_UNUSED_BYTES {
            return Err(invalid!(
                "tenant {tenant} may have {MAX_UNUSED_FILES} files of {} GiB in the fleet that no revision uses: each is \
                 deleted an hour after it was sent, so try again later",
                MAX_UNUSED_BYTES >> 30
            ));
        }
        Ok(())
    }

    pub(super) fn unused_files(&self, now: Timestamp) -> Vec<(String, FileRecord)> {
        let Some(needed) = self.needed_files() else { return Vec::new() };
        let unneeded = self.under(record::FILES).map(|(key, _)| key).filter(|key| !needed.contains(*key));
        let files = unneeded.filter_map(|key| Some((key.to_owned(), self.file(key)?)));
        files.filter(|(_, file)| file.written_ms + FILE_GRACE_MILLIS < now.as_millisecond()).collect()
    }

    /// The keys of the entries that the pipeline's history no longer keeps.
    pub(super) fn expired_history(&self, id: &PipelineId, now: Timestamp) -> Vec<String> {
        let kept = BTreeSet::from_iter(self.history(id, now).iter().map(|entry| record::history_key(id, &entry.id)));
        let known = self.under(&record::history_key(id, "")).filter(|(_, value)| **value != Value::Unknown);
        known.map(|(key, _)| key.to_owned()).filter(|key| !kept.contains(key)).collect()
    }

    fn offer(&mut self, key: &str, record: Record, sealed_with: Option<SecretId>) {
        match self.0.get_mut(key) {
            Some(slot) if slot.record.version > record.version => slot.sealed_with = None,
            _ => drop(self.0.insert(key.into(), Slot { record, sealed_with })),
        }
    }

    /// A file that is needed after all is written again by a server that has it.
    fn may_be_deleted(&self, key: &str, now: Timestamp) -> bool {
        let is_expired =
            |(tenant, name)| self.expired_history(&PipelineId::new(tenant, name), now).iter().any(|it| it == key);
        key.starts_with(record::FILES)
            || key.starts_with(record::HISTORIES)
                && (!self.0.contains_key(key) || record::names_in(key).is_some_and(is_expired))
    }

    fn under<'a>(&'a self, prefix: &str) -> impl Iterator<Item = (&'a str, &'a Value)> + use<'a> {
        let prefix = prefix.to_owned();
        let slots = self.0.range(prefix.clone()..).take_while(move |(key, _)| key.starts_with(&prefix));
        slots.map(|(key, slot)| (key.as_str(), &*slot.record.value))
    }
}
