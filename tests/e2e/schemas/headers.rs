//! The headers that name a schema, which must not outlive the bytes that they describe.

use serde_json::json;
use spouthost_tests::*;

use super::fixtures::*;

const KEY_HEADERS: [&str; 2] = ["__key_schema_id", "apicurio.key.encoding"];
const VALUE_HEADERS: [&str; 2] = ["__value_schema_id", "apicurio.value.encoding"];

/// A record with a GUID and one of Apicurio's headers for each part, and one header of its own.
fn with_every_header(input: &Topic) -> Record {
    let keys = Serializer::keys(input, &primitive("string")).in_headers().write([json!("ada")]);
    let record = Serializer::values(input, &orders(input, 1)).in_headers().write_into(keys, [order(1, 1)]).remove(0);
    record.header(KEY_HEADERS[1], "BINARY").header(VALUE_HEADERS[1], "BINARY").header("trace", "abc")
}

fn headers_without(record: &Record, names: &[&str]) -> Vec<(String, Option<Vec<u8>>)> {
    record.headers.iter().filter(|(name, _)| !names.contains(&name.as_str())).cloned().collect()
}

#[test]
fn a_decoded_part_loses_its_headers_and_the_other_keeps_them_with_its_bytes() {
    let (proxy, [input]) = (RegistryProxy::start(), topics());
    let source = with_every_header(&input);
    input.produce([source.clone()]);

    for_each([("key", None), ("value", None), ("value", Some("."))], |(part, program)| {
        let [plain, encoded] = topics();
        let pipeline = with_registry(&input, &proxy.url()).with(format!("source.decode = ['{part}']"));
        let pipeline = pipeline.with(program.map(jq).unwrap_or_default()).with("[[sink]]\ntype = 'stdout'");
        let spout = pipeline.writing(&plain).with(encoding(&encoded, &format!("{part} = 'source'"))).bounded().run();

        let stale = if part == "key" { KEY_HEADERS } else { VALUE_HEADERS };
        assert!(stale.iter().all(|name| !spout.succeeds().stdout().contains(name)), "{}", spout.stdout());
        let written = [plain.read(), encoded.read()].concat();
        written.iter().for_each(|record| assert_eq!(record.headers, headers_without(&source, &stale)));
        if part == "key" {
            assert!(written.iter().all(|record| record.value == source.value), "{written:?}");
            assert_eq!((written[0].key_text(), deserialize_keys(&written[1..])), (r#""ada""#, vec![json!("ada")]));
        } else {
            assert!(written.iter().all(|record| record.key == source.key), "{written:?}");
            assert_eq!(parsed(&written[0].text().into()), order(1, 1));
            assert_eq!(deserialize_values(&written[1..]), [order(1, 1)]);
        }
    });
}

#[test]
fn an_encoded_part_loses_its_headers_though_it_was_never_decoded() {
    let [input, plain, encoded] = topics();
    let source = Record { value: Some(order(2, 1).to_string().into()), ..with_every_header(&input) };
    input.produce([source.clone()]);
    let pipeline = with_file(with_registry(&input, Registry::shared().url()), "o.avsc", orders(&input, 2).text());

    pipeline.writing(&plain).with(encoding(&encoded, "value = 'o.avsc'")).bounded().run().succeeds();

    let written = encoded.read();
    assert_eq!(written[0].headers, headers_without(&source, &VALUE_HEADERS));
    assert_eq!(deserialize_values(&written), [order(2, 2)]);
    assert_eq!(plain.read()[0].headers, source.headers);
}

#[test]
fn the_last_header_counts_and_a_null_one_leaves_the_prefix_to_speak() {
    let (proxy, [input, output]) = (RegistryProxy::start(), topics());
    let (older, newer) = (order_records(&input, 1, [1]).remove(0), order_records(&input, 2, [2]).remove(0));
    let [older_id, newer_id] = [&older, &newer].map(|record| framed(schema_id(&record.value), ""));
    let bare = Record::new(&newer.value.unwrap()[5..]);
    let name = VALUE_HEADERS[0];
    input.produce([
        bare.header(name, &older_id).header(name, &newer_id),
        older.header(name, newer_id).null_header(name),
    ]);

    decoding_through(&input, &proxy.url()).with(encoding(&output, "value = 'source'")).bounded().run().succeeds();

    let written = output.read();
    assert_eq!(deserialize_values(&written), [order(2, 2), order(1, 1)]);
    assert!(written.iter().all(|record| record.headers.is_empty()), "{written:?}");
}

#[test]
fn a_dead_letter_keeps_the_headers_that_its_redrive_needs() {
    let (proxy, [input, output, dead]) = (RegistryProxy::start(), topics());
    let source = with_every_header(&input);
    input.produce([source.clone()]);
    let name = unique("orders");
    let with = |program| {
        let pipeline = decoding_through(&input, &proxy.url()).with(format!("name = '{name}'")).with(jq(program));
        pipeline.with(encoding(&output, "value = 'source'")).dead_letters(&dead).bounded()
    };

    with(r#"error("no")"#).run().succeeds();
    let letter = dead.read().remove(0);
    assert!(letter.value == source.value && letter.headers.starts_with(&source.headers), "{letter:?}");

    crate::support::dead_letters::start("redrive", &with("."), &[]).succeeds();
    assert_eq!(deserialize_values(&output.read()), [order(1, 1)]);
}
