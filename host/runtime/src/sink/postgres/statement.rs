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

/// A column that a statement reads from its rows.
struct Field<'a> {
    column: &'a Column,
    quoted: String,
    /// Its name among the rows, which cannot clash with that of their number, `n`.
    alias: String,
    is_key: bool,
}

struct Fields<'a>(Vec<Field<'a>>);

pub(super) fn of(changes: &Changes, columns: &[Column], config: &PostgresSink) -> Result<String, Trouble> {
    let (Changes { table, members, .. }, key) = (changes, &config.key);
    let is_column = |name: &String| columns.iter().any(|column| column.name == *name);
    if let Some(name) = key.iter().find(|name| !is_column(name)) {
        return Err(Trouble::table(changes, format!("table {table} has no column `{name}`, which `key` names")));
    }
    if let Some(name) = members.iter().find(|name| config.unknown == UnknownMembers::Invalid && !is_column(name)) {
        let fix = r#"add it, or set `unknown = "ignore"`"#;
        return Err(Trouble::row(format!("table {table} has no column `{}`: {fix}", printable(name))));
    }
    let fields = Fields::new(columns.iter().filter(|column| members.contains(&column.name)), key);
    let rows = fields.rows(changes.count);
    if changes.is_delete {
        return Ok(format!("WITH {rows} DELETE FROM {table} t USING spout_rows r WHERE {}", fields.same_key()));
    }
    if fields.inserted().count() == 0 {
        return Err(Trouble::row(format!("none of its members is a column of table {table}")));
    }
    let insert = fields.insert(table);
    if key.is_empty() {
        return Ok(format!("WITH {rows} {insert}"));
    }
    let on_conflict = fields.on_conflict();
    if fields.inserted().count() == columns.iter().filter(|column| !column.is_generated).count() {
        return Ok(format!("WITH {rows} {insert} {on_conflict}"));
    }
    // An insert checks the absent columns' defaults before it finds its conflict, so rows that exist never get there.
    let found = fields.update(table);
    Ok(format!("WITH {rows}, spout_found AS ({found}) {insert} WHERE n NOT IN (TABLE spout_found) {on_conflict}"))
}

/// A query that fails if a value of the rows does not fit its column, of those that are given.
pub(super) fn conversion<'a>(columns: impl IntoIterator<Item = &'a Column>, count: usize) -> String {
    format!("WITH {} TABLE spout_rows", Fields::new(columns, &[]).rows(count))
}

impl<'a> Fields<'a> {
    fn new(columns: impl IntoIterator<Item = &'a Column>, key: &[String]) -> Self {
        let field = |(index, column): (usize, &'a Column)| Field {
            column,
            quoted: quote_identifier(&column.name),
            alias: format!("c{index}"),
            is_key: key.contains(&column.name),
        };
        Self(columns.into_iter().enumerate().map(field).collect())
    }

    /// The limit tells the planner how many rows there are.
    fn rows(&self, count: usize) -> String {
        let (types, values): (Vec<_>, Vec<_>) = self.0.iter().map(Field::type_and_value).unzip();
        let (types, values, aliases) = (types.join(", "), values.join(", "), list(&self.0, |it| it.alias.clone()));
        format!(
            "spout_rows AS (SELECT {values}, n FROM ROWS FROM (json_to_recordset($1::json) AS ({types})) \
             WITH ORDINALITY AS j({aliases}, n) LIMIT {count})"
        )
    }

    fn insert(&self, table: &str) -> String {
        let names = list(self.inserted(), |field| field.quoted.clone());
        let values = list(self.inserted(), |field| field.alias.clone());
        format!("INSERT INTO {table} AS t ({names}) OVERRIDING SYSTEM VALUE SELECT {values} FROM spout_rows")
    }

    fn on_conflict(&self) -> String {
        let key = list(self.key(), |field| field.quoted.clone());
        match list(self.updated(), |Field { quoted, .. }| format!("{quoted} = EXCLUDED.{quoted}")) {
            set if set.is_empty() => format!("ON CONFLICT ({key}) DO NOTHING"),
            set => format!("ON CONFLICT ({key}) DO UPDATE SET {set}"),
        }
    }

    /// Updates the rows that exist, and returns their numbers.
    fn update(&self, table: &str) -> String {
        match list(self.updated(), |Field { quoted, alias, .. }| format!("{quoted} = r.{alias}")) {
            set if set.is_empty() => format!("SELECT r.n FROM {table} t, spout_rows r WHERE {}", self.same_key()),
            set => format!("UPDATE {table} t SET {set} FROM spout_rows r WHERE {} RETURNING r.n", self.same_key()),
        }
    }

    fn same_key(&self) -> String {
        Vec::from_iter(self.key().map(|Field { quoted, alias, .. }| format!("t.{quoted} = r.{alias}"))).join(" AND ")
    }

    fn key(&self) -> impl Iterator<Item = &Field<'a>> {
        self.0.iter().filter(|field| field.is_key)
    }

    fn inserted(&self) -> impl Iterator<Item = &Field<'a>> {
        self.0.iter().filter(|field| !field.column.is_generated)
    }

    fn updated(&self) -> impl Iterator<Item = &Field<'a>> {
        self.inserted().filter(|field| !field.is_key && !field.column.is_identity)
    }
}

impl Field<'_> {
    /// What its member is read as, and the expression of its value.
    fn type_and_value(&self) -> (String, String) {
        let Self { column, quoted, alias, .. } = self;
        if column.sql_type != "bytea" {
            return (format!("{quoted} {}", column.sql_type), alias.clone());
        }
        // Avro, Protobuf and Debezium give bytes as base64, which the database would take for text. Its own form starts
        // with a backslash.
        let value = format!("CASE WHEN ascii({alias}) = 92 THEN {alias}::bytea ELSE decode({alias}, 'base64') END");
        (format!("{quoted} text"), format!("{value} AS {alias}"))
    }
}

fn list<'a>(fields: impl IntoIterator<Item = &'a Field<'a>>, write: impl Fn(&Field<'_>) -> String) -> String {
    Vec::from_iter(fields.into_iter().map(write)).join(", ")
}
