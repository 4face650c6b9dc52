//! Waits until every live server has taken on a change, and finds out which have not.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::asking::{Answered, Question, ask_all};
use crate::api::bodies::{Behind, Changed};
use crate::api::http::{ApiError, blocking};
use crate::fleet::Fleet;
use crate::history::{Action, HistoryEntry, THE_SERVER};
use crate::pipeline_id::PipelineId;
use crate::release::Revision;
use crate::server::Server;
use crate::supervisor::{Command, Phase};

/// Has a server take on all that the fleet desires of a pipeline.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Settle {
    pipeline: PipelineId,
}

impl Question for Settle {
    const NAME: &str = "settle";

    /// Whether the server goes on. One that is stopping takes no more partitions, and so need not follow.
    type Answer = bool;

    async fn answer(self, server: Arc<Server>) -> Result<bool, ApiError> {
        let storage = server.storage()?.clone();
        blocking(move || storage.catch_up()).await?;
        while !server.is_stopping() {
            let Some(hosted) = server.follower_of(&self.pipeline)? else { return Ok(true) };
            // A supervisor ends with its pipeline's removal, and another takes its place if it is deployed again.
            let has_followed = hosted.ask(Command::Follow).await.is_ok();
            let is_listed = server.pipeline(&self.pipeline).is_ok_and(|listed| Arc::ptr_eq(&listed, &hosted));
            if is_listed && !server.is_stopping() {
                let view = hosted.view();
                let is_well = has_followed && matches!(view.phase, Phase::Running | Phase::Paused | Phase::Finished);
                return if is_well { Ok(true) } else { Err(ApiError::conflict(view.describe(&hosted.name))) };
            }
        }
        Ok(false)
    }
}

/// Adds to `changed` how the fleet's servers stand. It fails if `revision` has lost to another change.
pub(in crate::api) async fn settle(
    server: &Arc<Server>,
    pipeline: PipelineId,
    revision: Option<Revision>,
    changed: &mut Changed,
) -> Result<(), ApiError> {
    let Some(fleet) = server.fleet().cloned() else { return Ok(()) };
    let calls = fleet.calls.clone();
    if let Err(error) = blocking(move || calls.catch_up()).await {
        changed.warnings.push(format!("there may be servers that this one does not hear: {}", error.message));
    }
    for Answered { server, result } in ask_all(server, Settle { pipeline: pipeline.clone() }).await {
        match result {
            Ok(goes_on) => changed.servers.extend(server.filter(|_| goes_on)),
            Err(error) => changed.behind.push(Behind { server: server.unwrap_or_default(), why: error.message }),
        }
    }
    let unnamed = fleet.calls.silent().into_iter().filter(|name| changed.behind.iter().all(|it| it.server != *name));
    changed.warnings.extend(unnamed.map(|name| format!("server {name} is silent, and follows when it is back")));
    match revision {
        Some(revision) => blocking(move || Ok(require_standing(&fleet, &pipeline, &revision))).await?,
        None => Ok(()),
    }
}

fn require_standing(fleet: &Fleet, pipeline: &PipelineId, revision: &Revision) -> Result<(), ApiError> {
    let desired = fleet.desired(pipeline)?;
    let revisions = &desired.record.revisions;
    let rival = revisions.kept().iter().find(|kept| kept.number == revision.number);
    let has_lost = match rival {
        Some(rival) => rival.release != revision.release,
        None => revisions.last == revision.number && !desired.is_deployed(),
    };
    if !has_lost {
        return Ok(());
    }
    let summary =
        format!("revision {} ({:.12}) lost to another change of the same moment", revision.number, revision.release);
    fleet.add_to_history(pipeline, HistoryEntry::new(THE_SERVER, Action::Overtaken, &summary));
    Err(ApiError::conflict(format!("another change to pipeline {} came at the same moment, and won", pipeline.name)))
}
