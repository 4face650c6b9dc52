//! How often the registry is asked.

use spouthost_tests::*;

use super::fixtures::*;

#[test]
fn each_id_is_asked_for_once_by_all_workers_together() {
    let (proxy, input, [output]) = (RegistryProxy::start(), Kafka::shared().topic(8), topics());
    let by_guid = Serializer::values(&input, &orders(&input, 3)).in_headers().write([order(3, 3)]);
    let kinds = [order_records(&input, 1, [1]), order_records(&input, 2, [2]), by_guid].concat();
    input.produce((0..2400).map(|n| kinds[n % 3].clone().partition(n as i32 % 8)));
    let pipeline = decoding_through(&input, &proxy.url()).with(jq(".") + "\nworkers = 4");

    // The first answer is held back, so that other workers meet the same id while it is being asked for.
    proxy.suffer(Trouble::Hanging);
    let spout = pipeline.with(encoding(&output, "value = 'source'")).bounded().start();
    spout.wait_until("a request", || !proxy.requests().is_empty());
    holds_for(crate::support::A_WHILE, "nothing is written", || output.ends() == [0]);
    proxy.heal();
    spout.succeeds();

    assert_eq!(output.ends(), [2400]);
    let ids = Registry::shared().ids(&value_subject(&input));
    assert_eq!(ids.iter().map(|id| proxy.lookups(*id)).collect::<Vec<_>>(), [1, 1, 1]);
    assert_eq!(Registry::shared().ids(&value_subject(&output)), ids);
    assert!(proxy.requests().len() < 40, "{:#?}", proxy.requests().iter().map(|it| &it.uri).collect::<Vec<_>>());
}

#[test]
fn an_id_that_the_registry_lacks_is_invalid_and_is_not_asked_for_on_every_record() {
    const MISSING: u32 = 2_000_000_000;
    let (proxy, [input, dead]) = (RegistryProxy::start(), topics());
    let good = order_records(&input, 1, [1]).remove(0);
    input.produce((0..300).flat_map(|_| [Record::new(framed(MISSING, "data")), good.clone()]));

    let spout = decoding_through(&input, &proxy.url()).dead_letters(&dead).bounded().run();

    let letters = dead.read();
    assert_eq!((spout.succeeds().tuples().len(), letters.len()), (300, 300));
    assert_mentions(error_of(&letters[299]), &[&MISSING.to_string(), "registry"]);
    assert!((1..30).contains(&proxy.lookups(MISSING)), "{} requests", proxy.lookups(MISSING));
}

#[test]
fn the_next_url_is_tried_when_one_is_down() {
    let (down, failing, [input]) = (RegistryProxy::closed(), RegistryProxy::start(), topics());
    failing.suffer(Trouble::Status(503));
    input.produce(order_records(&input, 1, [1]));
    let urls = format!("{}, {},{}/", down.url(), failing.url(), Registry::shared().url());

    let pipeline = Pipeline::reading(&input).property("schema.registry.url", urls).with("source.decode = ['value']");
    assert_eq!(printed_json(pipeline.bounded().run().succeeds(), "value"), [order(1, 1)]);
}
