//! The route that moves a pipeline's partitions.

use std::collections::BTreeMap;
use std::io::BufReader;
use std::sync::Arc;

use axum::extract::State;
use serde::{Deserialize, Serialize};
use spouthost::config::Position;
use spouthost::sandbox::Turn;
use spouthost::{Control, TopicPartition, invalid};

use super::auth::Target;
use super::bodies::{Action, Seek, Sought};
use super::fleet::{Question, ask_all, successes};
use super::history;
use super::http::{self, ApiError, Json, Reply, Unread, blocking};
use crate::pipeline_id::PipelineId;
use crate::server::Server;
use crate::tenants::Caller;

/// The most bytes in a seek, which is room for an offset for each of 50,000 partitions.
const MAX_SEEK_BYTES: usize = 1 << 20;

type OffsetTable = BTreeMap<String, BTreeMap<i32, i64>>;

/// Has a server move those of the named partitions that it reads.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct SeekOwned {
    pipeline: PipelineId,
    seek: Seek,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Moved {
    offsets: OffsetTable,
    /// How many partitions the server reads, and how many the pipeline has.
    owned: u64,
    all: u64,
}

pub(super) async fn seek(
    State(server): State<Arc<Server>>,
    caller: Caller,
    Target(hosted): Target,
    body: Unread<Seek>,
) -> Reply<Sought> {
    let mut body = body.spool(MAX_SEEK_BYTES, server.spool()).await?;
    let seek: Seek = blocking(move || {
        let _turn = Turn::wait(body.size() as usize, 0);
        serde_json::from_reader(BufReader::new(body.whole()?)).map_err(|error| http::json_error(&error))
    })
    .await?;
    let position = format!("{:.100}", seek.position);
    let answers = ask_all(&server, SeekOwned { pipeline: hosted.id(), seek }).await;

    let mut offsets = OffsetTable::new();
    for (topic, moved) in answers.iter().flat_map(|answer| &answer.result).flat_map(|moved| &moved.offsets) {
        offsets.entry(topic.clone()).or_default().extend(moved);
    }
    let done = format!("moved to {position}: {}", describe(&offsets));
    if !offsets.is_empty() {
        history::note(&server, &hosted, &caller, Action::Seek, &done).await;
    }
    let moved = successes(answers).map_err(|error| match offsets.is_empty() {
        true => error,
        false => ApiError::new(error.status, format!("{}; only some partitions were {done:.500}", error.message)),
    })?;
    if offsets.is_empty() {
        let who = if server.fleet().is_some() { "the fleet" } else { "this server" };
        return Err(ApiError::conflict(format!(
            "{who} reads no such partition now; `spout status` shows which it does"
        )));
    }
    let all = moved.iter().map(|it| it.all).max().unwrap_or(0);
    let unowned = Some(all.saturating_sub(moved.iter().map(|it| it.owned).sum())).filter(|&count| count > 0);
    let warning =
        |count| format!("{count} partitions are between servers, and were not moved: seek again if they are meant");
    Ok(Json(Sought { offsets, warnings: server.fleet().and(unowned).map(warning).into_iter().collect() }))
}

fn describe(offsets: &OffsetTable) -> String {
    let topic = |(topic, offsets): (&String, &BTreeMap<i32, i64>)| {
        offsets.iter().fold(topic.clone(), |text, (partition, offset)| format!("{text} {partition}:{offset}"))
    };
    Vec::from_iter(offsets.iter().map(topic)).join(", ")
}

impl Question for SeekOwned {
    const NAME: &str = "seek";

    type Answer = Moved;

    async fn answer(self, server: Arc<Server>) -> Result<Moved, ApiError> {
        blocking(move || Ok(self.perform(&server))).await?
    }
}

impl SeekOwned {
    fn perform(&self, server: &Server) -> Result<Moved, ApiError> {
        let _turn = Turn::wait(self.seek.position.len(), 0);
        let position: Position = self.seek.position.parse().map_err(|why| invalid!("`position`: {why}"))?;
        let control = server.pipeline(&self.pipeline)?.control()?;
        let live = control.inspect()?;
        let owned = live.partitions.iter().map(|it| TopicPartition::new(it.topic.as_str(), it.partition));
        let meant = Vec::from_iter(owned.filter(|partition| self.seek.names(partition, &position)));
        let offsets =
            if meant.is_empty() { OffsetTable::new() } else { self.seek.perform(&control, &meant, &position)? };
        Ok(Moved { offsets, owned: live.partitions.len() as u64, all: live.all_partitions })
    }
}

impl Seek {
    fn perform(
        &self,
        control: &Control,
        partitions: &[TopicPartition],
        position: &Position,
    ) -> anyhow::Result<OffsetTable> {
        let mut offsets = OffsetTable::new();
        for (partition, offset) in control.seek_with(partitions, position, self.state)? {
            offsets.entry(partition.topic.to_string()).or_default().insert(partition.partition, offset);
        }
        Ok(offsets)
    }

    fn names(&self, partition: &TopicPartition, position: &Position) -> bool {
        self.topic.as_deref().is_none_or(|topic| topic == &*partition.topic)
            && self.partition.is_none_or(|number| number == partition.partition)
            && match position {
                Position::Offsets(table) | Position::Timestamps(table) => table.names(partition),
                _ => true,
            }
    }
}
