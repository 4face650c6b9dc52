//! Compares logs with what was read from them before.
//!
//! A leader can tell where an earlier epoch ends in its log. librdkafka asks that only for a seek that names an epoch,
//! so a consumer of its own makes such seeks, and reads until each partition has brought a record or the error.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Context as _;
use spouthost_core::cluster::{Extent, Logs};

use super::logs::logs;
use crate::TopicPartition;
use crate::config::Properties;
use crate::kafka::fetch::Fetch;
use crate::kafka::group::Group;
use crate::kafka::librdkafka::consumer::{Consumer, Polled};

const TIMEOUT: Duration = Duration::from_secs(10);

/// Looks up whole logs, open transactions included, and where each departs from its extent, if it is given one.
pub(super) fn probe(
    properties: &Properties,
    extents: &BTreeMap<TopicPartition, Option<Extent>>,
) -> anyhow::Result<Logs> {
    let mut properties = properties.clone();
    properties.remove("group.id");
    properties.remove("statistics.interval.ms");
    properties.set("isolation.level", "read_uncommitted")?.set("max.partition.fetch.bytes", "1")?;
    let mut consumer = Consumer::new(&properties)?;
    let found = compare(&mut consumer, extents);
    consumer.close(Instant::now());
    found
}

fn compare(consumer: &mut Consumer, extents: &BTreeMap<TopicPartition, Option<Extent>>) -> anyhow::Result<Logs> {
    let woken = consumer.wake_channel();
    let mut logs = logs(&consumer.client, &Vec::from_iter(extents.keys().cloned()), TIMEOUT)?;
    // An extent that ends before the log starts leaves nothing to compare.
    let extents: BTreeMap<_, _> = extents
        .iter()
        .filter_map(|(partition, extent)| Some((partition.clone(), (*extent)?)))
        .filter(|(partition, extent)| extent.end > logs[partition].offsets.start)
        .collect();
    consumer.assign_validated(&extents)?;

    let mut unanswered = BTreeSet::from_iter(extents.into_keys());
    let deadline = Instant::now() + TIMEOUT;
    while !unanswered.is_empty() {
        consumer.poll();
        let Some((partition, polled)) = consumer.next_polled() else {
            woken.recv_deadline(deadline).ok().context("the leader did not say where an earlier epoch ends")?;
            continue;
        };
        if matches!(polled, Polled::Trouble(_)) || !unanswered.remove(&partition) {
            continue;
        }
        consumer.pause(std::slice::from_ref(&partition))?;
        if let (Polled::OutOfRange(reason), Some(log)) = (&polled, logs.get_mut(&partition)) {
            log.diverges_at = end_of_epoch(reason).map(|end| end.max(log.offsets.start));
        }
    }
    Ok(logs)
}

/// librdkafka gives the leader's answer only in the text of its error. It is -1 for an epoch that the log never had.
fn end_of_epoch(reason: &str) -> Option<i64> {
    reason.split_once("broker end offset is ")?.1.split(' ').next()?.parse().ok()
}
