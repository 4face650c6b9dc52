//! Confluent's Avro in, a line of jq, and Avro out, from a pipeline file alone.

use serde_json::{Value, json};
use spouthost_tests::*;

use super::fixtures::*;

#[test]
fn avro_is_changed_by_jq_and_written_as_avro_with_no_tool_on_the_path() {
    let (input, output) = (Kafka::shared().topic(2), Kafka::shared().topic(2));
    let fields = json!([
        { "name": "id", "type": "long" },
        { "name": "email", "type": ["null", "string"], "default": null },
        { "name": "total", "type": { "type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2 } },
        { "name": "placed", "type": { "type": "long", "logicalType": "timestamp-millis" } },
    ]);
    let order = |n: i64, email: &str| {
        json!({
            "id": ODD_LONG + 2 * n, "email": email,
            "total": { "$decimal": format!("{n}.50") }, "placed": { "$datetime": "2024-02-29T12:30:00.125000+00:00" },
        })
    };
    let places = (0..200).map(|n| Record::default().key(format!("k{n}")).partition(n % 2).header("trace", "abc"));
    let serializer = Serializer::values(&input, &avro_record(&input, "Order", fields));
    input.produce(serializer.write_into(places, (0..200).map(|n| order(n, "ada@example.com"))));
    let pipeline = decoding(&input)
        .with(jq(r#"select(.total | tonumber > 100) | .email |= sub(".*@"; "***@")"#))
        .with(encoding(&output, "value = 'source'"))
        .bounded();

    Spout::spawn(pipeline.command().env("PATH", "")).succeeds();

    let mut written = output.read();
    written.sort_by(|a, b| a.key.cmp(&b.key));
    let expected: Vec<Value> = (100..200).map(|n| order(n, "***@example.com")).collect();
    assert_eq!(deserialize_values(&written), expected);
    assert_eq!((written[0].key_text(), written[0].header_text("trace")), ("k100", Some("abc")));
    assert_eq!(Registry::shared().ids(&value_subject(&output)), [schema_id(&written[0].value)]);
    assert_eq!(pipeline.group().committed(&input), [100, 100]);
}
