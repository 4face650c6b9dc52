//! The thread that keeps one deployed pipeline running, and makes every change to it.

mod candidate;
mod changes;
mod hosted;
mod prepared;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::anyhow;
use spouthost::swap::Reason;
use spouthost::{Control, Summary};

pub(crate) use self::candidate::Candidate;
pub use self::changes::ChangeKind;
pub(crate) use self::hosted::{Hosted, Outcome, Phase};
use self::prepared::Prepared;
use crate::release::{Release, stages};
use crate::store::{Deployment, DeploymentDir};
use crate::tenants::Account;

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
/// A run that lasts this long has also recovered, and its next failure starts again from the first.
const MAX_BACKOFF: Duration = Duration::from_secs(60);

pub(crate) type Job = Box<dyn FnOnce(&mut Supervisor) + Send>;

pub(crate) struct Supervisor {
    /// Takes the pipeline off the server's list.
    forget: Box<dyn Fn(&Hosted) + Send>,
    pub(crate) account: Arc<Account>,
    pub(crate) hosted: Arc<Hosted>,
    dir: DeploymentDir,
    /// What `dir` holds.
    deployment: Option<Deployment>,
    live: Option<Live>,
    /// Tells a run's news from that of the runs before it.
    runs: u64,
    backoff: Duration,
    start_at: Option<Instant>,
    probation_ends_at: Option<Instant>,
    retired: bool,
}

struct Live {
    prepared: Prepared,
    control: Control,
    since: Instant,
    waiter: JoinHandle<anyhow::Result<Summary>>,
}

/// Starts whatever `dir` holds, in the background.
pub(crate) fn spawn(
    account: Arc<Account>,
    name: &str,
    dir: DeploymentDir,
    forget: impl Fn(&Hosted) + Send + 'static,
) -> anyhow::Result<Arc<Hosted>> {
    let (sender, jobs) = mpsc::channel();
    let hosted = Arc::new(Hosted::new(name, Some((account.clone(), sender))));
    let mut supervisor = Supervisor {
        forget: Box::new(forget),
        account,
        hosted: hosted.clone(),
        dir,
        deployment: None,
        live: None,
        runs: 0,
        backoff: FIRST_BACKOFF,
        start_at: None,
        probation_ends_at: None,
        retired: false,
    };
    hosted.span.in_scope(|| supervisor.restore());
    thread::Builder::new().name("spout-supervisor".into()).spawn(move || supervisor.run(&jobs))?;
    Ok(hosted)
}

impl Supervisor {
    /// Stops the pipeline for good, and leaves its deployment as it is. Returns what went wrong as it stopped.
    pub(crate) fn shut_down(&mut self) -> Option<String> {
        let failure = self.stop_before(Phase::Stopped);
        self.retired = true;
        self.hosted.update(|view| {
            if view.phase != Phase::Finished {
                view.phase = Phase::Stopped;
            }
            view.error = failure.clone().or(view.error.take());
        });
        failure
    }

    /// Like [`shut_down`](Self::shut_down), and the server then has no such pipeline.
    pub(crate) fn retire(&mut self) {
        self.shut_down();
        self.hosted.log.wait_for_follower();
        (self.forget)(&self.hosted);
        self.hosted.log.wake_followers();
    }

    /// Restarts the pipeline if its tenant's new rules would not start it as it is.
    pub(crate) fn review_rules(&mut self) {
        let rules = self.account.rules();
        let is_unaffected = |Live { prepared: old, .. }: &Live| {
            self.dir.pipeline(&old.release, &self.hosted.name, &rules).is_ok_and(|new| {
                let finds_topics = new.source.topics.named().is_empty();
                new.kafka == old.pipeline.kafka
                    && stages(&new).eq(stages(&old.pipeline))
                    && !(finds_topics && rules.read.pattern() != old.rules.read.pattern())
            })
        };
        if self.live.as_ref().is_some_and(|live| !is_unaffected(live)) {
            tracing::info!("restarting, as the tenant's rules have changed");
            self.stop_before(Phase::Starting);
            self.start_soon();
        } else if self.start_at.is_some() {
            self.start_at = Some(Instant::now());
        }
    }

    fn restore(&mut self) {
        match self.dir.load() {
            Ok(Some(deployment)) => {
                self.hosted.update(|view| (view.file, view.phase) = (deployment.file.clone(), Phase::Finished));
                if !deployment.finished {
                    self.start_soon();
                }
                self.dir.prune(Some(&deployment));
                self.deployment = Some(deployment);
            }
            Ok(None) => {}
            Err(error) => self.report(format!("its stored deployment cannot be used, so deploy it again: {error:#}")),
        }
    }

