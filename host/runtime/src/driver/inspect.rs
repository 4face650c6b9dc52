//! An operator's questions about a running pipeline, and the remedies for one that is stuck.

use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use spouthost_core::{self as core, PartitionId, Remedy};

use super::{Control, Driver};
use crate::inspection::{Blocker, Inspection, Load, Partition, Sink, Totals, Wait};
use crate::kafka::Statistics;
use crate::{Bound, TopicPartition, invalid};

/// After a lookup has taken this long, the ends that are known will do. A readiness probe often gets only a second.
const PATIENCE: Duration = Duration::from_millis(500);

const MAX_RANGES: usize = 64;

impl Control {
    /// All that an operator can ask. Unlike [`status`](Self::status) it asks Kafka too, for up to half a second.
    pub fn inspect(&self) -> anyhow::Result<Inspection> {
        if let Some((asked_at, answered)) = self.call(|driver| Ok(driver.look_up_ends(Instant::now())))? {
            let _ = answered.recv_deadline(asked_at + PATIENCE);
        }
        let (inspection, statistics) = self.call(|driver| Ok((driver.inspect(Instant::now()), driver.statistics())))?;
        let clients = statistics.into_iter().filter_map(|(name, statistics)| statistics.parse(name)).collect();
        Ok(Inspection { clients, ..inspection })
    }

    /// Applies `remedy` to the record that blocks a partition, and returns that record as it was.
    ///
    /// Only a record that has failed, is held, or waits for an unavailable sink is touched, and with an `offset` only
    /// the record there. Otherwise the error's cause is a [`NoRemedy`](crate::NoRemedy).
    pub fn unstick(&self, partition: &TopicPartition, remedy: Remedy, offset: Option<i64>) -> anyhow::Result<Blocker> {
        let partition = partition.clone();
        self.call(move |driver| {
            if remedy == Remedy::DeadLetter && driver.pipeline.dead_letter.is_none() {
                return Err(invalid!("the pipeline has no `[dead_letter]` topic; add one, or skip the record"));
            }
            let (id, now) = (driver.owned.id(&partition), Instant::now());
            let id = id.ok_or_else(|| invalid!("{partition} is not assigned to this member"))?;
            let outcome = driver.core.unstick(id, remedy, offset, now).map(|it| driver.describe(id, it, now));
            if let Ok(Blocker { offset, .. }) = &outcome {
                tracing::warn!("an operator has chosen to {} {partition} offset {offset}", verb(remedy));
            }
            driver.step(now).inspect_err(|error| driver.fail(anyhow!("{error:#}")))?;
            outcome.with_context(|| format!("cannot unstick {partition}"))
        })
    }
}

impl Driver {
    fn inspect(&self, now: Instant) -> Inspection {
        let partitions: Vec<_> = self.owned.iter().filter_map(|(name, id)| self.partition(name, id, now)).collect();
        let (counts, has_letters) = (self.core.counts(), self.pipeline.dead_letter.is_some());
        let sinks = self.core.sinks().take(self.core.dead_letter_sink() + usize::from(has_letters));
        let sinks = sinks.enumerate().map(|(index, sink)| Sink {
            name: sink.name.to_string(),
            outage: sink.outage.as_deref().map(Into::into),
            last_refusal: self.vitals.refusals.get(&index).filter(|_| self.pipeline.samples).cloned(),
            in_flight: sink.in_flight as u64,
            waiting: sink.waiting as u64,
        });
        Inspection {
            stalled: self.stall(now),
            trouble: self.trouble(now),
            failing: self.failing(),
            lag: partitions.iter().map(|it| it.lag).sum::<Option<u64>>().filter(|_| self.source_trouble(now).is_none()),
            in_flight: load(self.core.in_flight()),
            max_in_flight: load(self.pipeline.settings.max_in_flight),
            totals: Totals {
                records_in: counts.transformed + counts.refused,
                tuples_out: counts.acked,
                filtered: counts.filtered,
                failed: counts.failed,
                given_up: counts.given_up,
                given_up_in_a_row: counts.given_up_in_a_row,
                abandoned: counts.abandoned,
                data_losses: self.data_losses,
                ..self.vitals.totals
            },
            partitions,
            sinks: sinks.collect(),
            clients: Vec::new(),
        }
    }

