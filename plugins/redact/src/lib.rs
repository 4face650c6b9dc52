//! Masks JSON fields: with `settings = { fields = "email,card.number" }`, their values become `"***"`.
//!
//! Each field is a path from the top, and also a whole name at any depth. A value that is not JSON is invalid, since it
//! may hide a secret. Tombstones pass.

use std::borrow::Cow;

use spouthost_sdk::json::{self, Json, Malformed, Path};
use spouthost_sdk::{Error, Output, Record, Settings, Transformer};

const MASK: &str = r#""***""#;

struct Redact {
    names: Vec<String>,
    /// The fields that are more than a name. They cost a second pass over the value.
    paths: Vec<Path>,
    scratch: Vec<u8>,
}

impl Transformer for Redact {
    fn configure(settings: &Settings) -> Result<Self, String> {
        let mut paths: Vec<Path> = settings.require("fields")?;
        if paths.is_empty() {
            return Err("the setting `fields` must name at least one field".into());
        }
        let names = paths.iter().flat_map(Path::names).map(Into::into).collect();
        paths.retain(|path| !path.is_name());
        Ok(Self { names, paths, scratch: Vec::new() })
    }

    fn transform(&mut self, record: Record<'_>, out: &mut Output<'_>) -> Result<(), Error> {
        let masked;
        let value = match record.value {
            None => None,
            Some(value @ [b'{' | b'[', ..]) if self.paths.is_empty() => {
                Some(mask_names(&self.names, value, &mut self.scratch)?)
            }
            Some(value) => {
                masked = self.mask_all(value)?;
                Some(&*masked)
            }
        };
        out.emit("default", [record.key.into(), value.into()]);
        Ok(())
    }
}

impl Redact {
    /// Masks paths as well as names, and looks into a value that its producer encoded twice.
    #[inline(never)]
    fn mask_all<'a>(&mut self, value: &'a [u8]) -> Result<Cow<'a, [u8]>, Malformed> {
        let masked = match Json::parse(value)?.embedded()? {
            Some(inner) => match self.mask_all(inner.as_bytes())? {
                Cow::Borrowed(_) => return Ok(value.into()),
                Cow::Owned(masked) => json::quote(&String::from_utf8_lossy(&masked)).into_bytes(),
            },
            None => json::replace_paths(mask_names(&self.names, value, &mut self.scratch)?, &self.paths, MASK)?.into(),
        };
        Ok(if masked == value { value.into() } else { masked.into() })
    }
}

#[inline(always)]
fn mask_names<'a>(names: &[String], value: &'a [u8], scratch: &'a mut Vec<u8>) -> Result<&'a [u8], Malformed> {
    json::replace_fields(value, scratch, |name| names.iter().any(|field| field.as_bytes() == name).then_some(MASK))
}

spouthost_sdk::transformer!(Redact);
