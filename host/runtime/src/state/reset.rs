//! The state of a group that is moved while it is not running.

use anyhow::Context;
use spouthost_core::state::StatePosition;

use super::changelog::{Changelog, position_write};
use super::{OnSeek, clear};
use crate::Offsets;
use crate::config::{Properties, default_changelog};
use crate::kafka::{ChangelogWrite, OffsetReader};

/// A group's changelog, from outside the group.
pub struct StateReset {
    changelog: Changelog,
    partitions: usize,
}

impl StateReset {
    /// The changelog `topic`, or else the group's default one, if that exists.
    pub fn find(reader: &OffsetReader, group: &str, topic: Option<&str>) -> anyhow::Result<Option<Self>> {
        let name = topic.map_or_else(|| default_changelog(group), Into::into);
        let partitions = match topic {
            Some(topic) => Some(reader.partitions(&[topic])?),
            // A user who may not see such a topic has no state there.
            None => reader.topics()?.remove(&name),
        };
        Ok(partitions.map(|partitions| Self { changelog: Changelog::new(&name, group), partitions: partitions.len() }))
    }

    /// The changelog's name.
    pub fn topic(&self) -> &str {
        &self.changelog.topic
    }

    /// Lets the group go on from `offsets`, which must be committed already. Until then it would wait for this.
    pub fn apply(&self, properties: &Properties, offsets: &Offsets, choice: OnSeek) -> anyhow::Result<()> {
        let with_state = offsets.iter().filter(|(source, _)| (source.partition as usize) < self.partitions);
        let writes = with_state.map(|(source, &offset)| {
            let clear = (choice == OnSeek::Clear).then(|| clear(&[]));
            (source, clear.into_iter().chain([position_write(StatePosition { offset, topic_id: None })]))
        });
        ChangelogWrite::write_alone(self.changelog.records(writes), properties)
            .context("the offsets are moved, and the state is not: run this again")
    }
}
