//! Payloads and schemas that are damaged, or made to exhaust the host. Each test's thread has a stack of 2 MiB.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fastrand::Rng;
use spouthost_formats::limits::MAX_DEPTH;
use spouthost_formats::{Format, Message, Schema};

use super::files::OUTER;
use super::{payload, protobuf, shop};
use crate::support::{assert_refused, damaged, decode, hex, nested, reference, seeds, varint};

#[test]
fn damaged_bytes_and_unknown_fields_are_refused() {
    for (message, bytes, words) in [
        ("Order", "2202 4801", "field .lines[0]: shop.Order.Line has no field number 9"),
        ("Order", "0a00", "field .order_id: its wire type"),
        ("Order", "0000", "tag is not valid"),
        ("Order", "0f", "tag is not valid"),
        ("Order", "3a ffffffffffffffff7f 61", "field .card: the payload ends too early"),
        ("Order", "3a02c328", "field .card: expected string, found bytes that are not UTF-8"),
        ("Order", "2a020280", "field .codes[1]: the payload ends too early"),
        ("Scalars", "288080808010", "field .e: expected uint32, found a number outside its range"),
        ("Scalars", "6802", "field .m: expected bool"),
        ("Known", "0a021801", "field .at: google.protobuf.Timestamp has no field number 3"),
        ("Known", "4200", "field .value: expected google.protobuf.Value, found one with no kind"),
    ] {
        assert_refused(decode(&shop(message), &hex(bytes)), words);
    }
}

#[test]
fn values_nest_up_to_the_limit_and_no_further() {
    let link = protobuf("syntax = 'proto3'; message Link { Link next = 1; }");
    let bytes = |depth| (1..depth).fold(Vec::new(), |inner, _| [vec![10], varint(inner.len() as u64), inner].concat());
    let json = |depth: usize| nested(r#"{"next":"#, "{}", "}", depth - 1);
    assert_eq!(decode(&link, &bytes(MAX_DEPTH)), Ok(json(MAX_DEPTH)));
    assert_eq!(payload(&link, json(MAX_DEPTH)), Ok(bytes(MAX_DEPTH)));
    for depth in [MAX_DEPTH + 1, 5000] {
        assert_refused(decode(&link, &bytes(depth)), "nests more than 100 levels");
        assert_refused(payload(&link, json(depth)), "nests more than 100 levels");
    }

    let known = shop("Known");
    let any = r#"{"@type":"/google.protobuf.Any","value":"#;
    for (field, open, close) in [("value", r#"{"a":"#, "}"), ("value", "[", "]"), ("any", any, "}")] {
        let json = |depth: usize| format!(r#"{{"{field}":[{}]}}"#, nested(open, "{}", close, depth - 3));
        let bytes = payload(&known, json(MAX_DEPTH)).unwrap();
        assert_eq!(payload(&known, decode(&known, &bytes).unwrap()), Ok(bytes));
        assert_refused(payload(&known, json(MAX_DEPTH + 1)), "nests more than 100 levels");
    }

    let groups = protobuf("message M { optional group G = 1 { optional M m = 2; } }");
    assert_refused(decode(&groups, &vec![0x0b; 100_000]), "ends too early");
}

#[test]
fn empty_messages_with_many_fields_soon_hit_the_limit() {
    for label in ["", "optional"] {
        let fields: String = (1..3000).map(|number| format!("{label} int32 field_{number} = {number};")).collect();
        let codec = protobuf(&format!("syntax = 'proto3'; message M {{ repeated W w = 1; }} message W {{ {fields} }}"));
        assert!(decode(&codec, &[10, 0].repeat(10)).is_ok());
        assert_refused(decode(&codec, &[10, 0].repeat(1000)).map(drop), "too large");
    }
}

#[test]
fn a_schema_cannot_exhaust_the_stack() {
    let parse = |text: &str| Schema::parse(Format::Protobuf, text, &[]);
    assert!(parse(&nested("message M {", "", "}", 30)).is_ok());
    assert_refused(parse(&nested("message M {", "", "}", 50_000)), "not valid as Protobuf");
    assert!(parse(&format!("option (a) = {};", nested("{ a ", "{}", "}", 50_000))).is_ok());
    assert_refused(parse(&format!("package {}a;", "a.".repeat(50_000))), "longer than 512 bytes");
    assert_refused(Schema::parse(Format::Protobuf, "", &[reference("a.proto", "import 'a.proto';")]), "import");
}

#[test]
fn a_damaged_schema_is_refused_or_works() {
    let descriptor = STANDARD.decode(OUTER.replace([' ', '\n'], "")).unwrap();
    let references = [reference("shop/id.proto", "message Id {}")];
    let mut worked = 0;
    for seed in seeds(300) {
        let rng = &mut Rng::with_seed(seed);
        let text = match seed % 3 {
            0 => String::from_utf8_lossy(&damaged(rng, include_bytes!("shop.proto"))).into_owned(),
            _ => STANDARD.encode(damaged(rng, &descriptor)),
        };
        match Schema::parse(Format::Protobuf, &text, &references).and_then(|schema| schema.codec(Message::First)) {
            Ok(codec) => {
                _ = decode(&codec, &hex("0a050a01611001"));
                worked += usize::from(payload(&codec, "{}").is_ok());
            }
            Err(error) => assert!(!error.to_string().contains("its parser failed"), "seed {seed}"),
        }
    }
    assert!(worked > 10, "{worked}");
}
