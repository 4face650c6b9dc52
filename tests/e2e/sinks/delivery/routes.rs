//! Topics that Kafka refuses: a record's own failure if its route chose one, and else a wrong set-up.

use spouthost_tests::{AclBroker, Kafka, Pipeline, Record, Topic, holds_for, unique};

use crate::support::*;

const GUARANTEES: [&str; 3] = ["at-most-once", "at-least-once", "exactly-once"];

/// Sends each record to the topic `INPUT.KEY`, and gives one up at its second failure.
fn routing(input: &Topic, dead: &Topic, guarantee: &str) -> Pipeline {
    scripted(input, "route = '{key}'")
        .with(format!("guarantee = '{guarantee}'\nretry.attempts = 2"))
        .with("[[sink]]\ntype = 'kafka'\ntopic = '{topic}.{route}'\ncreate = true")
        .dead_letters(dead)
}

fn routed(routes: &[&str]) -> Vec<Record> {
    routes.iter().map(|route| Record::new(route).key(route)).collect()
}

fn distinct(topic: &Topic) -> Vec<String> {
    let mut values = topic.wait_for_transactions().values();
    values.sort();
    values.dedup();
    values
}

#[test]
fn a_route_whose_name_collides_fails_only_its_record_with_the_brokers_reason() {
    for guarantee in GUARANTEES {
        let (input, dead) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
        let _rival = input.kafka().topic_named(format!("{input}.a_b"), 1);
        let [eu, us] = ["eu", "us"].map(|route| input.kafka().missing_topic(format!("{input}.{route}")));
        input.produce(routed(&["eu", "a.b", "us"]));

        routing(&input, &dead, guarantee).bounded().run().succeeds().logged("collides with existing topic");
        assert_eq!([distinct(&eu), distinct(&us), distinct(&dead)], [["eu"], ["us"], ["a.b"]], "{guarantee}");
    }
}

#[test]
fn a_routes_topic_that_is_deleted_is_created_again() {
    let (input, dead) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    let output = input.kafka().missing_topic(format!("{input}.eu"));
    let pipeline = routing(&input, &dead, "at-least-once").with(QUICK_COMMITS);
    let spout = pipeline.start();
    input.produce([Record::new("before").key("eu")]);
    pipeline.group().wait_for_commits(&input, &[1]);

    output.delete();
    input.produce([Record::new("after").key("eu")]);
    pipeline.group().wait_for_commits(&input, &[2]);
    assert_eq!(spout.stop().log_lines(&format!("created topic {output}")).len(), 2);
    assert_eq!(output.values(), ["after"]);
}

#[test]
fn a_topic_that_is_waited_for_keeps_its_order_and_holds_up_no_other() {
    let input = Kafka::shared().topic(1);
    let early = input.kafka().topic_named(format!("{input}.early"), 1);
    let late = input.kafka().missing_topic(format!("{input}.late"));
    let sink = "[[sink]]\ntype = 'kafka'\ntopic = '{topic}.{stream}'";
    let pipeline = scripted(&input, "streams = 'late,early'").with(sink);
    let spout = pipeline.start();
    input.fill(500);
    early.wait_for_records(500);
    assert!(spout.wait_for_log("unavailable").contains(late.name()));

    late.create(1);
    input.fill_with(500..1000);
    pipeline.group().wait_until_caught_up(&input);
    spout.stop().logged("available again");
    assert_eq!((late.values(), early.values()), (input.values(), input.values()));
}

#[test]
fn an_acl_fails_a_routed_record_and_is_waited_for_where_the_file_chose_the_topic() {
    let broker = &AclBroker::start();
    std::thread::scope(|scope| {
        for guarantee in GUARANTEES {
            scope.spawn(move || {
                forbidden_routes_fail(broker, guarantee);
                a_forbidden_topic_is_waited_for(broker, guarantee);
            });
        }
    });
}

fn forbidden_routes_fail(broker: &AclBroker, guarantee: &str) {
    let (input, dead, user) = (broker.kafka().topic(1), broker.kafka().topic(1), broker.user());
    let name = |route| format!("{input}.{route}");
    let [open, later, _hidden, _read_only] =
        ["open", "later", "hidden", "read-only"].map(|route| broker.kafka().topic_named(name(route), 1));
    user.allow("All", "Topic", "*").allow("All", "Group", "*").allow("All", "TransactionalId", "*");
    user.deny("Describe", "Topic", &name("hidden")).deny("Write", "Topic", &name("read-only"));
    user.deny("Create", "Topic", &name("new"));
    let pipeline = user.log_in(routing(&input, &dead, guarantee)).with(QUICK_COMMITS);
    let spout = pipeline.start();

    input.produce(routed(&["hidden", "read-only", "new", "later"]));
    later.wait_for_records(1);
    dead.wait_for_records(3);
    user.deny("Write", "Topic", later.name());
    input.produce(routed(&["later", "open"]));
    open.wait_for_records(1);
    dead.wait_for_records(4);
    spout.stop().logged(format!("grant Create on Topic {}", name("new")));
    for route in ["hidden", "read-only", "later"] {
        spout.logged(format!("grant Write on Topic {}", name(route)));
    }
    assert_eq!(distinct(&dead), ["hidden", "later", "new", "read-only"], "{guarantee}");
}

fn a_forbidden_topic_is_waited_for(broker: &AclBroker, guarantee: &str) {
    let (input, user) = (broker.kafka().topic(1), broker.user());
    let output = broker.kafka().topic_named(unique("out"), 1);
    user.allow("All", "Topic", "*").allow("All", "Group", "*").allow("All", "TransactionalId", "*");
    user.deny("Write", "Topic", output.name());
    input.fill(100);
    let keys = format!("guarantee = '{guarantee}'\nretry = {{ attempts = 1, give_up = 'skip' }}\n{QUICK_COMMITS}");
    let pipeline = user.log_in(Pipeline::reading(&input).writing(&output).with(keys).bounded());

    let spout = pipeline.start();
    assert!(spout.wait_for_log("unavailable").contains("grant Write"));
    holds_for(A_WHILE, "nothing is committed", || pipeline.group().committed(&input)[0] <= 0);
    user.revoke("Write", "Topic", output.name());
    spout.succeeds();
    assert_each_once(&output.wait_for_transactions().values(), 100);
}
