//! What other threads tell the [`StageRunner`](super::StageRunner), and what it has the pipeline do in turn.

use std::sync::Arc;
use std::time::Duration;

use super::Finished;
use super::prepare::{Applied, PreparedSwap, Snapshot};
use super::probation::Probation;
use crate::model::Reply;
use crate::swap::{Kind, Subscriber, Swapped, Tap, Versions};
use crate::transform::SharedProvider;

/// A [`StageMessage`] on its way through the pipeline's inbox, which does not look inside.
pub(crate) struct StageEvent(pub(super) StageMessage);

pub(super) enum StageMessage {
    /// A worker has finished a job.
    Transformed {
        finished: Finished,
        took: Duration,
    },
    /// A worker can do no more jobs.
    WorkerFailed(anyhow::Error),
    /// A worker has finished its last job for the old version.
    WorkerSwapped,
    /// The version on probation has failed a record that the old version handles.
    ProbationFailed {
        probation: Arc<Probation>,
        why: String,
    },
    Request(StageRequest),
}

/// What a [`StageHandle`](super::StageHandle) asks for.
pub(super) enum StageRequest {
    /// What a swap of the plugin with this name and kind is prepared against.
    Snapshot {
        stage: Option<String>,
        kind: Option<Kind>,
        reply: Reply<Snapshot>,
    },
    /// The reply is `None` if another swap came after this one's snapshot.
    Apply(Box<PreparedSwap>, Reply<Option<Applied>>),
    Versions(Reply<Vec<Versions>>),
    Rehearse(Reply<Subscriber>),
    Tap {
        per_second: u32,
        reply: Reply<Tap>,
    },
}

/// What the pipeline must do about an event.
pub(crate) enum Effect {
    /// Hand a job's answer to the core.
    Transformed(Finished),
    /// End the run with this error.
    Failed(anyhow::Error),
    /// Try the records again that are held or have stopped their partitions, as a new version may handle them.
    RetryHeld,
    /// Choose topics with `provider`, if the provider is what was swapped, and call the user's hook.
    Swapped { swapped: Box<Swapped>, provider: Option<SharedProvider> },
}

/// Puts events in the pipeline's inbox. Once the run has ended it drops them.
#[derive(Clone)]
pub(crate) struct EventSender(Arc<dyn Fn(StageEvent) + Send + Sync>);

impl EventSender {
    pub(crate) fn new(send: impl Fn(StageEvent) + Send + Sync + 'static) -> Self {
        Self(Arc::new(send))
    }

    pub(super) fn send(&self, message: StageMessage) {
        (self.0)(StageEvent(message));
    }

    /// Sends a request, and waits for its answer.
    pub(super) fn ask<T>(&self, request: impl FnOnce(Reply<T>) -> StageRequest) -> anyhow::Result<T> {
        Reply::wait(|reply| self.send(StageMessage::Request(request(reply))))
    }
}
