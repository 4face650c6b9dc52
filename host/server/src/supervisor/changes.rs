//! Deploys, swaps, rollbacks, pauses and removals. Each is stored if it succeeds, and changes nothing if it fails.

use spouthost::invalid;
use spouthost::sandbox::Turn;

use super::{Applied, Candidate, CandidateFile, ChangeRequest, Phase, StopFailure, Supervisor, SwapOutcome};
use crate::error::{Error, Result};
use crate::history::{Action, HistoryEntry};
use crate::release::Release;
use crate::store::Deployment;
use crate::upload::Upload;

/// A file of a tenant's watched folder.
pub(crate) struct WatchedFile {
    pub(crate) name: String,
    /// Whether it was there when the server started, so that nobody knows how old it is.
    pub(crate) is_from_start: bool,
}

impl Supervisor {
    /// A pipeline whose first upload is refused leaves the server's list.
    pub(super) fn deploy_upload(&mut self, upload: Upload, request: &ChangeRequest) -> Result<Applied> {
        let result = self.deploy(upload, None, request);
        if self.deployment.is_none() && !self.followed.is_deployed() && !self.has_ended {
            self.retire();
        }
        result
    }

    /// Nobody waits for a watched file's answer, so the pipeline's status shows a refusal.
    pub(super) fn deploy_file(&mut self, file: WatchedFile, upload: anyhow::Result<Upload>) -> Result<()> {
        let request = ChangeRequest::of_watched_folder();
        let result = upload.map_err(Error::from).and_then(|upload| self.deploy(upload, Some(file), &request));
        if let Err(error) = &result {
            self.report(format!("its file is refused: {error}"));
        }
        result.map(drop)
    }

    fn deploy(&mut self, upload: Upload, file: Option<WatchedFile>, request: &ChangeRequest) -> Result<Applied> {
        self.revise(request, (Action::Deploy, "deployed"), None, |this| {
            this.require_no_probation()?;
            let release = this.put_release(upload, file.as_ref())?;
            if file.as_ref().is_some_and(|file| file.is_from_start) {
                this.require_not_outdated(&release)?;
            }
            let next = match &this.deployment {
                Some(deployment) => deployment.followed_by(release),
                None => this.first_deployment(release),
            };
            Ok(Deployment { file: file.map(|file| file.name), ..next })
        })
    }

    /// Checks an upload, and keeps its files and what it has pulled. Masked credentials are those of the current text.
    pub(super) fn put_release(&self, upload: Upload, file: Option<&WatchedFile>) -> anyhow::Result<Release> {
        let deployed = self.deployment.as_ref().map_or("", |deployment| &deployment.current.text);
        let (release, references) = self.dir.put_release(upload, deployed, &self.hosted.name, &self.account.rules())?;
        self.pin(release, references, file)
    }

    pub(super) fn swap(&mut self, mut candidate: Candidate, request: &ChangeRequest) -> Result<SwapOutcome> {
        let mut stage = String::new();
        let applied = self.revise(request, (Action::Swap, "swapped"), candidate.probation, |this| {
            this.require_no_probation()?;
            let deployment = this.deployed()?;
            stage = this.stage_for(&candidate, &deployment.current)?;
            if candidate.probation.is_some() {
                // Only a pipeline that runs can judge a probation.
                this.hosted.control()?;
            }
            let sha256 = candidate.plugin.sha256();
            let (plugin, upload) = match &mut candidate.file {
                CandidateFile::Builtin(path) => (path.as_str(), None),
                CandidateFile::Uploaded(spool) => (sha256, Some(spool.whole().map_err(anyhow::Error::new)?)),
            };
            let release = deployment.current.swapped(&stage, plugin, candidate.pulled.as_ref(), &candidate.settings)?;
            upload.map(|wasm| this.dir.put(sha256, wasm)).transpose()?;
            candidate.pulled.iter().try_for_each(|pinned| this.take_manifest(pinned))?;
            Ok(deployment.followed_by(release))
        })?;
        let pipeline = self.hosted.view().pipeline;
        let spec = pipeline.iter().flat_map(|pipeline| pipeline.plugins()).find(|spec| spec.name == stage);
        Ok(SwapOutcome { applied, sha256: spec.map(|spec| candidate.plugin.version(spec)), stage })
    }

