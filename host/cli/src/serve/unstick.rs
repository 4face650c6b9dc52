//! The route that acts on the record that blocks a partition.

use serde::{Deserialize, Serialize};
use spouthost::inspection::Blocker;
use spouthost::{NoRemedy, TopicPartition};

use super::auth::Target;
use super::http::{ApiError, Json, Reply, blocking};

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Unstick {
    pub(crate) topic: String,
    pub(crate) partition: i32,
    pub(crate) remedy: Remedy,
    /// If it is given, no other record is touched.
    pub(crate) offset: Option<i64>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Remedy {
    Retry,
    Skip,
    DeadLetter,
}

pub(super) async fn unstick(Target(hosted): Target, Json(order): Json<Unstick>) -> Reply<Blocker> {
    let (control, partition) = (hosted.control()?, TopicPartition::new(order.topic, order.partition));
    let remedy = match order.remedy {
        Remedy::Retry => spouthost::Remedy::Retry,
        Remedy::Skip => spouthost::Remedy::Skip,
        Remedy::DeadLetter => spouthost::Remedy::DeadLetter,
    };
    match blocking(move || Ok(control.unstick(&partition, remedy, order.offset))).await? {
        Ok(blocker) => Ok(Json(blocker)),
        Err(error) if error.is::<NoRemedy>() => Err(ApiError::conflict(format!("{error:#}"))),
        Err(error) => Err(error.into()),
    }
}
