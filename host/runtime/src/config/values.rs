//! Numbers, durations, sizes and words as a file gives them. Their ranges keep later arithmetic from overflowing.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use bytesize::ByteSize;
use jiff::{Span, SpanRelativeTo};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};
use toml::Value;

use super::schema::or_variable;
use super::spelling::{self, quote};

/// librdkafka counts milliseconds in 32 bits, which is 24 days.
const MAX_DURATION: Duration = Duration::from_secs(7 * 24 * 3600);
const SIZES: RangeInclusive<u64> = 1 << 10..=1 << 40;
const MAX_NAMES: usize = 100_000;

/// Something that is read from one TOML value. The error is put beside the value's line and key.
pub(super) trait FromValue: Sized {
    fn from_value(value: &Value) -> Result<Self, String>;

    /// What an editor should accept.
    fn schema() -> Schema {
        json_schema!({ "type": ["string", "number"] })
    }
}

/// Lets serde read a [`FromValue`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Typed<T>(pub(super) T);

impl<'de, T: FromValue> Deserialize<'de> for Typed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::from_value(&Value::deserialize(deserializer)?).map(Typed).map_err(de::Error::custom)
    }
}

impl<T: FromValue> JsonSchema for Typed<T> {
    fn schema_name() -> Cow<'static, str> {
        std::any::type_name::<T>().into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        T::schema()
    }
}

/// The value of a key that may be missing.
pub(super) fn or<T>(given: Option<Typed<T>>, default: T) -> T {
    given.map_or(default, |Typed(value)| value)
}

/// Makes a type a [`FromValue`] that is written as one of a few words.
macro_rules! words {
    ($type:ty { $($word:literal => $value:expr),+ $(,)? }) => {
        impl $crate::config::values::FromValue for $type {
            fn from_value(value: &toml::Value) -> Result<Self, String> {
                $crate::config::values::word(value, &[$(($word, $value)),+])
            }

            fn schema() -> schemars::Schema {
                $crate::config::schema::or_variable(serde_json::json!({ "enum": [$($word),+] }))
            }
        }
    };
}
pub(super) use words;

pub(super) fn word<T: Clone>(value: &Value, choices: &[(&str, T)]) -> Result<T, String> {
    spelling::choose(&scalar(value)?, choices)
}

impl FromValue for bool {
    fn from_value(value: &Value) -> Result<Self, String> {
        word(value, &[("true", true), ("false", false)])
    }

    fn schema() -> Schema {
        or_variable(serde_json::json!({ "type": "boolean" }))
    }
}

/// A single value as text, so that quotes round a number, which `${VAR}` needs, make no difference.
pub(super) fn scalar(value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.trim().into()),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Float(number) => Ok(number.to_string()),
        Value::Boolean(flag) => Ok(flag.to_string()),
        Value::Datetime(time) => Ok(time.to_string()),
        Value::Array(_) => Err("expected a single value, not a list".into()),
        Value::Table(_) => Err("expected a single value, not a table".into()),
    }
}

/// A single value or a list of them, as Kafka's settings are written.
pub(super) fn comma_separated(value: &Value) -> Result<String, String> {
    match value {
        Value::Array(items) => items.iter().map(scalar).collect::<Result<Vec<_>, _>>().map(|all| all.join(",")),
        _ => scalar(value),
    }
}

/// A whole number from 1 to `MAX`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Count<const MAX: u32>(pub(super) u32);

impl<const MAX: u32> FromValue for Count<MAX> {
    fn from_value(value: &Value) -> Result<Self, String> {
        whole_number(&scalar(value)?, 1..=MAX).map(Self)
    }

    fn schema() -> Schema {
        json_schema!({ "type": ["integer", "string"], "minimum": 1, "maximum": MAX })
    }
}

pub(super) fn whole_number(text: &str, range: RangeInclusive<u32>) -> Result<u32, String> {
    let number = text.trim().parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| {
        format!("expected a whole number from {} to {}, not {}", range.start(), range.end(), quote(text))
    })
}

/// A duration of at least `MIN_MILLIS`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Period<const MIN_MILLIS: u64 = 1>(pub(super) Duration);

