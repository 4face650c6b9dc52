//! Writes a commit's changelog records into the open transaction. Their verdicts decide whether it may be committed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use spouthost_core::Verdict;

use super::{KafkaProducer, Mode, TopicCreation};
use crate::config::Properties;
use crate::kafka::librdkafka::ffi::Shipment;
use crate::kafka::produce::{Contents, Envelope, Found, Outcome, Produce};

/// The number that stands in a ticket for the changelog. It is the highest that fits, and no sink has it.
pub(super) const CHANGELOG: usize = 1023;

const TIME_ALONE: Duration = Duration::from_secs(30);

/// Records for the changelog, whose ids count from 0.
pub(crate) struct ChangelogWrite {
    pub(crate) topic: Arc<str>,
    /// Each record's partition.
    pub(crate) partitions: Vec<i32>,
    pub(crate) contents: Arc<dyn Contents>,
}

/// What has become of the last write.
#[derive(Default)]
pub(super) struct ChangelogOutcome {
    topic: Option<Arc<str>>,
    failure: Option<Arc<str>>,
    /// For each partition, the offset after its last record.
    ends: BTreeMap<i32, i64>,
}

impl ChangelogWrite {
    /// Writes the records outside any transaction, which blocks.
    pub(crate) fn write_alone(self, properties: &Properties) -> anyhow::Result<()> {
        let (wake, woken) = crossbeam_channel::bounded(1);
        let creation = TopicCreation { source_partitions: Arc::new(|_| Ok(1)), tenant: None };
        let mut producer =
            KafkaProducer::new(properties, Mode::Idempotent, creation, Arc::new(move || _ = wake.try_send(())))?;
        let (mut unsent, deadline) = (Some(self), Instant::now() + TIME_ALONE);
        while !producer.write_changelog(&mut unsent).map_err(anyhow::Error::msg)? {
            woken.recv_deadline(deadline).context("Kafka has not confirmed the changelog's records")?;
            producer.poll(Instant::now(), &mut |_, _, _| {})?;
        }
        Ok(())
    }
}

impl KafkaProducer {
    /// Sends what is `unsent` once its topic is found. Returns whether all is written, or why it will not be.
    pub(in crate::kafka) fn write_changelog(&mut self, unsent: &mut Option<ChangelogWrite>) -> Result<bool, Arc<str>> {
        if let Some(ChangelogWrite { topic, partitions, contents }) = unsent {
            let handle = match self.find(topic, partitions.iter().copied().max(), None) {
                Found::Ready(handle) => handle,
                Found::Pending(_) => return Ok(false),
                Found::Refused(why) | Found::Unavailable(why) => return Err(why),
            };
            self.changelog = ChangelogOutcome { topic: Some(topic.clone()), ..ChangelogOutcome::default() };
            let envelope = |(id, &partition)| Envelope { id, topic: handle, partition: Some(partition) };
            self.send_batch(CHANGELOG, &Vec::from_iter((0..).zip(&*partitions).map(envelope)), &**contents);
            *unsent = None;
        }
        self.changelog.failure.clone().map_or(Ok(self.is_idle() && self.turned_down.is_empty()), Err)
    }

    /// Where the last write ended in this partition of the changelog.
    pub(in crate::kafka) fn changelog_end(&self, partition: i32) -> Option<i64> {
        self.changelog.ends.get(&partition).copied()
    }
}

impl ChangelogOutcome {
    pub(super) fn note_shipment(&mut self, shipment: &Shipment) {
        if shipment.code == 0 && self.topic.as_deref() == Some(&shipment.topic) {
            let end = self.ends.entry(shipment.partition).or_default();
            *end = shipment.end.max(*end);
        }
    }

    pub(super) fn note_verdict(&mut self, outcome: &Outcome) {
        let failure = match &outcome.verdict {
            Verdict::Ack => return,
            Verdict::Fail(reason) | Verdict::Reject(reason) | Verdict::Unavailable { reason, .. } => reason.clone(),
            _ => "the broker did not take a batch".into(),
        };
        self.failure.get_or_insert(failure);
    }
}
