//! Routes come from records, so a bad one must leave nothing behind in the client.

use spouthost_tests::{Kafka, Proxy, Record, holds_for};

use crate::support::*;

#[test]
fn kafka_is_not_asked_again_about_a_route_whose_record_was_given_up() {
    let (input, dead) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    let good = input.kafka().topic_named(format!("{input}.good"), 1);
    let proxy = Proxy::to_kafka(input.kafka());
    proxy.watch_for(&format!("{input}.bad"));
    // The sink has a connection of its own, as the dead letter's error holds the name too.
    let sink = format!("topic = '{input}.{{route}}'\nkafka.'bootstrap.servers' = '{}'", proxy.servers());
    let refresh = "kafka.'topic.metadata.refresh.interval.ms' = 200";
    let pipeline = scripted(&input, "route = '{key}'").dead_letters(&dead).with("retry.attempts = 1");
    let pipeline = pipeline.with(format!("[[sink]]\ntype = 'kafka'\n{sink}\n{refresh}"));
    input.produce(["bad", "good"].map(|route| Record::new(route).key(route)));

    let spout = pipeline.start();
    pipeline.group().wait_for_commits(&input, &[2]);
    let requests = proxy.watched_requests();
    assert!(requests > 0, "Kafka was never asked about the route");
    holds_for(2 * A_WHILE, "no further request names the route", || proxy.watched_requests() == requests);
    spout.stop();
    assert_eq!((dead.values(), good.values()), (vec!["bad".into()], vec!["good".into()]));
}
