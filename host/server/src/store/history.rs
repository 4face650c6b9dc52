//! The histories of a server that is in no fleet.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Store;
use super::disk::{Staged, make_folder, names_in};
use crate::history::{self, HistoryEntry};
use crate::pipeline_id::PipelineId;

const FORMAT: u32 = 1;

#[derive(Deserialize, Serialize)]
struct HistoryFile {
    format: u32,
    entries: Vec<HistoryEntry>,
}

impl Store {
    /// The oldest entry comes first.
    pub(crate) fn history(&self, id: &PipelineId) -> anyhow::Result<Vec<HistoryEntry>> {
        let path = self.history_path(id);
        let json = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            read => read.context("cannot read the history in the server's state folder")?,
        };
        let damaged = || format!("the history is damaged: move history/{id} out of the server's state folder");
        let file: HistoryFile = serde_json::from_slice(&json).ok().with_context(damaged)?;
        ensure!(file.format == FORMAT, "a newer Spout wrote the history");
        Ok(history::kept(file.entries, Timestamp::now()))
    }

    pub(crate) fn add_to_history(&self, id: &PipelineId, entry: HistoryEntry) -> anyhow::Result<()> {
        let _only_one = self.writing_history.lock();
        let mut entries = self.history(id)?;
        entries.push(entry);
        let file = HistoryFile { format: FORMAT, entries };
        let staged = make_folder(&self.root.join("history").join(&id.tenant))
            .and_then(|()| Staged::write(self.history_path(id), |out| Ok(serde_json::to_writer(out, &file)?)));
        staged.context("cannot write to the server's state folder")?.commit()
    }

    /// Deletes the tenant's histories of which nothing is kept any more.
    pub(super) fn remove_expired_histories(&self, tenant: &str) {
        let _only_one = self.writing_history.lock();
        for name in names_in(&self.root.join("history").join(tenant)).unwrap_or_default() {
            let id = PipelineId::new(tenant, &name);
            if self.history(&id).is_ok_and(|entries| entries.is_empty()) {
                let _ = fs::remove_file(self.history_path(&id));
            }
        }
    }

    fn history_path(&self, id: &PipelineId) -> PathBuf {
        self.root.join("history").join(&id.tenant).join(&id.name)
    }
}
