//! Starts and stops the pipeline, and starts it again after a failure.

use std::time::{Duration, Instant};

use spouthost::config::{Diff, Rollout};
use spouthost::{Backoff, Running, Summary};

use super::command::StopFailure;
use super::prepared::Prepared;
use super::{Command, Phase, Supervisor, following};
use crate::store::Deployment;

/// A run that outlasts the longest wait has recovered, and its failure counts as the first.
const RESTART_BACKOFF: Backoff = Backoff { first: Duration::from_secs(1), max: Duration::from_secs(60) };

/// The pipeline, from one start to its end.
pub(super) struct Run {
    pub(super) prepared: Prepared,
    pub(super) running: Running,
    since: Instant,
}

impl Supervisor {
    pub(super) fn start_soon(&mut self) {
        self.start_at = Some(Instant::now());
        self.hosted.update(|view| view.phase = Phase::Starting);
    }

    /// Starts the stored deployment, and backs off if it cannot start.
    pub(super) fn start_stored(&mut self) {
        self.start_at = None;
        self.fail_unfinished_probation();
        let Some(Deployment { current, paused, .. }) = self.deployment.clone() else { return };
        if self.hosted.view().phase == Phase::Restarting {
            self.hosted.update(|view| view.restarts += 1);
        }
        // The last start may have failed on a damaged file, which the fleet has whole.
        let mended = if self.failures > 0 && self.storage.fleet.is_some() { self.take_files(&current) } else { Ok(()) };
        if let Err(error) =
            mended.and_then(|()| self.prepare(&current)).and_then(|prepared| self.start(prepared, paused))
        {
            self.back_off(&error);
        }
    }

    pub(super) fn start(&mut self, prepared: Prepared, paused: bool) -> anyhow::Result<()> {
        self.run_count += 1;
        let number = self.run_count;
        let new = &prepared.pipeline;
        if self.hosted.view().pipeline.is_some_and(|old| old.changelog() != new.changelog() || old.group != new.group) {
            self.dir.remove_copies();
        }
        let hosted = self.hosted.clone();
        let mut runner = prepared.runner(&self.account).folder(self.dir.copies.clone()).on_end(move |result| {
            // The status changes at once, as a compile may keep the supervisor busy for minutes.
            let phase = if result.is_ok() { Phase::Finished } else { Phase::Restarting };
            hosted.update(|view| view.set_phase_if_live(phase));
            hosted.tell(Command::RunEnded(number));
        });
        if let Some(fleet) = self.storage.fleet.clone() {
            let hosted = self.hosted.clone();
            runner = runner.before_reading(move || following::confirm_current(&fleet, &hosted));
        }
        if paused {
            runner = runner.paused();
        }
        let running = runner.start().map_err(|error| self.dir.reword(&prepared.release, error))?;
        self.hosted.update(|view| {
            view.phase = Phase::live(paused);
            view.control = Some(running.control().clone());
            view.pipeline = Some(prepared.pipeline.clone());
        });
        tracing::info!("started{}", if paused { ", and paused" } else { "" });
        self.run = Some(Run { prepared, running, since: Instant::now() });
        self.start_at = None;
        Ok(())
    }

    /// Notes that the run has swapped to `prepared`.
    pub(super) fn note_running(&mut self, prepared: Prepared) {
        self.hosted.update(|view| view.pipeline = Some(prepared.pipeline.clone()));
        if let Some(run) = &mut self.run {
            run.prepared = prepared;
        }
    }

    /// If the pipeline runs, this drains and commits it, and then shows it in the phase `next`.
    pub(super) fn stop_before(&mut self, next: Phase) -> StopFailure {
        self.hosted.stop();
        let failure = self.wait_for_end(next)?.err().map(|error| format!("while stopping: {error:#}"));
        match &failure {
            Some(failure) => tracing::warn!("{failure}"),
            None => tracing::info!("stopped"),
        }
        failure
    }

    /// Takes the end of a run that stopped by itself. One that the supervisor stopped has been dealt with.
    pub(super) fn run_ended(&mut self, number: u64) {
        if number != self.run_count {
            return;
        }
        match self.wait_for_end(self.hosted.view().phase) {
            Some(Ok(_)) => {
                tracing::info!("finished: all before the end is done");
                if let Some((fleet, revision)) = self.storage.fleet.as_ref().zip(self.current_revision()) {
                    fleet.report_end(&self.id, &revision);
                }
                self.finish();
            }
            Some(Err(error)) => self.back_off(&error),
            None => {}
        }
    }

    /// Stores that a bounded run is over, which must not be running.
    pub(super) fn finish(&mut self) {
        self.start_at = None;
        self.dir.remove_copies();
        self.amend(|deployment| {
            deployment.finished = true;
            deployment.on_probation = false;
        });
        self.hosted.update(|view| view.phase = Phase::Finished);
    }

    pub(super) fn back_off(&mut self, error: &anyhow::Error) {
        self.failures = self.failures.saturating_add(1);
        let wait = RESTART_BACKOFF.after(self.failures);
        tracing::error!("failed, and restarts in {wait:?}: {error:#}");
        self.hosted.update(|view| {
            view.phase = Phase::Restarting;
            view.error = Some(format!("{error:#}"));
        });
        self.start_at = Some(Instant::now() + wait);
    }

    /// Restarts the pipeline if its tenant's new rules would not start it as it is.
    pub(super) fn review_rules(&mut self) {
        if self.run.as_ref().is_some_and(|run| !self.fits_rules(&run.prepared)) {
            tracing::info!("restarting, as the tenant's rules have changed");
            self.stop_before(Phase::Starting);
            self.start_soon();
        } else if self.start_at.is_some() {
            // The old rules may be why it failed.
            self.start_at = Some(Instant::now());
        }
    }

    pub(super) fn fits_rules(&self, old: &Prepared) -> bool {
        let rules = self.account.rules();
        let Ok(new) = self.dir.pipeline(&old.release, &self.hosted.name, &rules) else { return false };
        // A pattern or a provider chooses among the topics that the tenant may read.
        let may_find_other_topics =
            new.source.topics.named().is_empty() && rules.read.pattern() != old.rules.read.pattern();
        Diff::between(&old.pipeline, &new).rollout() == Rollout::Unchanged && !may_find_other_topics
    }

    /// The result of the run, if there is one. The pipeline is then shown in the phase `next`.
    fn wait_for_end(&mut self, next: Phase) -> Option<anyhow::Result<Summary>> {
        let Run { prepared, running, since } = self.run.take()?;
        if since.elapsed() > RESTART_BACKOFF.max {
            self.failures = 0;
        }
        let result = running.wait();
        self.hosted.update(|view| {
            view.phase = next;
            view.control = None;
        });
        Some(result.map_err(|error| self.dir.reword(&prepared.release, error)))
    }
}
