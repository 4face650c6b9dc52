//! One batch as one transaction.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::maybe_done;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error};

use super::catalog;
use super::changes::Changes;
use super::statement::{self, Column};
use super::trouble::Trouble;
use crate::config::PostgresSink;
use crate::model::printable;

pub(super) struct Transaction<'a> {
    pub(super) client: &'a Client,
    pub(super) config: &'a PostgresSink,
    pub(super) changes: &'a [Changes],
}

/// The columns of each table, by its quoted name.
type Tables<'a> = BTreeMap<&'a str, Vec<Column>>;

impl Transaction<'_> {
    /// Begins, and makes the changes. After any trouble but the database's, the connection is ready for another batch.
    pub(super) async fn write(&self, timeout: Duration) -> Result<(), Trouble> {
        let tables = self.describe().await?;
        let statements = self.changes.iter().map(|it| statement::of(it, &tables[&*it.table], self.config));
        let statements = statements.collect::<Result<Vec<_>, _>>()?;

        // The server does not notice that a client has gone while it waits for a lock, or for the client's next word.
        let millis = timeout.as_millis().clamp(4, i32::MAX as u128);
        let begin = format!(
            "BEGIN; SET LOCAL lock_timeout = {}; SET LOCAL statement_timeout = {millis}; \
             SET LOCAL idle_in_transaction_session_timeout = {millis}",
            millis / 2
        );
        self.client.batch_execute(&begin).await.map_err(|error| self.trouble(&error, None))?;
        let execute = async |(sql, changes): (&String, &Changes)| {
            self.client.execute_typed(sql, &[(&changes.rows, Type::TEXT)]).await
        };
        let results = in_order(statements.iter().zip(self.changes).map(execute).collect()).await;
        let Some((Err(error), changes)) = results.into_iter().zip(self.changes).find(|(result, _)| result.is_err())
        else {
            return Ok(());
        };
        let mut trouble = self.trouble(&error, Some(changes));
        // Some extensions' types call a bad value an internal error.
        if matches!(trouble, Trouble::Database { .. }) && error.code() != Some(&SqlState::INTERNAL_ERROR) {
            return Err(trouble);
        }
        self.client.batch_execute("ROLLBACK").await.map_err(|error| self.trouble(&error, None))?;
        if let Some(error) = error.as_db_error().filter(|_| !matches!(trouble, Trouble::Row { .. }))
            && catalog::is_of_a_value(self.client, error, changes, &tables[&*changes.table]).await
        {
            trouble = Trouble::refusal(error, Some(changes));
        }
        Err(self.with_columns(trouble, &error).await)
    }

    pub(super) async fn commit(&self) -> Result<(), Trouble> {
        let Err(error) = self.client.batch_execute("COMMIT").await else { return Ok(()) };
        match self.trouble(&error, None) {
            // Only a conflict with another transaction is sure to have been rolled back.
            Trouble::Database { reason, .. } => {
                let may_have_arrived = !error.code().is_some_and(|code| code.code().starts_with("40"));
                Err(Trouble::Database { reason, may_have_arrived, is_too_slow: false })
            }
            deferred => Err(self.with_columns(deferred, &error).await),
        }
    }

    async fn describe(&self) -> Result<Tables<'_>, Trouble> {
        let firsts = BTreeMap::from_iter(self.changes.iter().map(|changes| (&*changes.table, changes)));
        let answers = in_order(firsts.keys().map(|table| catalog::columns(self.client, table)).collect()).await;
        let (mut tables, mut closed) = (Tables::new(), Vec::new());
        for ((table, changes), answer) in firsts.into_iter().zip(answers) {
            match answer.map_err(|error| self.trouble(&error, Some(changes))) {
                Ok(columns) if columns.is_empty() => {
                    closed.push((
                        changes.destination,
                        format!("table {table} does not exist in {}", self.config.database),
                    ));
                }
                Ok(columns) => _ = tables.insert(table, columns),
                Err(Trouble::Tables(more)) => closed.extend(more),
                Err(other) => return Err(other),
            }
        }
        if closed.is_empty() { Ok(tables) } else { Err(Trouble::Tables(closed)) }
    }

    /// Adds the columns and the constraint to the refusal of a row that was alone.
    async fn with_columns(&self, mut trouble: Trouble, error: &Error) -> Trouble {
        if let (Trouble::Row { reason, .. }, [row @ Changes { count: 1, .. }], Some(error)) =
            (&mut trouble, self.changes, error.as_db_error())
        {
            let all = catalog::columns(self.client, &row.table).await.unwrap_or_default();
            match &catalog::columns_at_fault(self.client, error, row, &all).await[..] {
                [] => {}
                [column] => *reason += &format!(", in column `{}`", printable(column)),
                columns => *reason += &format!(", in columns `{}`", printable(&columns.join("`, `"))),
            }
            reason.extend(error.constraint().map(|name| format!(", by constraint `{}`", printable(name))));
        }
        trouble
    }

    fn trouble(&self, error: &Error, changes: Option<&Changes>) -> Trouble {
        Trouble::of(error, &self.config.database, changes)
    }
}

/// Sends all the requests in their order before it waits for any, so that they share one round trip.
async fn in_order<F: Future>(requests: Vec<F>) -> Vec<F::Output> {
    let mut requests = Vec::from_iter(requests.into_iter().map(|request| Box::pin(maybe_done(request))));
    // A request is sent when it is first polled.
    requests.iter_mut().for_each(|request| _ = request.now_or_never());
    let mut answers = Vec::with_capacity(requests.len());
    for mut request in requests {
        (&mut request).await;
        answers.extend(request.as_mut().take_output());
    }
    answers
}
