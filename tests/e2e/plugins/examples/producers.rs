//! Values as other producers write them: each either works, or is refused with its cause.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::*;

const ORDER: &str = r#"{"total":250,"email":"ada@example.com"}"#;

/// What a plugin prints for each of `values`.
fn lines(plugin: &Path, flags: &str, values: &[impl AsRef<[u8]>]) -> Vec<Value> {
    let sample = |value| format!("{}\n", json!({"key": null, "value": {"base64": STANDARD.encode(value)}}));
    let lines = printed(&AuthorDir::new().test(plugin, flags, values.iter().map(sample).collect::<String>()));
    assert_eq!(lines.len(), values.len(), "{lines:#?}");
    lines
}

#[track_caller]
fn assert_refused(plugin: &Path, flags: &str, cases: &[(Vec<u8>, &str)]) {
    let values: Vec<_> = cases.iter().map(|(value, _)| value).collect();
    for (line, (_, cause)) in lines(plugin, flags, &values).iter().zip(cases) {
        let message = line["message"].as_str().unwrap_or_default();
        assert!(message.contains(cause) && !message.contains("ada@"), "expected {cause}: {line}");
    }
}

/// What every SDK must do, for a plugin that passes on a large order.
pub(crate) fn assert_reads_or_explains(plugin: &Path, flags: &str) {
    let readable = [format!("\u{feff}{ORDER}"), format!("{ORDER}\r\n"), format!("\u{feff} {ORDER}\r\n\0\0")];
    for line in lines(plugin, flags, &readable) {
        assert!(line["fields"]["value"].as_str().is_some_and(|value| value.contains("250")), "{line}");
    }

    let behind = |prefix: &[u8]| [prefix, ORDER.as_bytes()].concat();
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let cases = [
        (behind(b"\0\0\0\0\x07"), "behind a schema registry's prefix"),
        (behind(b"\0\0\x01\x86\xa1"), "behind a schema registry's prefix"),
        (b"\0\0\0\0\x07\xf4\x03\x1eada@example.com".into(), "registry's Avro"),
        (b"\x08\xfa\x01\x12\x0fada@example.com".into(), "Protobuf"),
        (utf16(&format!("\u{feff}{ORDER}"), u16::to_le_bytes), "UTF-16"),
        (utf16(ORDER, u16::to_le_bytes), "UTF-16"),
        (utf16(ORDER, u16::to_be_bytes), "UTF-16"),
        (b"{\"email\":\"ada@caf\xe9.fr\"}".into(), "Windows-1252"),
        (behind(b"\x1f\x8b\x08"), "gzip"),
        (behind(b"\x28\xb5\x2f\xfd"), "zstd"),
        (behind(b"Obj\x01"), "Avro"),
        (behind(b"\xac\xed\0\x05"), "Java"),
        (b"<email>ada@example.com</email>".into(), "XML"),
        (Vec::new(), "empty"),
    ];
    assert_refused(plugin, flags, &cases);
}

#[test]
fn every_example_reads_or_explains_what_other_producers_write() {
    assert_reads_or_explains(&plugin("redact"), "--set fields=email");
    assert_reads_or_explains(&plugin("redact"), "--set fields=email,a.b");
    assert_reads_or_explains(&plugin("filter"), "--set field=total --set values=250");
    assert_reads_or_explains(&plugin("route"), "--set field=total --set streams=250");
}

#[test]
fn the_usual_mistakes_in_json_are_named() {
    let cases = [
        (r#"{"email":"ada@example.com","n":NaN}"#, "NaN"),
        (r#"{"n":-Infinity}"#, "Infinity"),
        ("{'email': 'ada@example.com'}", "double quotes"),
        ("{}\r\n{\"email\":\"ada@example.com\"}", "second document"),
        ("{}\0{\"email\":\"ada@example.com\"}", "second document"),
        ("{\"email\":\"ada@\r\n\"}", "line break"),
        (r#"{"file":"C:\Users"}"#, "backslash"),
        (r#""{\"email\":\"ada@example.com\",\"n\":NaN}""#, "within a string"),
    ];
    assert_refused(&plugin("redact"), "--set fields=email", &cases.map(|(value, cause)| (value.into(), cause)));
}

#[test]
fn no_way_of_writing_a_field_gets_it_past_redact() {
    let user = r#"{"user":{"email":"ada@example.com"}}"#;
    let values = [
        format!("\u{feff}{user}\r\n\0"),
        r#"{"user":{"email":"ada@a","email":"ada@b"},"user":{"email":"ada@c"}}"#.into(),
        r#" { "\u0075ser" : { "em\u0061il" : ["ada@example.com"] } }"#.into(),
        format!("[{user},{user}]"),
        format!(r#"{{"schema":{{}},"payload":{user}}}"#),
        json!(user).to_string(),
        json!(json!(user).to_string()).to_string(),
    ];
    for fields in ["email", "user.email", "user.*"] {
        for line in lines(&plugin("redact"), &format!("--set fields={fields}"), &values) {
            let value = line["fields"]["value"].as_str().unwrap();
            assert!(value.contains("***") && !value.contains("ada@"), "{fields}: {value}");
        }
    }
}
