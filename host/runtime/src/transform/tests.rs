use super::*;
use crate::TopicPartition;
use crate::batch::{Header, Value};

/// A transformer made of a function.
#[derive(Clone)]
struct With(fn(Record<'_>, &mut Emitter<'_>) -> Result<(), TransformError>);

impl Transformer for With {
    fn transform(&mut self, record: Record<'_>, out: &mut Emitter<'_>) -> Result<(), TransformError> {
        self.0(record, out)
    }

    fn fresh(&self) -> anyhow::Result<Box<dyn Transformer>> {
        Ok(Box::new(self.clone()))
    }
}

const TRACE: Header<'_> = Header { name: b"trace\xff", value: None };

fn records(values: &[&[u8]]) -> Arc<Records> {
    let mut records = Records::with_capacity(TopicPartition::new("orders", 3), 0, 0);
    for (offset, value) in (10..).zip(values) {
        records.push(offset, Some(7), None, Some(value), [TRACE]);
    }
    Arc::new(records)
}

#[test]
fn the_default_transformer_lends_the_records_own_bytes() {
    let records = records(&[b"a", b"", b"\xff"]);
    let Transformed { tuples, done, refusal } =
        DefaultTransformer::default().transform_batch(&records, 2..3, 1).unwrap();
    assert_eq!((done, refusal, tuples.len(), tuples.source(0)), (1, None, 1, 2));
    assert!(tuples.is_verbatim());
    let tuple = tuples.get(0);
    assert_eq!((tuple.stream().name(), tuple.key()), ("default", Some(Value::Null)));
    assert!(matches!(tuple.value(), Some(Value::Bytes(bytes)) if std::ptr::eq(bytes, records.get(2).value.unwrap())));
    assert!(tuple.headers().iter().eq([TRACE]));
}

#[test]
fn deserializers_read_as_the_java_clients_do() {
    let cases: [(_, &[u8], _); 5] = [
        (Deserializer::String, b"caf\xc3\xa9", Value::Text("café")),
        (Deserializer::String, b"a\xff", Value::Text("a\u{fffd}")),
        (Deserializer::Long, &(-2i64).to_be_bytes(), Value::Integer(-2)),
        (Deserializer::Integer, &(-2i32).to_be_bytes(), Value::Integer(-2)),
        (Deserializer::Double, &1.5f64.to_be_bytes(), Value::Float(1.5)),
    ];
    for (deserializer, bytes, expected) in cases {
        let mut transformer = DefaultTransformer::new(deserializer, deserializer);
        let tuples = transformer.transform_batch(&records(&[bytes]), 0..1, 1).unwrap().tuples;
        assert_eq!(tuples.get(0).values().collect::<Vec<_>>(), [Value::Null, expected]);
    }
}

#[test]
fn a_number_of_the_wrong_length_is_invalid() {
    let mut transformer = DefaultTransformer::new(Deserializer::Long, Deserializer::Long);
    let refusal = transformer.transform_batch(&records(&[b"1234"]), 0..1, 1).unwrap().refusal.unwrap();
    assert_eq!(refusal.error, TransformError::Invalid("the value has 4 bytes, but LongDeserializer needs 8".into()));
    assert_eq!(refusal.stage.name, "default");
    for (value, cause) in [(&b"\0\0\0\0\x0742"[..], "schema registry"), (b"{\"n\":42}\n", "use String")] {
        let refusal = transformer.transform_batch(&records(&[value]), 0..1, 1).unwrap().refusal.unwrap();
        assert!(refusal.error.message().contains(cause), "{refusal:?}");
    }
}

#[test]
fn a_refused_record_leaves_no_tuples_and_a_printable_message() {
    let mut transformer = With(|record, out| {
        out.emit("default", [Value::Null, Value::Integer(record.attempt.into())]);
        Err(TransformError::Retry("not\nnow".repeat(1000)))
    });
    let transformed = transformer.transform_batch(&records(&[b"a", b"b"]), 0..2, 1).unwrap();
    assert_eq!((transformed.done, transformed.tuples.len()), (0, 0));
    let error = transformed.refusal.unwrap().error;
    assert!(matches!(&error, TransformError::Retry(text) if text.starts_with(r"not\nnow") && text.len() < 1100));
}

#[test]
fn only_the_first_record_is_on_a_later_attempt() {
    let mut transformer = With(|record, out| {
        assert_eq!(record.attempt, if record.offset == 10 { 3 } else { 1 });
        out.emit("default", [Value::Null, Value::Null]);
        Ok(())
    });
    assert!(transformer.transform_batch(&records(&[b"a", b"b"]), 0..2, 3).unwrap().done > 0);
}

#[test]
fn a_tuple_that_does_not_fit_its_stream_makes_the_record_invalid() {
    let mut transformer = With(|record, out| {
        match record.offset {
            10 => out.emit("other", []),
            11 => out.emit("default", [Value::Null]),
            _ => out.emit("default", [Value::Null, Value::Json("{} {}")]),
        };
        Ok(())
    });
    let records = records(&[b"", b"", b""]);
    for (index, cause) in ["\"other\", which was not declared", "has 1 values", "not one JSON"].iter().enumerate() {
        let refusal = transformer.transform_batch(&records, index..3, 1).unwrap().refusal.unwrap();
        assert!(matches!(&refusal.error, TransformError::Invalid(text) if text.contains(cause)), "{refusal:?}");
    }
}

#[test]
fn a_slow_transformer_returns_a_prefix() {
    let mut transformer = With(|_, _| {
        std::thread::sleep(BATCH_TIME);
        Ok(())
    });
    assert_eq!(transformer.transform_batch(&records(&[b"a", b"b"]), 0..2, 1).unwrap().done, 1);
}
