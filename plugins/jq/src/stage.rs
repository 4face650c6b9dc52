//! What a stage's programs make of a record: its outputs, and the key, route and headers of each.

use spouthost_sdk::{Error, Header, Output, Record, Settings, Transformer, Value as Field};

use crate::program::Program;
use crate::value::{Text, Value};
use crate::variables::{self, Scope};

const SETTINGS: [&str; 5] = ["jq.value", "jq.key", "jq.route", "jq.headers", "jq.raw"];

pub(crate) struct Stage {
    value: Option<Program>,
    key: Option<Program>,
    route: Option<Program>,
    headers: Option<Program>,
    raw: bool,
    /// Whether any program looks at the record's value. If none does, the value need not be JSON.
    reads_value: bool,
    /// Whether any program names `$value`. Holding it for them makes the first change to the value copy it.
    keeps_value: bool,
    settings: Value,
    scratch: Vec<u8>,
}

impl Transformer for Stage {
    fn configure(settings: &Settings) -> Result<Self, String> {
        let mut names = settings.iter().map(|(name, _)| name);
        if let Some(name) = names.find(|name| name.starts_with("jq.") && !SETTINGS.contains(name)) {
            return Err(format!("there is no setting `{name}`: jq has {}", SETTINGS.join(", ")));
        }
        let raw = settings.get("jq.raw")?.unwrap_or(false);
        let compile = |name, default: Option<&str>| {
            let code = settings.get(&format!("jq.{name}"))?.or(default);
            code.map(|code| Program::compile(name, code)).transpose()
        };
        let value = compile("value", raw.then_some("."))?;
        let (key, route, headers) = (compile("key", None)?, compile("route", None)?, compile("headers", None)?);

        let programs = || [&value, &key, &route, &headers].into_iter().flatten();
        if programs().next().is_none() {
            return Err("jq needs a program: give it `value`, `key`, `route` or `headers`".into());
        }
        let keeps_value = programs().any(|program| program.names("$value"));
        let reads_value = keeps_value || programs().any(Program::reads_input);
        let reads_settings = programs().any(|program| program.names("$settings"));
        let settings = if reads_settings { variables::settings(settings)? } else { Value::Null };
        Ok(Self { value, key, route, headers, raw, reads_value, keeps_value, settings, scratch: Vec::new() })
    }

    fn transform(&mut self, record: Record<'_>, out: &mut Output<'_>) -> Result<(), Error> {
        let input = match record.value {
            Some(json) if self.reads_value => Value::read(json).map_err(Error::Invalid)?,
            _ => Value::Null,
        };
        let value = if self.keeps_value { input.clone() } else { Value::Null };
        let scope = Scope { record, value, settings: &self.settings };
        let mut scratch = std::mem::take(&mut self.scratch);
        let outcome = match (&self.value, record.value) {
            (Some(program), Some(_)) => self.emit_outputs(program, input, &scope, &mut scratch, out),
            (_, unchanged) => self.emit(unchanged.into(), &input, &scope, out),
        };
        self.scratch = scratch;
        outcome.map_err(Error::Invalid)
    }
}

impl Stage {
    fn emit_outputs(
        &self,
        program: &Program,
        input: Value,
        scope: &Scope<'_>,
        json: &mut Vec<u8>,
        out: &mut Output<'_>,
    ) -> Result<(), String> {
        for output in program.run(input, scope)? {
            match output? {
                Value::Null => {
                    return Err(
                        program.says("gave null: check its field names, or write `tombstone` to delete the row")
                    );
                }
                Value::Tombstone => self.emit(Field::Null, &Value::Null, scope, out)?,
                ref output @ Value::String(ref text) if self.raw => self.emit(Field::Text(text), output, scope, out)?,
                output => {
                    json.clear();
                    output.write(json).map_err(|error| program.failed(error))?;
                    let json = str::from_utf8(json).map_err(|_| program.says("gave a string that is not UTF-8"))?;
                    self.emit(Field::Json(json), &output, scope, out)?;
                }
            }
        }
        Ok(())
    }

    /// Emits one tuple, whose value is `value`. The other programs are given that value as `input`.
    fn emit(&self, value: Field<'_>, input: &Value, scope: &Scope<'_>, out: &mut Output<'_>) -> Result<(), String> {
        let explain = |error: String| match value {
            Field::Null => format!("{error} (on a tombstone its input is null, so use $key or $value)"),
            _ => error,
        };
        let key = self.key.as_ref().map(|program| key(program, input, scope)).transpose().map_err(explain)?;
        let key = key.as_ref().map_or(scope.record.key, |key| key.as_ref().map(Text::as_bytes));
        let mut tuple = out.emit("default", [key.into(), value]);
        if let Some(program) = &self.route {
            tuple.route(&route(program, input, scope).map_err(explain)?);
        }
        if let Some(program) = &self.headers {
            let changes = header_changes(program, input, scope).map_err(explain)?;
            let kept = scope.record.headers().filter(|header| changes.iter().all(|(name, _)| **name != header.name));
            let set = changes.iter().filter_map(|(name, value)| Some(Header::new(name, value.as_ref()?.as_bytes())));
            tuple.headers(kept.chain(set));
        }
        Ok(())
    }
}

/// The new key, which is `None` if the program removes it on purpose.
fn key(program: &Program, input: &Value, scope: &Scope<'_>) -> Result<Option<Text>, String> {
    match only_output(program, input, scope)? {
        Value::Tombstone => Ok(None),
        key => key.into_text().map(Some).map_err(|error| program.failed(error)),
    }
}

fn route(program: &Program, input: &Value, scope: &Scope<'_>) -> Result<Text, String> {
    only_output(program, input, scope)?.into_text().map_err(|error| program.failed(error))
}

/// Each header's name with its new value, or with `None` if it is to be removed.
fn header_changes(program: &Program, input: &Value, scope: &Scope<'_>) -> Result<Vec<(Text, Option<Text>)>, String> {
    let members = match only_output(program, input, scope)? {
        Value::Object(members) => members,
        other => return Err(program.says(&format!("gave {other}, and must give an object"))),
    };
    let change = |(name, value): (&Text, &Value)| match value {
        Value::Null => Ok((name.clone(), None)),
        _ => Ok((name.clone(), Some(value.clone().into_text().map_err(|error| program.failed(error))?))),
    };
    members.iter().map(change).collect()
}

fn only_output(program: &Program, input: &Value, scope: &Scope<'_>) -> Result<Value, String> {
    let mut outputs = program.run(input.clone(), scope)?;
    match (outputs.next().transpose()?, outputs.next().transpose()?) {
        (None, _) => Err(program.says("gave nothing, and must give one output")),
        (_, Some(_)) => Err(program.says("gave several outputs, and must give one")),
        (Some(Value::Null), None) => Err(program.says("gave null")),
        (Some(output), None) => Ok(output),
    }
}
