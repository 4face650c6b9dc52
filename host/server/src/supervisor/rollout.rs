//! Takes the pipeline from its deployment to the next, by a swap where one will do and else by a restart.

use std::time::Duration;

use anyhow::Context;
use parking_lot::{Mutex, MutexGuard};
use spouthost::config::{Diff, Pipeline, Rollout};
use spouthost::sandbox::{PluginSpec, Turn};

use super::prepared::Prepared;
use super::{ChangeKind, Phase, Supervisor};
use crate::release::Release;
use crate::store::Deployment;
use crate::unique;

/// Held while a pipeline with a long text is rolled out, as all that is made from the text is in memory meanwhile.
///
/// A [`Turn`] would not do, as this lasts through compiles and drains, which other uploads should not wait for.
static LONG_TEXT: Mutex<()> = Mutex::new(());

impl Supervisor {
    /// Runs `next` and stores it. After an error the old deployment stays. Only a swap takes a `probation`.
    pub(super) fn roll_out(&mut self, mut next: Deployment, probation: Option<Duration>) -> anyhow::Result<ChangeKind> {
        if self.has_already(&next) {
            if self.hosted.view().phase != Phase::Restarting {
                self.hosted.update(|view| view.error = None);
            }
            return Ok(ChangeKind::Unchanged);
        }
        let _only_one = wait_if_long(&next.current);
        let prepared = self.prepare(&next.current)?;
        let old_pipeline = self.run.as_ref().map(|run| run.prepared.pipeline.clone());
        let rollout = self.plan(old_pipeline.as_deref(), &prepared.pipeline)?;
        if let (Rollout::Unchanged, Some(old)) = (&rollout, &self.deployment) {
            // A rollback should undo the last change that had an effect.
            next.previous = old.previous.clone();
        }
        let probation = probation.filter(|_| matches!(rollout, Rollout::Swap(_)));
        next.on_probation = probation.is_some();
        next.revisions.push(unique::id(), &next.current, next.previous.as_ref());
        let staged = self.dir.stage(&next)?;

        let change = match rollout {
            Rollout::Unchanged => ChangeKind::Unchanged,
            Rollout::Swap(spec) => self.swap_in(&prepared, spec, probation)?,
            Rollout::RemoveStage => self.remove_stage()?,
            Rollout::Restart => self.restart_as(prepared.clone(), &next)?,
        };
        self.note_running(prepared);
        self.probation = probation.map(|length| self.pending_probation(length));
        self.set_deployment(Some(next));
        staged.commit().context("the new version runs, but a restart may bring back the old one")?;
        Ok(change)
    }

    /// What [`roll_out`](Self::roll_out) would do, after every check that needs no broker, and any warnings.
    pub(super) fn foresee(&self, next: &Deployment) -> anyhow::Result<(ChangeKind, Vec<String>)> {
        let _only_one = wait_if_long(&next.current);
        let prepared = self.prepare(&next.current)?;
        let rollout = self.plan(self.run.as_ref().map(|run| &*run.prepared.pipeline), &prepared.pipeline)?;
        self.check(&prepared)?;
        let kind = match rollout {
            Rollout::Unchanged => ChangeKind::Unchanged,
            Rollout::Swap(_) | Rollout::RemoveStage => ChangeKind::Swapped,
            Rollout::Restart => self.kind_of_start(),
        };
        Ok((kind, prepared.pipeline.warnings.clone()))
    }

    fn plan<'a>(&self, running: Option<&'a Pipeline>, new: &'a Pipeline) -> anyhow::Result<Rollout<'a>> {
        self.hosted.view().pipeline.map(|old| old.check_state_survives(new)).transpose()?;
        Ok(running.map_or(Rollout::Restart, |old| Diff::between(old, new).rollout()))
    }

    fn check(&self, prepared: &Prepared) -> anyhow::Result<()> {
        let _turn = prepared.wait_for_turn();
        prepared.runner(&self.account).check().map(drop).map_err(|error| self.dir.reword(&prepared.release, error))
    }

    fn kind_of_start(&self) -> ChangeKind {
        if self.deployment.is_some() { ChangeKind::Restarted } else { ChangeKind::Started }
    }

    fn has_already(&self, next: &Deployment) -> bool {
        let Some(old) = &self.deployment else { return false };
        // A watched folder offers every file again when the server starts.
        let is_offered_again = next.file.is_some() && old.file == next.file && old.current == next.current;
        is_offered_again || (self.run.is_some() && old == next)
    }

    pub(super) fn swap_in(
        &mut self,
        prepared: &Prepared,
        spec: &PluginSpec,
        probation: Option<Duration>,
    ) -> anyhow::Result<ChangeKind> {
        let mut swap = prepared.swap(spec)?;
        if let Some(length) = probation {
            swap = self.on_probation(swap, length);
        }
        let run = self.run.as_ref().context("the pipeline has ended")?;
        let _turn = prepared.wait_for_turn();
        run.running.control().swap(swap).map_err(|error| self.dir.reword(&prepared.release, error))?;
        self.hosted.update(|view| view.error = None);
        Ok(ChangeKind::Swapped)
    }

    pub(super) fn remove_stage(&mut self) -> anyhow::Result<ChangeKind> {
        self.run.as_ref().context("the pipeline has ended")?.running.control().remove_stage()?;
        self.hosted.update(|view| view.error = None);
        Ok(ChangeKind::Swapped)
    }

    /// An upload that cannot start is refused, and the old version returns. A file in a watched folder has nobody to
    /// send it again, so it is kept and tried again.
    fn restart_as(&mut self, prepared: Prepared, next: &Deployment) -> anyhow::Result<ChangeKind> {
        let was_running = self.run.is_some();
        if was_running || next.file.is_some() {
            self.check(&prepared)?;
        }
        let failure = self.stop_before(Phase::Starting);
        let turn = prepared.wait_for_turn();
        let started = self.start(prepared, next.paused);
        drop(turn);
        match started {
            Ok(()) => {
                self.failures = 0;
                self.hosted.update(|view| view.error = failure);
            }
            Err(error) if next.file.is_some() => self.back_off(&error),
            Err(error) if was_running => {
                self.start_stored();
                return Err(error.context("the new version cannot start, so the old one stays"));
            }
            Err(error) => return Err(error),
        }
        Ok(self.kind_of_start())
    }
}

fn wait_if_long(release: &Release) -> Option<MutexGuard<'static, ()>> {
    if release.text.len() <= Turn::SMALL_TEXT_BYTES {
        return None;
    }
    Some(LONG_TEXT.try_lock().unwrap_or_else(|| {
        tracing::info!("waiting for another pipeline with a long text to be deployed");
        LONG_TEXT.lock()
    }))
}
