//! What the database is asked about tables. Nothing is remembered, so a change to one counts from the next batch.

use tokio_postgres::error::DbError;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error};

use super::changes::Changes;
use super::rows::Members;
use super::statement::{self, Column};
use crate::config::quote_identifier;

/// The system's own tables have ids below 16384, and no route may lead to them.
const COLUMNS: &str = "SELECT attname::text, format_type(atttypid, atttypmod), attgenerated <> '', attidentity = 'a' \
    FROM pg_catalog.pg_attribute \
    WHERE attrelid = to_regclass($1) AND attrelid >= 16384 AND attnum > 0 AND NOT attisdropped ORDER BY attnum";

/// The columns of a constraint, or of a unique index that is none.
const CONSTRAINED: &str = "SELECT attname::text FROM pg_catalog.pg_attribute \
    WHERE attrelid = to_regclass($1) AND attnum IN ( \
    SELECT unnest(conkey) FROM pg_catalog.pg_constraint WHERE conrelid = attrelid AND conname = $2 UNION \
    SELECT unnest(indkey::int2[]) FROM pg_catalog.pg_index, pg_catalog.pg_class c \
    WHERE c.oid = indexrelid AND indrelid = attrelid AND relname = $2) ORDER BY attnum";

/// A table that does not exist has none.
pub(super) async fn columns(client: &Client, table: &str) -> Result<Vec<Column>, Error> {
    let rows = client.query_typed(COLUMNS, &[(&table, Type::TEXT)]).await?;
    let column = |row: &tokio_postgres::Row| {
        Ok(Column {
            name: row.try_get(0)?,
            sql_type: row.try_get(1)?,
            is_generated: row.try_get(2)?,
            is_identity: row.try_get(3)?,
        })
    };
    rows.iter().map(column).collect()
}

/// The columns for whose sake one row was refused, as far as they can be found.
pub(super) async fn columns_at_fault(
    client: &Client,
    error: &DbError,
    row: &Changes,
    columns: &[Column],
) -> Vec<String> {
    if let Some(column) = error.column() {
        return vec![column.into()];
    }
    if let (Some(constraint), Some(schema), Some(table)) = (error.constraint(), error.schema(), error.table()) {
        let table = format!("{}.{}", quote_identifier(schema), quote_identifier(table));
        let rows = client.query_typed(CONSTRAINED, &[(&table, Type::TEXT), (&constraint, Type::TEXT)]).await;
        return rows.iter().flatten().filter_map(|row| row.try_get(0).ok()).collect();
    }
    // The database does not say which value it could not convert, so each is tried by itself.
    let members = row.rows.get(1..row.rows.len() - 1).and_then(Members::parse).unwrap_or_default();
    for (name, value) in members.0 {
        let Some(column) = columns.iter().find(|column| column.name == name) else { continue };
        let alone = format!("[{{{}:{value}}}]", serde_json::Value::from(&*name));
        if fails_like(client, error, &statement::conversion([column], 1), &alone).await {
            return vec![name.into()];
        }
    }
    Vec::new()
}

/// Whether the error came of converting a value. Types such as `tsquery` and `ltree` give the codes of bad SQL for one.
pub(super) async fn is_of_a_value(client: &Client, error: &DbError, changes: &Changes, columns: &[Column]) -> bool {
    let conversion =
        statement::conversion(columns.iter().filter(|column| changes.members.contains(&column.name)), changes.count);
    fails_like(client, error, &conversion, &changes.rows).await && !fails_like(client, error, &conversion, "[]").await
}

async fn fails_like(client: &Client, error: &DbError, sql: &str, rows: &str) -> bool {
    client.execute_typed(sql, &[(&rows, Type::TEXT)]).await.is_err_and(|other| other.code() == Some(error.code()))
}
