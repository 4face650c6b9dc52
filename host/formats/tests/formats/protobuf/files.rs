//! Imports, descriptors, and the choice of a message.

use spouthost_formats::framing::read_indexes;
use spouthost_formats::{Format, Message, Schema, SchemaError};

use super::{assert_both_ways, protobuf};
use crate::support::{assert_refused, decode, encode, hex, reference};

const NESTED: &str = "syntax = 'proto3'; package p;
    enum Skipped { ZERO = 0; }
    message First { string text = 1; message Twin {} }
    message Second { map<string, int32> counts = 1; message Inner { bool on = 1; } message Twin {} }";

/// What protoc makes of `message Id { int32 n = 1; }`.
const ID: &str = "Cg1zaG9wL2lkLnByb3RvIhIKAklkEgwKAW4YASABKAVSAW5iBnByb3RvMw==";

/// What it makes of `import "shop/id.proto"; message Outer { map<string, int32> m = 1; message Inner { Id id = 1; } }`.
pub(super) const OUTER: &str =
    "CgtzbWFsbC5wcm90bxoNc2hvcC9pZC5wcm90byJ4CgVPdXRlchIbCgFtGAEgAygLMg0uT3V0ZXIuTUVudHJ5UgFt
    GjQKBk1FbnRyeRIQCgNrZXkYASABKAlSA2tleRIUCgV2YWx1ZRgCIAEoBVIFdmFsdWU6AjgBGhwKBUlubmVyEhMKAmlkGAEgASgLMgMuSWRSAmlk
    YgZwcm90bzM=";

fn parse(text: &str) -> Result<Schema, SchemaError> {
    Schema::parse(Format::Protobuf, text, &[])
}

/// The indexes that are written for a message.
fn indexes(schema: &Schema, message: Message<'_>) -> Vec<u8> {
    encode(&schema.codec(message).unwrap(), "{}").unwrap()
}

