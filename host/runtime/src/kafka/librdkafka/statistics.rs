//! librdkafka's statistics.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::inspection::{Broker, Client, Load};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Report {
    msg_cnt: u64,
    msg_size: u64,
    brokers: BTreeMap<String, Connection>,
    topics: BTreeMap<String, Topic>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Connection {
    source: String,
    nodename: String,
    tx: u64,
    outbuf_cnt: u64,
    waitresp_cnt: u64,
    rtt: Window,
}

/// Round-trip times, in microseconds.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Window {
    avg: i64,
    cnt: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Topic {
    partitions: BTreeMap<String, Partition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Partition {
    fetchq_cnt: u64,
    fetchq_size: u64,
}

/// Reads one of a client's reports.
pub(in crate::kafka) fn parse(json: &[u8], name: String) -> Option<Client> {
    let report: Report = serde_json::from_slice(json).ok()?;
    // All partitions are forwarded to one queue, and each reports the whole of it.
    let partitions = report.topics.values().flat_map(|topic| topic.partitions.values());
    let (records, bytes) = partitions.map(|it| (it.fetchq_cnt, it.fetchq_size)).max().unwrap_or_default();
    let queued = Load { records: records + report.msg_cnt, bytes: bytes + report.msg_size };
    let brokers = report.brokers.into_values().filter(|it| it.source != "logical" && it.source != "internal");
    let brokers = brokers.filter(|it| it.tx > 0).map(|it| {
        let round_trip_seconds = (it.rtt.cnt > 0).then(|| it.rtt.avg as f64 / 1e6);
        (it.nodename, Broker { round_trip_seconds, requests: it.outbuf_cnt + it.waitresp_cnt })
    });
    let mut brokers: Vec<_> = brokers.collect();
    // A bootstrap connection has the name of a broker, and must not hide the connection that is in use.
    brokers.sort_by_key(|(_, broker)| (broker.round_trip_seconds.is_some(), broker.requests));
    Some(Client { name, queued, brokers: brokers.into_iter().collect() })
}