    /// Makes a new revision that is like the one numbered `to`, or like the previous one.
    pub(super) fn rollback(&mut self, to: Option<u64>, request: &ChangeRequest) -> Result<Applied> {
        let deed = to.map_or("rolled back".into(), |number| format!("rolled back to revision {number}"));
        self.revise(request, (Action::Rollback, &deed), None, |this| {
            let deployment = this.deployed()?;
            let release = match to {
                Some(number) => this.storage.release(&this.id.tenant, deployment.revisions.require(number)?)?,
                None => {
                    let missing = || invalid!("pipeline {} has no previous version", this.hosted.name);
                    deployment.previous.clone().ok_or_else(missing)?
                }
            };
            this.take_files(&release)?;
            Ok(deployment.followed_by(release))
        })
    }

    pub(super) fn set_paused(&mut self, paused: bool, request: &ChangeRequest) -> Result<()> {
        self.catch_up()?;
        if self.deployed()?.paused == paused {
            return Ok(self.store_paused(paused)?);
        }
        let (action, summary) = if paused { (Action::Pause, "paused") } else { (Action::Resume, "resumed") };
        let entry = HistoryEntry::new(&request.who, action, summary);
        if let Some(fleet) = &self.storage.fleet {
            fleet.set_paused(&self.id, paused, entry)?;
            self.follow();
        } else {
            self.store_paused(paused)?;
            self.storage.add_to_history(&self.id, entry);
        }
        Ok(())
    }

    pub(super) fn store_paused(&mut self, paused: bool) -> anyhow::Result<()> {
        let Some(deployment) = &self.deployment else { return Ok(()) };
        let next = Deployment { paused, ..deployment.clone() };
        let staged = self.dir.stage(&next)?;
        if let Some(run) = &self.run {
            self.hosted.set_paused(run.running.control(), paused)?;
        }
        self.set_deployment(Some(next));
        staged.commit()
    }

    /// The group's offsets stay in Kafka.
    pub(super) fn remove(&mut self, request: &ChangeRequest) -> Result<StopFailure> {
        self.catch_up()?;
        self.require_revision(request.if_revision)?;
        let is_deployed = self.deployment.is_some() || self.followed.is_deployed();
        let number = self.last_revision() + 1;
        let entry =
            HistoryEntry { revision: Some(number), ..HistoryEntry::new(&request.who, Action::Remove, "removed") };
        if is_deployed && self.storage.fleet.is_some() {
            self.publish_removal(number, entry)?;
        } else if is_deployed {
            self.dir.remove()?;
            self.storage.add_to_history(&self.id, entry);
        }
        Ok(self.remove_here()?)
    }

    /// Stops the pipeline, and deletes what this server has of it.
    pub(super) fn remove_here(&mut self) -> anyhow::Result<StopFailure> {
        self.dir.remove()?;
        let failure = self.stop_before(Phase::Stopped);
        self.dir.prune(None, None);
        tracing::info!("removed");
        self.retire();
        Ok(failure)
    }

    pub(super) fn deployed(&self) -> Result<&Deployment> {
        self.deployment.as_ref().ok_or_else(|| {
            Error::Conflict(match self.followed.is_deployed() {
                true => self.hosted.view().describe(&self.hosted.name),
                false => format!("pipeline {} has not been deployed", self.hosted.name),
            })
        })
    }

    /// Removes the files that neither the deployment nor `also` names, unless a failed write has left another
    /// deployment on the disk.
    pub(super) fn prune(&self, also: Option<&Release>) {
        let _turn = Turn::wait(0, self.dir.deployment_bytes());
        if let Ok(stored) = self.dir.load()
            && stored == self.deployment
        {
            self.dir.prune(stored.as_ref(), also);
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
