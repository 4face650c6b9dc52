//! The routes that pause, resume and seek.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use spouthost::config::Position;
use spouthost::{Control, TopicPartition, invalid};

use super::auth::Target;
use super::deployments::{Change, Changed};
use super::hosted::{Hosted, Phase};
use super::http::{ApiError, Json, Reply, blocking};

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Seek {
    pub(crate) position: String,
    pub(crate) topic: Option<String>,
    pub(crate) partition: Option<i32>,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Sought {
    pub(crate) offsets: BTreeMap<String, BTreeMap<i32, i64>>,
}

pub(super) async fn pause(Target(hosted): Target) -> Reply<Changed> {
    set_paused(&hosted, true).await?;
    Ok(Json(Changed::new(&hosted, Change::Paused)))
}

pub(super) async fn resume(Target(hosted): Target) -> Reply<Changed> {
    set_paused(&hosted, false).await?;
    Ok(Json(Changed::new(&hosted, Change::Resumed)))
}

async fn set_paused(hosted: &Arc<Hosted>, paused: bool) -> Result<(), ApiError> {
    if hosted.account().is_some() {
        return hosted.ask(move |supervisor| supervisor.set_paused(paused)).await;
    }
    let (control, hosted) = (hosted.control()?, hosted.clone());
    blocking(move || {
        if paused { control.pause_all() } else { control.resume_all() }?;
        hosted.update(|view| view.phase = Phase::live(paused));
        Ok(())
    })
    .await
}

pub(super) async fn seek(Target(hosted): Target, Json(seek): Json<Seek>) -> Reply<Sought> {
    let position: Position = seek.position.parse().map_err(|why| invalid!("`position`: {why}"))?;
    let control = hosted.control()?;
    let (partitions, position) = blocking({
        let control = control.clone();
        move || Ok((seek.partitions(&control, &position)?, position))
    })
    .await?;
    if partitions.is_empty() {
        return Err(ApiError::conflict("this server reads no such partition now; `spout status` shows which it does"));
    }
    let mut offsets = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (partition, offset) in blocking(move || control.seek(&partitions, &position)).await? {
        offsets.entry(partition.topic.to_string()).or_default().insert(partition.partition, offset);
    }
    Ok(Json(Sought { offsets }))
}

impl Seek {
    /// Those of this server's partitions that are meant.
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
