//! Seeded schemas and data. The bytes are written here, with no help from the crate.

use fastrand::Rng;

use super::{payload, protobuf};
use crate::support::{any_bytes, any_double, any_float, any_long, any_text, damaged, decode, seeds, varint};

const MESSAGES: usize = 3;
const KEYS: &str = "int32 int64 uint32 uint64 sint32 sint64 fixed32 fixed64 sfixed32 sfixed64 bool string";
const OTHERS: &str = "double float bytes E M0 M1 M2 Timestamp Duration UInt64Value StringValue Value";

struct Field {
    number: u64,
    kind: &'static str,
    /// Empty, `optional`, `repeated`, `oneof`, or the type of a map's keys.
    label: &'static str,
}

struct Case {
    rng: Rng,
    messages: Vec<Vec<Field>>,
}

fn pick(rng: &mut Rng, words: &'static str) -> &'static str {
    rng.choice(Vec::from_iter(words.split(' '))).unwrap()
}

impl Case {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut field = |position: u64| {
            let (kinds, labels) = (rng.choice([KEYS, OTHERS]).unwrap(), "  optional repeated oneof oneof map");
            let label = Some(pick(&mut rng, labels)).filter(|label| *label != "map");
            let label = label.unwrap_or_else(|| pick(&mut rng, KEYS));
            Field { number: position * position * position * 9 + 1, kind: pick(&mut rng, kinds), label }
        };
        let messages = (0..MESSAGES).map(|_| (0..8).map(&mut field).collect()).collect();
        Self { rng, messages }
    }

    fn text(&self) -> String {
        let mut text = String::from("syntax = 'proto3'; package google.protobuf; enum E { A = 0; B = 1; }");
        text.extend(
            ["duration", "struct", "timestamp", "wrappers"].map(|it| format!("import 'google/protobuf/{it}.proto';")),
        );
        for (index, fields) in self.messages.iter().enumerate() {
            let (mut plain, mut oneof) = (String::new(), String::new());
            for Field { number, kind, label } in fields {
                match *label {
                    "oneof" => oneof += &format!("{kind} f_{number} = {number};"),
                    "" | "optional" | "repeated" => plain += &format!("{label} {kind} f_{number} = {number};"),
                    key => plain += &format!("map<{key}, {kind}> f_{number} = {number};"),
                }
            }
            text += &format!("message M{index} {{ {plain} oneof o {{ bool unused = 9999; {oneof} }} }}");
        }
        text
    }

    fn message(&mut self, index: usize, depth: u32) -> Vec<u8> {
        let (mut bytes, mut has_member) = (Vec::new(), false);
        for position in 0..self.messages[index].len() {
            let Field { number, kind, label } = self.messages[index][position];
            if depth == 0 || self.rng.u8(..3) == 0 || (label == "oneof" && std::mem::replace(&mut has_member, true)) {
                continue;
            }
            let (first, second) = (self.value(kind, depth - 1), self.value(kind, depth - 1));
            bytes.extend(match label {
                "" if kind.len() == 1 || kind.starts_with(char::is_lowercase) => unless_zero(number, first),
                "" | "optional" | "oneof" => tagged(number, first),
                "repeated" if first.0 == 2 => [tagged(number, first), tagged(number, second)].concat(),
                "repeated" => tagged(number, delimited([first.1, second.1].concat())),
                key => tagged(number, delimited([tagged(1, self.value(key, 0)), tagged(2, first)].concat())),
            });
        }
        bytes
    }

    /// A value's wire type and its bytes.
    fn value(&mut self, kind: &str, depth: u32) -> (u64, Vec<u8>) {
        let rng = &mut self.rng;
        let long = any_long(rng);
        match kind {
            "int32" | "E" => (0, varint((long >> 32) as u64)),
            "uint32" | "sint32" => (0, varint(long as u64 >> 32)),
            "int64" | "uint64" | "sint64" => (0, varint(long as u64)),
            "bool" => (0, vec![rng.u8(..2)]),
            "fixed32" | "sfixed32" => (5, (long as i32).to_le_bytes().into()),
            "fixed64" | "sfixed64" => (1, long.to_le_bytes().into()),
            "float" => (5, any_float(rng).to_le_bytes().into()),
            "double" => (1, any_double(rng).to_le_bytes().into()),
            "string" => delimited(any_text(rng).into()),
            "bytes" => delimited(any_bytes(rng, long as usize % 200)),
            "UInt64Value" => delimited(unless_zero(1, self.value("uint64", 0))),
            "StringValue" => delimited(unless_zero(1, self.value("string", 0))),
            "Value" if long % 2 == 0 => delimited(tagged(1, (0, vec![0]))),
            "Value" => delimited(tagged(3, self.value("string", 0))),
            "Timestamp" | "Duration" => {
                delimited([unless_zero(1, self.value("int64", 0)), unless_zero(2, self.value("int32", 0))].concat())
            }
            message => delimited(self.message(message[1..].parse().unwrap(), depth)),
        }
    }
}

fn delimited(bytes: Vec<u8>) -> (u64, Vec<u8>) {
    (2, [varint(bytes.len() as u64), bytes].concat())
}

fn tagged(number: u64, (wire, bytes): (u64, Vec<u8>)) -> Vec<u8> {
    [varint(number * 8 + wire), bytes].concat()
}

fn unless_zero(number: u64, value: (u64, Vec<u8>)) -> Vec<u8> {
    if value.1.iter().all(|byte| *byte == 0) { Vec::new() } else { tagged(number, value) }
}

#[test]
fn decoding_and_encoding_gives_the_same_bytes() {
    for seed in seeds(200) {
        let mut case = Case::new(seed);
        let codec = protobuf(&case.text());
        for _ in 0..15 {
            let bytes = case.message(0, 3);
            let json = decode(&codec, &bytes).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            assert_eq!(payload(&codec, &json).as_ref(), Ok(&bytes), "seed {seed}: {json}");

            let mut reordered: serde_json::Value = serde_json::from_str(&json).unwrap();
            reordered.sort_all_objects();
            assert_eq!(payload(&codec, format!("{reordered:#}")), Ok(bytes), "seed {seed}: {reordered}");
        }
    }
}

#[test]
fn damage_is_refused_or_gives_a_datum_that_survives() {
    let (mut refused, mut survived) = (0, 0);
    for seed in seeds(100) {
        let mut case = Case::new(seed);
        let codec = protobuf(&case.text());
        for _ in 0..30 {
            let bytes = case.message(0, 3);
            if let Ok(written) = payload(&codec, damaged(&mut case.rng, decode(&codec, &bytes).unwrap().as_bytes())) {
                assert!(decode(&codec, &written).is_ok(), "seed {seed}");
            }
            let Ok(json) = decode(&codec, &damaged(&mut case.rng, &bytes)) else {
                refused += 1;
                continue;
            };
            assert_eq!(payload(&codec, &json).and_then(|written| decode(&codec, &written)), Ok(json), "seed {seed}");
            survived += 1;
        }
    }
    assert!(refused > 300 && survived > 300, "{refused} refused, {survived} survived");
}
