//! Makes an edited pipeline file into a swap that can be rehearsed.

use spouthost::config::{Diff, Rollout};
use spouthost::invalid;
use spouthost::swap::Swap;

use super::Supervisor;
use crate::error::{Error, Result};
use crate::release::Release;
use crate::upload::Upload;

impl Supervisor {
    /// Checks an upload, and keeps its files until the next change or rehearsal.
    pub(super) fn stage_upload(&mut self, upload: Upload) -> Result<Release> {
        self.catch_up()?;
        let release = self.put_release(upload, None);
        self.prune(release.as_ref().ok());
        let release = release?;
        self.storage.share_files(&self.id.tenant, release.digests())?;
        Ok(release)
    }

    /// The swap that would take the running pipeline to `release`.
    pub(super) fn swap_for(&mut self, release: &Release) -> Result<Swap> {
        self.catch_up()?;
        let Some(run) = &self.run else { return Err(Error::Conflict(self.hosted.view().describe(&self.hosted.name))) };
        self.prune(Some(release));
        self.take_files(release)?;
        let prepared = self.prepare(release)?;
        let diff = Diff::between(&run.prepared.pipeline, &prepared.pipeline);
        let refuse = |why: &str| Err(invalid!("only a change to one stage can be rehearsed, and this {why}").into());
        match diff.rollout() {
            Rollout::Swap(spec) => Ok(prepared.swap(spec)?),
            Rollout::Unchanged => refuse("changes nothing that runs"),
            Rollout::RemoveStage => refuse("takes the stage out"),
            Rollout::Restart if diff.needs_restart.is_empty() => refuse("changes several, or a stage's name"),
            Rollout::Restart => refuse(&format!("changes {}", diff.needs_restart.join(", "))),
        }
    }
}
