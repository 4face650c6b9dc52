//! Commands for the pipeline of `spout run --listen`, which has no supervisor and nothing stored.

use spouthost::invalid;
use spouthost::swap::Version;

use super::{Applied, Candidate, ChangeKind, ChangeRequest, Command, Hosted, SwapOutcome};
use crate::error::{Error, Result};

/// Carries `command` out on the running pipeline. This blocks.
pub(super) fn perform(hosted: &Hosted, command: Command) {
    let _entered = hosted.span.enter();
    match command {
        Command::Swap(candidate, _, reply) => reply.send(swap(hosted, candidate)),
        Command::Rollback(to, request, reply) => reply.send(rollback(hosted, to, &request)),
        Command::SetPaused(paused, _, reply) => {
            reply.send(hosted.control().and_then(|control| Ok(hosted.set_paused(&control, paused)?)));
        }
        Command::Remove(_, reply) => {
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
        | Command::Follow(_)
        | Command::StageUpload(..)
        | Command::SwapFor(..)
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
    Ok(SwapOutcome {
        applied: Applied::plain(ChangeKind::Swapped),
        stage: versions.stage,
        sha256: versions.current.sha256,
    })
}

fn rollback(hosted: &Hosted, to: Option<u64>, request: &ChangeRequest) -> Result<Applied> {
    if to.or(request.if_revision).is_some() {
        return Err(Error::Conflict("`spout run` keeps no revisions, only each stage's previous version".into()));
    }
    let control = hosted.control()?;
    if !request.is_dry_run {
        control.rollback(None)?;
        return Ok(Applied::plain(ChangeKind::Swapped));
    }
    let stages = control.versions()?;
    let changed = stages.iter().filter_map(|stage| Some((stage, stage.previous.as_ref()?)));
    let last = changed.max_by_key(|(stage, _)| stage.current.since_ms);
    let (stage, previous) = last.ok_or_else(|| invalid!("pipeline {} has no previous version", hosted.name))?;
    let line = |version: &Version| {
        format!("# stage {:?} is {:.12}", stage.stage, version.sha256.as_deref().unwrap_or("absent"))
    };
    let difference = format!("-{}\n+{}\n", line(&stage.current), line(previous));
    Ok(Applied { difference, ..Applied::plain(ChangeKind::Swapped) })
}
