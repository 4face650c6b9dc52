use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::TopicPartition;
use crate::model::TransformError;

#[test]
fn null_empty_and_binary_parts_stay_distinct() {
    let parts: [Option<&[u8]>; 3] = [None, Some(b""), Some(b"\xff\x00")];
    let headers = parts.map(|value| Header { name: b"same\xff", value });
    let mut records = Records::with_capacity(TopicPartition::new("orders", 1), 0, 0);
    for (offset, part) in (0..).zip(parts) {
        records.push(offset * 2, part.map(|_| -5), part, part, headers);
    }
    assert_eq!(records.offsets(), [0, 2, 4]);
    assert_eq!(records.bytes(2..3), records.bytes(0..1) + 4);
    for (record, part) in records.iter().zip(parts) {
        assert_eq!((record.timestamp, record.key, record.value), (part.map(|_| -5), part, part));
        assert!(record.headers.iter().eq(headers));
    }
}

#[test]
fn absurd_declarations_are_refused() {
    let refusal = |name: &str, fields: &[&str]| Stream::new(name, fields.iter().copied()).unwrap_err().to_string();
    assert_eq!(refusal("a", &["x", "x"]), "stream `a`: field `x` is declared twice");
    assert!(refusal("", &[]).contains("must have 1 to 255"));
    assert!(refusal("a\n", &[]).contains("control character"));
    assert!(refusal("a", &["x"; 5000]).contains("the most is 4096"));
    let stream = Stream::new("a", ["x"]).unwrap();
    assert_eq!(Stream::declare([stream.clone(), stream]).unwrap_err().to_string(), "stream `a` is declared twice");
}

/// The example in docs/packed-layout.md: one tuple with the record's key and the text `hi`, a filter, and a retry.
const EXAMPLE: &[u8] = b"\x01\0\0\x02\0\x16\x05\x02\0\0\0hi\0\0\x07\x04\0\0\0busy";

fn three_records() -> Arc<Records> {
    let mut records = Records::with_capacity(TopicPartition::new("orders", 0), 0, 0);
    records.push(0, None, Some(b"k"), Some(&[b'7'; 300]), []);
    records.push(1, None, None, Some(b"\xff"), [Header { name: b"h", value: None }]);
    records.push(2, None, None, None, []);
    Arc::new(records)
}

fn unpack(answer: &[u8], limit: usize) -> Result<Answer, Malformed> {
    Builder::new(&three_records(), 0, Stream::defaults()).unpack(answer.to_vec(), 3, limit)
}

/// A sound answer that has every kind of item and value.
fn rich_answer() -> Vec<u8> {
    let mut builder = Builder::new(&three_records(), 0, Stream::defaults());
    for _ in 0..2 {
        let added = builder.add(usize::MAX, |record, out| {
            out.emit("default", [record.key.into(), record.value.into()]).route("é").partition(1).timestamp(2);
            out.emit("default", [Value::Text("é"), Value::Json("[{}]")]).headers(record.headers);
            out.emit("default", [Value::Integer(1), Value::Float(1.0)]);
            out.emit("default", [Value::Boolean(true), Value::Bytes(b"b")]);
            Ok(())
        });
        assert_eq!(added, Ok(Ok(())));
    }
    [&builder.finish(None).tuples.buffer[..], b"\x08\x01\0\0\0!"].concat()
}

#[test]
fn the_documented_example_reads_as_documented() {
    let Answer { tuples, done, error, .. } = unpack(EXAMPLE, 1000).unwrap();
    assert_eq!((tuples.len(), done, error), (1, 2, Some(TransformError::Retry("busy".into()))));
    assert!(tuples.get(0).values().eq([Value::Bytes(b"k"), Value::Text("hi")]));
}

