//! The routes that pause, resume and seek.

use std::collections::BTreeMap;
use std::io::BufReader;
use std::sync::Arc;

use axum::extract::State;
use spouthost::config::Position;
use spouthost::sandbox::Turn;
use spouthost::{Control, TopicPartition, invalid};

use super::auth::Target;
use super::bodies::{ChangeKind, Changed, Seek, Sought};
use super::http::{self, ApiError, Json, Reply, Unread, blocking};
use crate::server::Server;
use crate::supervisor::{Command, Hosted};

/// The most bytes in a seek, which is room for an offset for each of 50,000 partitions.
const MAX_SEEK_BYTES: usize = 1 << 20;

pub(super) async fn pause(Target(hosted): Target) -> Reply<Changed> {
    hosted.ask(|reply| Command::SetPaused(true, reply)).await?;
    Ok(Json(Changed::new(&hosted, ChangeKind::Paused)))
}

pub(super) async fn resume(Target(hosted): Target) -> Reply<Changed> {
    hosted.ask(|reply| Command::SetPaused(false, reply)).await?;
    Ok(Json(Changed::new(&hosted, ChangeKind::Resumed)))
}

pub(super) async fn seek(
    State(server): State<Arc<Server>>,
    Target(hosted): Target,
    body: Unread<Seek>,
) -> Reply<Sought> {
    let mut body = body.spool(MAX_SEEK_BYTES, server.spool()).await?;
    let sought = blocking(move || {
        let _turn = Turn::wait(body.size() as usize, 0);
        let seek = serde_json::from_reader(BufReader::new(body.whole()?));
        let seek: Seek = seek.map_err(|error| http::json_error(&error))?;
        Ok(seek.perform(&hosted))
    });
    sought.await?.map(Json)
}

impl Seek {
    fn perform(&self, hosted: &Hosted) -> Result<Sought, ApiError> {
        let position: Position = self.position.parse().map_err(|why| invalid!("`position`: {why}"))?;
        let control = hosted.control()?;
        let partitions = self.partitions(&control, &position)?;
        if partitions.is_empty() {
            return Err(ApiError::conflict(
                "this server reads no such partition now; `spout status` shows which it does",
            ));
        }
        let mut offsets = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (partition, offset) in control.seek_with(&partitions, &position, self.state)? {
            offsets.entry(partition.topic.to_string()).or_default().insert(partition.partition, offset);
        }
        Ok(Sought { offsets })
    }

    /// The partitions of this server that the seek names.
    fn partitions(&self, control: &Control, position: &Position) -> anyhow::Result<Vec<TopicPartition>> {
        let is_meant = |partition: &TopicPartition| {
            self.topic.as_deref().is_none_or(|topic| topic == &*partition.topic)
                && self.partition.is_none_or(|number| number == partition.partition)
                && match position {
                    Position::Offsets(table) | Position::Timestamps(table) => table.names(partition),
                    _ => true,
                }
        };
        Ok(control.status()?.partitions.into_keys().filter(is_meant).collect())
    }
}
