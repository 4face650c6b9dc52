//! The log no longer holds what was to be read next. That is always reported, and never silently skipped.

use anyhow::anyhow;
use spouthost_core::PartitionId;

use super::Driver;
use crate::TopicPartition;
use crate::config::OnDataLoss;

impl Driver {
    /// A partition has met an offset out of range. Finds out what is missing.
    pub(super) fn investigate_loss(&mut self, id: PartitionId, partition: TopicPartition) {
        let Some(position) = self.core.status(id).map(|status| status.position) else { return };
        let (reader, lookup, name) = (self.reader.clone(), self.consumer.lookup(), partition.clone());
        let investigate = move || {
            let (one, known) = (std::slice::from_ref(&name), [(name.clone(), position)].into());
            let log = reader.earliest(one)?[&name]..reader.latest_since(one, &known)?[&name];
            anyhow::Ok((log, lookup.topic_ids(&[&name.topic]).remove(&*name.topic)))
        };
        self.control.errand(investigate, move |driver, found| {
            if driver.core.status(id).is_none_or(|status| status.position != position) {
                return Ok(());
            }
            match found {
                Ok((_, Some(topic_id))) if driver.survey.is_recreated(&partition.topic, topic_id) => {
                    driver.topic_recreated(&partition.topic)
                }
                Ok((log, _)) if position < log.start => {
                    let last = log.start - 1;
                    driver.report_loss(format!("{partition} offsets {position} to {last} were deleted before they were read"))?;
                    driver.core.handle_log_start(id, log.start);
                    Ok(())
                }
                Ok((log, _)) => {
                    let (first, last) = (log.end.min(position - 1), position - 1);
                    driver.report_loss(format!("{partition} was truncated: offsets {first} to {last} are gone, and the next to read was {position}"))?;
                    driver.core.seek(id, log.start);
                    Ok(())
                }
                Err(error) => {
                    tracing::warn!("{partition} offset {position} is out of range, and the log cannot be looked at yet: {error:#}");
                    // Reading from there again brings the error back.
                    driver.core.handle_log_start(id, position);
                    Ok(())
                }
            }
        });
    }

    /// Offsets of the old topic mean nothing in the new one.
    pub(super) fn topic_recreated(&mut self, topic: &str) -> anyhow::Result<()> {
        self.span.forget(topic);
        let mut places = Vec::new();
        for (partition, id) in self.owned.iter().filter(|(partition, _)| &*partition.topic == topic) {
            let unfinished = self.core.status(id).map_or(0, |status| status.commit_point);
            places.push(format!("partition {} from offset {unfinished}", partition.partition));
            // Even a run that now stops commits this. An old offset would make the next run skip the new records.
            self.core.seek(id, 0);
        }
        let places = if places.is_empty() { String::new() } else { format!(" ({})", places.join(", ")) };
        let what = format!(
            "topic {topic} was deleted and created again, so whatever was unread in the old one is gone{places}"
        );
        self.report_loss_with(what, "a new start reads the new topic from its beginning")
    }

    fn report_loss(&mut self, what: String) -> anyhow::Result<()> {
        self.report_loss_with(
            what,
            "to go on, move the group with `spout offsets reset`, or set `on_data_loss = \"warn\"`",
        )
    }

    fn report_loss_with(&mut self, what: String, remedy: &str) -> anyhow::Result<()> {
        self.data_losses += 1;
        match self.pipeline.source.on_data_loss {
            OnDataLoss::Fail => Err(anyhow!("data loss: {what}; {remedy}")),
            OnDataLoss::Warn => {
                tracing::warn!("data loss: {what}; going on from the earliest record");
                Ok(())
            }
        }
    }
}
