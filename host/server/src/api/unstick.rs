//! The route that acts on the record that blocks a partition.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::State;
use serde::{Deserialize, Serialize};
use spouthost::{Control, NoRemedy, TopicPartition};

use super::auth::Target;
use super::bodies::{Action, Remedy, Unstick, Unstuck};
use super::fleet::{Answered, Question, ask_all};
use super::history;
use super::http::{ApiError, Json, Reply, blocking};
use crate::pipeline_id::PipelineId;
use crate::server::Server;
use crate::tenants::Caller;

/// How long the answer waits for a record that was given up to be committed.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(20);

/// Has the server that reads a partition apply a remedy.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct UnstickOwned {
    pipeline: PipelineId,
    request: Unstick,
}

pub(super) async fn unstick(
    State(server): State<Arc<Server>>,
    caller: Caller,
    Target(hosted): Target,
    Json(request): Json<Unstick>,
) -> Reply<Unstuck> {
    let partition = TopicPartition::new(request.topic.as_str(), request.partition);
    let done = match request.remedy {
        Remedy::Retry => "retried",
        Remedy::Skip => "skipped",
        Remedy::DeadLetter => "dead-lettered",
    };
    let answers = ask_all(&server, UnstickOwned { pipeline: hosted.id(), request }).await;
    // The owner's word counts, and then any failure, as that server may have been the owner.
    let word = answers.into_iter().min_by_key(|answer| match &answer.result {
        Ok(Some(Ok(_))) => 0,
        Ok(Some(Err(_))) => 1,
        Err(_) => 2,
        Ok(None) => 3,
    });
    let unowned = || format!("no server reads {partition} now; `spout status` shows which they do");
    let outcome = word.map(Answered::named).transpose()?.flatten().unwrap_or_else(|| Err(unowned()));
    let unstuck = outcome.map_err(ApiError::conflict)?;
    let summary = format!("{done} {partition} offset {}", unstuck.blocker.offset);
    history::note(&server, &hosted, &caller, Action::Unstick, &summary).await;
    Ok(Json(unstuck))
}

impl Question for UnstickOwned {
    const NAME: &str = "unstick";

    /// The owner says what it did, or why there is nothing to do. The other servers say nothing.
    type Answer = Option<Result<Unstuck, String>>;

    async fn answer(self, server: Arc<Server>) -> Result<Self::Answer, ApiError> {
        let control = server.pipeline(&self.pipeline)?.control()?;
        let Unstick { topic, partition, remedy, offset } = self.request;
        let partition = TopicPartition::new(topic, partition);
        let remedy = match remedy {
            Remedy::Retry => spouthost::Remedy::Retry,
            Remedy::Skip => spouthost::Remedy::Skip,
            Remedy::DeadLetter => spouthost::Remedy::DeadLetter,
        };
        blocking(move || {
            if server.fleet().is_some() && !control.status()?.partitions.contains_key(&partition) {
                return Ok(None);
            }
            let blocker = match control.unstick(&partition, remedy, offset) {
                Err(error) if error.is::<NoRemedy>() => return Ok(Some(Err(format!("{error:#}")))),
                applied => applied?,
            };
            let committed = remedy != spouthost::Remedy::Retry && commit_past(&control, &partition, blocker.offset);
            Ok(Some(Ok(Unstuck { blocker, committed, paused: control.is_paused()? })))
        })
        .await
    }

    fn has_enough(&self, answers: &[Answered<Self::Answer>]) -> bool {
        answers.iter().any(|answer| matches!(answer.result, Ok(Some(Ok(_)))))
    }
}

/// Commits as soon as the record at `offset` is settled, so that no restart brings it back. Returns whether that is done.
fn commit_past(control: &Control, partition: &TopicPartition, offset: i64) -> bool {
    let deadline = Instant::now() + COMMIT_TIMEOUT;
    while Instant::now() < deadline
        && let Some(status) = control.status().ok().and_then(|mut status| status.partitions.remove(partition))
    {
        if status.commit_point > offset {
            if status.committed > Some(offset) {
                return true;
            }
            control.commit_async();
        }
        std::thread::sleep(POLL);
    }
    false
}
