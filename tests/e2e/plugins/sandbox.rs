//! The sandbox, driven through the library with real components. These tests need no broker.

mod contract;
mod examples;
mod limits;
mod loading;

use std::sync::Arc;

use spouthost::TopicPartition;
use spouthost::batch::{Records, Tuple, Value};
use spouthost::sandbox::{Plugin, PluginSpec, WasmTransformer};
use spouthost::transform::{Setting, TransformError, Transformer};
use spouthost_tests::plugin;

/// A plugin with settings that are all text.
fn spec(name: &str, settings: &[(&str, &str)]) -> PluginSpec {
    let settings = settings.iter().map(|&(name, text)| (name.into(), Setting::Text(text.into()))).collect();
    PluginSpec { settings, ..PluginSpec::new(plugin(name)) }
}

fn load(spec: &PluginSpec) -> WasmTransformer {
    WasmTransformer::load(spec).unwrap()
}

/// A plugin's bytes with one name changed for another as long, which gives a sound component that nobody built.
fn renamed(spec: &PluginSpec, from: &str, to: &str) -> Vec<u8> {
    let wasm = std::fs::read(&spec.path).unwrap();
    let pattern = regex::bytes::Regex::new(&regex::escape(from)).unwrap();
    assert!(pattern.is_match(&wasm) && from.len() == to.len());
    pattern.replace_all(&wasm, to.as_bytes()).into_owned()
}

/// The plugin as the host calls it through `transform-batch`, and as it calls it through `transform`.
fn both_ways(spec: &PluginSpec) -> [WasmTransformer; 2] {
    let hidden = Plugin::compile(&renamed(spec, "packed-transformer", "hidden-transformer")).unwrap();
    let both = [load(spec), WasmTransformer::new(&hidden, spec).unwrap()];
    assert_eq!(both.each_ref().map(WasmTransformer::is_packed), [true, false]);
    both
}

/// Records with these values, from offset 0.
fn records(values: &[impl AsRef<[u8]>]) -> Arc<Records> {
    let mut records = Records::with_capacity(TopicPartition::new("orders", 0), 0, 0);
    for (offset, value) in (0..).zip(values) {
        records.push(offset, None, Some(b"key"), Some(value.as_ref()), []);
    }
    Arc::new(records)
}

/// What came of one record: its tuples, or its error.
type Outcome<T = String> = Result<Vec<T>, TransformError>;

/// Takes every record through the transformer once, as the driver does when it gives up whatever is refused.
fn drive<T>(
    transformer: &mut dyn Transformer,
    records: &Arc<Records>,
    attempt: u32,
    read: impl Fn(Tuple<'_>) -> T,
) -> Vec<Outcome<T>> {
    let mut outcomes = Vec::new();
    while outcomes.len() < records.len() {
        let start = outcomes.len();
        let batch = transformer.transform_batch(records, start..records.len(), if start == 0 { attempt } else { 1 });
        let batch = batch.unwrap();
        assert!(batch.done > 0 || batch.refusal.is_some());
        outcomes.resize_with(start + batch.done, || Ok(Vec::new()));
        for (index, tuple) in batch.tuples.iter().enumerate() {
            outcomes[batch.tuples.source(index)].as_mut().unwrap().push(read(tuple));
        }
        outcomes.extend(batch.refusal.map(|refusal| Err(refusal.error)));
    }
    outcomes
}

/// The field `value` of each tuple, as text.
fn value(tuple: Tuple<'_>) -> String {
    match tuple.value().unwrap() {
        Value::Bytes(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        Value::Text(text) => text.to_owned(),
        other => format!("{other:?}"),
    }
}

fn run(transformer: &mut dyn Transformer, values: &[impl AsRef<[u8]>]) -> Vec<Outcome> {
    drive(transformer, &records(values), 1, value)
}

fn one(value: &str) -> Outcome {
    Ok(vec![value.to_owned()])
}

/// Checks that `bad`, among good records, is alone in being invalid, for a reason that has `cause` in it.
#[track_caller]
fn only_it_is_blamed(transformer: &mut dyn Transformer, bad: &str, cause: &str) {
    let mut values = ["good"; 12];
    values[7] = bad;
    let mut outcomes = run(transformer, &values);
    let blamed = outcomes.remove(7);
    assert!(matches!(&blamed, Err(TransformError::Invalid(reason)) if reason.contains(cause)), "{blamed:?}");
    assert!(outcomes.iter().all(|outcome| outcome.as_ref().is_ok_and(|tuples| tuples.len() == 1)), "{outcomes:?}");
}

/// The message of an error that makes the command line exit 2.
#[track_caller]
fn refusal<T>(result: anyhow::Result<T>) -> String {
    let error = result.err().expect("it is refused");
    assert!(spouthost::Invalid::is_cause_of(&error), "{error:#}");
    format!("{error:#}")
}

#[track_caller]
fn assert_says(message: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks one of {parts:?}");
}
