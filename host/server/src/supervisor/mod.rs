//! The thread that keeps one deployed pipeline running, and makes every change to it.

mod candidate;
mod changes;
mod command;
mod following;
mod hosted;
mod pinning;
mod prepared;
mod probation;
mod redrives;
mod rehearsing;
mod revising;
mod rollout;
mod run;
mod unsupervised;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use spouthost::OnDemandThread;

pub(crate) use self::candidate::{Candidate, CandidateFile, SwapOutcome};
pub(crate) use self::changes::WatchedFile;
pub(crate) use self::command::{Command, Outcome, Reply, StopFailure};
pub(crate) use self::hosted::{Hosted, Phase};
use self::prepared::Prepared;
use self::probation::PendingProbation;
pub use self::revising::ChangeKind;
pub(crate) use self::revising::{Applied, ChangeRequest};
use self::run::Run;
use crate::fleet::Desired;
use crate::pipeline_id::PipelineId;
use crate::release::Release;
use crate::storage::Storage;
use crate::store::{Deployment, DeploymentDir};
use crate::tenants::Account;

/// A supervisor that has had nothing to do for this long gives up its thread.
const MAX_IDLE: Duration = Duration::from_secs(2);

struct Supervisor {
    /// Takes the pipeline off the server's list.
    forget: Box<dyn Fn(&Hosted) + Send>,
    account: Arc<Account>,
    hosted: Arc<Hosted>,
    id: PipelineId,
    storage: Storage,
    dir: DeploymentDir,
    /// What the fleet desired when it was last followed. With no fleet, that is nothing.
    followed: Desired,
    /// What `dir` holds.
    deployment: Option<Deployment>,
    run: Option<Run>,
    /// The number of the latest run, which tells its end from that of an earlier one.
    run_count: u64,
    /// How many runs in a row have failed.
    failures: u32,
    start_at: Option<Instant>,
    probation: Option<PendingProbation>,
    probation_count: u64,
    has_ended: bool,
}

/// Starts whatever is stored of the pipeline, in the background.
pub(crate) fn spawn(
    account: Arc<Account>,
    name: &str,
    storage: Storage,
    forget: impl Fn(&Hosted) + Send + 'static,
) -> anyhow::Result<Arc<Hosted>> {
    let thread = Arc::new(OnDemandThread::new("spout-supervisor", None));
    let hosted = Arc::new(Hosted::supervised(name, account.clone(), thread.clone()));
    let mut supervisor = Supervisor {
        forget: Box::new(forget),
        dir: storage.store.deployment_dir(&account.name, name),
        account,
        hosted: hosted.clone(),
        id: hosted.id(),
        storage,
        followed: Desired::default(),
        deployment: None,
        run: None,
        run_count: 0,
        failures: 0,
        start_at: None,
        probation: None,
        probation_count: 0,
        has_ended: false,
    };
    hosted.span.in_scope(|| supervisor.load_deployment());
    hosted.span.in_scope(|| thread.serve(move |commands| supervisor.serve(commands)));
    thread.start()?;
    Ok(hosted)
}

impl Supervisor {
    fn serve(&mut self, commands: &Receiver<Command>) -> ControlFlow<()> {
        while !self.has_ended {
            let until_start = self.start_at.map_or(MAX_IDLE, |at| at.saturating_duration_since(Instant::now()));
            match commands.recv_timeout(until_start) {
                Ok(command) => self.perform(command),
                Err(_) if self.start_at.is_some() => self.follow_and_start(),
                Err(_) => return ControlFlow::Continue(()),
            }
        }
        ControlFlow::Break(())
    }

