//! What a record costs in a transformer, with no broker: `cargo bench --bench crossing`.

#[path = "shared/order.rs"]
mod order;

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use spouthost::TopicPartition;
use spouthost::batch::Records;
use spouthost::sandbox::{Plugin, PluginSpec, WasmTransformer};
use spouthost::transform::{DefaultTransformer, Setting, Transformer};
use spouthost_tests::plugin;

const BATCH: u64 = 1000;
const SIZE: usize = 200;
const ROUNDS: usize = 9;
const ROUND_TIME: Duration = Duration::from_millis(100);

fn main() {
    let passthrough = PluginSpec::new(plugin("passthrough"));
    let settings = vec![("fields".into(), Setting::Text("email".into()))];
    let redact = PluginSpec { settings, ..PluginSpec::new(plugin("redact")) };
    let mut cases = [
        ("No plugin", Box::new(DefaultTransformer::default()) as Box<dyn Transformer>),
        ("Pass-through, packed", packed(&passthrough)),
        ("Pass-through, a typed call for each record", typed(&passthrough)),
        ("Redaction, packed", packed(&redact)),
        ("Redaction, a typed call for each record", typed(&redact)),
    ]
    .map(|(name, transformer)| (name, transformer, Vec::new()));

    // Rounds are interleaved, and the first is a warm-up.
    let mut next_offset = 0;
    for round in 0..=ROUNDS {
        for (_, transformer, rounds) in &mut cases {
            let nanos = nanos_a_record(transformer.as_mut(), &mut next_offset);
            if round > 0 {
                rounds.push(nanos);
            }
        }
    }
    println!("| Transformer | ns a record of {SIZE} bytes | Lowest to highest |\n|---|--:|--:|");
    for (name, _, mut rounds) in cases {
        rounds.sort_by(f64::total_cmp);
        println!("| {name} | {:.0} | {:.0} to {:.0} |", rounds[ROUNDS / 2], rounds[0], rounds[ROUNDS - 1]);
    }
}

fn packed(spec: &PluginSpec) -> Box<dyn Transformer> {
    let transformer = WasmTransformer::load(spec).expect("a plugin that loads");
    assert!(transformer.is_packed());
    Box::new(transformer)
}

/// The plugin with its packed export renamed, so that the host calls it as it calls one in another language.
fn typed(spec: &PluginSpec) -> Box<dyn Transformer> {
    let wasm = std::fs::read(&spec.path).expect("a built plugin");
    let export = regex::bytes::Regex::new("packed-transformer").expect("a pattern");
    let plugin = Plugin::compile(&export.replace_all(&wasm, b"hidden-transformer")).expect("a plugin that compiles");
    let transformer = WasmTransformer::new(&plugin, spec).expect("a plugin that loads");
    assert!(!transformer.is_packed());
    Box::new(transformer)
}

/// Every batch has new offsets, since a record that came again would be given a fresh instance.
fn nanos_a_record(transformer: &mut dyn Transformer, next_offset: &mut i64) -> f64 {
    let orders: Vec<_> = (0..BATCH).map(|id| (id.to_string(), order::Order::new(id, SIZE, "", false).json())).collect();
    let (mut spent, mut count) = (Duration::ZERO, 0);
    while spent < ROUND_TIME {
        let mut records = Records::with_capacity(TopicPartition::new("orders", 0), orders.len(), 0);
        for (key, value) in &orders {
            records.push(*next_offset, Some(0), Some(key.as_bytes()), Some(value.as_bytes()), []);
            *next_offset += 1;
        }
        spent += time(transformer, &Arc::new(records));
        count += BATCH;
    }
    spent.as_nanos() as f64 / count as f64
}

fn time(transformer: &mut dyn Transformer, records: &Arc<Records>) -> Duration {
    let (started, mut done) = (Instant::now(), 0);
    while done < records.len() {
        let batch = black_box(transformer.transform_batch(records, done..records.len(), 1).expect("a batch"));
        assert!(batch.refusal.is_none() && batch.tuples.len() == batch.done, "each record makes one tuple");
        done += batch.done;
    }
    started.elapsed()
}
