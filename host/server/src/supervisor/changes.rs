//! Deploys, swaps, rollbacks, pauses and removals. Each is stored if it succeeds, and changes nothing if it fails.

use std::time::{Duration, Instant};

use anyhow::Context;
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use spouthost::invalid;
use spouthost::sandbox::{Plugin, Turn};
use spouthost::swap::Swap;

use super::prepared::Prepared;
use super::{Candidate, FIRST_BACKOFF, Phase, Supervisor};
use crate::error::{Error, Result};
use crate::release::{Release, stages};
use crate::store::Deployment;
use crate::upload::Upload;

/// Lets the pipeline's own verdict on a probation arrive first.
const PROBATION_MARGIN: Duration = Duration::from_millis(500);

/// Held while a pipeline with a long text is judged, as all that is made from the text is in memory meanwhile.
///
/// A [`Turn`] would not do, as this lasts through compiles and drains, which other uploads should not wait for.
static LONG_TEXT: Mutex<()> = Mutex::new(());

/// What a request did to a pipeline.
#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum ChangeKind {
    Started,
    Restarted,
    Swapped,
    Unchanged,
    Removed,
    Paused,
    Resumed,
}

impl Supervisor {
    /// `file` names the file that it comes from, in the tenant's watched folder.
    pub(crate) fn deploy(&mut self, upload: Upload, file: Option<String>) -> Result<ChangeKind> {
        self.require_no_probation()?;
        let is_upload = file.is_none();
        let release = self.dir.put_release(upload, &self.hosted.name, &self.account.rules());
        let outcome = release.and_then(|release| {
            let mut next = match &self.deployment {
                Some(deployment) => deployment.followed_by(release),
                None => Deployment::new(release),
            };
            next.file = file;
            self.change_to(next, None)
        });
        self.tidy();
        if is_upload && self.deployment.is_none() {
            self.retire();
        }
        Ok(outcome?)
    }

    /// Returns the stage that was changed too.
    pub(crate) fn swap(&mut self, mut candidate: Candidate) -> Result<(ChangeKind, String)> {
        self.require_no_probation()?;
        let deployment = self.deployed()?.clone();
        let stage = self.stage_for(candidate.stage.as_deref(), &candidate.plugin, &deployment.current)?;
        if candidate.probation.is_some() {
            self.hosted.control()?;
        }
        let sha256 = candidate.plugin.sha256();
        let release = deployment.current.swapped(&stage, sha256, &candidate.settings)?;
        let kept = self.dir.put(sha256, candidate.wasm.whole().map_err(anyhow::Error::new)?);
        let outcome = kept.and_then(|()| self.change_to(deployment.followed_by(release), candidate.probation));
        self.tidy();
        Ok((outcome?, stage))
    }

    pub(crate) fn rollback(&mut self) -> Result<ChangeKind> {
        let deployment = self.deployed()?;
        let previous = deployment.previous.clone();
        let previous = previous.ok_or_else(|| invalid!("pipeline {} has no previous version", self.hosted.name))?;
        Ok(self.change_to(deployment.followed_by(previous), None)?)
    }

    pub(crate) fn set_paused(&mut self, paused: bool) -> Result<()> {
        let mut next = self.deployed()?.clone();
        next.paused = paused;
        let staged = self.dir.stage(&next)?;
        if let Some(live) = &self.live {
            if paused { live.control.pause_all() } else { live.control.resume_all() }?;
            self.hosted.update(|view| view.set_phase_if_live(Phase::live(paused)));
        }
        self.deployment = Some(next);
        Ok(staged.commit()?)
    }

    /// The group's offsets stay in Kafka. Returns what went wrong as it stopped.
    pub(crate) fn remove(&mut self) -> Result<Option<String>> {
        self.dir.remove()?;
        let failure = self.stop_before(Phase::Stopped);
        self.dir.prune(None);
        tracing::info!("removed");
        self.retire();
        Ok(failure)
    }

    fn deployed(&self) -> Result<&Deployment> {
        let missing = || Error::Conflict(format!("pipeline {} has not been deployed", self.hosted.name));
        self.deployment.as_ref().ok_or_else(missing)
    }

    fn require_no_probation(&self) -> Result<()> {
        match self.probation_ends_at.map(|at| at.saturating_duration_since(Instant::now()).as_secs() + 1) {
            Some(left) => {
                Err(Error::Conflict(format!("a version is on probation for {left}s more: wait, or roll back")))
            }
            None => Ok(()),
        }
    }

    /// Goes by what is on the disk, which after a failed write is not what is in memory.
    fn tidy(&self) {
        let _turn = Turn::wait(0, self.dir.deployment_bytes());
        if let Ok(stored) = self.dir.load()
            && stored == self.deployment
        {
            self.dir.prune(stored.as_ref());
        }
    }

