//! Whose fault an error is: a row's, a table's or the database's.
//!
//! The database's own words may quote a row, so a reason has only codes and names.

use std::error::Error as _;

use tokio_postgres::Error;
use tokio_postgres::error::{DbError, SqlState};

use super::changes::Changes;
use crate::config::Database;
use crate::model::printable;

/// Why a batch has had no effect, or may have had none.
pub(super) enum Trouble {
    /// One of its rows is refused.
    Row {
        reason: String,
        words: Option<String>,
    },
    /// These tables, by the core's numbers, take no row now.
    Tables(Vec<(u64, String)>),
    Database {
        reason: String,
        may_have_arrived: bool,
        is_too_slow: bool,
    },
    /// The core no longer wants some of its rows.
    Cancelled,
}

impl Trouble {
    pub(super) fn row(reason: String) -> Self {
        Self::Row { reason, words: None }
    }

    pub(super) fn table(changes: &Changes, reason: String) -> Self {
        Self::Tables(vec![(changes.destination, reason)])
    }

    pub(super) fn database(reason: String) -> Self {
        Self::Database { reason, may_have_arrived: false, is_too_slow: false }
    }

    /// What an error means that came of `changes`, or else of no table in particular.
    pub(super) fn of(error: &Error, database: &Database, changes: Option<&Changes>) -> Self {
        let Some(error) = error.as_db_error() else {
            return Self::database(format!("the connection to {database} broke: {}", cause(error)));
        };
        let code = error.code().code();
        let is_of_table = matches!(code.get(..2), Some("0A" | "3F" | "42")) || matches!(code, "2200H" | "55000");
        let is_of_database = matches!(
            code.get(..2),
            Some("08" | "25" | "26" | "28" | "3D" | "40" | "53" | "55" | "57" | "58" | "72" | "F0" | "HV" | "XX")
        );
        match changes {
            Some(changes) if is_of_table => {
                Self::table(changes, format!("table {} takes no rows: {}", changes.table, describe(error)))
            }
            _ if is_of_table || is_of_database => Self::Database {
                reason: format!("{database} answered with {}", describe(error)),
                may_have_arrived: false,
                is_too_slow: *error.code() == SqlState::QUERY_CANCELED,
            },
            _ => Self::refusal(error, changes),
        }
    }

    pub(super) fn refusal(error: &DbError, changes: Option<&Changes>) -> Self {
        let table = changes.map_or("the database".into(), |changes| format!("table {}", changes.table));
        let words = Vec::from_iter([Some(error.message()), error.detail()].into_iter().flatten()).join(": ");
        let reason = format!("{table} refused it with {}", name(error.code().code()));
        Self::Row { reason, words: Some(printable(&words)) }
    }
}

/// The innermost cause of an error that is not about a row.
pub(super) fn cause(error: &Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(error), _) => describe(error),
        (None, Some(cause)) => printable(&cause.to_string()),
        (None, None) => error.to_string(),
    }
}

/// An error that is not about a row. What comes of parsing, or from inside a trigger, could still quote one.
fn describe(error: &DbError) -> String {
    let name = name(error.code().code());
    match error.code() {
        &SqlState::INVALID_COLUMN_REFERENCE => {
            format!("{name}: `key` needs a primary key or unique index on just its columns")
        }
        &SqlState::SYNTAX_ERROR | &SqlState::INTERNAL_ERROR => name,
        _ if error.where_().is_some() => name,
        _ => format!("{name}: {}", printable(error.message())),
    }
}

fn name(code: &str) -> String {
    let meaning = match code {
        "22001" => "too long",
        "22003" => "out of range",
        "22007" | "22008" | "22023" | "22P02" => "not of the column's type",
        "23502" => "null is not allowed",
        "23503" => "foreign key violation",
        "23505" => "unique violation",
        "23514" => "check violation",
        "23P01" => "exclusion violation",
        "40P01" => "deadlock",
        "55P03" => "a lock is held",
        "57014" => "timed out or cancelled",
        "P0001" => "raised by a trigger",
        _ => return format!("error {}", printable(code)),
    };
    format!("error {code} ({meaning})")
}
