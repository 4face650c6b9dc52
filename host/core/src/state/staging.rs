//! How far each of one partition's writes has come.

use std::sync::Arc;

use super::{Receipt, Write, Writes};

#[derive(Default)]
pub(crate) struct Staging {
    /// A job holds this while it runs. Only a job that is outdated still does at a change, which then makes a copy.
    writes: Arc<Writes>,
    /// The writes below each of these numbers have come that far.
    sealed: u64,
    confirmed: u64,
    stored: u64,
    /// Writes that belong to no record and erase many keys. They go with every commit until one succeeds.
    clears: Vec<Write>,
    /// No job starts until this many writes are stored, as a clear hides nothing before that.
    cleared_at: u64,
    pub(crate) is_restoring: bool,
}

/// What one commit holds.
#[derive(Clone, Copy)]
pub(crate) struct Seal {
    end: u64,
    clears: usize,
}

impl Staging {
    /// Whether a job would read the right state.
    pub(crate) fn is_ready(&self) -> bool {
        !self.is_restoring && self.clears.is_empty() && self.cleared_at <= self.stored
    }

    pub(crate) fn writes(&self) -> &Arc<Writes> {
        &self.writes
    }

    pub(crate) fn stage(&mut self, writes: impl Iterator<Item = Write>) {
        for write in writes {
            Arc::make_mut(&mut self.writes).push(write);
        }
    }

    /// No record may be between the plugin and its commit.
    pub(crate) fn clear(&mut self, clears: impl IntoIterator<Item = Write>) {
        self.clears.extend(clears);
    }

    /// Drops the writes of the records at and above `offset`, but for those that a commit has covered.
    pub(crate) fn drop_from(&mut self, offset: i64) {
        self.truncate(self.writes.first_at(offset, self.sealed));
    }

    /// Covers the writes of the records below `offset`.
    pub(crate) fn seal(&mut self, offset: i64) -> Seal {
        self.sealed = self.writes.first_at(offset, self.sealed);
        Seal { end: self.sealed, clears: self.clears.len() }
    }

    pub(crate) fn has_sealed(&self) -> bool {
        self.confirmed < self.sealed
    }

    pub(crate) fn has_clears(&self) -> bool {
        !self.clears.is_empty()
    }

    /// The writes of a commit, and their receipt.
    pub(crate) fn sealed_writes(&self, seal: Seal) -> (Vec<Write>, Receipt) {
        let writes = self.writes.last_of_each_key(self.confirmed..seal.end).chain(&self.clears[..seal.clears]);
        (writes.cloned().collect(), Receipt(seal.end + seal.clears as u64))
    }

    pub(crate) fn confirm(&mut self, seal: Seal) {
        self.confirmed = seal.end;
        if seal.clears > 0 {
            // They are the last writes, as no record has run since. In the log they get the numbers of their receipt.
            Arc::make_mut(&mut self.writes).truncate(seal.end);
            self.clears.drain(..seal.clears).for_each(|clear| Arc::make_mut(&mut self.writes).push(clear));
            self.cleared_at = self.writes.end();
            (self.sealed, self.confirmed) = (self.cleared_at, self.cleared_at);
        }
    }

    /// Drops every write that is not confirmed, as its record's outputs are aborted.
    pub(crate) fn abort(&mut self) {
        self.sealed = self.confirmed;
        self.truncate(self.confirmed);
    }

    pub(crate) fn note_stored(&mut self, Receipt(end): Receipt) {
        self.stored = end;
    }

    /// Lets go of the writes that the local copy has. No job may be out, as its view of that copy can be older.
    pub(crate) fn forget_stored(&mut self) {
        if self.writes.start() < self.stored {
            Arc::make_mut(&mut self.writes).forget_below(self.stored);
        }
    }

    fn truncate(&mut self, number: u64) {
        if number < self.writes.end() {
            Arc::make_mut(&mut self.writes).truncate(number);
        }
    }
}
