//! What a stage remembers from one record to the next, through restarts, swaps and rebalances.
//!
//! ```no_run
//! use spouthost_sdk::{Error, Output, Record, state};
//!
//! fn first_of_each_key(record: Record<'_>, out: &mut Output<'_>) -> Result<(), Error> {
//!     let key = record.key.unwrap_or_default();
//!     if state::get(key).is_none() {
//!         state::set(key, "seen", None);
//!         out.emit("default", [record.key.into(), record.value.into()]);
//!     }
//!     Ok(())
//! }
//! ```
//!
//! The pipeline needs a `[state]` table. State belongs to the stage and to the record's partition, and can be used only
//! while a record is transformed. An error undoes that record's writes. A key is 4 KiB at most, and a value 512 KiB.

use std::cell::Cell;
use std::time::Duration;

use crate::bindings::state::{batch, store};

thread_local! {
    /// The record of the batch that is being transformed, until the host has been told. Most never use state.
    static UNTOLD: Cell<Option<u32>> = const { Cell::new(None) };
}

/// The value of `key`, unless it has none or that has expired.
pub fn get(key: impl AsRef<[u8]>) -> Option<Vec<u8>> {
    tell_record();
    store::get(key.as_ref())
}

/// Gives `key` a value, for ever or until the partition's highest record timestamp has risen by `ttl`.
pub fn set(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>, ttl: Option<Duration>) {
    tell_record();
    store::set(key.as_ref(), value.as_ref(), ttl.map(|ttl| ttl.as_millis().try_into().unwrap_or(u64::MAX)));
}

/// Forgets `key`.
pub fn delete(key: impl AsRef<[u8]>) {
    tell_record();
    store::delete(key.as_ref());
}

#[inline(always)]
pub(crate) fn note_record(index: Option<u32>) {
    UNTOLD.set(index);
}

fn tell_record() {
    if let Some(index) = UNTOLD.take() {
        batch::begin_record(index);
    }
}
