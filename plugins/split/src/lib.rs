//! Makes a record of each item of a JSON array: the whole value, or with `settings = { field = "items" }` that field.
//!
//! Each keeps the key, unless the setting `key` names a field of the item. With no array there, the record is invalid.
//! Tombstones pass.

use spouthost_sdk::json::Json;
use spouthost_sdk::{Error, Output, Record, Settings, Transformer, Value};

struct Split {
    field: Option<String>,
    key: Option<String>,
}

impl Transformer for Split {
    fn configure(settings: &Settings) -> Result<Self, String> {
        let path = |name| settings.get::<&str>(name).map(|path| path.map(String::from));
        Ok(Self { field: path("field")?, key: path("key")? })
    }

    fn transform(&mut self, record: Record<'_>, out: &mut Output<'_>) -> Result<(), Error> {
        let Some(document) = record.value.map(Json::parse).transpose()? else {
            out.emit("default", [record.key.into(), Value::Null]);
            return Ok(());
        };
        let array = self.field.as_ref().map_or(Some(document), |field| document.at(field));
        let missing = || Error::Invalid(format!("{} is not an array", self.field.as_deref().unwrap_or("the value")));
        for item in array.and_then(Json::items).ok_or_else(missing)? {
            let own_key = self.key.as_ref().and_then(|key| item.at(key)).filter(|key| !key.is_null());
            let own_key = own_key.map(Json::unquoted);
            let key = own_key.as_deref().map(str::as_bytes).or(record.key);
            out.emit("default", [key.into(), item.text().as_bytes().into()]);
        }
        Ok(())
    }
}

spouthost_sdk::transformer!(Split);
