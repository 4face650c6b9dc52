//! The SQL for a run of changes. Its one parameter is the rows, and every name in it is quoted.

use super::changes::Changes;
use super::trouble::Trouble;
use crate::config::{PostgresSink, UnknownMembers, quote_identifier};
use crate::model::printable;

pub(super) struct Column {
    pub(super) name: String,
    /// Its type, as the database itself writes it for SQL.
    pub(super) sql_type: String,
    pub(super) is_generated: bool,
    /// Whether it is `GENERATED ALWAYS AS IDENTITY`, which only an insert can set.
    pub(super) is_identity: bool,
}

/// The columns that a statement reads from its rows. There they are called `c0`, `c1` and so on.
struct Read<'a> {
    columns: Vec<&'a Column>,
    key: &'a [String],
}

pub(super) fn of(changes: &Changes, columns: &[Column], config: &PostgresSink) -> Result<String, Trouble> {
    let (table, key) = (&changes.table, &config.key[..]);
    let is_column = |name: &String| columns.iter().any(|column| column.name == *name);
    if let Some(name) = key.iter().find(|name| !is_column(name)) {
        return Err(Trouble::table(changes, format!("table {table} has no column `{name}`, which `key` names")));
    }
    let Some(members) = &changes.shape else {
        let read = Read { columns: columns.iter().filter(|column| key.contains(&column.name)).collect(), key };
        return Ok(format!(
            "WITH {} DELETE FROM {table} t USING spout_rows r WHERE {}",
            read.rows(changes.count),
            read.same_key()
        ));
    };
    if let Some(name) = members.iter().find(|name| config.unknown == UnknownMembers::Invalid && !is_column(name)) {
        let name = printable(name);
        return Err(Trouble::row(format!(
            "table {table} has no column `{name}`: add it, or set `unknown = \"ignore\"`"
        )));
    }
    let is_given = |column: &&Column| members.binary_search(&column.name).is_ok();
    let read = Read { columns: columns.iter().filter(is_given).collect(), key };
    if read.columns.iter().all(|column| column.is_generated) {
        return Err(Trouble::row(format!("none of its members is a column of table {table}")));
    }
    let (rows, insert) = (read.rows(changes.count), read.insert(table));
    Ok(if key.is_empty() {
        format!("WITH {rows} {insert}")
    } else if columns.iter().all(|column| column.is_generated || is_given(&column)) {
        format!("WITH {rows} {insert} {}", read.on_conflict())
    } else {
        // An insert checks the absent columns' defaults before it finds its conflict, so existing rows never get there.
        let (found, on_conflict) = (read.update(table), read.on_conflict());
        format!(
            "WITH {rows}, spout_found AS ({found}) {insert} WHERE n NOT IN (SELECT n FROM spout_found) {on_conflict}"
        )
    })
}

/// A query that fails if a row's value does not fit this column.
pub(super) fn conversion(column: &Column) -> String {
    format!("WITH {} SELECT c0 FROM spout_rows", Read { columns: vec![column], key: &[] }.rows(1))
}

impl Read<'_> {
    /// The limit tells the planner how many rows there are.
    fn rows(&self, count: usize) -> String {
        let is_bytes = |column: &Column| column.sql_type == "bytea";
        let types = self.list(
            ", ",
            |_| true,
            |it, name, _| format!("{name} {}", if is_bytes(it) { "text" } else { &it.sql_type }),
        );
        let aliases = self.list(", ", |_| true, |_, _, alias| alias.into());
        let values = self.list(
            ", ",
            |_| true,
            |column, _, it| match is_bytes(column) {
                // JSON from Avro, Protobuf and Debezium has bytes in base64, which the database would take for text.
                true => format!("CASE WHEN ascii({it}) = 92 THEN {it}::bytea ELSE decode({it}, 'base64') END AS {it}"),
                false => it.into(),
            },
        );
        format!(
            "spout_rows AS (SELECT {values}, n FROM ROWS FROM (json_to_recordset($1::json) AS ({types})) \
             WITH ORDINALITY AS j({aliases}, n) LIMIT {count})"
        )
    }

    fn insert(&self, table: &str) -> String {
        let names = self.list(", ", |column| !column.is_generated, |_, name, _| name.into());
        let values = self.list(", ", |column| !column.is_generated, |_, _, alias| alias.into());
        format!("INSERT INTO {table} AS t ({names}) OVERRIDING SYSTEM VALUE SELECT {values} FROM spout_rows")
    }

    fn on_conflict(&self) -> String {
        let key = Vec::from_iter(self.key.iter().map(|name| quote_identifier(name))).join(", ");
        match self.list(", ", |column| self.is_updated(column), |_, name, _| format!("{name} = EXCLUDED.{name}")) {
            set if set.is_empty() => format!("ON CONFLICT ({key}) DO NOTHING"),
            set => format!("ON CONFLICT ({key}) DO UPDATE SET {set}"),
        }
    }

    /// Updates the rows that exist, and returns their numbers.
    fn update(&self, table: &str) -> String {
        match self.list(", ", |column| self.is_updated(column), |_, name, alias| format!("{name} = r.{alias}")) {
            set if set.is_empty() => format!("SELECT r.n FROM {table} t, spout_rows r WHERE {}", self.same_key()),
            set => format!("UPDATE {table} t SET {set} FROM spout_rows r WHERE {} RETURNING r.n", self.same_key()),
        }
    }

    fn same_key(&self) -> String {
        self.list(" AND ", |column| self.key.contains(&column.name), |_, name, alias| format!("t.{name} = r.{alias}"))
    }

    fn is_updated(&self, column: &Column) -> bool {
        !column.is_generated && !column.is_identity && !self.key.contains(&column.name)
    }

    /// Joins what `write` makes of each wanted column, its quoted name and its alias.
    fn list(
        &self,
        separator: &str,
        is_wanted: impl Fn(&Column) -> bool,
        write: impl Fn(&Column, &str, &str) -> String,
    ) -> String {
        let wanted = self.columns.iter().enumerate().filter(|(_, column)| is_wanted(column));
        Vec::from_iter(wanted.map(|(index, it)| write(it, &quote_identifier(&it.name), &format!("c{index}"))))
            .join(separator)
    }
}
