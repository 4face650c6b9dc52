//! Which table a change belongs to.

use std::collections::HashMap;

use spouthost_sdk::json::Json;
use spouthost_sdk::{Error, Record};

use crate::event::without_schema;

/// The member that Debezium adds to a key when it merges tables into one topic. It holds the table's own topic.
const ORIGINAL_TOPIC: &str = "__dbz__physicalTableIdentifier";

/// Remembers the last delete of each topic and partition, as the tombstone that follows it names no table.
#[derive(Default)]
pub(crate) struct Tables(HashMap<(String, i32), Delete>);

struct Delete {
    key: Option<Vec<u8>>,
    table: String,
}

/// The table, or MongoDB's collection, that a change event names.
pub(crate) fn of_event(event: Json<'_>) -> Result<String, Error> {
    let table = ["table", "collection"].into_iter().find_map(|name| event.get("source")?.get(name)?.as_str());
    let table = table.filter(|table| !table.is_empty()).map(String::from);
    table.ok_or_else(|| Error::Invalid("the change event has no `source.table` to route it by".into()))
}

impl Tables {
    /// Like [`of_event`], and keeps the table for the delete's tombstone.
    pub(crate) fn of_delete(&mut self, record: &Record<'_>, event: Json<'_>) -> Result<String, Error> {
        let table = of_event(event)?;
        let delete = Delete { key: record.key.map(Vec::from), table: table.clone() };
        self.0.insert((record.topic.into(), record.partition), delete);
        Ok(table)
    }

    /// The delete may have gone to another instance, or compaction may have removed it. Then the topic's name tells.
    pub(crate) fn of_tombstone(&mut self, record: &Record<'_>) -> Result<String, Error> {
        let delete = self.0.remove(&(record.topic.into(), record.partition));
        if let Some(delete) = delete.filter(|delete| delete.key.as_deref() == record.key) {
            return Ok(delete.table);
        }
        let key = record.key.and_then(|key| Json::parse(key).ok()).map(without_schema);
        let original_topic = key.and_then(|key| key.get(ORIGINAL_TOPIC)?.as_str());
        match original_topic.as_deref().unwrap_or(record.topic).split('.').collect::<Vec<_>>()[..] {
            [_prefix, _schema, .., table] if !table.is_empty() => Ok(table.into()),
            _ => Err(Error::Invalid(
                "the tombstone's table is unknown, as its delete was not seen and its topic is not called \
                 PREFIX.SCHEMA.TABLE; in the connector, set `tombstones.on.delete` to false"
                    .into(),
            )),
        }
    }
}
