//! Pipelines' statuses, as text for people.

use std::time::Duration;

use indicatif::{HumanBytes, HumanDuration};
use spouthost::inspection::{Blocker, Inspection, Partition};
use spouthost::swap::{Version, Versions};
use spouthost::{TopicPartition, escape_invisible};
use spouthost_server::api::bodies::{PipelineStatus, ServerStatus};

use super::state;
use crate::table::Column::{Left, Right};
use crate::table::{Table, number};

/// When a sink is down every partition is stuck in the same way, and the table has them all.
const MAX_BLOCKERS: usize = 10;

pub(super) fn list(pipelines: &[PipelineStatus]) -> String {
    if pipelines.is_empty() {
        return "no pipelines; `spout deploy FILE` starts one".into();
    }
    let mut table = Table::new([
        Left("TENANT"),
        Left("PIPELINE"),
        Left("STATE"),
        Right("PARTITIONS"),
        Right("LAG"),
        Right("RECORDS"),
        Right("GIVEN UP"),
        Left(""),
    ]);
    for status in pipelines {
        let live = status.live.as_ref();
        let trouble = if live.is_some() { concern(status).map(|(_, why)| why) } else { status.error.as_deref() };
        table.push([
            status.tenant.clone().unwrap_or_else(|| "-".into()),
            status.name.clone(),
            concern(status).map_or(&*status.state, |(state, _)| state).into(),
            number(live.map(|live| live.partitions.len())),
            number(live.and_then(|live| live.lag)),
            number(live.map(|live| live.totals.records_in)),
            number(live.map(|live| live.totals.given_up)),
            trouble.and_then(|text| text.lines().next()).unwrap_or_default().into(),
        ]);
    }
    table.render()
}

pub(super) fn one(status: &PipelineStatus) -> String {
    let mut facts = vec![("pipeline", status.name.clone())];
    facts.extend(status.tenant.clone().map(|tenant| ("tenant", tenant)));
    facts.push(("state", concern(status).map_or(status.state.clone(), |(state, why)| format!("{state}: {why}"))));
    facts.extend(status.revision.map(|revision| ("revision", revision.to_string())));
    facts.extend(status.error.clone().map(|error| ("last error", error)));
    facts.extend((status.restarts > 0).then(|| ("restarts", status.restarts.to_string())));
    facts.extend(status.guarantee.clone().map(|guarantee| ("guarantee", guarantee)));
    facts.extend(status.group.clone().map(|group| ("group", group)));
    facts.extend(status.plugins.iter().flat_map(plugin));
    facts.extend(status.live.iter().flat_map(flow));
    facts.extend(status.live.iter().flat_map(state::facts));
    let mut paragraphs = vec![labelled("", facts)];
    paragraphs.extend((!status.servers.is_empty()).then(|| servers(&status.servers)));
    if let Some(live) = &status.live {
        paragraphs.push(partitions(live));
        paragraphs.extend(blockers(status, &live.partitions));
    }
    paragraphs.join("\n\n")
}

/// The state to show in place of the pipeline's own while something is wrong, and why.
fn concern(status: &PipelineStatus) -> Option<(&str, &str)> {
    let live = status.live.as_ref()?;
    let unless_paused = |state| if status.state == "paused" { "paused" } else { state };
    let concerns = [
        ("stalled", &live.stalled),
        (unless_paused("waiting"), &live.trouble),
        (unless_paused("failing"), &live.failing),
    ];
    concerns.into_iter().find_map(|(state, why)| Some((state, why.as_deref()?)))
}

fn plugin(versions: &Versions) -> Vec<(&'static str, String)> {
    let Versions { stage, current: Version { sha256: Some(sha256), since_ms, first_offsets, .. }, .. } = versions
    else {
        return Vec::new();
    };
    let mut lines = vec![("plugin", format!("{stage} {sha256:.12}, since {}", time(*since_ms)))];
    lines.extend(versions.probation_until_ms.map(|until| ("", format!("on probation until {}", time(until)))));
    if let Some(previous) = versions.previous.as_ref().map(|previous| previous.sha256.as_deref().unwrap_or("no stage"))
    {
        lines.push(("", format!("replaced {previous:.12}")));
        for (topic, offsets) in first_offsets {
            let offsets: Vec<_> = offsets.iter().map(|(partition, offset)| format!("{partition}:{offset}")).collect();
            lines.push(("", format!("first offsets in {topic}: {}", offsets.join(" "))));
        }
    }
    lines
}

fn flow(live: &Inspection) -> Vec<(&'static str, String)> {
    let Inspection { totals, in_flight: now, max_in_flight: most, .. } = live;
    let records = format!(
        "{} in, {} filtered, {} given up; {} failed attempts; {} tuples out",
        totals.records_in, totals.filtered, totals.given_up, totals.failed, totals.tuples_out
    );
    let load =
        format!("{} of {} records, {} of {}", now.records, most.records, HumanBytes(now.bytes), HumanBytes(most.bytes));
    let outages =
        live.sinks.iter().filter_map(|sink| Some(("unavailable", format!("{}: {}", sink.name, sink.outage.as_ref()?))));
    let refusals = live
        .sinks
        .iter()
        .filter_map(|sink| Some(("last refusal", format!("{}: {}", sink.name, sink.last_refusal.as_ref()?))));
    let abandoned = (totals.abandoned > 0).then(|| ("abandoned", format!("{} records", totals.abandoned)));
    let lag = live.lag.map_or("unknown".into(), |lag| lag.to_string());
    let always = [("records", records), ("in flight", load), ("lag", lag)];
    always.into_iter().chain(abandoned).chain(outages).chain(refusals).collect()
}

