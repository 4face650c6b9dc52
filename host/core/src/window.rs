//! After a rewind, a partition starts with one record and doubles from there.
//!
//! Without a window, every failure would throw away all that was in flight behind it: with 1% of failures and 10,000
//! in flight, each record would be sent about 75 times.

#[derive(Clone, Copy, Debug)]
pub(crate) struct Window {
    /// The offset that failed. Records below it are not counted.
    pub(crate) from: i64,
    /// How many records this round may start.
    size: usize,
    started: usize,
    isolated: bool,
}

impl Window {
    /// A window that is shut until its first [`double`](Self::double).
    pub(crate) fn new(from: i64, isolated: bool) -> Self {
        Self { from, size: 0, started: 0, isolated }
    }

    pub(crate) fn size(self) -> usize {
        self.size
    }

    pub(crate) fn remaining(self) -> usize {
        self.size.saturating_sub(self.started)
    }

    /// Whether this round's record must have its sink to itself.
    pub(crate) fn is_isolated(self) -> bool {
        self.isolated && self.size == 1
    }

    pub(crate) fn start(&mut self, records: usize) {
        self.started += records;
    }

    /// Starts the round again, as its records will be read again.
    pub(crate) fn restart(&mut self) {
        self.started = 0;
    }

    /// Starts the next round.
    pub(crate) fn double(&mut self) {
        self.size = self.size.saturating_mul(2).max(1);
        self.started = 0;
    }
}