impl<const MIN_MILLIS: u64> FromValue for Period<MIN_MILLIS> {
    fn from_value(value: &Value) -> Result<Self, String> {
        let text = scalar(value)?;
        let wait = duration(&text)?;
        if !(Duration::from_millis(MIN_MILLIS)..=MAX_DURATION).contains(&wait) {
            return Err(format!("expected a duration from {MIN_MILLIS}ms to 7d, not {}", quote(&text)));
        }
        Ok(Self(wait))
    }

    fn schema() -> Schema {
        json_schema!({ "type": "string", "examples": ["100ms", "30s"] })
    }
}

/// Reads `100ms`, `1h 30m`, `2 days` or `PT2H`.
pub fn duration(text: &str) -> Result<Duration, String> {
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    let span = text.to_lowercase().parse::<Span>();
    let signed = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    signed.ok().and_then(|signed| signed.try_into().ok()).ok_or_else(|| {
        format!("expected a duration with its unit, such as \"100ms\", \"30s\" or \"2h\", not {}", quote(text))
    })
}

/// A number of bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Size(pub(super) usize);

impl FromValue for Size {
    fn from_value(value: &Value) -> Result<Self, String> {
        let text = scalar(value)?;
        let bytes = text.parse::<ByteSize>().ok().map(|size| size.as_u64()).filter(|bytes| SIZES.contains(bytes));
        let bytes = bytes.and_then(|bytes| usize::try_from(bytes).ok());
        bytes
            .map(Self)
            .ok_or_else(|| format!("expected a size from 1KiB to 1TiB, such as \"64MiB\", not {}", quote(&text)))
    }
}

/// A list that is not empty, with each name once. One string, with commas between names, will do.
#[derive(Clone, Debug)]
pub(super) struct Names(pub(super) Vec<String>);

impl FromValue for Names {
    fn from_value(value: &Value) -> Result<Self, String> {
        let given: &mut dyn Iterator<Item = _> = match value {
            Value::Array(items) => &mut items.iter().map(scalar),
            Value::String(text) => &mut text.split(',').map(|name| Ok(name.trim().to_owned())),
            _ => return Err("expected a list of names".into()),
        };
        let mut names = Vec::new();
        let mut seen = HashSet::new();
        for name in given {
            let name = name?;
            if seen.insert(name.clone()) {
                names.push(name);
            }
            if names.len() > MAX_NAMES {
                return Err(format!("a list may have {MAX_NAMES} names; `pattern` chooses any number of topics"));
            }
        }
        if names.is_empty() || seen.contains("") {
            return Err("the list is empty, or has an empty name".into());
        }
        Ok(Self(names))
    }

    fn schema() -> Schema {
        json_schema!({ "type": ["array", "string"], "items": { "type": "string" }, "minItems": 1 })
    }
}

/// TOML as JSON. A date or time becomes its text.
pub(super) fn json(value: &Value) -> Result<serde_json::Value, String> {
    Ok(match value {
        Value::String(text) => text.as_str().into(),
        Value::Integer(number) => (*number).into(),
        Value::Float(number) => serde_json::Number::from_f64(*number).ok_or("JSON has no `nan` or `inf`")?.into(),
        Value::Boolean(flag) => (*flag).into(),
        Value::Datetime(time) => time.to_string().into(),
        Value::Array(items) => items.iter().map(json).collect::<Result<Vec<_>, _>>()?.into(),
        Value::Table(table) => json_object(table)?.into(),
    })
}

pub(super) fn json_object(table: &toml::Table) -> Result<serde_json::Map<String, serde_json::Value>, String> {
    table.iter().map(|(key, value)| Ok((key.clone(), json(value)?))).collect()
}

/// A table's values under their dotted names, so that `a.b = 1` and `"a.b" = 1` are the same.
///
/// They come one at a time, as each name repeats those of all its tables.
pub(super) fn flatten(table: &toml::Table) -> Box<dyn Iterator<Item = (String, &Value)> + '_> {
    Box::new(table.iter().flat_map(|(key, value)| -> Box<dyn Iterator<Item = _>> {
        match value {
            Value::Table(inner) => Box::new(flatten(inner).map(move |(rest, value)| (format!("{key}.{rest}"), value))),
            _ => Box::new(std::iter::once((key.clone(), value))),
        }
    }))
}
