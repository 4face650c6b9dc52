//! Where a server keeps its tenants' files and histories: in its state folder, and in its fleet if it has one.

use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::sync::Arc;

use anyhow::Context;

use crate::fleet::Fleet;
use crate::history::HistoryEntry;
use crate::pipeline_id::PipelineId;
use crate::release::{Release, Revision};
use crate::store::Store;

/// Every method may block.
#[derive(Clone)]
pub(crate) struct Storage {
    pub(crate) store: Arc<Store>,
    pub(crate) fleet: Option<Arc<Fleet>>,
}

impl Storage {
    pub(crate) fn has_file(&self, tenant: &str, sha256: &str) -> bool {
        self.fleet.as_ref().is_some_and(|fleet| fleet.has_file(tenant, sha256))
            || self.store.find_file(tenant, sha256).is_some()
    }

    /// One of the tenant's files, which is fetched if only the fleet has it.
    pub(crate) fn file(&self, tenant: &str, sha256: &str) -> anyhow::Result<Option<File>> {
        match (self.store.find_file(tenant, sha256), &self.fleet) {
            (None, Some(fleet)) => fleet.fetch_file(tenant, sha256),
            (found, _) => Ok(found),
        }
    }

    /// Like [`file`](Self::file), for one that a revision names.
    pub(crate) fn require_file(&self, tenant: &str, sha256: &str) -> anyhow::Result<File> {
        self.file(tenant, sha256)?.with_context(|| format!("the file {sha256:.12} is lost or damaged: deploy it again"))
    }

    pub(crate) fn release(&self, tenant: &str, revision: &Revision) -> anyhow::Result<Release> {
        let file = BufReader::new(self.require_file(tenant, &revision.release)?);
        serde_json::from_reader(file).ok().context("a newer Spout wrote it")
    }

    /// Keeps a file for a deploy or a rehearsal, which any server may then be asked for.
    pub(crate) fn put_file(&self, tenant: &str, sha256: &str, contents: impl Read + Seek) -> anyhow::Result<()> {
        self.store.put_file(tenant, sha256, contents)?;
        self.share_files(tenant, [sha256])
    }

    pub(crate) fn share_files<'a>(
        &self,
        tenant: &str,
        digests: impl IntoIterator<Item = &'a str>,
    ) -> anyhow::Result<()> {
        self.fleet.as_ref().map_or(Ok(()), |fleet| fleet.share_files(tenant, digests))
    }

    /// Waits until this server knows all that its fleet has done.
    pub(crate) fn catch_up(&self) -> anyhow::Result<()> {
        self.fleet.as_ref().map_or(Ok(()), |fleet| fleet.catch_up())
    }

    pub(crate) fn history(&self, id: &PipelineId) -> anyhow::Result<Vec<HistoryEntry>> {
        match &self.fleet {
            Some(fleet) => Ok(fleet.history(id)),
            None => self.store.history(id),
        }
    }

    /// Notes what has been done. A failure is only logged, as the deed stands.
    pub(crate) fn add_to_history(&self, id: &PipelineId, entry: HistoryEntry) {
        if self.history(id).is_ok_and(|earlier| entry.repeats(&earlier)) {
            return;
        }
        let (who, summary) = (entry.who.clone(), entry.summary.clone());
        match &self.fleet {
            Some(fleet) => fleet.add_to_history(id, entry),
            None => {
                if let Err(error) = self.store.add_to_history(id, entry) {
                    tracing::error!("the history of pipeline {id} lacks {summary:?}, by {who}: {error:#}");
                }
            }
        }
    }
}
