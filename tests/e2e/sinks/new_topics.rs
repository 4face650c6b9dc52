//! What a Kafka sink makes a missing topic with.

use spouthost_tests::*;

use crate::support::tenants::{ACME, two_tenants};

fn creating(input: &Topic, create: &str) -> String {
    let sink = format!("[[sink]]\ntype = 'kafka'\ntopic = '{input}.{{route}}'\ncreate = {create}");
    format!("source.topics = ['{input}']\n[[transform]]\njq = {{ route = '\"eu\"' }}\n{sink}")
}

#[test]
fn a_new_topic_has_the_settings_that_create_gives() {
    let input = Kafka::shared().topic(1);
    let output = Kafka::shared().missing_topic(format!("{input}.eu"));
    input.fill(10);
    let create =
        "{ partitions = 3, replication = 1, config = { cleanup.policy = ['compact', 'delete'], 'retention.ms' = -1 } }";
    Pipeline::new(input.kafka()).with(creating(&input, create)).bounded().run().succeeds();
    assert_eq!((output.partitions(), output.read().len()), (3, 10));
    assert_eq!(["cleanup.policy", "retention.ms"].map(|name| output.config(name)), ["compact,delete", "-1"]);
}

#[test]
fn settings_that_the_cluster_refuses_are_waited_for_and_cost_no_record() {
    for create in ["{ config = { 'cleanup.polcy' = 'compact' } }", "{ replication = 3 }"] {
        let (input, dead) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
        let output = Kafka::shared().missing_topic(format!("{input}.eu"));
        input.fill(10);
        let pipeline = Pipeline::new(input.kafka()).with(creating(&input, create)).dead_letters(&dead);
        let spout = pipeline.with("retry.attempts = 1").bounded().start();
        spout.wait_for_log("check the sink's `create`");
        output.create(1);
        spout.succeeds();
        assert_eq!((output.read().len(), dead.read().len()), (10, 0));
    }
}

#[test]
fn a_tenant_may_not_ask_for_topics_that_burden_the_brokers() {
    let (server, input) = (two_tenants(), Kafka::shared().topic(1));
    for (create, cause) in
        [("{ partitions = 257 }", "256 at most"), ("{ config.segment.ms = 1 }", "may not set `segment.ms`")]
    {
        server.write("orders.toml", creating(&input, create));
        server.spout(ACME, ["deploy", "orders.toml"]).exits_with(2).logged(cause);
    }
}
