//! Damaged and hostile data, which is invalid and holds nothing up.

use serde_json::json;
use spouthost_tests::*;

use super::fixtures::*;

/// Avro's zigzag varint.
fn long(number: i64) -> Vec<u8> {
    let (mut rest, mut bytes) = (((number << 1) ^ (number >> 63)) as u64, Vec::new());
    while rest >= 0x80 {
        bytes.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    bytes.push(rest as u8);
    bytes
}

/// A Protobuf message whose first field holds another, to this depth.
fn nested_protobuf(depth: usize) -> Vec<u8> {
    let mut reversed = Vec::new();
    for _ in 0..depth {
        let mut head = vec![0x0a];
        let mut length = reversed.len();
        while length >= 0x80 {
            head.push(length as u8 | 0x80);
            length >>= 7;
        }
        head.push(length as u8);
        reversed.extend(head.into_iter().rev());
    }
    reversed.reverse();
    reversed
}

#[test]
fn each_damaged_value_is_a_dead_letter_with_its_bytes_while_its_neighbours_flow() {
    let (proxy, [input, dead]) = (RegistryProxy::start(), topics());
    let good = order_records(&input, 1, [1]).remove(0);
    let whole = good.value.clone().unwrap();
    let register = |schema: Schema| Registry::shared().register(&unique("damaged"), &schema);
    let avro = |name, kind| register(avro_record(&input, name, json!([{ "name": "x", "type": kind }])));
    let order = schema_id(&good.value);
    let nulls = avro("Nulls", json!({ "type": "array", "items": "null" }));
    let chain = avro("Chain", json!(["null", "Chain"]));
    let optional = register(Schema::avro(r#"["null", "string"]"#));
    let tree = register(Schema::protobuf(r#"syntax = "proto3"; message Tree { Tree child = 1; string name = 2; }"#));
    let any_json = register(Schema::json(json!({ "$schema": DRAFT_7, "title": input.name() })));

    let prefixed = |id, parts: &[&[u8]]| Record::new(framed(id, parts.concat()));
    let cases = [
        ("plain JSON", Record::new(r#"{"email":"a-secret"}"#), ""),
        ("no bytes", Record::new(""), ""),
        ("half a prefix", Record::new([0, 0, 0]), ""),
        ("cut short", Record::new(&whole[..whole.len() - 3]), "email"),
        ("trailing bytes", Record::new([&whole[..], b"a-secret"].concat()), ""),
        ("a second prefix, read as null", prefixed(optional, &[&whole]), ""),
        ("a huge length", prefixed(order, &[&long(1), &long(i64::MAX), b"a-secret"]), "email"),
        ("a negative length", prefixed(order, &[&long(1), &long(-8), b"a-secret"]), "email"),
        ("text that is not UTF-8", prefixed(order, &[&long(1), &long(9), b"a-secret\xff"]), "email"),
        ("an endless varint", prefixed(order, &[&[0xff; 64]]), "id"),
        ("endless nulls", prefixed(nulls, &[&long(1 << 60), &[0]]), ""),
        ("deep Avro", prefixed(chain, &[&[2; 200_000], &[0]]), ""),
        ("no such branch", prefixed(chain, &[&long(9)]), ""),
        ("no indexes", prefixed(tree, &[b"\x12\x08a-secret"]), "index"),
        ("no such message", prefixed(tree, &[&long(1), &long(5)]), "index"),
        ("endless indexes", prefixed(tree, &[&long(1 << 40)]), "index"),
        ("deep Protobuf", prefixed(tree, &[&[0], &nested_protobuf(50_000)]), ""),
        ("a cut field", prefixed(tree, &[&[0], b"\x12\x7fa-secret"]), ""),
        ("broken JSON", prefixed(any_json, &[br#"{"email":"a-secret""#]), ""),
        ("two documents", prefixed(any_json, &[br#"{} "a-secret""#]), ""),
        ("deep JSON", prefixed(any_json, &[&[b'['; 200_000], &[b']'; 200_000]]), ""),
        ("half a GUID", Record::new(&whole[5..]).header("__value_schema_id", [1, 2, 3]), ""),
        ("an unknown GUID", Record::new(&whole[5..]).header("__value_schema_id", [1; 17]), "01010101-0101"),
        ("the greatest id", prefixed(u32::MAX, &[&whole[5..]]), ""),
    ];
    input.produce(cases.iter().flat_map(|(_, record, _)| [record.clone(), good.clone()]));

    let spout = decoding_through(&input, &proxy.url()).dead_letters(&dead).start();
    spout.wait_for_tuples(cases.len());
    let letters = dead.wait_for_records(cases.len());
    assert!(spout.peak_memory() < 512 << 20, "{} bytes", spout.peak_memory());
    assert_eq!(printed_json(spout.stop(), "value"), vec![super::fixtures::order(1, 1); cases.len()]);
    spout.never_logged("a-secret");
    assert_eq!(offsets_of(&letters), (0..cases.len()).map(|n| 2 * n).collect::<Vec<_>>());
    for ((case, record, word), letter) in cases.iter().zip(&letters) {
        assert!(letter.value == record.value && letter.headers.starts_with(&record.headers), "{case}: {letter:?}");
        assert!(error_of(letter).contains(word) && !error_of(letter).contains("a-secret"), "{case}: {letter:?}");
        assert_eq!(letter.header_text("spout.attempts"), Some("1"), "{case}");
    }
}

#[test]
fn a_damaged_key_is_named_and_stops_a_run_that_has_no_dead_letters() {
    let [input] = topics();
    let keys = Serializer::keys(&input, &primitive("string")).write([json!("good")]);
    input.produce([keys[0].clone(), Record::tombstone().key("bare"), keys[0].clone()]);
    let pipeline = with_registry(&input, Registry::shared().url()).with("source.decode = ['key']").bounded();

    let spout = pipeline.run();
    assert_mentions(&spout.exits_with(1).log_lines("offset 1").concat(), &["key"]);
    assert_eq!(printed_json(&spout, "key")[0], "good");
    assert_eq!(pipeline.group().committed(&input), [1]);
}

#[test]
fn small_records_that_each_decode_to_a_megabyte_are_not_all_held_at_once() {
    const COUNT: usize = 1000;
    let [input] = topics();
    // An item takes no bytes of Avro, and a kilobyte of JSON.
    let item = json!({ "type": "record", "name": "Item", "fields": [{ "name": "n".repeat(1000), "type": "null" }] });
    let schema = avro_record(&input, "List", json!([{ "name": "x", "type": { "type": "array", "items": item } }]));
    let id = Registry::shared().register(&value_subject(&input), &schema);
    input.produce(vec![Record::new(framed(id, [long(900), long(0)].concat())); COUNT]);
    let pipeline = decoding(&input).with("[[sink]]\ntype = 'drop'");

    let spout = pipeline.start();
    spout.wait_until("the last commit", || pipeline.group().committed(&input) == [COUNT as i64]);
    assert!(spout.peak_memory() < 512 << 20, "{} bytes", spout.peak_memory());
}
