use super::*;
use crate::TopicPartition;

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
