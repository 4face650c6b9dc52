//! The variables that a program may name. Each is built only for a program that names it.

use spouthost_sdk::{Record, Settings, Value as Setting};

use crate::value::Value;

/// What the variables of one record are made from.
pub(crate) struct Scope<'a> {
    pub(crate) record: Record<'a>,
    pub(crate) value: Value,
    pub(crate) settings: &'a Value,
}

pub(crate) struct Variable {
    pub(crate) name: &'static str,
    pub(crate) build: fn(&Scope<'_>) -> Result<Value, String>,
}

pub(crate) static VARIABLES: [Variable; 8] = [
    Variable { name: "$key", build: key },
    Variable { name: "$value", build: |scope| Ok(scope.value.clone()) },
    Variable { name: "$topic", build: |scope| Ok(Value::string(scope.record.topic)) },
    Variable { name: "$partition", build: |scope| Ok(i64::from(scope.record.partition).into()) },
    Variable { name: "$offset", build: |scope| Ok(scope.record.offset.into()) },
    Variable { name: "$timestamp", build: |scope| Ok(scope.record.timestamp.map_or(Value::Null, Value::from)) },
    Variable { name: "$headers", build: headers },
    Variable { name: "$settings", build: |scope| Ok(scope.settings.clone()) },
];

/// A binary key is refused, since replacement characters would make different keys equal.
fn key(scope: &Scope<'_>) -> Result<Value, String> {
    let Some(key) = scope.record.key else { return Ok(Value::Null) };
    let binary = |_| "the key is not UTF-8, so it cannot be $key; if it has a schema, add \"key\" to `decode`".into();
    str::from_utf8(key).map(Value::string).map_err(binary)
}

/// A binary header is let through, since it is seldom the one that the program wants.
fn headers(scope: &Scope<'_>) -> Result<Value, String> {
    let text = |bytes| Value::string(String::from_utf8_lossy(bytes));
    Ok(Value::object(scope.record.headers().map(|header| (header.name, header.value.map_or(Value::Null, text)))))
}

/// Builds `$settings`, of all the settings that are not the stage's own.
pub(crate) fn settings(settings: &Settings) -> Result<Value, String> {
    let member = |(name, setting)| {
        let value = match setting {
            Setting::Null => Value::Null,
            Setting::Boolean(boolean) => boolean.into(),
            Setting::Integer(integer) => integer.into(),
            Setting::Float(float) => float.into(),
            Setting::Text(text) => Value::string(text),
            Setting::Bytes(_) => Value::string(settings.require::<&str>(name)?),
            Setting::Json(json) => {
                Value::read(json.as_bytes()).map_err(|why| format!("the setting `{name}`: {why}"))?
            }
        };
        Ok((name, value))
    };
    let members = settings.iter().filter(|(name, _)| !name.starts_with("jq.")).map(member);
    members.collect::<Result<Vec<_>, String>>().map(Value::object)
}
