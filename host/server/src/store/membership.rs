//! What a state folder remembers of the fleet that it has joined.

use std::fs;

use anyhow::Context;

use super::Store;
use super::disk::{Staged, make_folder, names_in};
use crate::pipeline_id::PipelineId;
use crate::unique;

impl Store {
    /// Whether its pipelines have been brought into the fleet with this id.
    pub(crate) fn has_joined(&self, fleet: &str) -> bool {
        fs::read(self.root.join("fleet")).is_ok_and(|line| line == marker(fleet).as_bytes())
    }

    pub(crate) fn mark_joined(&self, fleet: &str) -> anyhow::Result<()> {
        let staged = Staged::write(self.root.join("fleet"), |file| file.write_all(marker(fleet).as_bytes()));
        staged.context("cannot write to the server's state folder")?.commit()
    }

    /// What a server deploys while it is in no fleet is then brought in when it joins one again.
    pub(crate) fn mark_alone(&self) {
        let _ = fs::remove_file(self.root.join("fleet"));
    }

    /// The pipelines of every tenant, whether the host file has it or not.
    pub(crate) fn all_pipelines(&self) -> anyhow::Result<Vec<PipelineId>> {
        let mut all = Vec::new();
        for tenant in names_in(&self.root.join("tenants")).context("cannot read the server's state folder")? {
            all.extend(self.names(&tenant)?.iter().map(|name| PipelineId::new(&tenant, name)));
        }
        Ok(all)
    }

    /// Moves a deployment to where nothing runs or deletes it. Returns that place, within the state folder.
    pub(crate) fn set_aside(&self, id: &PipelineId) -> anyhow::Result<String> {
        let place = format!("aside/{id}.{}", unique::id());
        let dir = self.deployment_dir(&id.tenant, &id.name);
        let moved = make_folder(&self.root.join("aside").join(&id.tenant))
            .and_then(|()| fs::rename(&dir.files, self.root.join(&place)));
        moved.context("cannot change the server's state folder")?;
        dir.remove_copies();
        Ok(place)
    }
}

fn marker(fleet: &str) -> String {
    format!("spout-fleet 1 {fleet}\n")
}
