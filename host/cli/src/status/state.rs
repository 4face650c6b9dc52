//! A pipeline's state and lookups, as text for people.

use indicatif::HumanBytes;
use spouthost::inspection::{Inspection, Lookup, Partition};

pub(super) fn facts(live: &Inspection) -> Vec<(&'static str, String)> {
    let states = || live.partitions.iter().filter_map(|partition| partition.state.as_ref());
    let remembers = live.state.as_ref().map(|state| {
        let (keys, bytes) = (states().map(|it| it.keys).sum::<u64>(), states().map(|it| it.bytes).sum());
        let place = state.changelog.as_ref().map_or("not kept".into(), |topic| format!("kept in topic {topic}"));
        (
            "remembers",
            format!("{keys} keys of {}, {place}; {} on disk", HumanBytes(bytes), HumanBytes(state.disk_bytes)),
        )
    });
    remembers.into_iter().chain(live.lookups.iter().map(|it| ("lookup", lookup(it)))).collect()
}

/// How far the partition's restore is, while that lasts.
pub(super) fn restoring(partition: &Partition) -> Option<String> {
    partition.state.filter(|state| state.restoring).map(|state| format!("restoring{}", left(state.restore_lag)))
}

fn lookup(lookup: &Lookup) -> String {
    let progress = match (&lookup.trouble, lookup.rows) {
        (Some(why), _) => format!("unavailable: {why}"),
        (None, Some(rows)) if lookup.loading => format!("loading, {rows} rows so far{}", left(lookup.load_lag)),
        (None, Some(rows)) => format!("{rows} rows"),
        (None, None) => format!("{} requests, {} cache hits", lookup.requests, lookup.cache_hits),
    };
    format!("{} in {}: {progress}", lookup.stage, lookup.source)
}

fn left(lag: Option<u64>) -> String {
    lag.map(|lag| format!(", {lag} offsets left")).unwrap_or_default()
}
