//! The schemas, pipelines and assertions that these tests share.

use std::fs;

use serde_json::{Value, json};
use spouthost_tests::*;

use crate::support::QUICK_COMMITS;
pub(super) use crate::support::Watched;

pub(super) const GUARANTEES: [&str; 3] = ["at-most-once", "at-least-once", "exactly-once"];

/// The first integer that a double cannot hold.
pub(super) const ODD_LONG: i64 = (1 << 53) + 1;

pub(super) const DRAFT_7: &str = "http://json-schema.org/draft-07/schema#";

/// New topics of one partition each.
pub(super) fn topics<const N: usize>() -> [Topic; N] {
    std::array::from_fn(|_| Kafka::shared().topic(1))
}

pub(super) fn value_subject(topic: &Topic) -> String {
    format!("{topic}-value")
}

/// An Avro record. The topic's name in it gives it an id that no other test has.
pub(super) fn avro_record(topic: &Topic, name: &str, fields: Value) -> Schema {
    Schema::avro(json!({ "type": "record", "name": name, "namespace": "shop", "doc": topic.name(), "fields": fields }))
}

/// A primitive Avro type, in the long form that Python's serializer needs.
pub(super) fn primitive(name: &str) -> Schema {
    Schema::avro(json!({ "type": name }))
}

/// An order with an `id` and an `email`. Each version after the first adds a field with a default: `v2`, `v3` and so on.
pub(super) fn orders(topic: &Topic, version: u32) -> Schema {
    let first = [json!({ "name": "id", "type": "long" }), json!({ "name": "email", "type": "string" })];
    let added = (2..=version).map(|n| json!({ "name": format!("v{n}"), "type": "int", "default": n }));
    avro_record(topic, "Order", first.into_iter().chain(added).collect())
}

/// A datum of that version of [`orders`].
pub(super) fn order(id: i64, version: u32) -> Value {
    let mut order = json!({ "id": id, "email": format!("user{id}@example.com") });
    for n in 2..=version {
        order[format!("v{n}")] = n.into();
    }
    order
}

/// Registers that version of [`orders`] for the topic, and gives a record for each id.
pub(super) fn order_records(topic: &Topic, version: u32, ids: impl IntoIterator<Item = i64>) -> Vec<Record> {
    Serializer::values(topic, &orders(topic, version)).write(ids.into_iter().map(|id| order(id, version)))
}

/// A pipeline that has the registry at `url`, commits often and retries quickly.
pub(super) fn with_registry(topic: &Topic, url: &str) -> Pipeline {
    quick(Pipeline::reading(topic)).with(format!("schema_registry.url = '{url}'"))
}

pub(super) fn quick(pipeline: Pipeline) -> Pipeline {
    pipeline.with(QUICK_COMMITS).with("retry.backoff = { first = '20ms', max = '200ms' }")
}

/// A pipeline that decodes values through the registry at `url`.
pub(super) fn decoding_through(topic: &Topic, url: &str) -> Pipeline {
    with_registry(topic, url).with("source.decode = ['value']")
}

/// A pipeline that decodes values through the shared registry.
pub(super) fn decoding(topic: &Topic) -> Pipeline {
    decoding_through(topic, Registry::shared().url())
}

/// A `[[transform]]` table.
pub(super) fn jq(program: &str) -> String {
    format!("[[transform]]\njq = '''{program}'''")
}

/// A `[[sink]]` table. `encode` is what is between the braces of its `encode`.
pub(super) fn encoding(topic: impl std::fmt::Display, encode: &str) -> String {
    format!("[[sink]]\ntype = 'kafka'\ntopic = '{topic}'\nencode = {{ {encode} }}")
}

/// Puts a file beside the pipeline's.
pub(super) fn with_file(pipeline: Pipeline, name: &str, text: impl AsRef<[u8]>) -> Pipeline {
    fs::write(pipeline.folder().join(name), text).unwrap();
    pipeline
}

/// The JSON in a printed field, which a stage gives as text.
pub(super) fn parsed(field: &Value) -> Value {
    field.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_else(|| field.clone())
}

/// The JSON in the field `part` of each tuple that was printed.
#[track_caller]
pub(super) fn printed_json(spout: &Spout, part: &str) -> Vec<Value> {
    spout.tuples().iter().map(|tuple| parsed(&tuple.fields[part])).collect()
}

pub(super) fn error_of(letter: &Record) -> &str {
    letter.header_text("spout.error").expect("a dead letter")
}

pub(super) fn offsets_of(letters: &[Record]) -> Vec<usize> {
    letters.iter().map(|letter| letter.header_text("spout.offset").unwrap().parse().unwrap()).collect()
}

#[track_caller]
pub(super) fn assert_mentions(text: &str, words: &[&str]) {
    words.iter().for_each(|word| assert!(text.contains(word), "`{word}` is not in: {text}"));
}

/// Runs the check for each case, side by side.
pub(super) fn for_each<T: Send + std::fmt::Debug>(cases: impl IntoIterator<Item = T>, check: impl Fn(T) + Sync) {
    std::thread::scope(|scope| {
        for case in cases {
            let thread = std::thread::Builder::new().name(format!("{case:?}"));
            thread.spawn_scoped(scope, || check(case)).unwrap();
        }
    });
}
