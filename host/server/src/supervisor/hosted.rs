//! One pipeline, as handlers see it.

use std::sync::Arc;
use std::sync::mpsc::Sender;

use parking_lot::Mutex;
use serde::Serialize;
use spouthost::Control;
use spouthost::config::Pipeline;
use tokio::sync::oneshot;

use super::{Job, Supervisor};
use crate::error::{Error, Result};
use crate::log::Log;
use crate::tenants::Account;

pub(crate) struct Hosted {
    /// There is none under `spout run`.
    pub(crate) tenant: Option<String>,
    pub(crate) name: String,
    pub(crate) log: Arc<Log>,
    /// What is logged inside it is kept in `log`.
    pub(crate) span: tracing::Span,
    keeper: Option<(Arc<Account>, Sender<Job>)>,
    view: Mutex<View>,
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
    /// The file that it comes from, in its tenant's watched folder.
    pub(crate) file: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub(crate) enum Phase {
    #[default]
    Starting,
    Running,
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

pub(crate) type Outcome<T> = oneshot::Receiver<Result<T>>;

impl Hosted {
    /// `keeper` is its tenant, and the way to its supervisor.
    pub(crate) fn new(name: &str, keeper: Option<(Arc<Account>, Sender<Job>)>) -> Self {
        let (tenant, log) = (keeper.as_ref().map(|(account, _)| account.name.clone()), Arc::<Log>::default());
        Self { span: log.span(tenant.as_deref(), name), tenant, name: name.into(), log, keeper, view: Mutex::default() }
    }

    pub(crate) fn view(&self) -> View {
        self.view.lock().clone()
    }

    pub(crate) fn control(&self) -> Result<Control> {
        let view = self.view();
        view.control.clone().filter(|_| view.phase.is_live()).ok_or_else(|| Error::Conflict(view.describe(&self.name)))
    }

    /// Begins to drain it, if it runs.
    pub(crate) fn stop(&self) {
        self.update(|view| view.set_phase_if_live(Phase::Stopping));
        self.view().control.iter().for_each(Control::stop);
    }

    pub(crate) fn account(&self) -> Option<&Arc<Account>> {
        self.keeper.as_ref().map(|(account, _)| account)
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut View)) {
        change(&mut self.view.lock());
    }

    /// Queues `job` for the supervisor.
    pub(crate) fn tell(&self, job: impl FnOnce(&mut Supervisor) + Send + 'static) {
        if let Some((_, jobs)) = &self.keeper {
            let _ = jobs.send(Box::new(job));
        }
    }

    /// Queues `job` for the supervisor. It is done even if nobody waits for the outcome.
    pub(crate) fn submit<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Supervisor) -> Result<T> + Send + 'static,
    ) -> Outcome<T> {
        let (answer, outcome) = oneshot::channel();
        self.tell(move |supervisor| drop(answer.send(job(supervisor))));
        outcome
    }

    /// Has the supervisor do `job`, after those before it.
    pub(crate) async fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Supervisor) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let gone = |_| Error::Conflict(format!("pipeline {} was removed or stopped meanwhile", self.name));
        self.submit(job).await.map_err(gone)?
    }
}

impl View {
    /// Its phase and last error, as a sentence.
    pub(crate) fn describe(&self, name: &str) -> String {
        let cause = self.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
        format!("pipeline {name} is {}{cause}", self.phase.name())
    }

    /// News of a run must not undo that it is stopping or has ended.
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

impl From<Phase> for &str {
    fn from(phase: Phase) -> Self {
        phase.name()
    }
}
