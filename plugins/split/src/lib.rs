//! Makes a record of each item of a JSON array: the whole value, or with `settings = { field = "items" }` that field.
//!
//! A `*` finds several arrays, which are split in turn. Each record keeps the key, unless the setting `key` names a
//! field of the item. With no array there, the record is invalid. Tombstones pass.

use spouthost_sdk::json::{Json, Path};
use spouthost_sdk::{Error, Output, Record, Settings, Transformer, Value};

struct Split {
    field: Option<Path>,
    key: Option<Path>,
}

impl Transformer for Split {
    fn configure(settings: &Settings) -> Result<Self, String> {
        Ok(Self { field: settings.get("field")?, key: settings.get("key")? })
    }

    fn transform(&mut self, record: Record<'_>, out: &mut Output<'_>) -> Result<(), Error> {
        let Some(document) = record.value.map(Json::parse).transpose()? else {
            out.emit("default", [record.key.into(), Value::Null]);
            return Ok(());
        };
        let found = self.field.as_ref().map_or_else(|| Some(vec![document]), |field| field.require(document));
        let Some(arrays) = found.and_then(|found| found.into_iter().map(Json::items).collect::<Option<Vec<_>>>())
        else {
            let field = self.field.as_ref().map_or("the value".into(), Path::to_string);
            return Err(Error::Invalid(format!("{field} is not an array")));
        };
        for item in arrays.into_iter().flatten() {
            let own_key = self.key.as_ref().and_then(|key| key.find(item).find(|key| !key.is_null()));
            let own_key = own_key.map(Json::unquoted);
            let key = own_key.as_deref().map(str::as_bytes).or(record.key);
            out.emit("default", [key.into(), item.text().as_bytes().into()]);
        }
        Ok(())
    }
}

spouthost_sdk::transformer!(Split);
