//! Which servers have the pipelines' partitions, as the broker tells it.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::groups::{GroupInfo, GroupMemberInfo};
use spouthost_tests::{Kafka, wait_until};

use super::pipelines::{PARTITIONS, Pipelines};
use super::servers::TENANT;

const REQUEST: Duration = Duration::from_secs(10);

pub(super) struct Groups {
    ids: Vec<String>,
    client: BaseConsumer,
}

impl Groups {
    pub(super) fn of(pipelines: &Pipelines) -> Self {
        let ids = pipelines.names.iter().map(|name| format!("{TENANT}.{name}")).collect();
        Self { ids, client: Kafka::shared().client_config().create().expect("a consumer") }
    }

    /// Waits until just these servers have partitions in every group, and between them all the partitions.
    pub(super) fn wait_until_shared_by(&self, servers: &[&str]) {
        wait_until("the servers to share every pipeline", || {
            let Ok(list) = self.client.fetch_group_list(None, REQUEST) else { return false };
            let ours = list.groups().iter().filter(|group| self.ids.iter().any(|id| id == group.name()));
            ours.filter(|group| is_shared(group, servers)).count() == self.ids.len()
        });
    }
}

fn is_shared(group: &GroupInfo, servers: &[&str]) -> bool {
    let share = |server: &&str| {
        let member = group.members().iter().find(|member| member.client_id().ends_with(server))?;
        count_partitions(member).filter(|count| *count > 0)
    };
    group.state() == "Stable" && servers.iter().map(share).sum::<Option<usize>>() == Some(PARTITIONS)
}

/// An assignment of one topic has a version, a count of topics, the topic's name, and then the count of its partitions.
fn count_partitions(member: &GroupMemberInfo) -> Option<usize> {
    let (topics, rest) = member.assignment()?.get(2..)?.split_first_chunk()?;
    let (length, rest) = rest.split_first_chunk().filter(|_| u32::from_be_bytes(*topics) == 1)?;
    let count = rest.get(usize::from(u16::from_be_bytes(*length))..)?.first_chunk()?;
    Some(u32::from_be_bytes(*count) as usize)
}
