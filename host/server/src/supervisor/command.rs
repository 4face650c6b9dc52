//! Everything that a supervisor can be told.

use std::sync::Arc;

use spouthost::config::Pipeline;
use spouthost::swap::{ProbationResult, Swap};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::redrives::RedrivePermit;
use super::{Applied, Candidate, ChangeRequest, SwapOutcome, WatchedFile};
use crate::error::Result;
use crate::release::Release;
use crate::upload::Upload;

/// A supervisor carries these out one at a time, in the order in which they came.
pub(crate) enum Command {
    /// Deploys what the API was sent. The permit for the upload lasts until that is done.
    Deploy {
        upload: Upload,
        permit: Option<OwnedSemaphorePermit>,
        request: ChangeRequest,
        reply: Reply<Applied>,
    },
    /// Deploys a file of the tenant's watched folder, or shows why it could not be read.
    DeployFile {
        file: WatchedFile,
        upload: anyhow::Result<Upload>,
        reply: Reply<()>,
    },
    Swap(Candidate, ChangeRequest, Reply<SwapOutcome>),
    /// Returns to the revision of this number, or to the previous one.
    Rollback(Option<u64>, ChangeRequest, Reply<Applied>),
    SetPaused(bool, ChangeRequest, Reply<()>),
    /// Stops the pipeline and deletes its deployment.
    Remove(ChangeRequest, Reply<StopFailure>),
    /// Takes on what the fleet desires. The reply comes once that runs, or has failed.
    Follow(Reply<()>),
    /// Checks an upload that is to be rehearsed, and gives the fleet its files.
    StageUpload(Upload, Reply<Release>),
    /// Compiles a release that is to be rehearsed.
    SwapFor(Release, Reply<Swap>),
    /// Stops the pipeline and takes it off the server's list, as its tenant has gone. Its deployment stays.
    Retire(Reply<StopFailure>),
    /// Stops the pipeline, as the server is stopping. It stays on the server's list.
    ShutDown(Reply<StopFailure>),
    /// The tenant's rules have been read again.
    ReviewRules,
    /// The run with this number has reached its end, was stopped, or has failed.
    RunEnded(u64),
    /// The pipeline has passed or failed the probation with this number.
    ProbationEnded(u64, ProbationResult),
    /// Gives the pipeline that is deployed, whether or not it runs.
    Describe(Reply<Arc<Pipeline>>),
    /// Compiles what is deployed, for the caller to redrive its dead letters with.
    Redrive(Reply<RedrivePermit>),
}

/// What went wrong as a pipeline stopped, if anything did.
pub(crate) type StopFailure = Option<String>;

/// Where the result of a command goes.
pub(crate) struct Reply<T>(oneshot::Sender<Result<T>>);

/// The result of a command, once it is there. The channel closes if the supervisor ends first.
pub(crate) type Outcome<T> = oneshot::Receiver<Result<T>>;

impl<T> Reply<T> {
    pub(super) fn channel() -> (Self, Outcome<T>) {
        let (sender, outcome) = oneshot::channel();
        (Self(sender), outcome)
    }

    pub(super) fn send(self, result: Result<T>) {
        // A command is carried out even if nobody waits for it.
        let _ = self.0.send(result);
    }
}
