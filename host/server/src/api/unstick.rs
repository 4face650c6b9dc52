//! The route that acts on the record that blocks a partition.

use std::time::{Duration, Instant};

use spouthost::{Control, NoRemedy, TopicPartition};

use super::auth::Target;
use super::bodies::{Remedy, Unstick, Unstuck};
use super::http::{ApiError, Json, Reply, blocking};

/// How long the answer waits for a record that was given up to be committed.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(20);

pub(super) async fn unstick(Target(hosted): Target, Json(request): Json<Unstick>) -> Reply<Unstuck> {
    let control = hosted.control()?;
    let partition = TopicPartition::new(request.topic, request.partition);
    let remedy = match request.remedy {
        Remedy::Retry => spouthost::Remedy::Retry,
        Remedy::Skip => spouthost::Remedy::Skip,
        Remedy::DeadLetter => spouthost::Remedy::DeadLetter,
    };
    let apply = move || {
        let blocker = control.unstick(&partition, remedy, request.offset)?;
        let committed = remedy != spouthost::Remedy::Retry && commit_past(&control, &partition, blocker.offset);
        anyhow::Ok(Unstuck { blocker, committed, paused: control.is_paused()? })
    };
    match blocking(move || Ok(apply())).await? {
        Ok(unstuck) => Ok(Json(unstuck)),
        Err(error) if error.is::<NoRemedy>() => Err(ApiError::conflict(format!("{error:#}"))),
        Err(error) => Err(error.into()),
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
