//! All that an operator can ask about a running pipeline, as an [`Inspection`].

use spouthost_core::PartitionId;

use super::diagnosis::{Diagnosis, explain};
use crate::inspection::{Blocker, Inspection, Load, Partition, Sink, State, Totals};
use crate::kafka::{SourceClients, Statistics};
use crate::sink::Sinks;
use crate::{Bound, TopicPartition};

const MAX_RANGES: usize = 64;

/// Everything but the clients' statistics.
pub(super) fn pipeline(diagnosis: &Diagnosis<'_>) -> Inspection {
    let partitions: Vec<_> =
        diagnosis.member.partitions().filter_map(|(name, id)| partition(diagnosis, name, id)).collect();
    let lag: Option<u64> = partitions.iter().map(|partition| partition.lag).sum();
    Inspection {
        stalled: diagnosis.stall(),
        trouble: diagnosis.trouble(),
        failing: diagnosis.failing(),
        lag: lag.filter(|_| diagnosis.source_trouble().is_none()),
        in_flight: load(diagnosis.member.core().in_flight()),
        max_in_flight: load(diagnosis.pipeline.settings.max_in_flight),
        totals: totals(diagnosis),
        partitions,
        all_partitions: diagnosis.discovery.topics().values().map(|partitions| partitions.len() as u64).sum(),
        sinks: sinks(diagnosis),
        clients: Vec::new(),
        state: diagnosis
            .state
            .map(|copy| State { changelog: diagnosis.pipeline.changelog(), disk_bytes: copy.disk_bytes() }),
        lookups: diagnosis.stages.lookups(),
    }
}

fn totals(diagnosis: &Diagnosis<'_>) -> Totals {
    let records = diagnosis.member.core().counts();
    let group = diagnosis.member.counts();
    Totals {
        records_in: records.transformed + records.refused,
        tuples_out: records.acked,
        filtered: records.filtered,
        failed: records.failed,
        given_up: records.given_up,
        given_up_in_a_row: records.given_up_in_a_row,
        abandoned: records.abandoned,
        data_losses: group.data_losses,
        assignments: group.assignments,
        revocations: group.revocations,
        lost_assignments: group.lost_assignments,
        failed_commits: group.failed_commits,
    }
}

fn sinks(diagnosis: &Diagnosis<'_>) -> Vec<Sink> {
    let Diagnosis { pipeline, member, stats, .. } = diagnosis;
    let count = member.core().dead_letter_sink() + usize::from(pipeline.dead_letter.is_some());
    let sinks = member.core().sinks().take(count).enumerate().map(|(index, sink)| Sink {
        name: sink.name.to_string(),
        outage: sink.outage.as_deref().map(Into::into),
        last_refusal: stats.last_refusal(index).filter(|_| pipeline.samples).cloned(),
        in_flight: sink.in_flight as u64,
        waiting: sink.waiting as u64,
    });
    sinks.collect()
}

fn partition(diagnosis: &Diagnosis<'_>, name: &TopicPartition, id: PartitionId) -> Option<Partition> {
    let core = diagnosis.member.core();
    let status = core.status(id)?;
    let stats = diagnosis.stats.of(id);
    let end = stats.end.filter(|_| diagnosis.why_unanswered().is_none()).map(|end| end.max(status.position));
    Some(Partition {
        topic: name.topic.to_string(),
        partition: name.partition,
        committed: status.committed,
        commit_point: status.commit_point,
        position: status.position,
        end,
        lag: end.map(|end| (end - status.committed.unwrap_or(status.commit_point)).max(0).unsigned_abs()),
        in_flight: status.in_flight as u64,
        settled: core.settled(id).into_iter().take(MAX_RANGES).collect(),
        commits: stats.commits,
        paused: status.paused,
        leaving: status.leaving,
        stalled: diagnosis.partition_stall(name, id).is_some(),
        blocker: core.blocker(id).map(|found| blocker(diagnosis, id, found)),
        state: diagnosis.state.map(|copy| copy.inspect(id)),
        server: None,
    })
}

pub(super) fn blocker(diagnosis: &Diagnosis<'_>, id: PartitionId, blocker: spouthost_core::Blocker) -> Blocker {
    let core = diagnosis.member.core();
    let (waits_for, sink, summary) = explain(&blocker.wait);
    let commit_point = core.status(id).map_or(blocker.offset, |status| status.commit_point);
    let behind = core.settled(id).into_iter().filter(|range| range.start > blocker.offset);
    let retry_in = blocker.retry_at.map(|time| time.saturating_duration_since(diagnosis.now));
    Blocker {
        offset: blocker.offset,
        waits_for,
        sink: sink.map(Into::into),
        summary,
        waited_seconds: diagnosis.stats.of(id).waited(commit_point, diagnosis.now).as_secs(),
        attempts: blocker.attempts,
        stage: blocker.cause.as_ref().map(|cause| cause.stage.to_string()),
        error: blocker.cause.map(|cause| cause.message.to_string()),
        explanation: blocker.explanation.as_deref().filter(|_| diagnosis.pipeline.samples).map(Into::into),
        retry_in_seconds: retry_in.map(|wait| wait.as_millis() as f64 / 1e3),
        settled_behind: behind.map(|range| range.start.abs_diff(range.end)).sum(),
    }
}

/// The last statistics of each Kafka client that has any, by the client's name.
pub(super) fn statistics(source: &SourceClients, sinks: &Sinks) -> Vec<(String, Statistics)> {
    let name = |index| if index == 0 { "producer".into() } else { format!("producer-{}", index + 1) };
    let producers = sinks.statistics().enumerate().map(|(index, statistics)| (name(index), statistics));
    let clients = [("consumer".into(), source.statistics())].into_iter().chain(producers);
    clients.filter_map(|(name, statistics)| Some((name, statistics?))).collect()
}

fn load(bound: Bound) -> Load {
    Load { records: bound.records as u64, bytes: bound.bytes as u64 }
}
