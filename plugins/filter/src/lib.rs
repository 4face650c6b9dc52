//! Keeps the records in which a JSON field has one of some values:
//! `settings = { field = "user.country", values = "DE,FR" }`.
//!
//! With `invert = true` it keeps the others. A value that is not JSON is invalid, and tombstones pass.

use spouthost_sdk::json::Json;
use spouthost_sdk::{Error, Output, Record, Settings, Transformer};

struct Filter {
    field: String,
    values: Vec<String>,
    invert: bool,
}

impl Transformer for Filter {
    fn configure(settings: &Settings) -> Result<Self, String> {
        let (field, values) = (settings.require::<&str>("field")?.into(), settings.require("values")?);
        Ok(Self { field, values, invert: settings.get("invert")?.unwrap_or(false) })
    }

    fn transform(&mut self, record: Record<'_>, out: &mut Output<'_>) -> Result<(), Error> {
        if let Some(value) = record.value {
            let found = Json::parse(value)?.at(&self.field);
            let matches = found.is_some_and(|found| self.values.iter().any(|wanted| is_same(found, wanted)));
            if matches == self.invert {
                return Ok(());
            }
        }
        out.emit("default", [record.key.into(), record.value.into()]);
        Ok(())
    }
}

/// `250.0` is `250`. Large numbers, such as ids, are compared as they are written, since floats would round them.
fn is_same(found: Json<'_>, wanted: &str) -> bool {
    found.unquoted() == wanted
        || found.as_f64().is_some_and(|number| number.abs() < 1e15 && wanted.parse() == Ok(number))
}

spouthost_sdk::transformer!(Filter);
