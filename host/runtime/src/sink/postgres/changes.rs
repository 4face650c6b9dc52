//! A batch as the runs of changes that each fit one statement. Nothing is merged or moved, so the database sees every
//! change, in order.

use std::collections::HashSet;
use std::sync::Arc;

use crate::sink::item::Gathered;

/// The database copies a statement's rows several times, which is cheap only while they fit in its CPU's cache.
const STATEMENT_BYTES: usize = 64 << 10;

/// Consecutive changes of one kind and with the same members, to different rows of one table.
pub(super) struct Changes {
    /// The table's name, quoted for SQL.
    pub(super) table: String,
    /// The core's number for the table.
    pub(super) destination: u64,
    pub(super) is_delete: bool,
    /// The names that each row has. For a delete, they are the key's.
    pub(super) members: Vec<String>,
    /// The rows, as a JSON array.
    pub(super) rows: String,
    pub(super) count: usize,
}

/// Without `has_key`, every row is a new one. The error is why a tuple is rejected.
pub(super) fn of(batch: &Gathered, has_key: bool) -> Result<Vec<Changes>, Arc<str>> {
    let (mut all, mut heading, mut keys) = (Vec::<Changes>::new(), &[][..], HashSet::new());
    for item in batch.items() {
        let item = item?;
        let row = str::from_utf8(item.body).map_err(|_| "its row is not text")?;
        match all.last_mut() {
            Some(last)
                if item.heading == heading
                    && last.rows.len() < STATEMENT_BYTES
                    && (!has_key || keys.insert(item.key)) =>
            {
                last.rows.pop();
                last.rows.extend([",", row, "]"]);
                last.count += 1;
            }
            _ => {
                heading = item.heading;
                keys.clear();
                keys.insert(item.key);
                let heading = String::from_utf8_lossy(heading);
                let (table, shape) = heading.split_once('\n').ok_or("its row has no table")?;
                let (is_delete, members) = serde_json::from_str(shape).map_err(|_| "its row has no members")?;
                let (table, destination, rows) = (table.into(), item.destination, format!("[{row}]"));
                all.push(Changes { table, destination, is_delete, members, rows, count: 1 });
            }
        }
    }
    Ok(all)
}
