//! Orders as Avro. They are written here, so that no contender's own code decides what is right.

use spouthost_tests::Schema;

use super::order::Order;

const SCHEMA: &str = r#"{"type": "record", "name": "Order", "namespace": "shop", "fields": [
    {"name": "id", "type": "long"},
    {"name": "user", "type": "string"},
    {"name": "email", "type": "string"},
    {"name": "cents", "type": "int"},
    {"name": "items", "type": "int"},
    {"name": "status", "type": "string"},
    {"name": "gift", "type": "boolean"},
    {"name": "tags", "type": {"type": "array", "items": "string"}},
    {"name": "note", "type": "string"}
]}"#;

/// The registry returns a schema with no spaces, and would give that text another id in the output than in the input.
pub(crate) fn schema() -> Schema {
    Schema::avro(SCHEMA.replace(char::is_whitespace, ""))
}

pub(crate) fn encode(order: &Order) -> Vec<u8> {
    let mut out = Vec::new();
    number(order.id, &mut out);
    string(&order.user, &mut out);
    string(&order.email, &mut out);
    number(order.cents.into(), &mut out);
    number(order.items.into(), &mut out);
    string(order.status, &mut out);
    out.push(order.gift.into());
    // An array is blocks of items, each after its count, and ends with a count of zero.
    number(order.tags.len() as u64, &mut out);
    order.tags.iter().for_each(|tag| string(tag, &mut out));
    number(0, &mut out);
    string(&order.note, &mut out);
    out
}

fn string(text: &str, out: &mut Vec<u8>) {
    number(text.len() as u64, out);
    out.extend(text.as_bytes());
}

/// Writes a zigzag varint. Zigzag doubles a number that is not negative.
fn number(number: u64, out: &mut Vec<u8>) {
    let mut rest = number * 2;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}
