//! A plugin's `settings` and `files` from the pipeline file.

use crate::bindings::types::{self, FieldValue};
use crate::json::{BadPath, Path};
use crate::{Value, json};

/// A plugin's settings. Tables and arrays are JSON, and files are bytes.
pub struct Settings(pub(crate) types::Settings);

/// A type that a setting can be read as. Numbers and booleans may also be written as text, as `${VAR}` gives.
pub trait FromSetting<'a>: Sized {
    /// What the setting must be, for an error message.
    const EXPECTED: &'static str;

    /// Reads `value`, or returns `None` if it is not of this type.
    fn from_setting(value: Value<'a>) -> Option<Self>;

    /// What is wrong with a `value` that was refused, where there is more to say than [`Self::EXPECTED`].
    fn fault(_value: Value<'a>) -> Option<String> {
        None
    }
}

impl Settings {
    /// The setting called `name`, if it is there. It is an error for it to be of another type.
    pub fn get<'a, T: FromSetting<'a>>(&'a self, name: &str) -> Result<Option<T>, String> {
        let Some((_, value)) = self.iter().find(|&(found, _)| found == name) else { return Ok(None) };
        T::from_setting(value).map(Some).ok_or_else(|| {
            let fault = T::fault(value).map(|fault| format!(": {fault}")).unwrap_or_default();
            format!("the setting `{name}` must be {}{fault}", T::EXPECTED)
        })
    }

    /// The setting called `name`, which must be there.
    pub fn require<'a, T: FromSetting<'a>>(&'a self, name: &str) -> Result<T, String> {
        self.get(name)?.ok_or_else(|| format!("the setting `{name}` is missing: it must be {}", T::EXPECTED))
    }

    /// Every setting, with its name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Value<'_>)> {
        self.0.iter().map(|(name, value)| {
            let value = match value {
                FieldValue::Null => Value::Null,
                FieldValue::Boolean(boolean) => Value::Boolean(*boolean),
                FieldValue::Integer(integer) => Value::Integer(*integer),
                FieldValue::Float(float) => Value::Float(*float),
                FieldValue::Text(text) => Value::Text(text),
                FieldValue::Bytes(bytes) => Value::Bytes(bytes),
                FieldValue::Json(json) => Value::Json(json),
            };
            (name.as_str(), value)
        })
    }
}

macro_rules! from_setting {
    ($($(#[$doc:meta])* $type:ty, $expected:literal { $($pattern:pat => $result:expr),* })*) => {$(
        $(#[$doc])*
        impl<'a> FromSetting<'a> for $type {
            const EXPECTED: &'static str = $expected;

            fn from_setting(value: Value<'a>) -> Option<Self> {
                match value {
                    $($pattern => $result,)*
                    _ => None,
                }
            }
        }
    )*};
}

from_setting! {
    bool, "true or false" {
        Value::Boolean(boolean) => Some(boolean),
        Value::Text(text) => text.trim().parse().ok()
    }
    i64, "a whole number" {
        Value::Integer(integer) => Some(integer),
        Value::Text(text) => text.trim().parse().ok()
    }
    f64, "a number" {
        Value::Float(float) => Some(float),
        Value::Integer(integer) => Some(integer as f64),
        Value::Text(text) => text.trim().parse().ok()
    }
    /// Text, the JSON of a table or array, or a UTF-8 file without its byte order mark.
    &'a str, "text" {
        Value::Text(text) | Value::Json(text) => Some(text),
        Value::Bytes(bytes) => str::from_utf8(bytes).ok().map(|text| text.trim_start_matches('\u{feff}'))
    }
    &'a [u8], "a file or text" {
        Value::Bytes(bytes) => Some(bytes),
        Value::Text(text) => Some(text.as_bytes())
    }
    /// An array of strings, also one that is written as text, or other text that is split at commas and trimmed.
    Vec<String>, "a list, such as \"a,b\" or [\"a\", \"b\"]" {
        Value::Json(array) => json::strings(array.as_bytes()),
        Value::Text(text) => Some(list(text, text.split(',')))
    }
}

impl FromSetting<'_> for Path {
    const EXPECTED: &'static str = "a field path, such as user.email or items.0.sku";

    fn from_setting(value: Value<'_>) -> Option<Self> {
        path(value)?.ok()
    }

    fn fault(value: Value<'_>) -> Option<String> {
        Some(path(value)?.err()?.to_string())
    }
}

/// A list, as for `Vec<String>`. A comma within a quoted name is part of the name.
impl FromSetting<'_> for Vec<Path> {
    const EXPECTED: &'static str = "a list of field paths, such as \"email,items.*.sku\"";

    fn from_setting(value: Value<'_>) -> Option<Self> {
        paths(value)?.ok()
    }

    fn fault(value: Value<'_>) -> Option<String> {
        Some(paths(value)?.err()?.to_string())
    }
}

/// Parses one path, or returns `None` if `value` is not text.
fn path(value: Value<'_>) -> Option<Result<Path, BadPath>> {
    match value {
        Value::Json(_) => None,
        _ => <&str>::from_setting(value).map(str::parse),
    }
}

/// Parses a list of paths, or returns `None` if `value` is not a list.
fn paths(value: Value<'_>) -> Option<Result<Vec<Path>, BadPath>> {
    let written = match value {
        Value::Text(text) => list(text, json::split_outside_quotes(text, b',')),
        _ => Vec::<String>::from_setting(value)?,
    };
    Some(written.iter().map(|path| path.parse()).collect())
}

/// Reads `text` as a JSON array, since a flag or a variable can give one only as text. Otherwise it takes `parts`.
fn list<'a>(text: &str, parts: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let items = || parts.into_iter().map(str::trim).filter(|item| !item.is_empty()).map(Into::into).collect();
    json::strings(text.as_bytes()).unwrap_or_else(items)
}
