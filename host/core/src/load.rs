//! The measure of work in flight.

/// What counts against the in-flight bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Load {
    /// Records that are fetched and not settled.
    pub(crate) records: usize,
    /// How many of those have not been through the plugin.
    pub(crate) queued: usize,
    /// The bytes of the batches that hold those records.
    pub(crate) input: usize,
    /// The bytes of their tuples, and of the writes to state that the local copy lacks.
    pub(crate) output: usize,
    /// Records that are in memory only in case of a rewind.
    pub(crate) retained: usize,
    pub(crate) retained_bytes: usize,
}

impl Load {
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            records: self.records + other.records,
            queued: self.queued + other.queued,
            input: self.input + other.input,
            output: self.output + other.output,
            retained: self.retained + other.retained,
            retained_bytes: self.retained_bytes + other.retained_bytes,
        }
    }

    /// By how much each measure is above the other's.
    pub(crate) fn above(self, other: Self) -> Self {
        Self {
            records: self.records.saturating_sub(other.records),
            queued: self.queued.saturating_sub(other.queued),
            input: self.input.saturating_sub(other.input),
            output: self.output.saturating_sub(other.output),
            retained: self.retained.saturating_sub(other.retained),
            retained_bytes: self.retained_bytes.saturating_sub(other.retained_bytes),
        }
    }

    pub(crate) fn minus(self, other: Self) -> Self {
        Self {
            records: self.records - other.records,
            queued: self.queued - other.queued,
            input: self.input - other.input,
            output: self.output - other.output,
            retained: self.retained - other.retained,
            retained_bytes: self.retained_bytes - other.retained_bytes,
        }
    }
}
