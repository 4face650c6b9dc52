//! Seeded schemas and data. The bytes are written here, with no help from the crate.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};
use spouthost_formats::{Format, Schema};

use super::avro;
use crate::support::{any_bytes, any_double, any_float, any_long, any_text, damaged, decode, encode, seeds, varint};

const PRIMITIVES: [&str; 8] = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"];
const TEMPORALS: [(&str, &str); 7] = [
    ("int", "date"),
    ("int", "time-millis"),
    ("long", "time-micros"),
    ("long", "timestamp-millis"),
    ("long", "timestamp-micros"),
    ("long", "timestamp-nanos"),
    ("long", "local-timestamp-micros"),
];

struct Maker {
    rng: Rng,
    names: u32,
}

impl Maker {
    fn schema(&mut self, depth: u32, may_be_union: bool) -> Value {
        self.names += 1;
        let name = format!("n{}.T{}", self.names, self.names % 3);
        match self.rng.u8(..if depth == 0 { 14 } else { 30 }) {
            0..8 => json!({"type": self.rng.choice(PRIMITIVES)}),
            8..10 => self.rng.choice(TEMPORALS).map(|(base, name)| json!({"type": base, "logicalType": name})).unwrap(),
            10 => json!({"type": "enum", "name": name, "symbols": ["A", "NaN", "AAAA"]}),
            11 => json!({"type": "bytes", "logicalType": "decimal", "precision": 48, "scale": self.rng.u8(..48)}),
            12..14 => {
                let (size, logical) =
                    self.rng.choice([(3, ""), (16, "uuid"), (12, "duration"), (21, "decimal")]).unwrap();
                json!({"type": "fixed", "name": name, "size": size, "logicalType": logical, "precision": 48})
            }
            14..16 => json!({"type": "array", "items": self.schema(depth - 1, true)}),
            16..19 => json!({"type": "map", "values": self.schema(depth - 1, true)}),
            23.. if may_be_union => (0..self.rng.u8(1..6)).map(|_| self.schema(depth - 1, false)).collect(),
            _ => {
                // The fields are named like tags, so that a record could be taken for a tagged value.
                let mut names = ["int", "long", "double", "string", "map", "days", "T0", "T1"];
                self.rng.shuffle(&mut names);
                let names = &names[..self.rng.choice([0, 1, 1, 1, 2, 5]).unwrap()];
                let fields = names.iter().map(|name| json!({"name": name, "type": self.schema(depth - 1, true)}));
                json!({"type": "record", "name": name, "fields": Value::from_iter(fields)})
            }
        }
    }

    fn datum(&mut self, schema: &Value) -> Vec<u8> {
        let rng = &mut self.rng;
        if let Some(branches) = schema.as_array() {
            let position = rng.usize(..branches.len());
            return [long(position as i64), self.datum(&branches[position])].concat();
        }
        let (length, count) = (rng.usize(1..20), rng.usize(..4));
        match (schema["type"].as_str().unwrap(), schema["logicalType"] == "decimal") {
            ("null", _) => Vec::new(),
            ("boolean", _) => vec![rng.u8(..2)],
            ("int", _) => long(any_long(rng) >> 32),
            ("long", _) => long(any_long(rng)),
            ("float", _) => any_float(rng).to_le_bytes().into(),
            ("double", _) => any_double(rng).to_le_bytes().into(),
            ("bytes", true) => sized(&[vec![rng.u8(1..255)], any_bytes(rng, length - 1)].concat()),
            ("bytes", false) => sized(&any_bytes(rng, length - 1)),
            ("string", _) => sized(any_text(rng).as_bytes()),
            ("enum", _) => long(rng.i64(0..3)),
            ("fixed", true) => [vec![255 * rng.u8(..2); 21 - length], any_bytes(rng, length)].concat(),
            ("fixed", false) => any_bytes(rng, schema["size"].as_u64().unwrap() as usize),
            ("array", _) => block((0..count).map(|_| self.datum(&schema["items"])).collect()),
            ("map", _) => {
                let keys: BTreeSet<_> = (0..count).map(|_| any_text(rng)).collect();
                block(keys.iter().map(|key| [sized(key.as_bytes()), self.datum(&schema["values"])].concat()).collect())
            }
            _ => schema["fields"].as_array().unwrap().iter().flat_map(|field| self.datum(&field["type"])).collect(),
        }
    }
}

fn long(value: i64) -> Vec<u8> {
    varint(((value << 1) ^ (value >> 63)) as u64)
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&long(bytes.len() as i64), bytes].concat()
}

fn block(items: Vec<Vec<u8>>) -> Vec<u8> {
    if items.is_empty() { vec![0] } else { [long(items.len() as i64), items.concat(), vec![0]].concat() }
}

/// A schema, which is never bare `bytes`, and a maker of data for it.
fn case(seed: u64) -> (Value, Maker) {
    let mut maker = Maker { rng: Rng::with_seed(seed), names: 0 };
    let union: Value = (0..4).map(|_| maker.schema(3, false)).collect();
    (union, maker)
}

#[test]
fn decoding_and_encoding_gives_the_same_bytes() {
    for seed in seeds(1500) {
        let (schema, mut maker) = case(seed);
        let codec = avro(&schema.to_string());
        for _ in 0..8 {
            let bytes = maker.datum(&schema);
            let json = decode(&codec, &bytes).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            assert_eq!(encode(&codec, &json).as_ref(), Ok(&bytes), "seed {seed}: {json}\n{schema}");

            // Another reader and writer of JSON, with other white space and other escapes, changes nothing.
            let pretty = format!("{:#}", serde_json::from_str::<Value>(&json).unwrap()).replace('/', "\\/");
            assert_eq!(encode(&codec, &pretty), Ok(bytes), "seed {seed}: {pretty}\n{schema}");
        }
    }
}

#[test]
fn damage_is_refused_or_gives_a_datum_that_survives() {
    let (mut refused, mut survived) = (0, 0);
    for seed in seeds(400) {
        let (schema, mut maker) = case(seed);
        let codec = avro(&schema.to_string());
        for _ in 0..10 {
            let bytes = maker.datum(&schema);
            let json = damaged(&mut maker.rng, decode(&codec, &bytes).unwrap().as_bytes());
            if let Ok(written) = encode(&codec, &json) {
                assert!(serde_json::from_slice::<serde::de::IgnoredAny>(&json).is_ok(), "seed {seed}");
                assert!(decode(&codec, &written).is_ok(), "seed {seed}");
            }
            let Ok(json) = decode(&codec, &damaged(&mut maker.rng, &bytes)) else {
                refused += 1;
                continue;
            };
            match encode(&codec, &json) {
                Ok(written) => assert_eq!(decode(&codec, &written), Ok(json), "seed {seed}"),
                Err(error) => assert!(error.to_string().contains("its precision"), "seed {seed}: {error}"),
            }
            survived += 1;
        }
        let text = damaged(&mut maker.rng, schema.to_string().as_bytes());
        _ = Schema::parse(Format::Avro, &String::from_utf8_lossy(&text), &[]);
    }
    assert!(refused > 500 && survived > 500, "{refused} refused, {survived} survived");
}