    fn run(mut self, jobs: &Receiver<Job>) {
        let _entered = self.hosted.span.clone().entered();
        while !self.retired {
            let next = self.start_at.or(self.probation_ends_at);
            match jobs.recv_timeout(next.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()))) {
                Ok(job) => job(&mut self),
                Err(RecvTimeoutError::Timeout) if self.start_at.is_some() => self.start_stored(),
                Err(RecvTimeoutError::Timeout) => self.pass_probation(),
                Err(RecvTimeoutError::Disconnected) => self.retire(),
            }
        }
    }

    fn start_soon(&mut self) {
        self.start_at = Some(Instant::now());
        self.hosted.update(|view| view.phase = Phase::Starting);
    }

    fn start_stored(&mut self) {
        self.start_at = None;
        self.fail_probation("the pipeline stopped before its probation was over");
        let Some(Deployment { current, paused, .. }) = self.deployment.clone() else { return };
        if self.hosted.view().phase == Phase::Restarting {
            self.hosted.update(|view| view.restarts += 1);
        }
        if let Err(error) = self.prepare(&current).and_then(|prepared| self.start(prepared, paused)) {
            self.back_off(&error);
        }
    }

    fn prepare(&self, release: &Release) -> anyhow::Result<Prepared> {
        Prepared::new(release, &self.hosted.name, &self.account, &self.dir)
    }

    fn start(&mut self, prepared: Prepared, paused: bool) -> anyhow::Result<()> {
        self.runs += 1;
        let (run, hosted) = (self.runs, self.hosted.clone());
        let runner = prepared.runner(&self.account).on_swap(move |swapped| {
            if let Reason::Probation(why) = swapped.reason.clone() {
                hosted.tell(move |supervisor| supervisor.fail_probation(&why));
            }
        });
        let running = if paused { runner.paused() } else { runner }.start();
        let running = running.map_err(|error| self.dir.reword(&prepared.release, error))?;
        let (control, hosted) = (running.control().clone(), self.hosted.clone());
        self.hosted.update(|view| {
            (view.phase, view.control) = (Phase::live(paused), Some(control.clone()));
            view.pipeline = Some(prepared.pipeline.clone());
        });
        let waiter = thread::Builder::new().name("spout-waiter".into()).spawn(move || {
            let outcome = running.wait();
            // The supervisor may be busy for minutes, with a compile.
            hosted.update(|view| {
                view.set_phase_if_live(if outcome.is_ok() { Phase::Finished } else { Phase::Restarting })
            });
            hosted.tell(move |supervisor| supervisor.ended(run));
            outcome
        });
        let waiter = waiter.inspect_err(|_| {
            control.stop();
            self.hosted.update(|view| (view.phase, view.control) = (Phase::Stopped, None));
        })?;
        tracing::info!("started{}", if paused { ", and paused" } else { "" });
        (self.live, self.start_at) = (Some(Live { prepared, control, since: Instant::now(), waiter }), None);
        Ok(())
    }

    /// Drains and commits, if it runs, and is then in the phase `next`. Returns what went wrong.
    fn stop_before(&mut self, next: Phase) -> Option<String> {
        self.hosted.stop();
        let failure = self.wait(next)?.err().map(|error| format!("while stopping: {error:#}"));
        match &failure {
            Some(failure) => tracing::warn!("{failure}"),
            None => tracing::info!("stopped"),
        }
        failure
    }

    fn wait(&mut self, next: Phase) -> Option<anyhow::Result<Summary>> {
        let live = self.live.take()?;
        if live.since.elapsed() > MAX_BACKOFF {
            self.backoff = FIRST_BACKOFF;
        }
        let outcome = live.waiter.join().unwrap_or_else(|_| Err(anyhow!("the pipeline's thread panicked")));
        self.probation_ends_at = None;
        self.hosted.update(|view| (view.phase, view.control) = (next, None));
        Some(outcome.map_err(|error| self.dir.reword(&live.prepared.release, error)))
    }

    fn ended(&mut self, run: u64) {
        match (run == self.runs).then(|| self.wait(self.hosted.view().phase)).flatten() {
            Some(Ok(_)) => {
                tracing::info!("finished: all before the end is done");
                self.amend(|deployment| (deployment.finished, deployment.on_probation) = (true, false));
                self.hosted.update(|view| view.phase = Phase::Finished);
            }
            Some(Err(error)) => self.back_off(&error),
            None => {}
        }
    }

    fn back_off(&mut self, error: &anyhow::Error) {
        tracing::error!("failed, and restarts in {:?}: {error:#}", self.backoff);
        self.hosted.update(|view| (view.phase, view.error) = (Phase::Restarting, Some(format!("{error:#}"))));
        self.start_at = Some(Instant::now() + self.backoff);
        self.backoff = (self.backoff * 2).min(MAX_BACKOFF);
    }

    fn pass_probation(&mut self) {
        self.probation_ends_at = None;
        self.amend(|deployment| deployment.on_probation = false);
    }

    /// Makes the previous version the current one, if that is on probation. A running pipeline has gone back by itself.
    fn fail_probation(&mut self, why: &str) {
        let on_probation = self.deployment.as_ref().filter(|deployment| deployment.on_probation);
        let Some(previous) = on_probation.and_then(|deployment| deployment.previous.clone()) else { return };
        self.probation_ends_at = None;
        self.report(format!("the new version was rolled back: {why}"));
        if self.live.is_some() {
            match self.prepare(&previous) {
                Ok(prepared) => self.now_running(prepared),
                Err(error) => {
                    self.stop_before(Phase::Restarting);
                    self.back_off(&error);
                }
            }
        }
        self.amend(|deployment| {
            (deployment.current, deployment.previous, deployment.on_probation) = (previous, None, false);
        });
    }

    /// After a swap.
    fn now_running(&mut self, prepared: Prepared) {
        self.hosted.update(|view| view.pipeline = Some(prepared.pipeline.clone()));
        if let Some(live) = &mut self.live {
            live.prepared = prepared;
        }
    }

    /// Stores what has happened already, and so cannot be refused.
    fn amend(&mut self, change: impl FnOnce(&mut Deployment)) {
        let Some(deployment) = &mut self.deployment else { return };
        change(deployment);
        match self.dir.stage(deployment).and_then(|staged| staged.commit()) {
            Ok(()) => self.dir.prune(Some(deployment)),
            Err(error) => self.report(format!("{error:#}")),
        }
    }

    /// Shows an error that leaves the pipeline as it is.
    pub(crate) fn report(&self, error: String) {
        if self.hosted.view().error.as_ref() != Some(&error) {
            tracing::error!("{error}");
        }
        self.hosted.update(|view| {
            view.error = Some(error);
            if self.deployment.is_none() {
                view.phase = Phase::Stopped;
            }
        });
    }
}
