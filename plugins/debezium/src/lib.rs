//! Turns a Debezium change event in JSON, with or without its schema, into the row as it now is.
//!
//! The header `op` keeps the operation. A delete becomes a tombstone, and Debezium's own tombstone passes too, since on
//! a compacted topic it may be all that is left. With `deletes = "before"` a delete becomes the row's last state, and
//! with `"drop"` nothing; both drop tombstones. Truncations and messages have no row, and are dropped.

use spouthost_sdk::json::Json;
use spouthost_sdk::{Error, Header, Output, Record, Settings, Transformer};

/// What a delete becomes.
enum Debezium {
    Tombstone,
    Before,
    Drop,
}

impl Transformer for Debezium {
    fn configure(settings: &Settings) -> Result<Self, String> {
        match settings.get("deletes")?.unwrap_or("tombstone") {
            "tombstone" => Ok(Self::Tombstone),
            "before" => Ok(Self::Before),
            "drop" => Ok(Self::Drop),
            _ => Err(r#"the setting `deletes` must be "tombstone", "before" or "drop""#.into()),
        }
    }

    fn transform(&mut self, record: Record<'_>, out: &mut Output<'_>) -> Result<(), Error> {
        let event = record.value.map(Json::parse).transpose()?.map(without_schema).filter(|event| !event.is_null());
        let op = event.map_or(Some("d".into()), |event| event.get("op")?.as_str()).unwrap_or_default();
        let row = |name| {
            let row = event.and_then(|event| event.get(name)).filter(|row| !row.is_null());
            row.map(Json::unquoted).ok_or_else(|| Error::Invalid(format!("the change event has no `{name}`")))
        };
        let value = match (&*op, self) {
            ("c" | "r" | "u", _) => Some(row("after")?),
            ("d", Self::Tombstone) => None,
            ("d", Self::Before) if event.is_some() => Some(row("before")?),
            ("d" | "t" | "m", _) => return Ok(()),
            _ => return Err(Error::Invalid("it is not a change event: it has no known `op`".into())),
        };
        let key = record.key.map(|key| Json::parse(key).map_or(key, |key| without_schema(key).text().as_bytes()));
        out.emit("default", [key.into(), value.as_deref().map(str::as_bytes).into()])
            .headers(record.headers().chain([Header::new("op", &*op)]));
        Ok(())
    }
}

/// Kafka Connect's JSON converter may wrap a key or value as `{"schema": ..., "payload": ...}`.
fn without_schema(document: Json<'_>) -> Json<'_> {
    document.get("payload").filter(|_| document.get("schema").is_some()).unwrap_or(document)
}

spouthost_sdk::transformer!(Debezium);
