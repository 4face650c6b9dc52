//! An SDK's packed export agrees with its `transform`, whatever the language.

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use spouthost::TopicPartition;
use spouthost::batch::{Header, Records};
use spouthost::sandbox::{Plugin, PluginSpec, WasmTransformer};
use spouthost::transform::{Setting, TransformError, Trial, TrialRows};
use spouthost_tests::plugin;

/// What came of one record: its tuples with all their parts, or its error.
type Outcome = Result<Vec<String>, TransformError>;

type Part = Option<Vec<u8>>;

/// Gives random batches to both exports of a plugin, with state, and checks that each record comes to the same.
///
/// Most values are one of `commands`, and the others are tombstones or random bytes. Each of `expected` must be in the
/// debug form of some record's outcome, which shows that the two did not agree merely by failing alike.
pub(crate) fn assert_agrees(wasm: &Path, settings: &[(&str, &str)], commands: &[&str], expected: &[&str]) {
    let settings = settings.iter().map(|&(name, text)| (name.into(), Setting::Text(text.into()))).collect();
    let spec = PluginSpec { settings, ..PluginSpec::new(wasm.to_owned()) };
    let plugin = Plugin::read(wasm).unwrap();
    let both = [plugin.clone(), plugin.unpacked()].map(|plugin| WasmTransformer::new(&plugin, &spec).unwrap());
    assert_eq!(both.each_ref().map(WasmTransformer::is_packed), [true, false]);

    let (both, unseen) = (RefCell::new(both), RefCell::new(expected.to_vec()));
    let config = ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() };
    let agree = TestRunner::new(config).run(&(any_records(commands), 1..4u32), |(records, attempt)| {
        let [packed, typed] = both.borrow_mut().each_mut().map(|way| outcomes(way, &records, attempt));
        prop_assert_eq!(&packed, &typed);
        let shown = format!("{packed:?}").replace("\\\"", "\"");
        unseen.borrow_mut().retain(|part| !shown.contains(part));
        Ok(())
    });
    agree.unwrap();
    assert_eq!(unseen.into_inner(), [""; 0], "no record came to these");
}

fn any_records(commands: &[&str]) -> impl Strategy<Value = Arc<Records>> + use<> {
    let part = || prop::option::of(prop::collection::vec(any::<u8>(), 0..6));
    let command = prop::sample::select(Vec::from_iter(commands.iter().map(|it| Some(it.as_bytes().to_vec()))));
    // Keys and names repeat, so that records meet each other's state, and headers hide each other.
    let name = || prop_oneof!["[hk]".prop_map(String::into_bytes), prop::collection::vec(any::<u8>(), 0..4)];
    let headers = prop::collection::vec((name(), part()), 0..3);
    let timestamp = prop::option::of(prop_oneof![9 => 0..200_000i64, 1 => any::<i64>()]);
    let record = (1..9i64, timestamp, prop::option::of(name()), prop_oneof![4 => command, 1 => part()], headers);
    let first_offset = prop_oneof![Just(0), 0..1i64 << 52];
    (0..9, first_offset, prop::collection::vec(record, 1..30)).prop_map(|(partition, mut offset, parts)| {
        let mut records = Records::with_capacity(TopicPartition::new("orders", partition), 0, 0);
        for (gap, timestamp, key, value, headers) in parts {
            offset += gap;
            let headers =
                headers.iter().map(|(name, value): &(Vec<u8>, Part)| Header { name, value: value.as_deref() });
            records.push(offset, timestamp, key.as_deref(), value.as_deref(), headers);
        }
        Arc::new(records)
    })
}

/// Takes each record through once, from an empty state. The first is on the attempt `attempt`.
fn outcomes(transformer: &mut WasmTransformer, records: &Arc<Records>, mut attempt: u32) -> Vec<Outcome> {
    let (mut trial, mut outcomes) = (Trial::new(TrialRows::new()), Vec::<Outcome>::new());
    while outcomes.len() < records.len() {
        let start = outcomes.len();
        let batch = trial.transform_batch(transformer, records, start..records.len(), attempt).unwrap();
        outcomes.resize(start + batch.done, Ok(Vec::new()));
        for (index, tuple) in batch.tuples.iter().enumerate() {
            outcomes[batch.tuples.source(index)].as_mut().unwrap().push(format!("{tuple:?}"));
        }
        outcomes.extend(batch.refusal.map(|refusal| Err(refusal.error)));
        attempt = 1;
    }
    outcomes
}

#[test]
fn rusts_exports_agree() {
    let scripts: [&[_]; 4] = [
        &[],
        &[("value", "record"), ("streams", "a,b"), ("copies", "2")],
        &[("every_type", "true"), ("route", "to-{key}"), ("partition", "3"), ("timestamp", "-1"), ("header", "h=v")],
        &[("header", "no-value")],
    ];
    let commands = ["a", "b", "c", "d", "e", "f", "!filter", "!invalid", "!hold", "!retry:2", "!inflate:99", "!panic"];
    for settings in scripts {
        assert_agrees(&plugin("scripted"), settings, &commands, &["Tuple", "Ok([])", "Retry", "Hold", "panicked"]);
    }
    assert_agrees(&plugin("dedupe"), &[("within", "60s")], &["a"], &["Tuple", "Ok([])"]);
}
