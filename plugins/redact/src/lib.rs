//! Masks JSON fields: with `settings = { fields = "email,phone" }`, their values become `"***"` at any depth.
//!
//! A value that is not JSON is invalid, since it may hide a secret. Tombstones pass.

use spouthost_sdk::{Error, Output, Record, Settings, Transformer, json};

struct Redact {
    fields: Vec<String>,
    scratch: Vec<u8>,
}

impl Transformer for Redact {
    fn configure(settings: &Settings) -> Result<Self, String> {
        let fields: Vec<String> = settings.require("fields")?;
        if fields.is_empty() {
            return Err("the setting `fields` must name at least one field".into());
        }
        Ok(Self { fields, scratch: Vec::new() })
    }

    fn transform(&mut self, record: Record<'_>, out: &mut Output<'_>) -> Result<(), Error> {
        let mask = |name: &[u8]| self.fields.iter().any(|field| field.as_bytes() == name).then_some(r#""***""#);
        let value = record.value.map(|value| json::replace_fields(value, &mut self.scratch, mask)).transpose()?;
        out.emit("default", [record.key.into(), value.into()]);
        Ok(())
    }
}

spouthost_sdk::transformer!(Redact);
