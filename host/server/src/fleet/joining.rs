//! A server's start in a fleet: its secret is checked, and its state folder is brought in once.

use std::sync::Arc;

use spouthost::invalid;

use super::Fleet;
use super::record::{self, PipelineRecord, Record, Value};
use crate::history::{Action, HistoryEntry, THE_SERVER};
use crate::pipeline_id::PipelineId;
use crate::store::Deployment;
use crate::unique;

impl Fleet {
    /// Reads the fleet's topic to its end, and makes this server known. It may be called again after a failure.
    pub(crate) fn join(self: &Arc<Self>) -> anyhow::Result<()> {
        self.catch_up()?;
        let id = self.identify()?;
        self.files.extent()?;
        self.calls.catch_up()?;
        let has_joined = self.store.has_joined(&id);
        for pipeline in self.store.all_pipelines()? {
            self.review_stored(&pipeline, has_joined)?;
        }
        self.store.mark_joined(&id)?;
        self.calls.announce()?;
        self.start_upkeep()
    }

    /// The fleet's id, which its first server gives it.
    fn identify(&self) -> anyhow::Result<String> {
        loop {
            if self.records.is_secret_wrong() {
                return Err(invalid!(
                    "`fleet.secret` is not the secret of the fleet in topic {}: give this server that of the others",
                    self.records.tail.journal.topic()
                ));
            }
            if let Some(id) = self.id() {
                return Ok(id);
            }
            self.records.write(&[self.next_record(record::FLEET.into(), Value::Fleet { id: unique::id() })])?;
        }
    }

    /// Nothing that the fleet has not seen is deleted: it is brought in, or else set aside.
    fn review_stored(&self, id: &PipelineId, has_joined: bool) -> anyhow::Result<()> {
        let dir = self.store.deployment_dir(&id.tenant, &id.name);
        let is_known = self.records.catalog().value(&record::pipeline_key(id)).is_some();
        if has_joined && is_known {
            return Ok(());
        }
        let stored = dir.load().ok().flatten();
        if let Some(deployment) = stored.as_ref().filter(|_| !has_joined && !is_known) {
            dir.put_releases(deployment)?;
            self.import(id, deployment.clone())?;
        }
        let desired = self.desired(id).unwrap_or_default();
        let wanted = desired.record.revisions.current().map(|revision| &revision.release);
        if wanted.is_none() || stored.map(|deployment| deployment.proven().current.sha256()).as_ref() != wanted {
            let place = self.store.set_aside(id)?;
            let why = if wanted.is_some() { "has another version of it" } else { "does not have it" };
            tracing::warn!("pipeline {id} is moved to {place} in the state folder, as the fleet {why}");
        }
        Ok(())
    }

    /// The records have the lowest version, so they never beat a deploy or a removal, however late they land.
    fn import(&self, id: &PipelineId, deployment: Deployment) -> anyhow::Result<()> {
        let Deployment { revisions, paused, finished, file, .. } = deployment.proven();
        self.share_files(&id.tenant, revisions.digests())?;
        let mut entries = self.store.history(id).unwrap_or_default();
        entries.push(HistoryEntry {
            server: Some(self.name().into()),
            sha256: revisions.current().map(|revision| revision.release.clone()),
            ..HistoryEntry::new(THE_SERVER, Action::Import, "brought in from the state folder")
        });
        let history = entries.into_iter().map(|entry| (record::history_key(id, &entry.id), Value::History(entry)));
        let end = revisions.current().filter(|_| finished).map(|it| Value::Finished { revision_id: it.id.clone() });
        let others = history.chain(end.map(|end| (record::finished_key(id), end)));
        let pipeline = Value::Pipeline(PipelineRecord { revisions, probation: None, file });
        let values =
            others.chain([(record::paused_key(id), Value::Paused(paused)), (record::pipeline_key(id), pipeline)]);
        self.records.write(&Vec::from_iter(values.map(|(key, value)| (key, Record::new(0, value)))))?;
        tracing::info!("pipeline {id} is brought into the fleet from the state folder");
        Ok(())
    }
}
