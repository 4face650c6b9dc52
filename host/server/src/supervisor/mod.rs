//! The thread that keeps one deployed pipeline running, and makes every change to it.

mod candidate;
mod changes;
mod command;
mod hosted;
mod prepared;
mod probation;
mod redrives;
mod rollout;
mod run;
mod unsupervised;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use spouthost::OnDemandThread;

pub(crate) use self::candidate::{Candidate, CandidateFile, SwapOutcome};
pub use self::changes::ChangeKind;
pub(crate) use self::command::{Command, Outcome, Reply, StopFailure};
pub(crate) use self::hosted::{Hosted, Phase};
use self::prepared::Prepared;
use self::probation::PendingProbation;
use self::run::Run;
use crate::release::Release;
use crate::store::{Deployment, DeploymentDir};
use crate::tenants::Account;

/// A supervisor that has had nothing to do for this long gives up its thread.
const MAX_IDLE: Duration = Duration::from_secs(2);

struct Supervisor {
    /// Takes the pipeline off the server's list.
    forget: Box<dyn Fn(&Hosted) + Send>,
    account: Arc<Account>,
    hosted: Arc<Hosted>,
    dir: DeploymentDir,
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

/// Starts whatever `dir` holds, in the background.
pub(crate) fn spawn(
    account: Arc<Account>,
    name: &str,
    dir: DeploymentDir,
    forget: impl Fn(&Hosted) + Send + 'static,
) -> anyhow::Result<Arc<Hosted>> {
    let thread = Arc::new(OnDemandThread::new("spout-supervisor", None));
    let hosted = Arc::new(Hosted::supervised(name, account.clone(), thread.clone()));
    let mut supervisor = Supervisor {
        forget: Box::new(forget),
        account,
        hosted: hosted.clone(),
        dir,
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
                Err(_) if self.start_at.is_some() => self.start_stored(),
                Err(_) => return ControlFlow::Continue(()),
            }
        }
        ControlFlow::Break(())
    }

    fn perform(&mut self, command: Command) {
        match command {
            Command::Deploy { upload, permit: _permit, reply } => reply.send(self.deploy_upload(upload)),
            Command::DeployFile { file, upload, reply } => reply.send(self.deploy_file(file, upload)),
            Command::Swap(candidate, reply) => reply.send(self.swap(candidate)),
            Command::Rollback(reply) => reply.send(self.rollback()),
            Command::SetPaused(paused, reply) => reply.send(self.set_paused(paused)),
            Command::Remove(reply) => reply.send(self.remove()),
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

    fn load_deployment(&mut self) {
        match self.dir.load() {
            Ok(Some(deployment)) => {
                self.hosted.update(|view| view.file = deployment.file.clone());
                if deployment.finished {
                    self.hosted.update(|view| view.phase = Phase::Finished);
                } else {
                    self.start_soon();
                }
                self.dir.prune(Some(&deployment));
                self.deployment = Some(deployment);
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
        Prepared::new(release, &self.hosted.name, &self.account, &self.dir)
    }

    /// Stores a change that has happened already, and so cannot be refused.
    fn amend(&mut self, change: impl FnOnce(&mut Deployment)) {
        let Some(deployment) = &mut self.deployment else { return };
        change(deployment);
        match self.dir.stage(deployment).and_then(|staged| staged.commit()) {
            Ok(()) => self.dir.prune(Some(deployment)),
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
