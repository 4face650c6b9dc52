//! The log is not the one that was read, or lacks the next record. That is always reported, and never silently skipped.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::anyhow;
use spouthost_core::PartitionId;

use super::Driver;
use super::known_log::KnownLog;
use crate::TopicPartition;
use crate::config::OnDataLoss;
use crate::kafka::{Commits, Descriptions, Log, TopicId, Unavailable};

#[derive(Default)]
pub(super) struct Losses {
    /// The ids of the topics that were reported as deleted and created again.
    former_ids: BTreeSet<TopicId>,
}

/// A partition whose place is in a former topic of the same name.
struct Outdated {
    partition: TopicPartition,
    former_id: TopicId,
    /// The first offset that was not done.
    unfinished: Option<i64>,
}

impl Losses {
    pub(super) fn is_former(&self, id: TopicId) -> bool {
        self.former_ids.contains(&id)
    }
}

impl Driver {
    /// Acts on what an owned partition's log was found to hold, and reads on.
    pub(super) fn log_checked(
        &mut self,
        id: PartitionId,
        partition: &TopicPartition,
        log: &Log,
        was_out_of_range: bool,
    ) -> anyhow::Result<()> {
        let Some((status, known)) = self.core.status(id).zip(self.owned.log(id)) else { return Ok(()) };
        let (mut next, start) = (status.position, log.offsets.start);
        if let Some(lost) = known.truncated(log) {
            next = next.min(lost.start);
            self.report_truncation(partition, &lost, status.position, next)?;
            self.core.handle_truncation(id, lost.start);
            self.span.note_truncation(partition, log.offsets.end);
            self.vitals.note_seek(id);
        } else if was_out_of_range && next < start {
            let what = format!("{partition} offsets {next} to {} were deleted before they were read", start - 1);
            self.report_loss(&what, &remedy(start), start)?;
            next = start;
        }
        self.owned.log_mut(id).into_iter().for_each(|known| known.adopt(log));
        // The core then tells the consumer again where to read.
        self.core.handle_log_start(id, next);
        Ok(())
    }

    pub(super) fn report_truncation(
        &mut self,
        partition: &TopicPartition,
        lost: &Range<i64>,
        position: i64,
        next: i64,
    ) -> anyhow::Result<()> {
        let (first, last) = (lost.start, lost.end - 1);
        let what = format!(
            "{partition} was truncated: offsets {first} to {last} are gone, and the next to read was {position}"
        );
        self.report_loss(&what, &remedy(next), next)
    }

    /// Finds the topics that were deleted and created again, by the owned partitions and by the commits of `new` ones.
    pub(super) fn compare_topics(
        &mut self,
        topics: &Descriptions,
        new: &[TopicPartition],
        commits: &Commits,
    ) -> anyhow::Result<()> {
        let replaced = self.survey.replace_ids(topics);
        let owned = self.owned.iter().filter_map(|(partition, id)| {
            Some((partition, self.owned.log(id)?.topic_id, self.core.status(id).map(|status| status.commit_point)))
        });
        let new = new.iter().map(|partition| {
            // Kafka deletes a topic's commits with it, so often only this run's memory tells.
            let (commit, remembered) = (commits.get(partition), replaced.get(&*partition.topic).copied());
            let offset = commit.map(|commit| commit.offset).or(self.span.commits.get(partition).copied());
            (partition, commit.and_then(|commit| commit.topic_id).or(remembered), offset)
        });
        let mut recreated: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (partition, known_id, unfinished) in owned.chain(new) {
            if let Some((former_id, _)) = known_id.zip(topics.id(&partition.topic)).filter(|(old, new)| old != new) {
                let outdated = Outdated { partition: partition.clone(), former_id, unfinished };
                recreated.entry(partition.topic.clone()).or_default().push(outdated);
            }
        }
        if replaced.is_empty() && recreated.is_empty() {
            return Ok(());
        }
        replaced.keys().for_each(|topic| self.span.forget(topic));
        recreated.values().for_each(|outdated| self.move_to_new_topic(outdated, topics));
        self.retire_consumer();
        recreated.iter().try_for_each(|(topic, outdated)| self.report_recreation(topic, outdated))
    }

    /// Even a run that now stops commits this. With no commit, or an old one, the next run could skip the new records.
    fn move_to_new_topic(&mut self, outdated: &[Outdated], topics: &Descriptions) {
        let (mut started, mut gone) = (Vec::new(), Vec::new());
        for Outdated { partition, .. } in outdated {
            let known = KnownLog::at(topics.id(&partition.topic), 0);
            self.lookups.cancel(partition);
            match self.owned.id(partition) {
                _ if topics.leader(partition) == Err(Unavailable::Gone) => gone.push(partition.clone()),
                Some(id) => self.move_to(partition, id, 0, known),
                None => {
                    self.own(partition, known, 0, None, Vec::new());
                    started.push(partition.clone());
                }
            }
        }
        self.lose(&gone);
        self.announce(&started);
    }

    fn report_recreation(&mut self, topic: &str, outdated: &[Outdated]) -> anyhow::Result<()> {
        if outdated.iter().all(|it| self.losses.is_former(it.former_id)) {
            return Ok(());
        }
        self.losses.former_ids.extend(outdated.iter().map(|it| it.former_id));
        let place =
            |it: &Outdated| Some(format!("partition {} from offset {}", it.partition.partition, it.unfinished?));
        let places: Vec<_> = outdated.iter().filter_map(place).collect();
        let places = if places.is_empty() { String::new() } else { format!(" ({})", places.join(", ")) };
        let what = format!(
            "topic {topic} was deleted and created again, so whatever was unread in the old one is gone{places}"
        );
        self.report_loss(&what, "a new start reads the new topic from its beginning", 0)
    }

    /// Fails with `remedy`, or warns that reading goes on from `next`.
    fn report_loss(&mut self, what: &str, remedy: &str, next: i64) -> anyhow::Result<()> {
        self.data_losses += 1;
        match self.pipeline.source.on_data_loss {
            OnDataLoss::Fail => Err(anyhow!("data loss: {what}; {remedy}")),
            OnDataLoss::Warn => {
                tracing::warn!("data loss: {what}; going on from offset {next}");
                Ok(())
            }
        }
    }
}

fn remedy(offset: i64) -> String {
    format!("to go on, move the group to offset {offset} with `spout offsets reset`, or set `on_data_loss = \"warn\"`")
}
