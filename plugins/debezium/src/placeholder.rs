//! What Debezium writes for a large value that an update left unchanged, and that is therefore not in the log.

use spouthost_sdk::json::Json;

const TEXT: &str = "__debezium_unavailable_value";

/// The placeholder in each kind of column that JSON shows as a string.
const STRINGS: [&str; 5] = [
    TEXT,
    // Bytes, in base64 and in hexadecimal.
    "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
    "5f5f646562657a69756d5f756e617661696c61626c655f76616c7565",
    // The UUID that Java derives from those bytes.
    "b68a35a7-17ad-35b3-af2a-ae46edb4545a",
    // An hstore.
    r#"{"__debezium_unavailable_value":"__debezium_unavailable_value"}"#,
];

/// Whether a column's `value` is the placeholder: by itself, in an array or a map, or as an array of its bytes.
pub(crate) fn is_placeholder(value: Json<'_>) -> bool {
    let is_string = |value: Json<'_>| value.as_str().is_some_and(|text| STRINGS.contains(&&*text));
    let bytes = TEXT.bytes().map(|byte| Some(f64::from(byte)));
    is_string(value)
        || value.items().is_some_and(|mut items| items.next().is_some_and(is_string) && items.next().is_none())
        || value.items().is_some_and(|items| items.map(Json::as_f64).eq(bytes))
        || value.fields().is_some_and(|mut fields| fields.any(|(_, member)| is_string(member)))
}
