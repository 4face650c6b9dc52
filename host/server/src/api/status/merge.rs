//! Makes one status of what each server of a fleet says.

use std::collections::{BTreeMap, BTreeSet};

use spouthost::inspection::{Inspection, Load, Lookup, Sink, Totals};
use spouthost::swap::Versions;

use crate::api::bodies::{PipelineStatus, ServerStatus};
use crate::api::fleet::Answered;
use crate::fleet::Desired;
use crate::pipeline_id::PipelineId;

/// The state of a pipeline on a server that has not said.
const UNKNOWN: &str = "unknown";

/// One server's part in a pipeline: its name, and its status or why there is none.
type Part = (String, Result<PipelineStatus, String>);

/// `silent` names the servers that were not asked.
pub(super) fn all(
    pipelines: Vec<(Desired, PipelineId)>,
    answers: Vec<Answered<Vec<PipelineStatus>>>,
    silent: &[String],
) -> Vec<PipelineStatus> {
    let by_id =
        |status: PipelineStatus| (PipelineId::new(status.tenant.as_deref().unwrap_or_default(), &status.name), status);
    let index = |Answered { server, result }: Answered<Vec<_>>| {
        (server.unwrap_or_default(), result.map(|all| BTreeMap::from_iter(all.into_iter().map(by_id))))
    };
    let mut servers = Vec::from_iter(answers.into_iter().map(index));
    let merge = |(desired, id): (Desired, PipelineId)| {
        let parts = servers.iter_mut().map(|(name, statuses)| match statuses {
            Ok(statuses) => (name.clone(), statuses.remove(&id).ok_or_else(|| "it does not have the pipeline".into())),
            Err(error) => (name.clone(), Err(error.message.clone())),
        });
        one(&desired, parts.collect(), silent)
    };
    pipelines.into_iter().filter_map(merge).collect()
}

fn one(desired: &Desired, parts: Vec<Part>, silent: &[String]) -> Option<PipelineStatus> {
    let revisions = &desired.record.revisions;
    let revision = revisions.current().map(|revision| revision.number);
    let servers = Vec::from_iter(parts.iter().map(ServerStatus::of));
    let mut statuses = Vec::from_iter(parts.into_iter().filter_map(|(name, status)| Some((name, status.ok()?))));
    // The server that is furthest on speaks for the pipeline.
    statuses.sort_by_key(|(_, it)| (!matches!(&*it.state, "running" | "paused"), it.revision < revision));
    let error = first_said(statuses.iter().map(|(name, status)| (name, &status.error)));
    let restarts = statuses.iter().map(|(_, status)| status.restarts).sum();
    let mut live =
        merge_live(statuses.iter_mut().filter_map(|(name, it)| Some((name.clone(), it.live.take()?))).collect());
    if let Some(live) = &mut live {
        live.trouble = servers
            .iter()
            .find_map(|server| server.why_behind(revision))
            .or(live.trouble.take())
            .or(why_unread(live, silent));
    }
    let mut statuses = statuses.into_iter().map(|(_, status)| status);
    let mut merged = statuses.next()?;
    statuses.for_each(|other| merge_plugins(&mut merged.plugins, other.plugins));
    let previous_revision = revisions.previous().map(|revision| revision.number);
    Some(PipelineStatus {
        revision,
        previous_revision,
        paused: desired.paused,
        error,
        restarts,
        live,
        servers,
        ..merged
    })
}

impl ServerStatus {
    fn of((name, status): &Part) -> Self {
        let live = status.as_ref().ok().and_then(|status| status.live.as_ref());
        Self {
            name: name.clone(),
            state: status.as_ref().map_or(UNKNOWN, |status| &status.state).into(),
            revision: status.as_ref().ok().and_then(|status| status.revision),
            error: status.as_ref().map_or_else(|why| Some(why.clone()), |status| status.error.clone()),
            lag: live.and_then(|live| live.lag),
            partitions: live.map_or(0, |live| live.partitions.len() as u64),
        }
    }

    fn why_behind(&self, desired: Option<u64>) -> Option<String> {
        let (Self { name, revision, .. }, desired) = (self, desired?);
        match (self.state.as_str(), &self.error) {
            (UNKNOWN, Some(why)) => Some(format!("server {name}: {why}")),
            ("restarting", Some(why)) => Some(format!("server {name} cannot run revision {desired}: {why}")),
            ("running" | "paused", _) if *revision < Some(desired) => {
                Some(format!("server {name} has yet to take on revision {desired}"))
            }
            _ => None,
        }
    }
}

/// A silent server keeps its partitions until its groups miss it.
fn why_unread(live: &Inspection, silent: &[String]) -> Option<String> {
    let unread = live.all_partitions.saturating_sub(live.partitions.len() as u64);
    let server = silent.first().filter(|_| unread > 0)?;
    Some(format!("server {server} is silent, and no other reads {unread} of the {} partitions", live.all_partitions))
}