fn servers(servers: &[ServerStatus]) -> String {
    let mut table =
        Table::new([Left("SERVER"), Left("STATE"), Right("REVISION"), Right("PARTITIONS"), Right("LAG"), Left("")]);
    for ServerStatus { name, state, revision, error, lag, partitions } in servers {
        let error = error.as_deref().and_then(|text| text.lines().next()).unwrap_or_default();
        table.push([
            name.clone(),
            state.clone(),
            number(*revision),
            partitions.to_string(),
            number(*lag),
            error.into(),
        ]);
    }
    table.render()
}

fn partitions(Inspection { partitions, trouble, .. }: &Inspection) -> String {
    if partitions.is_empty() {
        let why = if trouble.is_some() { "" } else { ": there is none to read, or the others have them all" };
        return format!("This member has no partition{why}.");
    }
    let mut table = Table::new([
        Left("TOPIC"),
        Right("PARTITION"),
        Right("COMMITTED"),
        Right("POSITION"),
        Right("END"),
        Right("LAG"),
        Right("IN FLIGHT"),
        Left(""),
    ]);
    for it in partitions {
        let restoring = state::restoring(it);
        let server = it.server.as_ref().map(|name| format!("on {name}"));
        let notes = [
            (server.is_some(), server.as_deref().unwrap_or_default()),
            (it.paused, "paused"),
            (it.leaving, "leaving"),
            (stuck(it).is_some(), "blocked"),
            (restoring.is_some(), restoring.as_deref().unwrap_or_default()),
        ];
        table.push([
            it.topic.clone(),
            it.partition.to_string(),
            number(it.committed),
            it.position.to_string(),
            number(it.end),
            number(it.lag),
            it.in_flight.to_string(),
            notes.iter().filter_map(|&(applies, note)| applies.then_some(note)).collect::<Vec<_>>().join(", "),
        ]);
    }
    table.render()
}

/// The partition's lowest record, unless that is simply on its way.
fn stuck(partition: &Partition) -> Option<&Blocker> {
    let blocker = partition.blocker.as_ref().filter(|_| state::restoring(partition).is_none());
    blocker.filter(|blocker| blocker.error.is_some() || blocker.waited_seconds >= 2)
}

fn blockers(status: &PipelineStatus, partitions: &[Partition]) -> Vec<String> {
    let mut all: Vec<_> = partitions.iter().filter_map(|partition| Some((partition, stuck(partition)?))).collect();
    all.sort_by_key(|(_, blocker)| blocker.error.is_none());
    let more = all.len().checked_sub(MAX_BLOCKERS).filter(|&more| more > 0);
    let shown = all.iter().take(MAX_BLOCKERS).map(|(partition, it)| blocker(status, partition, it));
    shown.chain(more.map(|more| format!("{more} more are blocked; --json has them all."))).collect()
}

fn blocker(status: &PipelineStatus, Partition { topic, partition, .. }: &Partition, blocker: &Blocker) -> String {
    let Blocker { offset, summary, .. } = blocker;
    let mut facts = vec![
        ("waiting for", HumanDuration(Duration::from_secs(blocker.waited_seconds)).to_string()),
        ("attempts", format!("{} failed", blocker.attempts)),
    ];
    let error = blocker.stage.as_ref().zip(blocker.error.as_ref());
    facts.extend(error.map(|(stage, error)| ("last error", format!("{stage}: {error}"))));
    facts.extend(blocker.explanation.clone().map(|explanation| ("its reason", explanation)));
    facts.extend(blocker.retry_in_seconds.map(|seconds| ("next try", format!("in {seconds:.1} s"))));
    facts.push(("behind it", format!("{} finished, and not committed", blocker.settled_behind)));
    if error.is_some() {
        let remedies =
            if status.dead_letter.is_some() { "--retry, --skip or --dead-letter" } else { "--retry or --skip" };
        facts.push((
            "to act",
            format!("spout unstick {} {topic} {partition} --offset {offset}, with {remedies}", status.name),
        ));
    }
    let name = TopicPartition::new(topic.as_str(), *partition);
    format!("{name} offset {offset} {}\n{}", escape_invisible(summary), labelled("  ", facts))
}

fn labelled(indent: &str, facts: Vec<(&str, String)>) -> String {
    let line = |(label, text): &(&str, String)| format!("{indent}{label:<13}{}", escape_invisible(text));
    facts.iter().map(line).collect::<Vec<_>>().join("\n")
}

fn time(millis: i64) -> String {
    jiff::Timestamp::from_millisecond(millis).map_or_else(|_| millis.to_string(), |time| format!("{time:.0}"))
}
