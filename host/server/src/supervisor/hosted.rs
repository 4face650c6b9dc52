//! One pipeline, as handlers see it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use schemars::JsonSchema;
use spouthost::config::Pipeline;
use spouthost::{Control, OnDemandThread};

use super::redrives::RedriveSlot;
use super::{Command, Outcome, Reply, unsupervised};
use crate::error::{Error, Result};
use crate::log::{Log, MergedLog};
use crate::pipeline_id::PipelineId;
use crate::store::Deployment;
use crate::tenants::Account;

pub(crate) struct Hosted {
    /// The pipeline of `spout run` has no tenant, account or supervisor.
    pub(crate) tenant: Option<String>,
    pub(crate) name: String,
    pub(crate) log: Arc<Log>,
    /// In a fleet, the lines that were fetched from all servers.
    pub(crate) merged_log: MergedLog,
    /// What is logged inside this span is kept in `log`.
    pub(crate) span: tracing::Span,
    account: Option<Arc<Account>>,
    supervisor: Option<Arc<OnDemandThread<Command>>>,
    view: Mutex<View>,
    is_told_to_stop: AtomicBool,
    pub(super) redrive: RedriveSlot,
}

/// What is known of a pipeline without asking it.
#[derive(Clone, Default)]
pub(crate) struct View {
    pub(crate) phase: Phase,
    /// The last thing that went wrong, since it was last deployed.
    pub(crate) error: Option<String>,
    pub(crate) restarts: u64,
    pub(crate) control: Option<Control>,
    pub(crate) pipeline: Option<Arc<Pipeline>>,
    /// What runs here, or is to run.
    pub(crate) deployment: Option<Arc<Deployment>>,
    /// The file that the pipeline comes from, in its tenant's watched folder.
    pub(crate) file: Option<String>,
}

/// Whether a pipeline runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, JsonSchema)]
#[schemars(rename_all = "lowercase")]
pub(crate) enum Phase {
    /// It is being compiled and started.
    #[default]
    Starting,
    /// It runs.
    Running,
    /// It keeps its partitions, and starts no records.
    Paused,
    /// It is draining and committing.
    Stopping,
    /// It failed, and is waiting to be started again.
    Restarting,
    /// It reached its end.
    Finished,
    /// It cannot run until it is deployed again, or the server is stopping.
    Stopped,
}

impl Hosted {
    /// A tenant's pipeline, whose supervisor takes `commands`.
    pub(super) fn supervised(name: &str, account: Arc<Account>, commands: Arc<OnDemandThread<Command>>) -> Self {
        Self::new(name, Some(account), Some(commands))
    }

    /// The pipeline of `spout run`.
    pub(crate) fn unsupervised(name: &str) -> Self {
        Self::new(name, None, None)
    }

    fn new(name: &str, account: Option<Arc<Account>>, supervisor: Option<Arc<OnDemandThread<Command>>>) -> Self {
        let tenant = account.as_ref().map(|account| account.name.clone());
        let log = Arc::<Log>::default();
        let span = log.span(tenant.as_deref(), name);
        Self {
            tenant,
            name: name.into(),
            log,
            merged_log: MergedLog::default(),
            span,
            account,
            supervisor,
            view: Mutex::default(),
            is_told_to_stop: AtomicBool::new(false),
            redrive: RedriveSlot::default(),
        }
    }

    pub(crate) fn id(&self) -> PipelineId {
        PipelineId::new(self.tenant.as_deref().unwrap_or_default(), &self.name)
    }

    pub(crate) fn view(&self) -> View {
        self.view.lock().clone()
    }

    pub(crate) fn control(&self) -> Result<Control> {
        let view = self.view();
        view.control.clone().filter(|_| view.phase.is_live()).ok_or_else(|| Error::Conflict(view.describe(&self.name)))
    }

    /// Begins to drain the pipeline, if it runs, and any redrive of it.
    pub(crate) fn stop(&self) {
        self.redrive.stop();
        self.update(|view| view.set_phase_if_live(Phase::Stopping));
        if let Some(control) = self.view().control {
            control.stop();
        }
    }

    /// Like [`stop`](Self::stop), when the server or the tenant goes. A pull for the pipeline then gives up.
    pub(crate) fn stop_for_good(&self) {
        self.is_told_to_stop.store(true, Ordering::Relaxed);
        self.stop();
    }

    pub(crate) fn is_told_to_stop(&self) -> bool {
        self.is_told_to_stop.load(Ordering::Relaxed)
    }

    pub(crate) fn account(&self) -> Option<&Arc<Account>> {
        self.account.as_ref()
    }

    /// Whether it comes from a watched folder, which would undo any other change to what it runs.
    pub(crate) fn is_watched(&self) -> bool {
        self.account().is_some_and(|account| account.rules().pipelines.is_some()) && self.view().file.is_some()
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut View)) {
        change(&mut self.view.lock());
    }

    /// Pauses or resumes the run that `control` steers, and shows that.
    pub(super) fn set_paused(&self, control: &Control, paused: bool) -> anyhow::Result<()> {
        if paused {
            control.pause_all()?
        } else {
            control.resume_all()?
        }
        self.update(|view| view.set_phase_if_live(Phase::live(paused)));
        Ok(())
    }

    /// Queues `command` for the supervisor. One that has ended takes no more.
    pub(crate) fn tell(&self, command: Command) {
        if let Some(supervisor) = &self.supervisor {
            let _ = supervisor.send(command);
        }
    }

    /// Queues a command for the supervisor, and returns where its result will come.
    pub(crate) fn submit<T>(&self, command: impl FnOnce(Reply<T>) -> Command) -> Outcome<T> {
        let (reply, outcome) = Reply::channel();
        self.tell(command(reply));
        outcome
    }

    /// Has a command carried out, by the supervisor if there is one, and waits for its result.
    pub(crate) async fn ask<T>(self: &Arc<Self>, command: impl FnOnce(Reply<T>) -> Command) -> Result<T> {
        let (reply, outcome) = Reply::channel();
        let command = command(reply);
        if self.supervisor.is_some() {
            self.tell(command);
        } else {
            let hosted = self.clone();
            tokio::task::spawn_blocking(move || unsupervised::perform(&hosted, command));
        }
        let gone = |_| Error::Conflict(format!("pipeline {} was removed or stopped meanwhile", self.name));
        outcome.await.map_err(gone)?
    }
}

impl View {
    /// The pipeline's phase and last error, as a sentence.
    pub(crate) fn describe(&self, name: &str) -> String {
        let cause = self.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
        format!("pipeline {name} is {}{cause}", self.phase.name())
    }

    /// Changes the phase, unless the pipeline is stopping or has ended, which late news of its run must not undo.
    pub(crate) fn set_phase_if_live(&mut self, next: Phase) {
        if self.phase.is_live() {
            self.phase = next;
        }
    }
}

impl Phase {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Stopping => "stopping",
            Self::Restarting => "restarting",
            Self::Finished => "finished",
            Self::Stopped => "stopped",
        }
    }

    fn is_live(self) -> bool {
        matches!(self, Self::Running | Self::Paused)
    }

    pub(crate) fn live(paused: bool) -> Self {
        if paused { Self::Paused } else { Self::Running }
    }
}