/// What the first server that says anything says. It is named, unless all say the same.
fn first_said<'a>(said: impl Iterator<Item = (&'a String, &'a Option<String>)> + Clone) -> Option<String> {
    let (name, text) = said.clone().find(|(_, text)| text.is_some())?;
    if said.clone().all(|(_, other)| other == text) {
        text.clone()
    } else {
        Some(format!("server {name}: {}", text.as_ref()?))
    }
}

fn merge_plugins(merged: &mut [Versions], others: Vec<Versions>) {
    for other in others {
        let is_same = |it: &&mut Versions| it.stage == other.stage && it.current.sha256 == other.current.sha256;
        let Some(stage) = merged.iter_mut().find(is_same) else { continue };
        stage.probation_until_ms = stage.probation_until_ms.max(other.probation_until_ms);
        stage.usage.cpu_seconds += other.usage.cpu_seconds;
        stage.usage.memory += other.usage.memory;
        stage.usage.instances += other.usage.instances;
        stage.usage.traps += other.usage.traps;
        for (topic, offsets) in other.current.first_offsets {
            let known = stage.current.first_offsets.entry(topic).or_default();
            for (partition, offset) in offsets {
                known.entry(partition).and_modify(|lowest| *lowest = offset.min(*lowest)).or_insert(offset);
            }
        }
    }
}

fn merge_live(mut lives: Vec<(String, Inspection)>) -> Option<Inspection> {
    let said =
        |pick: fn(&Inspection) -> &Option<String>| first_said(lives.iter().map(move |(name, live)| (name, pick(live))));
    let (stalled, trouble, failing) = (said(|it| &it.stalled), said(|it| &it.trouble), said(|it| &it.failing));
    let lag = total_lag(&lives);
    for (name, live) in &mut lives {
        live.partitions.iter_mut().for_each(|partition| partition.server = Some(name.clone()));
        live.clients.iter_mut().for_each(|client| client.name = format!("{} on {name}", client.name));
    }
    let mut merged = lives.into_iter().map(|(_, live)| live).reduce(add)?;
    merged.partitions.sort_by(|a, b| (&a.topic, a.partition).cmp(&(&b.topic, b.partition)));
    (merged.stalled, merged.trouble, merged.failing, merged.lag) = (stalled, trouble, failing, lag);
    Some(merged)
}

/// The lag is unknown unless each partition has exactly one server that tells its own.
fn total_lag(lives: &[(String, Inspection)]) -> Option<u64> {
    let partitions = || lives.iter().flat_map(|(_, live)| &live.partitions);
    let distinct = BTreeSet::from_iter(partitions().map(|it| (&it.topic, it.partition))).len();
    let all = lives.iter().map(|(_, live)| live.all_partitions).max()?;
    let owners = lives.iter().filter(|(_, live)| all == 0 || !live.partitions.is_empty());
    (distinct == partitions().count() && distinct as u64 >= all).then(|| owners.map(|(_, live)| live.lag).sum())?
}

fn add(mut sum: Inspection, other: Inspection) -> Inspection {
    add_load(&mut sum.in_flight, other.in_flight);
    add_load(&mut sum.max_in_flight, other.max_in_flight);
    add_totals(&mut sum.totals, other.totals);
    sum.all_partitions = sum.all_partitions.max(other.all_partitions);
    sum.partitions.extend(other.partitions);
    sum.clients.extend(other.clients);
    sum.sinks.iter_mut().zip(other.sinks).for_each(|(sum, other)| add_sink(sum, other));
    sum.lookups.iter_mut().zip(other.lookups).for_each(|(sum, other)| add_lookup(sum, other));
    sum.state.iter_mut().zip(other.state).for_each(|(sum, other)| sum.disk_bytes += other.disk_bytes);
    sum
}

fn add_load(sum: &mut Load, other: Load) {
    sum.records = sum.records.saturating_add(other.records);
    sum.bytes = sum.bytes.saturating_add(other.bytes);
}

fn add_totals(sum: &mut Totals, other: Totals) {
    sum.records_in += other.records_in;
    sum.tuples_out += other.tuples_out;
    sum.filtered += other.filtered;
    sum.failed += other.failed;
    sum.given_up += other.given_up;
    sum.given_up_in_a_row = sum.given_up_in_a_row.max(other.given_up_in_a_row);
    sum.abandoned += other.abandoned;
    sum.failed_commits += other.failed_commits;
    sum.data_losses += other.data_losses;
    sum.assignments += other.assignments;
    sum.revocations += other.revocations;
    sum.lost_assignments += other.lost_assignments;
}

fn add_sink(sum: &mut Sink, other: Sink) {
    sum.outage = sum.outage.take().or(other.outage);
    sum.last_refusal = sum.last_refusal.take().or(other.last_refusal);
    sum.in_flight += other.in_flight;
    sum.waiting += other.waiting;
}

/// Each server keeps a whole table, so its rows are not added up.
fn add_lookup(sum: &mut Lookup, other: Lookup) {
    sum.trouble = sum.trouble.take().or(other.trouble);
    sum.loading |= other.loading;
    sum.load_lag = sum.load_lag.max(other.load_lag);
    sum.requests += other.requests;
    sum.cache_hits += other.cache_hits;
}
