//! Drops the records that it has seen before: `settings = { by = "id", within = "10m" }`.
//!
//! `by` is one field path or several, and defaults to the record's key. `within` counts from the first occurrence, by
//! the records' timestamps, and defaults to for ever. A record that lacks what `by` names is invalid. Tombstones pass.

use std::borrow::Cow;
use std::time::Duration;

use spouthost_sdk::json::{self, Json, Path};
use spouthost_sdk::{Error, Output, Record, Settings, Transformer, state};

const UNITS: [(&str, u64); 6] =
    [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000), ("w", 604_800_000)];

struct Dedupe {
    by: Vec<Path>,
    within: Option<Duration>,
}

impl Transformer for Dedupe {
    fn configure(settings: &Settings) -> Result<Self, String> {
        if let Some((name, _)) = settings.iter().find(|(name, _)| !["by", "within"].contains(name)) {
            return Err(format!("there is no setting `{name}`, only `by` and `within`"));
        }
        let wrong = "the setting `within` must be a time above zero with its unit, such as \"10m\" or \"1h 30m\"";
        let within = settings.get("within").map_err(|_| wrong)?.map(|text| duration(text).ok_or(wrong)).transpose()?;
        Ok(Self { by: settings.get("by")?.unwrap_or_default(), within })
    }

    fn transform(&mut self, record: Record<'_>, out: &mut Output<'_>) -> Result<(), Error> {
        if let Some(value) = record.value {
            let identity = self.identity(record.key, value)?;
            if state::get(&identity).is_some() {
                return Ok(());
            }
            state::set(identity, "", self.within);
        }
        out.emit("default", [record.key.into(), record.value.into()]);
        Ok(())
    }
}

impl Dedupe {
    /// What two records share if they are duplicates: one value's text, or a JSON array of the texts of several.
    fn identity<'a>(&self, key: Option<&'a [u8]>, value: &'a [u8]) -> Result<Cow<'a, [u8]>, Error> {
        if self.by.is_empty() {
            return key.map(Cow::from).ok_or_else(|| Error::Invalid("it has no key; name a field in `by`".into()));
        }
        let (document, mut texts) = (Json::parse(value)?, Vec::new());
        for path in &self.by {
            let found = path.require(document).filter(|found| !found.iter().any(|value| value.is_null()));
            let found = found.ok_or_else(|| Error::Invalid(format!("its field `{path}` is missing or null")))?;
            texts.extend(found.into_iter().map(Json::unquoted));
        }
        Ok(match &texts[..] {
            [Cow::Borrowed(only)] => only.as_bytes().into(),
            [Cow::Owned(only)] => only.clone().into_bytes().into(),
            _ => format!("[{}]", Vec::from_iter(texts.iter().map(|text| json::quote(text))).join(","))
                .into_bytes()
                .into(),
        })
    }
}

/// Reads whole numbers with their units, such as `1h 30m`.
fn duration(text: &str) -> Option<Duration> {
    let text = text.to_ascii_lowercase().replace(' ', "");
    let (mut rest, mut millis) = (text.as_str(), 0_u64);
    while !rest.is_empty() {
        let (number, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
        let unit;
        (unit, rest) = after.split_at(after.find(|c: char| c.is_ascii_digit()).unwrap_or(after.len()));
        let (_, size) = UNITS.iter().find(|(name, _)| *name == unit)?;
        millis = millis.checked_add(number.parse::<u64>().ok()?.checked_mul(*size)?)?;
    }
    (millis > 0).then(|| Duration::from_millis(millis))
}

spouthost_sdk::transformer!(Dedupe);