#[test]
fn each_kind_of_damage_is_named() {
    let cases: [(&[u8], &str); 14] = [
        (b"", "cut short"),
        (b"\x01\0\0\x02\0\0\0", "cut short"),
        (b"\0\0\0\0", "after its last record"),
        (b"\x06\0\0\0\0\0", "after its last record"),
        (b"\x09", "no known kind"),
        (b"\x06\x01\0\0\0\xff", "not UTF-8"),
        (b"\x03\0\0\0\0\0", "follows no tuple"),
        (b"\x01\x01\0\x02\0\0\0\0", "not declared"),
        (b"\x01\0\0\x01\0\0\0", "has 1 values"),
        (b"\x01\0\0\x02\0\0\x06\xf0\xff\xff\xff\0", "unreadable"),
        (b"\x01\0\0\x02\0\0\0\x02\x01\0\0\0x\0", "unreadable"),
        (b"\x01\0\0\x02\0\0\x17\0", "`value` is not one JSON document"),
        (b"\0\x01\0\0\x02\0\0\x25\0", "`value` is not UTF-8"),
        (b"\0\x01\0\0\x02\0\x16\0\0", "unreadable"),
    ];
    for (answer, cause) in cases {
        let error = unpack(answer, 1000).err().unwrap_or_else(|| panic!("{answer:?} was taken"));
        assert!(error.to_string().contains(cause), "{answer:?}: {error}");
    }
}

#[test]
fn naming_the_records_value_counts_as_copying_it() {
    let named = unpack(b"\x01\0\0\x02\0\0\x26\0", 1000).unwrap().tuples.bytes();
    let copy = [&b"\x01\0\0\x02\0\0\x06\x2c\x01\0\0"[..], &[b'7'; 300], b"\0"].concat();
    assert_eq!(unpack(&copy, named).unwrap().tuples.bytes(), named);
    assert_eq!(unpack(&copy, named - 1).err(), Some(Malformed::TooLarge(named - 1)));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_answer_is_refused_or_reads_whole_within_the_limit(
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..4, prop_oneof![0..10u8, any::<u8>()]), 0..3),
        limit in 500..3000usize,
    ) {
        let mut answer = rich_answer();
        for (place, edit, byte) in edits {
            let at = place.index(answer.len());
            match edit {
                0 => answer[at] = byte,
                1 => answer.insert(at, byte),
                2 => answer.truncate(at + 1),
                _ => answer = [&answer[..at].repeat(byte.into()), &answer[at..]].concat(),
            }
        }
        let Ok(answer) = unpack(&answer, limit) else { return Ok(()) };
        prop_assert!((1..=3).contains(&answer.seen()));
        let tuples = answer.tuples;
        prop_assert!(tuples.bytes() <= limit);
        prop_assert!(tuples.buffer.len() + tuples.index.capacity() * size_of::<tuples::TuplePlace>() <= limit + 3);
        for (index, tuple) in tuples.iter().enumerate() {
            prop_assert!(tuples.source(index) < answer.done);
            prop_assert_eq!((tuple.values().count(), tuple.headers().is_whole()), (2, true));
            prop_assert_eq!(tuple.route().is_some(), tuples.index[index].route.is_some());
        }
    }
}

#[test]
fn a_copy_of_some_records_has_just_their_tuples() {
    let mut records = Records::with_capacity(TopicPartition::new("orders", 0), 0, 0);
    for offset in 0..6 {
        records.push(offset, Some(9), Some(b"key"), Some(&[offset as u8; 100]), [Header { name: b"h", value: None }]);
    }
    let mut builder = Builder::new(&Arc::new(records), 0, [Stream::new("a", ["key", "value"]).unwrap()].into());
    for _ in 0..6 {
        let made = builder.add(usize::MAX, |record, emitter| {
            for _ in 0..record.offset % 3 {
                emitter.emit("a", [Value::Integer(record.offset), record.value.into()]).route("somewhere");
            }
            Ok(())
        });
        made.unwrap().unwrap();
    }
    let all = builder.finish(None).tuples;
    let copy = all.of_records(&[1, 3, 5]).unwrap();
    let describe = |tuple: Tuple<'_>| format!("{tuple:?} of {:?}", tuple.record());
    let wanted = all.iter().filter(|tuple| tuple.record().offset % 2 == 1);
    assert_eq!(Vec::from_iter(copy.iter().map(describe)), Vec::from_iter(wanted.map(describe)));
    assert_eq!((copy.records().offsets(), copy.bytes() * 2), (&[1, 3, 5][..], all.bytes()));
}