#[test]
fn any_message_is_found_by_its_name_or_its_indexes() {
    let schema = parse(NESTED).unwrap();
    assert_eq!(schema.message_names(), ["p.First", "p.Second"]);
    assert_eq!(indexes(&schema, Message::First), hex("00"));
    assert_eq!(indexes(&schema, Message::Named("Second")), hex("0202"));
    assert_eq!(indexes(&schema, Message::Named(".p.First.Twin")), hex("040000"));
    assert_eq!(indexes(&schema, Message::Named("Second.Twin")), hex("040202"));
    assert_eq!(decode(&schema.codec(Message::Indexes(&[1])).unwrap(), &[]).unwrap(), r#"{"counts":{}}"#);

    assert_refused(schema.codec(Message::Named("Twin")), "give the full name of one: p.First.Twin, p.Second.Twin");
    assert_refused(schema.codec(Message::Named("Third")), "no message \"Third\"; it has p.First, p.Second");
    assert_refused(parse("syntax = 'proto3';").unwrap().codec(Message::First), "has no message");
}

#[test]
fn the_entry_of_a_map_counts_only_if_the_schema_spells_it_out() {
    let text = parse(NESTED).unwrap();
    assert_eq!(indexes(&text, Message::Named("Inner")), hex("040200"));
    assert_eq!(decode(&text.codec(Message::Indexes(&[1, 0])).unwrap(), &[]).unwrap(), r#"{"on":false}"#);
    assert_eq!(indexes(&text, Message::Indexes(&[1, 2])), hex("040202"), "as a client that counts entries writes");

    let compiled = Schema::parse(Format::Protobuf, OUTER, &[reference("shop/id.proto", ID)]).unwrap();
    assert_eq!(indexes(&compiled, Message::Named("Inner")), hex("040002"));
    assert_eq!(indexes(&compiled, Message::Indexes(&[0, 0])), hex("040002"), "as a client that skips entries writes");
    assert_both_ways(&compiled.codec(Message::Indexes(&[0, 1])).unwrap(), "0a020807", r#"{"id":{"n":7}}"#);

    // Confluent's registry prints a compiled map like this.
    let spelled = "syntax = 'proto3'; message M { repeated .M.AEntry a = 1;
        message AEntry { option map_entry = true; string key = 1; int32 value = 2; } message Inner {} }";
    assert_both_ways(&protobuf(spelled), "0a050a01611001", r#"{"a":{"a":1}}"#);
    assert_eq!(indexes(&parse(spelled).unwrap(), Message::Named("Inner")), hex("040002"));
}

#[test]
fn a_payload_without_indexes_draws_a_hint() {
    let bare = hex("0a06 020406080a0c");
    let (indexes, _) = read_indexes(&bare).unwrap();
    assert_refused(parse(NESTED).unwrap().codec(Message::Indexes(&indexes)), "may have left them out");
}

#[test]
fn references_may_import_each_other_and_the_bundled_files() {
    let references = [
        reference("shop/id.proto", ID),
        reference("google/protobuf/timestamp.proto", "this copy is not used"),
        reference("b.proto", "syntax = 'proto3'; import public 'shop/id.proto'; import 'google/type/interval.proto';"),
    ];
    let text = "\u{feff}syntax = 'proto3';\r\nimport 'b.proto'; import 'confluent/type/decimal.proto';
        message M { Id id = 1; confluent.type.Decimal price = 2; }";
    let codec = Schema::parse(Format::Protobuf, text, &references).unwrap().codec(Message::First).unwrap();
    let json = r#"{"id":{"n":1},"price":{"value":"IQ==","precision":0,"scale":2}}"#;
    assert_both_ways(&codec, "0a020801 12050a01211802", json);
}

#[test]
fn every_import_that_a_registry_takes_for_granted_is_bundled() {
    let folders = [
        (
            "google/protobuf",
            "any api descriptor duration empty field_mask source_context struct timestamp type wrappers",
        ),
        ("google/type", "calendar_period color date datetime dayofweek decimal expr fraction interval latlng money"),
        ("google/type", "month phone_number postal_address quaternion timeofday"),
        ("confluent", "meta type/decimal type/variant"),
    ];
    let imports =
        folders.map(|(folder, names)| names.split(' ').map(move |it| format!("import '{folder}/{it}.proto';")));
    let imports: String = imports.into_iter().flatten().collect();
    let codec = protobuf(&format!("syntax = 'proto3'; {imports} message M {{ google.type.Month month = 1; }}"));
    assert_both_ways(&codec, "080c", r#"{"month":"DECEMBER"}"#);
}

#[test]
fn custom_options_need_no_declaration() {
    let codec = protobuf(
        "syntax = 'proto3'; import 'confluent/meta.proto'; option (mine) = 1;
        message M {
            int32 a = 1 [(confluent.field_meta) = { params: [{ key: 'k', value: 'v' }] }, json_name = 'b'];
            E e = 2;
        }
        enum E { option allow_alias = true; X = 0; Y = 0 [(mine) = true]; }",
    );
    assert_both_ways(&codec, "0801", r#"{"a":1,"e":"X"}"#);
    assert_eq!(encode(&codec, r#"{"b": 1, "e": "Y"}"#), Ok(hex("00 0801")));
}

#[test]
fn an_import_opens_no_file() {
    let here = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/protobuf/shop.proto");
    for path in ["tests/formats/protobuf/shop.proto", here] {
        assert!(std::path::Path::new(path).exists());
        assert_refused(parse(&format!("syntax = 'proto3'; import '{path}';")), "not valid as Protobuf");
    }
    assert_refused(parse("import 'gone.proto';"), "the import \"gone.proto\" is not among its references");
}

#[test]
fn a_broken_schema_says_what_is_wrong_and_where() {
    assert_refused(parse("syntax = 'proto3';\nmessage M { int32 a 1; }"), "not valid as Protobuf: line 2, column 21");
    assert_refused(parse("syntax = 'proto3';\n\nmessage M { Gone a = 1; }"), "line 3: name 'Gone' is not defined");
    assert_refused(parse("// A comment.\nedition = \"2023\"; message M {}"), "editions are not supported");
    assert_refused(parse("YghlZGl0aW9ucw=="), "editions are not supported");
    assert_refused(parse("////"), "neither a .proto file nor a FileDescriptorProto");
    assert_refused(parse("message M { option map_entry = true; }"), "is not a key and a value");
}
