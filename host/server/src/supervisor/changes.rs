//! Deploys, swaps, rollbacks, pauses and removals. Each is stored if it succeeds, and changes nothing if it fails.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use spouthost::invalid;
use spouthost::sandbox::Turn;

use super::{Candidate, CandidateFile, Phase, StopFailure, Supervisor, SwapOutcome};
use crate::error::{Error, Result};
use crate::release::Release;
use crate::store::Deployment;
use crate::upload::Upload;

/// What a request did to a pipeline.
#[derive(Clone, Copy, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    /// The pipeline is new, and runs.
    Started,
    /// The old version was drained, and the new one runs.
    Restarted,
    /// A plugin was replaced while records flowed.
    Swapped,
    /// The pipeline already was as it was asked to be.
    Unchanged,
    /// The pipeline was drained and deleted.
    Removed,
    /// The pipeline is paused.
    Paused,
    /// The pipeline is not paused.
    Resumed,
}

impl Supervisor {
    /// A pipeline whose first upload is refused leaves the server's list.
    pub(super) fn deploy_upload(&mut self, upload: Upload) -> Result<ChangeKind> {
        let result = self.deploy(upload, None);
        if self.deployment.is_none() {
            self.retire();
        }
        result
    }

    /// Nobody waits for a watched file's answer, so the pipeline's status shows a refusal.
    pub(super) fn deploy_file(&mut self, file: String, upload: anyhow::Result<Upload>) -> Result<()> {
        let result = upload.map_err(Error::from).and_then(|upload| self.deploy(upload, Some(file)));
        if let Err(error) = &result {
            self.report(format!("its file is refused: {error}"));
        }
        result.map(drop)
    }

    fn deploy(&mut self, upload: Upload, file: Option<String>) -> Result<ChangeKind> {
        self.require_no_probation()?;
        let release = self.dir.put_release(upload, &self.hosted.name, &self.account.rules());
        let result = release.and_then(|release| {
            let mut next = match &self.deployment {
                Some(deployment) => deployment.followed_by(release),
                None => Deployment::new(release),
            };
            next.file = file;
            self.roll_out(next, None)
        });
        self.prune();
        Ok(result?)
    }

    pub(super) fn swap(&mut self, mut candidate: Candidate) -> Result<SwapOutcome> {
        self.require_no_probation()?;
        let deployment = self.deployed()?.clone();
        let stage = self.stage_for(&candidate, &deployment.current)?;
        if candidate.probation.is_some() {
            // Only a pipeline that runs can judge a probation.
            self.hosted.control()?;
        }
        let sha256 = candidate.plugin.sha256();
        let (plugin, upload) = match &mut candidate.file {
            CandidateFile::Builtin(path) => (path.as_str(), None),
            CandidateFile::Uploaded(spool) => (sha256, Some(spool.whole().map_err(anyhow::Error::new)?)),
        };
        let release = deployment.current.swapped(&stage, plugin, &candidate.settings)?;
        let stored = upload.map_or(Ok(()), |wasm| self.dir.put(sha256, wasm));
        let result = stored.and_then(|()| self.roll_out(deployment.followed_by(release), candidate.probation));
        self.prune();
        let change = result?;
        let pipeline = self.hosted.view().pipeline;
        let spec = pipeline.iter().flat_map(|pipeline| pipeline.plugins()).find(|spec| spec.name == stage);
        Ok(SwapOutcome { change, sha256: spec.map(|spec| candidate.plugin.version(spec)), stage })
    }

    pub(super) fn rollback(&mut self) -> Result<ChangeKind> {
        let deployment = self.deployed()?;
        let previous = deployment.previous.clone();
        let previous = previous.ok_or_else(|| invalid!("pipeline {} has no previous version", self.hosted.name))?;
        Ok(self.roll_out(deployment.followed_by(previous), None)?)
    }

    pub(super) fn set_paused(&mut self, paused: bool) -> Result<()> {
        let mut next = self.deployed()?.clone();
        next.paused = paused;
        let staged = self.dir.stage(&next)?;
        if let Some(run) = &self.run {
            self.hosted.set_paused(run.running.control(), paused)?;
        }
        self.deployment = Some(next);
        Ok(staged.commit()?)
    }

    /// The group's offsets stay in Kafka.
    pub(super) fn remove(&mut self) -> Result<StopFailure> {
        self.dir.remove()?;
        let failure = self.stop_before(Phase::Stopped);
        self.dir.prune(None);
        tracing::info!("removed");
        self.retire();
        Ok(failure)
    }

    pub(super) fn deployed(&self) -> Result<&Deployment> {
        let missing = || Error::Conflict(format!("pipeline {} has not been deployed", self.hosted.name));
        self.deployment.as_ref().ok_or_else(missing)
    }

    /// Removes the files that the deployment does not name, unless a failed write has left another one on the disk.
    fn prune(&self) {
        let _turn = Turn::wait(0, self.dir.deployment_bytes());
        if let Ok(stored) = self.dir.load()
            && stored == self.deployment
        {
            self.dir.prune(stored.as_ref());
        }
    }

    fn stage_for(&self, candidate: &Candidate, release: &Release) -> anyhow::Result<String> {
        let pipeline = self.dir.pipeline(release, &self.hosted.name, &self.account.rules())?;
        let names: Vec<_> = pipeline.plugins().map(|spec| spec.name.as_str()).collect();
        let (stage, plugin) = (candidate.stage.as_deref(), &candidate.plugin);
        if pipeline.transforms.is_empty() && !plugin.is_only_provider() {
            let name = stage.unwrap_or(&candidate.name);
            if names.contains(&name) {
                return Err(invalid!(
                    "the topic provider is called {name}: give the new stage another name, with --stage"
                ));
            }
            return Ok(name.into());
        }
        match (stage, &names[..], &self.run) {
            (_, [], _) => Err(invalid!("this pipeline has no topic provider to replace: add one, and deploy it")),
            (Some(stage), ..) if names.contains(&stage) => Ok(stage.into()),
            (None, [only], _) => Ok(only.to_string()),
            (None, _, Some(run)) => Ok(run.running.control().spec(None, plugin)?.name),
            _ => Err(invalid!("name one of the stages, with --stage: {}", names.join(", "))),
        }
    }
}
