//! A registry that is down, or refuses, is waited for: it costs no record an attempt, and nothing is committed past it.

use std::time::Duration;

use serde_json::json;
use spouthost_tests::*;

use super::fixtures::*;

/// A pipeline that would give a record up at its first failure, and its topics.
struct Flow {
    input: Topic,
    output: Topic,
    dead: Topic,
    pipeline: Pipeline,
    watched: Watched,
}

impl Flow {
    fn start(guarantee: &str, url: &str) -> Self {
        let [input, output, dead] = topics();
        let pipeline = decoding_through(&input, url).with(format!("guarantee = '{guarantee}'\nretry.attempts = 1"));
        let pipeline = pipeline.with(encoding(&output, "value = 'source'")).dead_letters(&dead);
        Self { watched: Watched::start(&pipeline), input, output, dead, pipeline }
    }

    /// Adds the record, and a tombstone that needs no registry. Requires that both wait until `mend` has been called.
    #[track_caller]
    fn waits_with(&self, record: Vec<Record>, words: &[&str], mend: impl FnOnce()) {
        let start = self.input.ends()[0];
        self.input.produce(record.into_iter().chain([Record::tombstone().key("behind")]));
        self.watched.wait_for_status(words);
        let committed = || self.pipeline.group().committed(&self.input)[0];
        holds_for(Duration::from_millis(300), "nothing is committed past the record", || committed() <= start);
        mend();
        self.pipeline.group().wait_until_caught_up(&self.input);
    }

    /// Requires that every record was written once and in order, and none given up.
    #[track_caller]
    fn finish(self) {
        let values = |records: Vec<Record>| records.into_iter().map(|record| record.value).collect::<Vec<_>>();
        let expected = values(self.input.read());
        self.output.wait_for_records(expected.len());
        self.watched.spout.stop();
        assert_eq!(values(self.output.wait_for_transactions().read()), expected);
        assert_eq!(self.dead.read(), []);
    }
}

#[test]
fn each_kind_of_outage_is_shown_and_waited_for_under_each_guarantee() {
    for_each(GUARANTEES, |guarantee| {
        let proxy = RegistryProxy::closed();
        let flow = Flow::start(guarantee, &proxy.url());
        flow.waits_with(order_records(&flow.input, 1, [1]), &["registry", "refused"], || proxy.open());
        let troubles = [
            (Trouble::Status(401), "401"),
            (Trouble::Status(429), "429"),
            (Trouble::Status(500), "500"),
            (Trouble::HangingUp, "connection"),
            (Trouble::ReadOnly, "read-only"),
        ];
        // Each version has an id that the pipeline has yet to ask for.
        for (version, (trouble, word)) in (2..).zip(troubles) {
            proxy.suffer(trouble);
            flow.waits_with(order_records(&flow.input, version, [1]), &["registry", word], || proxy.heal());
        }

        let (registry, subject) = (Registry::shared(), value_subject(&flow.output));
        registry.set_compatibility(&subject, "BACKWARD");
        let breaking = avro_record(&flow.input, "Order", json!([{ "name": "id", "type": "string" }]));
        let record = Serializer::values(&flow.input, &breaking).write([json!({ "id": "one" })]);
        flow.waits_with(record, &["409", &subject], || registry.set_compatibility(&subject, "NONE"));
        flow.watched.spout.logged(&subject);
        flow.finish();
    });
}

#[test]
fn a_partition_whose_schemas_are_known_flows_while_another_waits() {
    for_each(GUARANTEES, |guarantee| {
        let (proxy, input, [output]) = (RegistryProxy::start(), Kafka::shared().topic(2), topics());
        let (known, new) = (order_records(&input, 1, [1]).remove(0), order_records(&input, 2, [2]).remove(0));
        let pipeline = decoding_through(&input, &proxy.url()).with(format!("guarantee = '{guarantee}'"));
        let pipeline = pipeline.with(encoding(&output, "value = 'source'"));
        input.produce([known.clone(), known.clone().partition(1)]);
        let spout = pipeline.start();
        pipeline.group().wait_for_commits(&input, &[1, 1]);

        proxy.suffer(Trouble::Status(500));
        input.produce([known.clone(), new, known.clone()]);
        spout.wait_for_log("Internal Server Error");
        input.produce([known.partition(1)]);
        pipeline.group().wait_for_commits(&input, &[2, 2]);
        proxy.heal();
        pipeline.group().wait_for_commits(&input, &[4, 2]);
        spout.stop();
        assert_eq!(output.wait_for_records(6).len(), 6);
    });
}

#[test]
fn an_operator_can_give_up_a_record_whose_schema_is_refused() {
    for_each(GUARANTEES, |guarantee| {
        let proxy = RegistryProxy::start();
        proxy.suffer(Trouble::ReadOnly);
        let flow = Flow::start(guarantee, &proxy.url());
        let record = order_records(&flow.input, 1, [1]);
        flow.waits_with(record.clone(), &["registry", "read-only"], || {
            flow.watched.call("unstick", &[flow.input.name(), "0", "--dead-letter"]).succeeds();
        });
        assert_eq!(flow.dead.wait_for_records(1)[0].value, record[0].value);
        assert_eq!(flow.output.wait_for_records(1)[0].key_text(), "behind");
    });
}

#[test]
fn a_wrong_base_url_makes_no_record_invalid() {
    for_each(GUARANTEES, |guarantee| {
        let flow = Flow::start(guarantee, Registry::shared().origin());
        flow.input.produce(order_records(&flow.input, 1, 0..3));
        flow.watched.wait_for_status(&["registry", "404"]);
        flow.watched.spout.signal(Signal::TERM).wait();
        assert!(flow.pipeline.group().committed(&flow.input)[0] <= 0);

        let pipeline = flow.pipeline.with(format!("schema_registry.url = '{}'", Registry::shared().url()));
        Flow { watched: Watched::start(&pipeline), pipeline, ..flow }.finish();
    });
}

#[test]
fn a_registry_that_never_answers_is_shown_and_asked_again() {
    let (proxy, [input]) = (RegistryProxy::start(), topics());
    proxy.suffer(Trouble::Hanging);
    input.produce(order_records(&input, 1, [1]));
    let pipeline = quick(Pipeline::reading(&input)).with("source.decode = ['value']\nretry.attempts = 1");
    let pipeline = pipeline.property("schema.registry.url", proxy.url()).property("http.read.timeout.ms", 1000);
    let pipeline = pipeline.property("http.connect.timeout.ms", 1000);

    let watched = Watched::start(&pipeline);
    watched.wait_for_status(&["registry"]);
    watched.spout.wait_until("a second request", || proxy.requests().len() > 1);
    proxy.heal();
    watched.spout.wait_for_tuples(1);
    assert_eq!(printed_json(watched.spout.stop(), "value"), [order(1, 1)]);
}

#[test]
fn sigterm_does_not_wait_for_a_request_that_hangs() {
    let (proxy, [input]) = (RegistryProxy::start(), topics());
    proxy.suffer(Trouble::Hanging);
    input.produce(order_records(&input, 1, [1]));
    // A request's time is longer than the test's patience, so only the signal can end it.
    let pipeline = Pipeline::reading(&input).with("source.decode = ['value']\ncommit.drain = '500ms'");
    let pipeline = pipeline.property("schema.registry.url", proxy.url()).property("http.read.timeout.ms", 600_000);

    let spout = pipeline.start();
    spout.wait_until("a request", || !proxy.requests().is_empty());
    assert!(spout.signal(Signal::TERM).wait().code().is_some());
    assert!(spout.stdout().is_empty() && pipeline.group().committed(&input)[0] <= 0);
}
