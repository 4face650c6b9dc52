//! Seeded schemas, each with a value that fits it.

use fastrand::Rng;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::validating;
use crate::support::{any_long, any_text, damaged, decode, encode, seeds};

fn case(rng: &mut Rng, depth: u32) -> (Value, Value) {
    match rng.u8(if depth == 0 { 0..4 } else { 2..9 }) {
        0 => (json!({"type": "integer"}), any_long(rng).into()),
        1 => (json!({"type": "number", "maximum": 1}), rng.f64().into()),
        2 => (json!({"type": ["boolean", "null"]}), rng.choice([None, Some(true)]).unwrap().into()),
        3 => (json!({"type": "string"}), any_text(rng).into()),
        4 => {
            let (schema, value) = case(rng, depth - 1);
            (json!({"type": "array", "items": schema}), vec![value; rng.usize(..3)].into())
        }
        5 => {
            let (schema, value) = case(rng, depth - 1);
            (json!({"anyOf": [case(rng, depth - 1).0, schema]}), value)
        }
        _ => {
            let (mut properties, mut members) = (Map::new(), Map::new());
            for _ in 0..rng.u8(..4) {
                let (name, (schema, value)) = (any_text(rng), case(rng, depth - 1));
                properties.insert(name.clone(), schema);
                members.insert(name, value);
            }
            let required = Vec::from_iter(members.keys());
            (json!({"properties": properties, "required": required, "additionalProperties": false}), members.into())
        }
    }
}

#[test]
fn a_value_keeps_its_bytes_and_damage_is_judged_as_other_libraries_judge_it() {
    let (mut malformed, mut invalid) = (0, 0);
    for seed in seeds(300) {
        let rng = &mut Rng::with_seed(seed);
        let (schema, value) = case(rng, 4);
        let (oracle, codec) = (jsonschema::draft7::new(&schema).unwrap(), validating(schema));
        let json = if rng.bool() { value.to_string() } else { format!("{value:#}") };
        assert_eq!(encode(&codec, decode(&codec, json.as_bytes()).unwrap()).unwrap(), json.as_bytes(), "seed {seed}");

        for _ in 0..20 {
            let json = damaged(rng, json.as_bytes());
            let value = serde_json::from_slice::<Value>(&json);
            let is_valid = value.as_ref().is_ok_and(|value| oracle.is_valid(value));
            assert_eq!(encode(&codec, &json).is_ok(), is_valid, "seed {seed}");
            match decode(&codec, &json) {
                Ok(json) => assert!(serde_json::from_str::<IgnoredAny>(&json).is_ok(), "seed {seed}"),
                Err(_) => assert!(value.is_err(), "seed {seed}"),
            }
            malformed += usize::from(value.is_err());
            invalid += usize::from(value.is_ok() && !is_valid);
        }
    }
    assert!(malformed > 1000 && invalid > 100, "{malformed} malformed, {invalid} invalid");
}
