//! Commands for the pipeline of `spout run --listen`, which has no supervisor and nothing stored.

use super::{Candidate, ChangeKind, Command, Hosted, SwapOutcome};
use crate::error::{Error, Result};

/// Carries `command` out on the running pipeline. This blocks.
pub(super) fn perform(hosted: &Hosted, command: Command) {
    let _entered = hosted.span.enter();
    match command {
        Command::Swap(candidate, reply) => reply.send(swap(hosted, candidate)),
        Command::Rollback(reply) => reply.send(rollback(hosted)),
        Command::SetPaused(paused, reply) => {
            reply.send(hosted.control().and_then(|control| Ok(hosted.set_paused(&control, paused)?)));
        }
        Command::Remove(reply) => {
            reply.send(Err(Error::Conflict("`spout run` runs its pipeline until it gets SIGTERM or SIGINT".into())));
        }
        Command::Describe(reply) => {
            let view = hosted.view();
            reply.send(view.pipeline.clone().ok_or_else(|| Error::Conflict(view.describe(&hosted.name))));
        }
        Command::Redrive(reply) => {
            let why = "`spout run` does not redrive: give `spout dead-letters redrive` the pipeline's file";
            reply.send(Err(Error::Conflict(why.into())));
        }
        // Only a server with tenants sends these.
        Command::Deploy { .. }
        | Command::DeployFile { .. }
        | Command::Retire(_)
        | Command::ShutDown(_)
        | Command::ReviewRules
        | Command::RunEnded(_)
        | Command::ProbationEnded(..) => {}
    }
}

fn swap(hosted: &Hosted, candidate: Candidate) -> Result<SwapOutcome> {
    let control = hosted.control()?;
    let versions = control.swap(candidate.into_swap(&control, None)?)?;
    Ok(SwapOutcome { change: ChangeKind::Swapped, stage: versions.stage, sha256: versions.current.sha256 })
}

fn rollback(hosted: &Hosted) -> Result<ChangeKind> {
    hosted.control()?.rollback(None)?;
    Ok(ChangeKind::Swapped)
}
