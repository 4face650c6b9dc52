//! Each way of encoding under each guarantee, across a crash.

use spouthost_tests::*;

use super::fixtures::*;
use crate::support::{assert_none_lost, assert_none_repeated};

const COUNT: i64 = 1200;

#[test]
fn encoded_records_keep_their_guarantee_across_a_kill() {
    let input = Kafka::shared().topic(2);
    let versions = [order_records(&input, 1, 0..COUNT), order_records(&input, 2, 0..COUNT)];
    input.produce((0..COUNT as usize).map(|n| versions[n / 3 % 2][n].clone().partition(n as i32 % 2)));

    for_each(GUARANTEES, |guarantee| {
        let (registry, outputs) = (Registry::shared(), topics::<3>());
        let [by_source, by_latest, by_file] = &outputs;
        registry.register(&value_subject(by_latest), &orders(by_latest, 3));
        let pipeline = with_file(decoding(&input), "order.avsc", orders(by_file, 3).text())
            .with(format!("guarantee = '{guarantee}'\nsource.rate = 100"))
            .property("group.instance.id", "one")
            .property("transaction.timeout.ms", 30_000)
            .with(encoding(by_source, "value = 'source'"))
            .with(encoding(by_latest, "value = 'latest'"))
            .with(encoding(by_file, "value = 'order.avsc'"));

        let first = pipeline.start();
        first.wait_until("some output", || by_file.read().len() >= 30);
        first.kill();
        let committed: i64 = pipeline.group().committed(&input).iter().map(|offset| offset.max(&0)).sum();
        assert!(committed < COUNT, "the kill came too late");
        let pipeline = pipeline.with("source.rate = 1000000").bounded();
        pipeline.run().succeeds();

        assert_eq!(pipeline.group().committed(&input), input.ends());
        for output in &outputs {
            let data = deserialize_values(&output.wait_for_transactions().read());
            let ids: Vec<String> = data.iter().map(|datum| datum["id"].to_string()).collect();
            for datum in &data {
                let id = datum["id"].as_i64().unwrap();
                let version = if output.name() == by_source.name() { id / 3 % 2 + 1 } else { 3 };
                assert_eq!(*datum, order(id, version as u32));
            }
            if guarantee != "at-least-once" {
                assert_none_repeated(&ids);
            }
            if guarantee == "at-most-once" {
                assert!(ids.len() as i64 >= COUNT - committed, "only what was committed before the kill may be lost");
            } else {
                assert_none_lost(&ids, COUNT as u64);
            }
        }
        assert_eq!(registry.ids(&value_subject(by_source)), registry.ids(&value_subject(&input)));
        assert_eq!(registry.ids(&value_subject(by_file)).len(), 1);
    });
}
