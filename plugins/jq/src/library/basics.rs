//! Constants, types, conversions and searches.

use std::rc::Rc;

use jaq_core::ValT;
use jaq_core::native::Fun;

use super::{Data, function};
use crate::value::{Error, Result, Value};

pub(super) fn all() -> Vec<Fun<Data>> {
    vec![
        function!("null", |_| Ok(Value::Null)),
        function!("true", |_| Ok(true.into())),
        function!("false", |_| Ok(false.into())),
        function!("tombstone", |_| Ok(Value::Tombstone)),
        function!("not", |value| Ok((!value.as_bool()).into())),
        function!("type", |value| Ok(Value::string(value.type_name()))),
        // jaq's `numbers`, `strings` and so on call these.
        function!("isboolean", |value| Ok(matches!(value, Value::Boolean(_)).into())),
        function!("isnumber", |value| Ok(matches!(value, Value::Number(_)).into())),
        function!("isstring", |value| Ok(matches!(value, Value::String(_)).into())),
        function!("isarray", |value| Ok(matches!(value, Value::Array(_)).into())),
        function!("isobject", |value| Ok(matches!(value, Value::Object(_)).into())),
        function!("tojson", |value| value.to_json().map(Value::string)),
        function!("fromjson", |json| Value::read(json.as_text()?.as_bytes()).map_err(Error::str)),
        function!("tonumber", |value| match value {
            Value::Number(_) => Ok(value),
            Value::String(text) => Value::from_num(&text),
            _ => Err(value.is_not("a number")),
        }),
        function!("length", |value| length(value)),
        function!("has", |value, step| has(&value, &step).map(Value::from)),
        function!("contains", |whole, part| match whole.type_name() == part.type_name() {
            true => Ok(contains(&whole, &part).into()),
            false => Err(Error::str(format_args!("cannot look for {part} in {whole}"))),
        }),
        function!("indices", |whole, part| indices(&whole, part)),
        function!("bsearch", |items, item| {
            Ok(items.as_items()?.binary_search(&item).map_or_else(|at| -1 - at as i64, |at| at as i64).into())
        }),
        function!("reverse", |value| match value {
            Value::Null => Ok(Value::from_iter([])),
            _ => Ok(value.as_items()?.iter().rev().cloned().collect()),
        }),
        function!("to_entries", |value| {
            let entry = |(key, value)| Value::object([("key", key), ("value", value)]);
            value.key_values().map(|pair| pair.map(entry)).collect()
        }),
        function!("from_entries", |entries| {
            Value::from_map(entries.values().map(|entry| name_and_value(&entry?)).collect::<Result<Vec<_>>>()?)
        }),
    ]
}

fn length(value: Value) -> Result {
    Ok(match value {
        Value::Null => 0_usize.into(),
        Value::Number(number) if number.to_float() < 0.0 => Value::Number(number.negate()),
        Value::Number(_) => value,
        Value::String(text) => text.chars().count().into(),
        Value::Array(items) => items.len().into(),
        Value::Object(members) => members.len().into(),
        Value::Boolean(_) | Value::Tombstone => return Err(Error::str(format_args!("{value} has no length"))),
    })
}

fn has(value: &Value, step: &Value) -> Result<bool> {
    match (value, step) {
        (Value::Object(members), Value::String(name)) => Ok(members.contains_key(name)),
        (Value::Array(items), Value::Number(index)) => Ok((0.0..items.len() as f64).contains(&index.to_float())),
        (Value::Null, _) => Ok(false),
        _ => Err(Error::index(value.clone(), step.clone())),
    }
}

fn contains(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::String(whole), Value::String(part)) => whole.contains(&**part),
        (Value::Array(whole), Value::Array(part)) => {
            part.iter().all(|wanted| whole.iter().any(|item| contains(item, wanted)))
        }
        (Value::Object(whole), Value::Object(part)) => {
            part.iter().all(|(name, wanted)| whole.get(name).is_some_and(|member| contains(member, wanted)))
        }
        _ => whole == part,
    }
}

fn indices(whole: &Value, part: Value) -> Result {
    match (whole, &part) {
        (Value::String(whole), Value::String(part)) => {
            let (bytes, part) = (whole.as_bytes(), part.as_bytes());
            let starts = whole.char_indices().map(|(at, _)| !part.is_empty() && bytes[at..].starts_with(part));
            Ok(starts.enumerate().filter(|(_, starts)| *starts).map(|(index, _)| Value::from(index)).collect())
        }
        (Value::Array(_), Value::Array(_)) => whole.get(&part),
        (Value::Array(_), _) => whole.get(&Value::Array(Rc::new(vec![part]))),
        _ => whole.get(&part),
    }
}

/// Takes each spelling that jq does.
fn name_and_value(entry: &Value) -> Result<(Value, Value)> {
    let Value::Object(members) = entry else { return Err(entry.is_not("an entry")) };
    let member = |name: &str| members.get(name.as_bytes()).cloned();
    let name = ["key", "Key", "name", "Name"].into_iter().filter_map(member).find(Value::as_bool);
    Ok((name.unwrap_or_default(), member("value").or_else(|| member("Value")).unwrap_or_default()))
}
