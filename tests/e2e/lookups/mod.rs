//! The `lookup` stage.

mod services;
mod tables;
mod trying;

use serde_json::{Value, json};
use spouthost_tests::{Kafka, Pipeline, Record, Spout, Topic};

/// A pipeline of one partition to stdout, which looks `customer_id` up into `customer`.
fn enriching(keys: &str) -> (Topic, Pipeline) {
    let input = Kafka::shared().topic(1);
    let pipeline = Pipeline::reading(&input)
        .with(format!("[[transform]]\nlookup = {{ by = 'customer_id', into = 'customer', {keys} }}"))
        .with("retry.backoff = { first = '10ms', max = '100ms' }\ncommit.interval = '50ms'\nsource.refresh = '300ms'");
    (input, pipeline)
}

fn orders<T: Into<Value>>(customers: impl IntoIterator<Item = T>) -> Vec<Record> {
    customers.into_iter().map(|id| Record::new(json!({ "customer_id": id.into() }).to_string())).collect()
}

/// What was found for each record, once there are this many.
fn customers(spout: &Spout, count: usize) -> Value {
    spout.wait_for_tuples(count).iter().map(|tuple| tuple.text().parse::<Value>().unwrap()["customer"].take()).collect()
}
