//! The example plugins, and topic providers.

use std::time::Duration;

use spouthost::sandbox::WasmProvider;
use spouthost::transform::{PatternProvider, TopicPattern};

use super::*;

#[test]
fn passthrough_copies_nothing_back() {
    let records = records(&[b"\xff"]);
    let tuples = load(&spec("passthrough", &[])).transform_batch(&records, 0..1, 1).unwrap().tuples;
    let (tuple, original) = (tuples.get(0), records.get(0).value.unwrap());
    assert_eq!(tuple.key(), Some(Value::Bytes(b"key")));
    assert!(matches!(tuple.value(), Some(Value::Bytes(bytes)) if std::ptr::eq(bytes, original)));
}

#[test]
fn redact_masks_the_named_fields_at_any_depth() {
    let as_array = vec![("fields".into(), Setting::Json(r#"["email", "card"]"#.into()))];
    let as_text = spec("redact", &[("fields", "email, card")]);
    for spec in [PluginSpec { settings: as_array, ..as_text.clone() }, as_text] {
        let order = r#"{"em\u0061il": "a@b.c", "note": "\"email\": é", "items": [{"card": {"n": [1e3]}, "id": 1.50}]}"#;
        let masked = r#"{"em\u0061il": "***", "note": "\"email\": é", "items": [{"card": "***", "id": 1.50}]}"#;
        assert_eq!(run(&mut load(&spec), &[order, "[]"]), [one(masked), one("[]")]);
    }
}

/// The SDK's own tests run natively, where its SIMD code does not.
#[test]
fn redact_judges_every_byte_at_every_place_in_a_string_as_serde_json_does() {
    let documents: Vec<_> = (0..40)
        .flat_map(|place| {
            (0..=255).map(move |byte| [&b"[\""[..], &[b'n'; 40][place..], &[byte], &[b'n'; 20], b"\"]"].concat())
        })
        .collect();
    for (outcome, document) in run(&mut load(&spec("redact", &[("fields", "a")])), &documents).iter().zip(&documents) {
        assert_eq!(outcome.is_ok(), serde_json::from_slice::<serde_json::Value>(document).is_ok(), "{document:?}");
    }
}

#[test]
fn redact_refuses_what_is_not_json_and_passes_tombstones() {
    let mut redact = load(&spec("redact", &[("fields", "email")]));
    assert_eq!(
        run(&mut redact, &[r#"{"email": 1,}"#]),
        [Err(TransformError::Invalid("malformed JSON at byte 12".into()))]
    );
    let mut tombstone = Records::with_capacity(TopicPartition::new("orders", 1), 0, 0);
    tombstone.push(0, None, None, None, []);
    assert_eq!(drive(&mut redact, &Arc::new(tombstone), 1, value), [one("Null")]);
    assert_says(&refusal(WasmTransformer::load(&spec("redact", &[]))), &["the setting `fields` is missing"]);
}

#[test]
fn the_demo_plugin_shouts_and_fails_a_flaky_record_once() {
    let (mut demo, records) = (load(&spec("demo", &[])), records(&["flaky one", "café"]));
    assert!(matches!(drive(&mut demo, &records, 1, value)[0], Err(TransformError::Retry(_))));
    assert_eq!(drive(&mut demo, &records, 2, value), [one("FLAKY ONE"), one("CAFÉ")]);
}

#[test]
fn by_region_matches_its_regions_topics() {
    let pattern = WasmProvider::load(&spec("by-region", &[("region", "eu")])).unwrap().pattern(&[]).unwrap();
    let whole = regex::Regex::new(&format!("^(?:{})$", pattern.include)).unwrap();
    let topics = ["eu.orders", "orders-eu", "a_eu_b", "us.orders", "europe", "queue"];
    assert_eq!(topics.map(|topic| whole.is_match(topic)), [true, true, true, false, false, false]);
    assert_says(&refusal(WasmProvider::load(&spec("by-region", &[])).unwrap().pattern(&[])), &["`region` is missing"]);
}

#[test]
fn a_provider_that_fails_can_be_asked_again() {
    let settings = [("exclude", "x"), ("fail_on", "bad"), ("panic_on", "worse"), ("loop_on", "worst")];
    let mut spec = spec("scripted-provider", &settings);
    spec.limits.time = Duration::from_millis(100);
    let mut provider = WasmProvider::load(&spec).unwrap();
    for (topic, cause) in [("bad", "saw bad"), ("worse", "panicked at"), ("worst", "`limits.time`")] {
        assert_says(&refusal(provider.pattern(&[topic.into()])), &["scripted_provider.wasm", cause]);
        let expected = TopicPattern { include: "a|b".into(), exclude: Some("x".into()) };
        assert_eq!(provider.pattern(&["a".into(), "b".into()]).unwrap(), expected);
    }
}
