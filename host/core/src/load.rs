//! The measure of work in flight.

/// What counts against the in-flight bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Load {
    pub(crate) records: usize,
    /// Those of the records that have not been through the plugin.
    pub(crate) queued: usize,
    pub(crate) input: usize,
    pub(crate) output: usize,
}

impl Load {
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            records: self.records + other.records,
            queued: self.queued + other.queued,
            input: self.input + other.input,
            output: self.output + other.output,
        }
    }

    pub(crate) fn minus(self, other: Self) -> Self {
        Self {
            records: self.records - other.records,
            queued: self.queued - other.queued,
            input: self.input - other.input,
            output: self.output - other.output,
        }
    }
}