    fn perform(&mut self, command: Command) {
        match command {
            Command::Deploy { upload, permit: _permit, request, reply } => {
                reply.send(self.deploy_upload(upload, &request))
            }
            Command::DeployFile { file, upload, reply } => reply.send(self.deploy_file(file, upload)),
            Command::Swap(candidate, request, reply) => reply.send(self.swap(candidate, &request)),
            Command::Rollback(to, request, reply) => reply.send(self.rollback(to, &request)),
            Command::SetPaused(paused, request, reply) => reply.send(self.set_paused(paused, &request)),
            Command::Remove(request, reply) => reply.send(self.remove(&request)),
            Command::Follow(reply) => {
                self.follow_and_start();
                reply.send(Ok(()));
            }
            Command::StageUpload(upload, reply) => reply.send(self.stage_upload(upload)),
            Command::SwapFor(release, reply) => reply.send(self.swap_for(&release)),
            Command::Retire(reply) => reply.send(Ok(self.retire())),
            Command::ShutDown(reply) => reply.send(Ok(self.shut_down())),
            Command::ReviewRules => self.review_rules(),
            Command::RunEnded(number) => self.run_ended(number),
            Command::ProbationEnded(number, result) => self.probation_ended(number, result),
            Command::Describe(reply) => reply.send(self.deployed_pipeline()),
            Command::Redrive(reply) => reply.send(self.permit_redrive()),
        }
        self.review_redrive();
    }

    /// Starts the pipeline if that is due, and never on a revision that the fleet has left.
    fn follow_and_start(&mut self) {
        self.follow();
        if !self.has_ended && self.start_at.is_some_and(|at| at <= Instant::now()) {
            self.start_stored();
        }
    }

    fn load_deployment(&mut self) {
        match self.dir.load() {
            Ok(Some(mut deployment)) => {
                // In a fleet the others go on judging a probation, so this server's restart does not fail it.
                deployment.on_probation &= self.storage.fleet.is_none();
                if deployment.finished {
                    self.hosted.update(|view| view.phase = Phase::Finished);
                } else {
                    self.start_soon();
                }
                self.dir.prune(Some(&deployment), None);
                if let Err(error) = self.dir.put_releases(&deployment) {
                    tracing::warn!("a later rollback may not reach this revision: {error:#}");
                }
                self.set_deployment(Some(deployment));
            }
            Ok(None) => {}
            Err(error) => self.report(format!("its stored deployment cannot be used, so deploy it again: {error:#}")),
        }
    }

    /// Stops the pipeline and the supervisor, and leaves the deployment as it is.
    fn shut_down(&mut self) -> StopFailure {
        let failure = self.stop_before(Phase::Stopped);
        self.hosted.redrive.wait_for_end();
        self.has_ended = true;
        self.hosted.update(|view| {
            if view.phase != Phase::Finished {
                view.phase = Phase::Stopped;
            }
            view.error = failure.clone().or(view.error.take());
        });
        self.hosted.log.wait_for_follower();
        failure
    }

    /// Shuts down, and takes the pipeline off the server's list.
    fn retire(&mut self) -> StopFailure {
        let failure = self.shut_down();
        (self.forget)(&self.hosted);
        self.hosted.log.wake_followers();
        failure
    }

    fn prepare(&self, release: &Release) -> anyhow::Result<Prepared> {
        let prepared = Prepared::new(release, &self.hosted.name, &self.account, &self.dir)?;
        self.storage.fleet.iter().try_for_each(|_| following::require_group(&prepared.pipeline))?;
        Ok(prepared)
    }

    fn set_deployment(&mut self, deployment: Option<Deployment>) {
        self.hosted.update(|view| {
            view.file = deployment.as_ref().map_or(view.file.take(), |deployment| deployment.file.clone());
            view.deployment = deployment.clone().map(Arc::new);
        });
        self.deployment = deployment;
    }

    /// Stores a change that has happened already, and so cannot be refused.
    fn amend(&mut self, change: impl FnOnce(&mut Deployment)) {
        let Some(mut deployment) = self.deployment.take() else { return };
        change(&mut deployment);
        let stored = self.dir.stage(&deployment).and_then(|staged| staged.commit());
        self.set_deployment(Some(deployment));
        match stored {
            Ok(()) => self.dir.prune(self.deployment.as_ref(), None),
            Err(error) => self.report(format!("{error:#}")),
        }
    }

    /// Shows an error that leaves the pipeline as it is.
    fn report(&self, error: String) {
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
