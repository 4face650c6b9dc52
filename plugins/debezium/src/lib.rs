//! Turns a Debezium change event in JSON, with or without its schema, into the row as it now is.
//!
//! The header `op` keeps the operation. A delete becomes a tombstone, and Debezium's own tombstone passes too, since on
//! a compacted topic it may be all that is left. With `deletes = "before"` a delete becomes the row's last state, and
//! with `"drop"` nothing; both drop tombstones. Events that have no row are dropped.
//!
//! A column whose value Debezium could not read is left out, and named in the header `unavailable`. With
//! `unavailable = "invalid"` its record is invalid, and with `"keep"` Debezium's placeholder stays.
//!
//! With `route = "table"`, each tuple's route is the name of its table.

mod event;
mod placeholder;
mod tables;

use std::borrow::Cow;

use spouthost_sdk::json::{self, Json};
use spouthost_sdk::{Error, Header, Output, Record, Settings, Transformer};

use crate::event::{has_no_row, without_schema};
use crate::placeholder::is_placeholder;
use crate::tables::Tables;

struct Debezium {
    deletes: Deletes,
    unavailable: Unavailable,
    /// It is there if tuples are routed by table.
    tables: Option<Tables>,
}

/// What a delete becomes.
#[derive(Clone, Copy)]
enum Deletes {
    Tombstone,
    Before,
    Drop,
}

/// What becomes of a column that holds the placeholder.
#[derive(Clone, Copy, PartialEq)]
enum Unavailable {
    Omit,
    Invalid,
    Keep,
}

struct Row<'a> {
    text: Cow<'a, str>,
    /// The names of the columns that were left out, separated by commas.
    omitted: Option<String>,
}

impl Transformer for Debezium {
    fn configure(settings: &Settings) -> Result<Self, String> {
        let deletes = match settings.get("deletes")?.unwrap_or("tombstone") {
            "tombstone" => Deletes::Tombstone,
            "before" => Deletes::Before,
            "drop" => Deletes::Drop,
            _ => return Err(r#"the setting `deletes` must be "tombstone", "before" or "drop""#.into()),
        };
        let unavailable = match settings.get("unavailable")?.unwrap_or("omit") {
            "omit" => Unavailable::Omit,
            "invalid" => Unavailable::Invalid,
            "keep" => Unavailable::Keep,
            _ => return Err(r#"the setting `unavailable` must be "omit", "invalid" or "keep""#.into()),
        };
        let tables = match settings.get("route")?.unwrap_or("none") {
            "none" => None,
            "table" => Some(Tables::default()),
            _ => return Err(r#"the setting `route` must be "table" or "none""#.into()),
        };
        Ok(Self { deletes, unavailable, tables })
    }

    fn transform(&mut self, record: Record<'_>, out: &mut Output<'_>) -> Result<(), Error> {
        let event = record.value.map(Json::parse).transpose()?.map(without_schema).filter(|event| !event.is_null());
        let op = event.map_or(Some("d".into()), |event| event.get("op")?.as_str()).unwrap_or_default();
        let row = match (&*op, self.deletes, event) {
            ("c" | "r" | "u", _, Some(event)) => Some(self.row(event, "after")?),
            ("d", Deletes::Tombstone, _) => None,
            ("d", Deletes::Before, Some(event)) => Some(self.row(event, "before")?),
            ("d" | "t" | "m", ..) => return Ok(()),
            ("", _, Some(event)) if has_no_row(event) => return Ok(()),
            _ => return Err(Error::Invalid("it is not a change event: it has no known `op`".into())),
        };
        let key = record.key.map(|key| Json::parse(key).map_or(key, |key| without_schema(key).text().as_bytes()));
        let omitted = row.as_ref().and_then(|row| row.omitted.as_ref()).map(|names| Header::new("unavailable", names));
        let table = self.tables.as_mut().map(|tables| match event {
            Some(event) if op == "d" => tables.of_delete(&record, event),
            Some(event) => tables::of_event(event),
            None => tables.of_tombstone(&record),
        });
        let table = table.transpose()?;
        let mut tuple = out.emit("default", [key.into(), row.as_ref().map(|row| row.text.as_bytes()).into()]);
        tuple.headers(record.headers().chain([Header::new("op", &*op)]).chain(omitted));
        if let Some(table) = table {
            tuple.route(&table);
        }
        Ok(())
    }
}

impl Debezium {
    /// Reads the row in the event's field `state`, which is `before` or `after`.
    fn row<'a>(&self, event: Json<'a>, state: &str) -> Result<Row<'a>, Error> {
        let row = event.get(state).filter(|row| !row.is_null());
        let row = row.ok_or_else(|| Error::Invalid(format!("the change event has no `{state}`")))?;
        let columns = || row.fields().into_iter().flatten();
        if self.unavailable == Unavailable::Keep || !columns().any(|(_, value)| is_placeholder(value)) {
            return Ok(Row { text: row.unquoted(), omitted: None });
        }
        let (omitted, kept): (Vec<_>, Vec<_>) = columns().partition(|&(_, value)| is_placeholder(value));
        let omitted = omitted.into_iter().map(|(name, _)| name).collect::<Vec<_>>().join(",");
        if self.unavailable == Unavailable::Invalid {
            return Err(Error::Invalid(format!(
                "the value of `{omitted}` is unavailable to Debezium; in PostgreSQL, set REPLICA IDENTITY FULL"
            )));
        }
        let kept: Vec<_> = kept.iter().map(|(name, value)| format!("{}:{}", json::quote(name), value.text())).collect();
        Ok(Row { text: format!("{{{}}}", kept.join(",")).into(), omitted: Some(omitted) })
    }
}

spouthost_sdk::transformer!(Debezium);
