//! Keeps the records in which a JSON field has one of some values:
//! `settings = { field = "user.country", values = "DE,FR" }`.
//!
//! With `invert = true` it keeps the others. If a `*` finds several values, one match is enough. A value that is not
//! JSON is invalid, and tombstones pass.

use spouthost_sdk::json::{Json, Path};
use spouthost_sdk::{Error, Output, Record, Settings, Transformer};

struct Filter {
    field: Path,
    values: Vec<String>,
    invert: bool,
}

impl Transformer for Filter {
    fn configure(settings: &Settings) -> Result<Self, String> {
        let (field, values): (_, Vec<String>) = (settings.require("field")?, settings.require("values")?);
        let invert = settings.get("invert")?.unwrap_or(false);
        if values.is_empty() && !invert {
            return Err("the setting `values` is empty, so every record would be dropped".into());
        }
        Ok(Self { field, values, invert })
    }

    fn transform(&mut self, record: Record<'_>, out: &mut Output<'_>) -> Result<(), Error> {
        if let Some(value) = record.value {
            let mut found = self.field.find(Json::parse(value)?);
            let matches = found.any(|found| self.values.iter().any(|wanted| is_same(found, wanted)));
            if matches == self.invert {
                return Ok(());
            }
        }
        out.emit("default", [record.key.into(), record.value.into()]);
        Ok(())
    }
}

/// Compares a value with a wanted one, where `250.0` equals `250`.
///
/// Large numbers, such as ids, are compared as they are written, since floats would round them.
fn is_same(found: Json<'_>, wanted: &str) -> bool {
    found.unquoted() == wanted
        || found.as_f64().is_some_and(|number| number.abs() < 1e15 && wanted.parse() == Ok(number))
}

spouthost_sdk::transformer!(Filter);
