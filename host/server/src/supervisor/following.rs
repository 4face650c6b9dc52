//! A pipeline in a fleet: it runs the desired revision or none, and its own changes are written for the others.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use spouthost::config::{Diff, Pipeline, Rollout, Topics};
use spouthost::invalid;

use super::{Hosted, Phase, Supervisor};
use crate::error::{Error, Result};
use crate::fleet::{Desired, Fleet, PipelineRecord, Probation};
use crate::history::HistoryEntry;
use crate::release::{Release, Revisions};
use crate::store::Deployment;

/// How long a partition waits for its supervisor to take on a change before that is logged, and how often it looks.
const TIME_TO_FOLLOW: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(10);

impl Supervisor {
    /// Takes on all that the fleet has done, so that a change is made to the latest revision.
    pub(super) fn catch_up(&mut self) -> Result<()> {
        self.storage.catch_up()?;
        self.follow();
        match self.has_ended {
            true => Err(Error::Conflict(format!("pipeline {} was removed meanwhile", self.hosted.name))),
            false => Ok(()),
        }
    }

    /// Makes the pipeline what this server knows the fleet to desire. If it cannot, its partitions go to the others.
    pub(super) fn follow(&mut self) {
        let Some(fleet) = &self.storage.fleet else { return };
        if let Err(error) = fleet.desired(&self.id).and_then(|desired| self.take_on(desired)) {
            self.stop_before(Phase::Restarting);
            self.set_deployment(None);
            self.back_off(&error);
        }
    }

    fn take_on(&mut self, desired: Desired) -> anyhow::Result<()> {
        let before = std::mem::replace(&mut self.followed, desired.clone());
        let Desired { record: PipelineRecord { revisions, probation, file }, paused, finished, failure } = desired;
        let Some(wanted) = revisions.current() else {
            let is_here = self.deployment.is_some() || before.is_deployed();
            return if is_here { self.remove_here().map(drop) } else { Ok(()) };
        };
        let here = self.current_revision();
        if here.as_ref().is_none_or(|here| here.id != wanted.id) {
            let next = self.fetch(&revisions).with_context(|| format!("cannot take on revision {}", wanted.number))?;
            // A failed probation returns to what ran here, which must be the fleet's previous revision too.
            let probation = probation.filter(|_| revisions.previous() == here.as_ref());
            tracing::info!("taking on the fleet's revision {}", wanted.number);
            self.adopt(Deployment { paused, file, ..next }, probation.map(|it| Duration::from_millis(it.millis)));
            revisions.digests().for_each(|sha256| self.storage.store.remove_upload(&self.id.tenant, sha256));
        } else if self.deployment.as_ref().is_some_and(|deployment| deployment.revisions != revisions) {
            self.amend(|deployment| deployment.revisions = revisions);
        }
        if finished && self.start_at.is_some() {
            self.finish();
        }
        if let Some(why) = failure.filter(|why| before.failure.as_ref() != Some(why)) {
            self.report(format!("the new version was rolled back: {why}"));
        }
        let is_paused = self.run.as_ref().and_then(|run| run.running.control().is_paused().ok());
        if self.deployment.as_ref().is_some_and(|it| it.paused != paused) || is_paused == Some(!paused) {
            self.store_paused(paused)?;
        }
        Ok(())
    }

    /// The deployment of `revisions`, with the files of the current one in the pipeline's folder.
    fn fetch(&self, revisions: &Revisions) -> anyhow::Result<Deployment> {
        let release = |revision| self.storage.release(&self.id.tenant, revision);
        let current = release(revisions.current().context("there is no revision")?)?;
        self.take_files(&current)?;
        let previous = revisions.previous().and_then(|revision| release(revision).ok());
        Ok(Deployment { previous, ..Deployment::new(current, revisions.clone()) })
    }

    /// Sees that the pipeline's folder has the files of `release`.
    pub(super) fn take_files(&self, release: &Release) -> anyhow::Result<()> {
        release
            .digests()
            .try_for_each(|sha256| self.dir.put(sha256, self.storage.require_file(&self.id.tenant, sha256)?))
    }

    /// Unlike a rollout, this never leaves the old revision running.
    fn adopt(&mut self, mut next: Deployment, probation: Option<Duration>) {
        self.probation = None;
        let swapped = self.swap_to(&next.current, probation);
        if let Err(error) = &swapped {
            tracing::warn!("restarting, as the new revision cannot be swapped in: {error:#}");
        }
        if !swapped.unwrap_or(false) {
            let failure = self.stop_before(Phase::Starting);
            self.hosted.update(|view| view.error = failure);
            self.failures = 0;
            self.start_soon();
        }
        next.on_probation = self.probation.is_some();
        self.deployment = Some(next);
        self.amend(|_| {});
    }