    fn partition(&self, name: &TopicPartition, id: PartitionId, now: Instant) -> Option<Partition> {
        let (status, vital) = (self.core.status(id)?, self.vitals.of(id));
        let end = vital.end.filter(|_| self.why_unanswered(now).is_none()).map(|end| end.max(status.position));
        Some(Partition {
            topic: name.topic.to_string(),
            partition: name.partition,
            committed: status.committed,
            commit_point: status.commit_point,
            position: status.position,
            end,
            lag: end.map(|end| (end - status.committed.unwrap_or(status.commit_point)).max(0).unsigned_abs()),
            in_flight: status.in_flight as u64,
            settled: self.core.settled(id).into_iter().take(MAX_RANGES).collect(),
            commits: vital.commits,
            paused: status.paused,
            leaving: status.leaving,
            stalled: self.partition_stall(name, id, now).is_some(),
            blocker: self.core.blocker(id).map(|blocker| self.describe(id, blocker, now)),
        })
    }

    fn describe(&self, id: PartitionId, blocker: core::Blocker, now: Instant) -> Blocker {
        let (waits_for, sink, summary) = explain(&blocker.wait);
        let commit_point = self.core.status(id).map_or(blocker.offset, |status| status.commit_point);
        let behind = self.core.settled(id).into_iter().filter(|range| range.start > blocker.offset);
        Blocker {
            offset: blocker.offset,
            waits_for,
            sink: sink.map(Into::into),
            summary,
            waited_seconds: self.vitals.of(id).waited(commit_point, now).as_secs(),
            attempts: blocker.attempts,
            stage: blocker.cause.as_ref().map(|cause| cause.stage.to_string()),
            error: blocker.cause.map(|cause| cause.message.to_string()),
            explanation: blocker.explanation.as_deref().filter(|_| self.pipeline.samples).map(Into::into),
            retry_in_seconds: blocker.retry_at.map(|at| at.saturating_duration_since(now).as_millis() as f64 / 1e3),
            settled_behind: behind.map(|range| range.start.abs_diff(range.end)).sum(),
        }
    }

    fn statistics(&self) -> Vec<(String, Statistics)> {
        let name = |index| if index == 0 { "producer".into() } else { format!("producer-{}", index + 1) };
        let producers = self.sinks.statistics().enumerate().map(|(index, it)| (name(index), it));
        let clients = [("consumer".into(), self.consumer.statistics())].into_iter().chain(producers);
        clients.filter_map(|(name, statistics)| Some((name, statistics?))).collect()
    }
}

/// What is waited for, at which sink, and that in words.
pub(super) fn explain(wait: &core::Wait) -> (Wait, Option<&str>, String) {
    match wait {
        core::Wait::Plugin => (Wait::Plugin, None, "is waiting for the plugin".into()),
        core::Wait::BackOff => (Wait::BackOff, None, "has failed, and is waiting for its next attempt".into()),
        core::Wait::Hold => (Wait::Hold, None, "is held by the plugin".into()),
        core::Wait::Stopped => (Wait::Operator, None, "has stopped its partition".into()),
        core::Wait::Commit => (Wait::Commit, None, "is waiting for a commit".into()),
        core::Wait::Room(sink) => (Wait::Room, Some(sink), format!("is waiting for its turn at {sink}")),
        core::Wait::Verdict(sink) => (Wait::Verdict, Some(sink), format!("is waiting for an answer from {sink}")),
        core::Wait::Unavailable(sink) => (Wait::Outage, Some(sink), format!("is waiting for {sink} to be available")),
        core::Wait::Paused => (Wait::Paused, None, "is waiting for the end of the pause".into()),
        core::Wait::DeadLetter => (Wait::DeadLetter, None, "was given up, and is waiting for its dead letter".into()),
    }
}

fn load(bound: Bound) -> Load {
    Load { records: bound.records as u64, bytes: bound.bytes as u64 }
}

fn verb(remedy: Remedy) -> &'static str {
    match remedy {
        Remedy::Skip => "skip",
        Remedy::DeadLetter => "dead-letter",
        _ => "retry",
    }
}