    fn stage_for(&self, stage: Option<&str>, plugin: &Plugin, release: &Release) -> anyhow::Result<String> {
        let pipeline = self.dir.pipeline(release, &self.hosted.name, &self.account.rules())?;
        let names: Vec<_> = stages(&pipeline).map(|spec| spec.name.as_str()).collect();
        match (stage, &names[..], &self.live) {
            (_, [], _) => Err(invalid!("this pipeline has no plugin to replace: add a [[transform]], and deploy it")),
            (Some(stage), ..) if names.contains(&stage) => Ok(stage.into()),
            (None, [only], _) => Ok(only.to_string()),
            (None, _, Some(live)) => Ok(live.control.spec(None, plugin)?.name),
            _ => Err(invalid!("name one of the stages, with --stage: {}", names.join(", "))),
        }
    }

    fn change_to(&mut self, mut next: Deployment, probation: Option<Duration>) -> anyhow::Result<ChangeKind> {
        let old = self.deployment.as_ref();
        // A watched folder offers every file again when the server starts.
        let is_offered_again =
            old.is_some_and(|old| next.file.is_some() && old.file == next.file && old.current == next.current);
        if is_offered_again || self.live.is_some() && old == Some(&next) {
            if self.hosted.view().phase != Phase::Restarting {
                self.hosted.update(|view| view.error = None);
            }
            return Ok(ChangeKind::Unchanged);
        }
        let _only_one = wait_if_long(&next.current);
        let prepared = self.prepare(&next.current)?;
        let swaps = self.live.as_ref().and_then(|live| prepared.swaps_from(&live.prepared));
        let swaps = swaps.filter(|swaps| swaps.len() <= 1);
        if let (Some([]), Some(old)) = (swaps.as_deref(), old) {
            next.previous = old.previous.clone();
        }
        let probation = probation.filter(|_| swaps.as_ref().is_some_and(|swaps| !swaps.is_empty()));
        next.on_probation = probation.is_some();
        let staged = self.dir.stage(&next)?;

        let change = match (swaps.as_deref(), &self.live) {
            (Some([]), _) => ChangeKind::Unchanged,
            (Some([(spec, plugin)]), Some(live)) => {
                let swap = Swap::new(Plugin::clone(plugin), Clone::clone(spec)).stage(&spec.name);
                let _turn = prepared.wait_for_turn();
                let swapped = live.control.swap(if let Some(time) = probation { swap.probation(time) } else { swap });
                swapped.map_err(|error| self.dir.reword(&next.current, error))?;
                self.hosted.update(|view| view.error = None);
                ChangeKind::Swapped
            }
            _ => self.restart_as(prepared.clone(), &next)?,
        };
        self.now_running(prepared);
        self.probation_ends_at = probation.map(|time| Instant::now() + time + PROBATION_MARGIN);
        self.hosted.update(|view| view.file = next.file.clone());
        self.deployment = Some(next);
        staged.commit().context("the new version runs, but a restart may bring back the old one")?;
        Ok(change)
    }

    /// An upload that cannot start is refused, and the old version returns. A file in a watched folder has nobody to
    /// send it again, so it is kept and tried again.
    fn restart_as(&mut self, prepared: Prepared, next: &Deployment) -> anyhow::Result<ChangeKind> {
        let was_live = self.live.is_some();
        if was_live || next.file.is_some() {
            let _turn = prepared.wait_for_turn();
            prepared.runner(&self.account).check().map_err(|error| self.dir.reword(&next.current, error))?;
        }
        let failure = self.stop_before(Phase::Starting);
        let turn = prepared.wait_for_turn();
        let started = self.start(prepared, next.paused);
        drop(turn);
        match started {
            Ok(()) => {
                self.backoff = FIRST_BACKOFF;
                self.hosted.update(|view| view.error = failure);
            }
            Err(error) if next.file.is_some() => self.back_off(&error),
            Err(error) if was_live => {
                self.start_stored();
                return Err(error.context("the new version cannot start, so the old one stays"));
            }
            Err(error) => return Err(error),
        }
        Ok(if self.deployment.is_some() { ChangeKind::Restarted } else { ChangeKind::Started })
    }
}

fn wait_if_long(release: &Release) -> Option<MutexGuard<'static, ()>> {
    (release.text.len() > Turn::SMALL_TEXT_BYTES).then(|| {
        LONG_TEXT.try_lock().unwrap_or_else(|| {
            tracing::info!("waiting for another pipeline with a long text to be deployed");
            LONG_TEXT.lock()
        })
    })
}