    /// Returns whether the run could be taken to `release` while records flow.
    fn swap_to(&mut self, release: &Release, probation: Option<Duration>) -> anyhow::Result<bool> {
        let Some(old) = self.run.as_ref().map(|run| run.prepared.pipeline.clone()) else { return Ok(false) };
        let prepared = self.prepare(release)?;
        match Diff::between(&old, &prepared.pipeline).rollout() {
            Rollout::Unchanged => {}
            Rollout::Swap(spec) => {
                self.swap_in(&prepared, spec, probation)?;
                self.probation = probation.map(|length| self.pending_probation(length));
            }
            Rollout::RemoveStage => _ = self.remove_stage()?,
            Rollout::Restart => return Ok(false),
        }
        self.note_running(prepared);
        Ok(true)
    }

    /// Tells the history, and the fleet if there is one, of the revision that has just been rolled out here.
    pub(super) fn publish(&self, entry: HistoryEntry, probation: Option<Duration>) -> Result<()> {
        let Some(fleet) = &self.storage.fleet else {
            self.storage.add_to_history(&self.id, entry);
            return Ok(());
        };
        let Deployment { revisions, file, .. } = self.deployed()?;
        let millis = probation.map(|length| length.as_millis() as u64);
        let until = |millis| Timestamp::now().as_millisecond() + millis as i64;
        let probation = millis.map(|millis| Probation { millis, until_ms: until(millis) });
        self.write(fleet, PipelineRecord { revisions: revisions.clone(), probation, file: file.clone() }, entry)
    }

    pub(super) fn publish_removal(&self, number: u64, entry: HistoryEntry) -> Result<()> {
        let record = PipelineRecord { revisions: Revisions::after(number), ..PipelineRecord::default() };
        self.storage.fleet.as_ref().map_or(Ok(()), |fleet| self.write(fleet, record, entry))
    }

    fn write(&self, fleet: &Fleet, record: PipelineRecord, entry: HistoryEntry) -> Result<()> {
        let release_of = |revisions: &Revisions| revisions.current().map(|revision| revision.release.clone());
        let release = release_of(&record.revisions);
        let written = fleet.change(&self.id, self.followed.record.revisions.current_id(), record, entry);
        // Servers that watch the same folder make the same change at the same moment.
        if written.context("the fleet may or may not have the change; `spout history` tells once Kafka answers")?
            || release_of(&fleet.desired(&self.id)?.record.revisions) == release
        {
            return Ok(());
        }
        Err(Error::Conflict(format!("another change to pipeline {} came first: look at it again", self.hosted.name)))
    }

    /// A server whose copy of a watched folder lags must not undo the fleet's changes as it starts.
    pub(super) fn require_not_outdated(&self, release: &Release) -> Result<()> {
        let Some(fleet) = &self.storage.fleet else { return Ok(()) };
        let sha256 = Some(release.sha256());
        let is_current = self.followed.record.revisions.current().map(|it| it.release.clone()) == sha256;
        match fleet.history(&self.id).iter().rfind(|entry| entry.sha256 == sha256).filter(|_| !is_current) {
            Some(_) => Err(Error::Conflict(
                "the fleet has moved on from this version, so this server's folder may lag: save the file again if it is \
                 wanted"
                    .into(),
            )),
            None => Ok(()),
        }
    }
}

/// Refuses a pipeline of which every server would read every record.
pub(super) fn require_group(pipeline: &Pipeline) -> anyhow::Result<()> {
    match pipeline.source.topics {
        Topics::Assign(_) => {
            Err(invalid!("with `assign`, each server of the fleet would deliver each record: use `topics`"))
        }
        _ => Ok(()),
    }
}

/// Succeeds once the fleet's topic is read to its end, and the pipeline is what that desires.
pub(super) fn confirm_current(fleet: &Fleet, hosted: &Arc<Hosted>) -> anyhow::Result<()> {
    fleet.catch_up()?;
    let deadline = Instant::now() + TIME_TO_FOLLOW;
    loop {
        let desired = fleet.desired(&hosted.id())?;
        let Some(here) = hosted.view().deployment else { bail!("this server does not have the fleet's revision") };
        if here.revisions.current_id() == desired.record.revisions.current_id() && here.paused == desired.paused {
            return Ok(());
        }
        ensure!(Instant::now() < deadline, "this server has yet to take on the fleet's latest change");
        thread::sleep(POLL);
    }
}
