//! Fetch sessions, quotas and leaders that move.

use spouthost_tests::{Api, Cluster, Kafka, Pipeline, Proxy, Record, Topic, unique};

use super::copying;
use crate::support::assert_each_once;

#[test]
fn an_idle_request_names_no_partition_and_a_new_connection_gets_a_new_session() {
    let input = Kafka::shared().topic(100);
    let proxy = Proxy::to_kafka(&Kafka::shared());
    let spout = Pipeline::reading(&input).transport("direct").property("bootstrap.servers", proxy.servers()).start();
    for connections in [1, 2] {
        spout.wait_until("a request that names every partition, and then one that names none", || {
            let all = proxy.requests(Api::Fetch, Api::Fetch);
            all.len() >= connections
                && matches!(all[all.len() - 1][..], [first, .., last] if first > 3000 && last < 100)
        });
        input.fill_with((0..100).map(|n| n + 100 * (connections as u64 - 1)));
        spout.wait_for_tuples(100 * connections);
        proxy.cut();
    }
    assert_each_once(&spout.values(), 200);
}

#[test]
fn without_a_session_a_partition_of_large_batches_is_not_starved() {
    let cluster = Cluster::start_with(1, &["max.incremental.fetch.session.cache.slots=0"]);
    let input = cluster.kafka().topic(3);
    let producer = cluster.kafka().producer(&[("batch.num.messages", "1")]);
    producer.send(&input, (0..400).map(|n| Record::new(format!("{n} {:3000}", "")).partition(n / 200)));
    producer.send(&input, [Record::new(format!("400 {:60000}", "")).partition(2)]);
    let pipeline = Pipeline::reading(&input).transport("direct").bounded().property("fetch.max.bytes", 5000);
    let tuples = pipeline.run().succeeds().tuples();
    assert_eq!(tuples.len(), 401);
    assert!(tuples.iter().position(|tuple| tuple.partition == 2) < Some(100));
}

#[test]
fn a_quota_is_waited_out_on_the_same_connections() {
    let [input, output] = [(); 2].map(|()| Kafka::shared().topic(1));
    let (client_id, proxy) = (unique("throttled"), Proxy::to_kafka(&Kafka::shared()));
    // The broker averages over 10 s, so a megabyte at this rate earns a throttle of several seconds.
    Kafka::shared().set_quota(&client_id, "consumer_byte_rate", 60_000.0);
    Kafka::shared().set_quota(&client_id, "producer_byte_rate", 40_000.0);
    let producer = Kafka::shared().producer(&[("batch.size", "50000")]);
    producer.send(&input, (0..900).map(|n| format!("{n} {:1000}", "")));
    let pipeline = copying(&input, &output).bounded().property("bootstrap.servers", proxy.servers());
    let pipeline = pipeline.property("client.id", client_id).property("socket.timeout.ms", 3000);
    pipeline.property("fetch.max.bytes", 200_000).property("batch.size", 100_000).run().succeeds();
    assert_each_once(&output.values(), 900);
    assert_eq!([Api::Fetch, Api::Produce].map(|kind| proxy.requests(kind, kind).len()), [1, 1]);
}

#[test]
fn records_follow_leaders_that_hang_or_die_once_each_and_in_order() {
    let mut cluster = Cluster::start(3);
    let [input, output] = [(); 2].map(|()| Kafka::shared().topic(6));
    let between = cluster.kafka().topic(6);
    let sink = |topic: &Topic, timeout: u32| {
        let kafka = format!("'bootstrap.servers' = '{}', 'socket.timeout.ms' = {timeout}", topic.kafka().servers());
        format!("[[sink]]\ntype = 'kafka'\ntopic = '{topic}'\npartition = 'source'\nkafka = {{ {kafka} }}")
    };
    // No write times out, so only new metadata can get a partition away from a broker that hangs.
    let _writing = Pipeline::reading(&input).transport("direct").with(sink(&between, 300_000)).start();
    let reading = Pipeline::new(cluster.kafka()).transport("direct").property("socket.timeout.ms", 3000);
    let assign = format!("source.assign.'{between}' = [0, 1, 2, 3, 4, 5]");
    let _reading = reading.with(assign).with(sink(&output, 60_000)).start();
    let flow = |round: u64| {
        input.fill_with(600 * round..600 * (round + 1));
        output.wait_for_records(600 * (round as usize + 1))
    };
    flow(0);
    cluster.freeze(0);
    flow(1);
    cluster.thaw(0);
    cluster.wait_until_whole();
    cluster.kill(1);
    assert!(
        flow(2).iter().all(|record| record.text() == (6 * record.offset + i64::from(record.partition)).to_string())
    );
}
