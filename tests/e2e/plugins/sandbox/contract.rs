//! What a plugin is given, what it may return, and what it may remember.

use spouthost::batch::{Emitter, Header, Record};

use super::*;

fn whole(tuple: Tuple<'_>) -> String {
    format!("{tuple:?}")
}

fn odd_record() -> Arc<Records> {
    let mut records = Records::with_capacity(TopicPartition::new("orders", 4), 0, 0);
    records.push(9, Some(17), None, Some(b""), [Header { name: b"a\xff", value: None }]);
    Arc::new(records)
}

#[test]
fn a_plugin_sees_all_of_a_record() {
    for mut way in both_ways(&spec("scripted", &[("value", "record")])) {
        let seen = "(\"orders\", 4, 9, Some(17), None, Some([]), [(\"a\u{fffd}\", None)], 3)";
        assert_eq!(drive(&mut way, &odd_record(), 3, value), [one(seen)]);
    }
}

#[test]
fn a_tuple_carries_every_type_and_attribute_and_keeps_its_headers_bytes() {
    let settings = [("every_type", "true"), ("copies", "2"), ("route", "r"), ("partition", "3"), ("timestamp", "5")];
    for mut way in both_ways(&spec("scripted", &settings)) {
        let tuples = way.transform_batch(&odd_record(), 0..1, 1).unwrap().tuples;
        let tuple = tuples.get(1);
        let scalars = [Value::Null, Value::Null, Value::Boolean(true), Value::Integer(9), Value::Float(1.5)];
        let others = [Value::Text("é"), Value::Bytes(b"\xff\0"), Value::Json(r#"{"a":[1]}"#)];
        assert!(tuple.values().eq(scalars.into_iter().chain(others)), "{tuple:?}");
        assert_eq!((tuple.route(), tuple.partition(), tuple.timestamp()), (Some("r"), Some(3), Some(5)));
        assert_eq!((tuple.ordinal(), tuple.key(), tuple.value()), (1, Some(Value::Null), None));
        assert!(tuple.headers().iter().eq([Header { name: b"a\xff", value: None }]) && !tuples.is_verbatim());
    }
}

#[test]
fn each_error_reaches_the_host_and_discards_its_records_tuples() {
    for mut way in both_ways(&spec("scripted", &[])) {
        let outcomes = run(&mut way, &["a", "!invalid", "!filter", "!retry", "!hold", "b"]);
        let expected = [
            one("a"),
            Err(TransformError::Invalid("marked invalid".into())),
            Ok(Vec::new()),
            Err(TransformError::Retry("marked retry".into())),
            Err(TransformError::Hold("marked hold".into())),
            one("b"),
        ];
        assert_eq!(outcomes, expected);
    }
}

#[test]
fn an_instance_keeps_its_state_and_sees_nothing_past_a_refusal() {
    for mut way in both_ways(&spec("scripted", &[("value", "count")])) {
        let mut values = ["good"; 100];
        values[50] = "!invalid";
        assert_eq!(run(&mut way, &values)[99], one("Integer(100)"));
    }
}

#[test]
fn no_instance_sees_a_record_twice() {
    for mut way in both_ways(&spec("scripted", &[("drop_repeats", "true")])) {
        let expected = [one("a"), one("b"), Ok(Vec::new())];
        assert_eq!(run(&mut way, &["a", "b", "a"]), expected);
        assert_eq!(run(&mut *way.fresh().unwrap(), &["a", "b", "a"]), expected);
        assert_eq!(run(&mut way, &["a", "b", "a"]), expected);

        let flaky = records(&["!retry:2"]);
        assert!(drive(&mut way, &flaky, 1, value)[0].is_err());
        assert_eq!(drive(&mut way, &flaky, 2, value), [one("!retry:2")]);
    }
}

#[test]
fn a_tuple_that_breaks_the_contract_blames_only_its_record() {
    let mut raw = load(&spec("raw", &[]));
    assert!(!raw.is_packed(), "a layout that the host lacks is not used");
    only_it_is_blamed(&mut raw, "undeclared", "stream \"other\", which was not declared");
    only_it_is_blamed(&mut raw, "count", "a tuple has 0 values, but stream `default` has 1 fields");
    only_it_is_blamed(&mut raw, "json", "field `value` is not one JSON document");
    only_it_is_blamed(&mut raw, "route", "`route` must be text");
    only_it_is_blamed(&mut raw, "partition", "`partition` must be an integer");
    assert_eq!(run(&mut raw, &["unknown"]), [one("Null")]);
}

#[test]
fn a_damaged_packed_answer_makes_a_record_invalid() {
    for answer in [&b""[..], b"\0\0\0", b"\x01\0\0\x01\0\x06\xfe\xff\xff\xff"] {
        let spec = PluginSpec { settings: vec![("answer".into(), Setting::Bytes(answer.into()))], ..spec("raw", &[]) };
        for outcome in run(&mut load(&spec), &["a", "b"]) {
            assert_says(outcome.unwrap_err().message(), &["the packed answer is damaged"]);
        }
    }
}

#[test]
fn a_users_transformer_can_wrap_a_plugin() {
    struct Wrapper(Box<dyn Transformer>);

    impl Transformer for Wrapper {
        fn transform(&mut self, record: Record<'_>, out: &mut Emitter<'_>) -> Result<(), TransformError> {
            self.0.transform(record, out)
        }

        fn fresh(&self) -> anyhow::Result<Box<dyn Transformer>> {
            Ok(Box::new(Self(self.0.fresh()?)))
        }
    }

    let mut plugin =
        load(&spec("scripted", &[("route", "r"), ("partition", "1"), ("timestamp", "2"), ("header", "h")]));
    let (mut wrapper, records) = (Wrapper(plugin.fresh().unwrap()), records(&["!retry:2", "!hold", "a"]));
    assert_eq!(drive(&mut wrapper, &records, 2, whole), drive(&mut plugin, &records, 2, whole));
}
