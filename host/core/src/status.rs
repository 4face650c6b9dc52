//! A view of the core, for people and for metrics.

/// Where one partition stands.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The next offset to fetch.
    pub position: i64,
    /// The lowest fetched offset that is not settled, or the position.
    pub commit_point: i64,
    /// Nothing at or above this offset has been sent since it was fetched.
    pub sent_to: i64,
    /// The last commit that was confirmed.
    pub committed: Option<i64>,
    /// Records that are fetched and not settled.
    pub in_flight: usize,
    /// Whether it is being drained.
    pub leaving: bool,
}

/// Totals since the start. A record that is read again counts again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Records that the plugin transformed, those that it filtered included.
    pub transformed: u64,
    /// Records that made no tuple for any sink.
    pub filtered: u64,
    /// Tuples that sinks acked.
    pub acked: u64,
    /// Failed attempts.
    pub failed: u64,
    /// Records that were skipped or dead-lettered.
    pub given_up: u64,
}
